//! Carries out the commands that people give in a thread, such as `stop`. A command is not a run, and calls no model.

use std::time::Duration;

use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::{ForgeEventKind, Origin};
use ratchetd_core::event::{Request, Signal, SignalKind, StoredCommand, Verdict};
use ratchetd_core::fault::{Backoff, Fault};
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::{Run, Stop};

use super::steps::Interruption;
use super::thread::Thread;
use super::{Worker, wording};
use crate::runtime::intake::own_pull;
use crate::runtime::ops::approvals;
use crate::store::{Delivery, Disposition, Error};

const TRIES_BEFORE_ALERT: u32 = 3;
const BACKOFF: Backoff = Backoff {
    longest: Duration::from_secs(30),
    ..Backoff::DEFAULT
};

impl Worker {
    pub(super) async fn handle_command(&self, delivery: &Delivery) -> Result<Disposition, Error> {
        let StoredCommand {
            command,
            message,
            newest,
        } = delivery.read().await?;
        // A queue that had to be created again delivers every old command again.
        let id = message.run_id();
        if self.store.signals().is_command_done(&id).await? {
            return Ok(Disposition::Done);
        }
        // A decision is checked only against the list of approvers.
        if !matches!(command, ThreadCommand::Decide { .. }) {
            match self.check_author(&message).await {
                Ok(_) => {}
                Err(Interruption::Fault(fault)) => {
                    return Ok(self.postpone_command(delivery, &fault));
                }
                Err(Interruption::PaidFault(..) | Interruption::Stop(_) | Interruption::Ask(_)) => {
                    return Ok(Disposition::Done);
                }
            }
        }
        let thread = Thread::open(&self.store, delivery.thread.clone()).await?;
        let reply = match command {
            ThreadCommand::Stop => {
                let about_pulls = self.stop_upkeep(&message).await?;
                about_pulls.or(self.stop(&thread, &message, newest).await?)
            }
            ThreadCommand::Status => Some(status(&thread).await?),
            ThreadCommand::Decide { question: None, .. } => {
                Some(wording::NOTHING_TO_DECIDE.to_owned())
            }
            ThreadCommand::Decide {
                question: Some(question),
                approves,
                note,
            } => {
                self.decide_question(&thread, &message, &question, approves, note)
                    .await?
            }
        };
        if let Some(reply) = reply {
            self.reply_to_command(message, reply).await?;
        }
        self.store.signals().mark_command_done(&id).await?;
        Ok(Disposition::Done)
    }

    /// Waiting is safe, because a `stop` that is carried out late still stops only what was asked before it.
    fn postpone_command(&self, delivery: &Delivery, fault: &Fault) -> Disposition {
        if delivery.count >= TRIES_BEFORE_ALERT {
            let text = format!("a command waits, as its sender cannot be checked: {fault}");
            self.activity.note("orders", text);
        }
        Disposition::Later(BACKOFF.after(delivery.count))
    }

    /// On the agent's own pull request, `stop` also ends its care of that. Returns the reply if one is needed.
    async fn stop(
        &self,
        thread: &Thread<'_>,
        message: &Request,
        newest: u64,
    ) -> Result<Option<String>, Error> {
        let Some(pull) = own_pull(&self.store, message).await? else {
            return self.stop_all(thread, message, newest).await;
        };
        if pull.agent != message.agent() {
            // The agent that opened it answers, so this one need not say that it had nothing to stop.
            self.stop_all(thread, message, newest).await?;
            return Ok(None);
        }
        let own_pulls = self.store.own_pulls();
        own_pulls
            .leave_alone(&pull.repo.name, pull.number, &message.requester())
            .await?;
        self.stop_all(thread, message, newest).await?;
        Ok(Some(wording::LEFT_ALONE.to_owned()))
    }

