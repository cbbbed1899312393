//! Carries out what people order in a thread. No order is a run, and none asks a model.

use std::time::Duration;

use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::{Request, Signal, SignalKind, StoredCommand, Verdict};
use ratchetd_core::fault::Backoff;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::{Run, Stop};

use super::interruption::Interruption;
use super::{Thread, Worker, wording};
use crate::runtime::ops::approvals;
use crate::store::{Delivery, Disposition, Error};

const TRIES_BEFORE_ALERT: u32 = 3;
const BACKOFF: Backoff = Backoff {
    longest: Duration::from_secs(30),
    ..Backoff::DEFAULT
};

impl Worker {
    pub(super) async fn obey(&self, delivery: &Delivery) -> Result<Disposition, Error> {
        let StoredCommand {
            command: order,
            message,
            newest,
        } = delivery.read().await?;
        // A queue that had to be made afresh offers every old order again.
        let id = message.run_id();
        if self.store.signals().is_command_done(&id).await? {
            return Ok(Disposition::Done);
        }
        // A decision is vetted by the list of approvers alone.
        if !matches!(order, ThreadCommand::Decide { .. })
            && let Err(interruption) = self.vet(&message).await
        {
            if let Interruption::Fault(fault) = interruption {
                // However late it is carried out, it stops only what was asked before it.
                if delivery.count >= TRIES_BEFORE_ALERT {
                    let text = format!("an order waits, as its sender cannot be checked: {fault}");
                    self.activity.note("orders", text);
                }
                return Ok(Disposition::Later(BACKOFF.after(delivery.count)));
            }
            return Ok(Disposition::Done);
        }
        let thread = Thread::open(&self.store, delivery.thread.clone()).await?;
        let reply = match order {
            ThreadCommand::Stop => self.stop_all(&thread, &message, newest).await?,
            ThreadCommand::Status => Some(self.status(&thread).await?),
            // A crash came between this order's decision and its acknowledgement.
            ThreadCommand::Decide {
                question: Some(id),
                approves,
                ..
            } if has_decided(&thread, &id, approves, &message) => None,
            ThreadCommand::Decide { question: None, .. } => {
                Some(wording::NOTHING_TO_DECIDE.to_owned())
            }
            ThreadCommand::Decide {
                question: Some(id),
                approves,
                note,
            } => {
                let verdict = if approves {
                    Verdict::Approved
                } else {
                    Verdict::Rejected
                };
                let decided =
                    approvals::decide(&self.store, &id, verdict, note, &message.requester(), false)
                        .await?;
                decided.err().map(|refusal| wording::not_counted(&refusal))
            }
        };
        if let Some((markdown, to)) = reply
            .zip(message.origin.destination())
            .filter(|_| !message.is_dry)
        {
            let (run, thread) = (message.run_id(), message.thread);
            let key = MessageKey::new(&run, 0).and("note");
            self.store
                .outbox()
                .enqueue(&Outgoing {
                    key,
                    run,
                    thread,
                    after: None,
                    to,
                    markdown,
                    purpose: Purpose::Note,
                })
                .await?;
        }
        self.store.signals().mark_command_done(&id).await?;
        Ok(Disposition::Done)
    }

    /// What waits behind the run goes too, or a message that was meant to steer it would start it again.
    async fn stop_all(
        &self,
        thread: &Thread<'_>,
        order: &Request,
        newest: u64,
    ) -> Result<Option<String>, Error> {
        let mut targets = Vec::new();
        if let Some(current) = &thread.head.current {
            targets.push((current.request, thread.load(current).await?));
        }
        targets.extend(
            thread
                .later_requests()
                .await?
                .into_iter()
                .map(|later| (later.sequence, Run::new(later.value))),
        );
        targets.retain(|(request, _)| *request <= newest);
        if targets.is_empty() && self.give_up_repeat(thread, order).await? {
            return Ok(Some(wording::REPEAT_GIVEN_UP.to_owned()));
        }
        for (index, (request, run)) in targets.iter().enumerate().rev() {
            let kind = if index == 0 {
                SignalKind::Cancel
            } else {
                SignalKind::Withdraw
            };
            let signal = Signal {
                run: run.id.clone(),
                request: *request,
                generation: run.generation,
                kind,
                by: order.requester(),
            };
            self.store.signals().send(&thread.key, &signal).await?;
        }
        Ok(targets
            .is_empty()
            .then(|| wording::NOTHING_TO_STOP.to_owned()))
    }

    /// Keeps a request that was pointed to another run from being answered here after all. False if there is none.
    async fn give_up_repeat(&self, thread: &Thread<'_>, order: &Request) -> Result<bool, Error> {
        let Some(first) = self.store.inbox().next(&thread.key, 0).await? else {
            return Ok(false);
        };
        let run = self.store.journal().load_run(first.value, 0).await?;
        let stop = run.ending.as_ref().map(|ending| &ending.stop);
        if !matches!(stop, Some(Stop::Repeat { is_own: false, .. })) {
            return Ok(false);
        }
        let cancel = Signal {
            run: run.id,
            request: first.sequence,
            generation: run.generation,
            kind: SignalKind::Cancel,
            by: order.requester(),
        };
        self.store.signals().block_retry(&thread.key, &cancel).await
    }

    async fn status(&self, thread: &Thread<'_>) -> Result<String, Error> {
        let latest = match thread
            .head
            .current
            .as_ref()
            .or(thread.head.previous.as_ref())
        {
            Some(latest) => Some(thread.load(latest).await?),
            None => None,
        };
        let is_gated = match &latest {
            Some(run) => thread.is_gated(run).await?,
            None => false,
        };
        Ok(wording::status(
            latest.as_ref(),
            is_gated,
            thread.later_requests().await?.len(),
        ))
    }
}

/// Whether the author of `order` gave this very answer to `question`. The count of deliveries cannot tell, since a
/// server that was killed forgets it.
fn has_decided(
    thread: &Thread<'_>,
    question: &QuestionId,
    approves: bool,
    order: &Request,
) -> bool {
    let awaited = thread.head.awaited.iter().flat_map(|it| &it.answer);
    let mut answers = awaited.chain(&thread.head.last_answer);
    answers.any(|answer| {
        let is_same = approves == (answer.verdict == Verdict::Approved);
        answer.question == *question && answer.by == order.requester() && is_same
    })
}