    /// Stops the runs of all requests up to the sequence `newest`, and returns the reply if one is needed.
    ///
    /// The requests that wait are stopped too, or a message that was meant to steer the run would start it again.
    async fn stop_all(
        &self,
        thread: &Thread<'_>,
        message: &Request,
        newest: u64,
    ) -> Result<Option<String>, Error> {
        let mut targets = Vec::new();
        if let Some(current) = &thread.head.current {
            targets.push((current.request, thread.load(current).await?));
        }
        for later in thread.later_requests().await? {
            targets.push((later.sequence, Run::new(later.value)));
        }
        targets.retain(|(request, run)| {
            *request <= newest && !was_written_after(&run.request, message)
        });
        if targets.is_empty() {
            let reply = if self.give_up_repeat(thread, message).await? {
                wording::REPEAT_GIVEN_UP
            } else {
                wording::NOTHING_TO_STOP
            };
            return Ok(Some(reply.to_owned()));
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
                by: message.requester(),
            };
            self.store.signals().send(&thread.key, &signal).await?;
        }
        Ok(None)
    }

    /// Keeps a request that was pointed to another run from being answered here after all. Returns false if the thread
    /// has no such request.
    async fn give_up_repeat(&self, thread: &Thread<'_>, message: &Request) -> Result<bool, Error> {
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
            by: message.requester(),
        };
        self.store.signals().block_retry(&thread.key, &cancel).await
    }

    /// Returns a reply only if the decision does not count.
    async fn decide_question(
        &self,
        thread: &Thread<'_>,
        message: &Request,
        question: &QuestionId,
        approves: bool,
        note: String,
    ) -> Result<Option<String>, Error> {
        let author = message.requester();
        // A crash may have come between this command's decision and its acknowledgement.
        if has_decided(thread, question, approves, &author) {
            return Ok(None);
        }
        let verdict = if approves {
            Verdict::Approved
        } else {
            Verdict::Rejected
        };
        let decided =
            approvals::decide(&self.store, question, verdict, note, &author, false).await?;
        Ok(decided.err().map(|refusal| wording::not_counted(&refusal)))
    }

    async fn reply_to_command(&self, message: Request, markdown: String) -> Result<(), Error> {
        if message.is_dry {
            return Ok(());
        }
        let Some(to) = message.origin.destination() else {
            return Ok(());
        };
        let run = message.run_id();
        let reply = Outgoing {
            key: MessageKey::new(&run, 0).and("note"),
            run,
            thread: message.thread,
            after: None,
            to,
            markdown,
            purpose: Purpose::Note,
        };
        self.store.outbox().enqueue(&reply).await?;
        Ok(())
    }
}

/// A `stop` whose webhook was lost can be found after a later request has come. A forge numbers its comments in order.
fn was_written_after(request: &Request, stop: &Request) -> bool {
    let comment_id = |request: &Request| match &request.origin {
        Origin::Forge(event) if event.kind == ForgeEventKind::Conversation => Some(event.id),
        _ => None,
    };
    matches!((comment_id(request), comment_id(stop)), (Some(request), Some(stop)) if request > stop)
}

async fn status(thread: &Thread<'_>) -> Result<String, Error> {
    let head = &thread.head;
    let latest = match head.current.as_ref().or(head.previous.as_ref()) {
        Some(latest) => Some(thread.load(latest).await?),
        None => None,
    };
    let is_gated = match &latest {
        Some(run) => thread.is_gated(run).await?,
        None => false,
    };
    let queued = thread.later_requests().await?.len();
    Ok(wording::status(latest.as_ref(), is_gated, queued))
}

/// Whether `author` has already given this very answer to `question`. The count of deliveries cannot tell, since a
/// server that was killed forgets it.
fn has_decided(thread: &Thread<'_>, question: &QuestionId, approves: bool, author: &str) -> bool {
    let head = &thread.head;
    let unrecorded = head.awaited.iter().flat_map(|awaited| &awaited.answer);
    let mut answers = unrecorded.chain(&head.last_answer);
    answers.any(|answer| {
        let is_same_verdict = approves == (answer.verdict == Verdict::Approved);
        answer.question == *question && answer.by == author && is_same_verdict
    })
}
