//! Puts a run's question to people, and finds its answer.
//!
//! Every answer, the time-out's too, is a signal that can be written only once. So the first wins, wherever it is given.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::{Answer, Destination, Request, Signal, SignalKind, Timestamp, Verdict};
use ratchetd_core::harness::{Approvals, Harness, OnTimeout};
use ratchetd_core::id::QuestionId;
use ratchetd_core::message::Purpose;
use ratchetd_core::run::{AwaitedAnswer, Fact, OpenQuestion, Question, Run, Stop, Subject};

use super::interruption::Interruption;
use super::{Thread, Worker, signals, wording};
use crate::store::{Error, Stored};

/// For an answer whose author could not be vetted just now.
const VET_AGAIN: Duration = Duration::from_secs(30);

impl Thread<'_> {
    /// `harness` is that of the descendant at `lineage`, which is the one that asks.
    pub(super) fn ask(
        &mut self,
        run: &mut Run,
        lineage: Vec<usize>,
        subject: Subject,
        harness: &Harness,
    ) -> Result<(), Error> {
        let (
            Approvals {
                approvers,
                not_requester,
                to,
                timeout,
                on_timeout,
                ..
            },
            now,
        ) = (&harness.approvals, Utc::now());
        let (id, requester) = (
            QuestionId::new(&run.id, run.questions.asked + 1),
            run.request.requester(),
        );
        let (home, is_gate) = (
            run.request.origin.destination(),
            !subject.accepts_text_answer(),
        );
        let elsewhere = to.as_ref().filter(|_| is_gate).map(|to| Destination::Chat {
            channel: to.as_str().to_owned(),
            thread: None,
        });
        let listed = approvers
            .iter()
            .map(|approver| approver.0.clone())
            .filter(|name| !(*not_requester && *name == requester));
        let question = Question {
            text: wording::question(run.descendant(&lineage), &subject, harness),
            to: elsewhere.or(home.filter(|to| {
                to.is_interactive() || (!is_gate && matches!(to, Destination::Mail(_)))
            })),
            deciders: if is_gate {
                listed.collect()
            } else {
                vec![requester.clone()]
            },
            since: now,
            until: now + *timeout,
            approves_on_timeout: is_gate && *on_timeout == OnTimeout::Approve,
            id: id.clone(),
            lineage,
            subject,
        };
        let is_decision = !matches!(question.subject, Subject::User | Subject::Repository { .. });
        if let Some(to) = question.to.clone() {
            let purpose = if is_decision {
                Purpose::Decision(id.clone())
            } else {
                Purpose::Question
            };
            let text = format!(
                "{}\n\n{}",
                wording::posted(&question, run),
                wording::how_to_answer(&question, harness)
            );
            self.say(run, id.message(), to, text, purpose);
        }
        let request = self
            .head
            .current
            .as_ref()
            .map_or(0, |current| current.request);
        let (thread, generation) = (run.request.thread.clone(), run.generation);
        self.unstored.new_question = Some(OpenQuestion {
            question: question.clone(),
            thread,
            request,
            generation,
            requester,
        });
        self.head.awaited = Some(AwaitedAnswer {
            id,
            since: now,
            is_decision,
            accepts_text_answer: !is_gate,
            deciders: question.deciders.clone(),
            answer: None,
        });
        self.record(run, Fact::Asked(question.into()), Duration::ZERO)
    }

    /// Shows in the question's own message what became of it.
    pub(super) fn close_question(&mut self, run: &Run, footer: String) {
        self.head.awaited = None;
        if let Some(
            question @ Question {
                to: Some(to), id, ..
            },
        ) = &run.questions.open
            && to.is_interactive()
        {
            let edit = Purpose::Edit {
                of: id.message(),
                footer,
            };
            self.say(
                run,
                id.message().and("closed"),
                to.clone(),
                wording::posted(question, run),
                edit,
            );
        }
    }
}

impl Worker {
    /// Records the answer if there is one, and else returns when to look again. `stop` is set by a cancel.
    pub(super) async fn await_answer(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        stop: &mut Option<Stop>,
    ) -> Result<Option<Timestamp>, Error> {
        let (Some(question), now) = (run.questions.open.clone(), Utc::now()) else {
            return Ok(None);
        };
        let answered = |thread: &Thread<'_>| {
            thread
                .head
                .awaited
                .as_ref()
                .and_then(|awaited| awaited.answer.clone())
        };
        if answered(thread).is_none() {
            let (request, verdict, note, by) = match self.words_for(&question, thread, run).await? {
                Ok(Some(Stored { sequence, value })) => (
                    Some(sequence),
                    Verdict::Said,
                    value.words().to_owned(),
                    value.requester(),
                ),
                Ok(None) if now < question.until => return Ok(Some(question.until)),
                Err(()) if now < question.until => return Ok(Some(now + VET_AGAIN)),
                _ if question.approves_on_timeout => (
                    None,
                    Verdict::Approved,
                    String::new(),
                    Answer::CLOCK.to_owned(),
                ),
                _ => (
                    None,
                    Verdict::Expired,
                    String::new(),
                    Answer::CLOCK.to_owned(),
                ),
            };
            let kind = SignalKind::Answer(Answer {
                question: question.id.clone(),
                verdict,
                note,
                by: by.clone(),
                at: now,
                request,
            });
            let signal = Signal {
                run: run.id.clone(),
                request: 0,
                generation: run.generation,
                kind,
                by,
            };
            self.store.signals().send(&thread.key, &signal).await?;
            *stop = signals::apply(thread, Some(run)).await?;
        }
        let Some(answer) = answered(thread) else {
            return Ok(stop.is_none().then(|| now + VET_AGAIN));
        };
        thread.close_question(run, wording::decided(&answer));
        thread.head.last_answer = Some(Answer {
            note: String::new(),
            ..answer.clone()
        });
        thread
            .record(run, Fact::Answered { answer }, Duration::ZERO)
            .map(|()| None)
    }

    /// The thread's first message that answers `question`. `Err` if its author could not be vetted.
    async fn words_for(
        &self,
        question: &Question,
        thread: &Thread<'_>,
        run: &Run,
    ) -> Result<Result<Option<Stored<Request>>, ()>, Error> {
        if !question.subject.accepts_text_answer() || thread.unstored.new_question.is_some() {
            return Ok(Ok(None));
        }
        for later in thread.later_requests().await? {
            let message = &later.value;
            let is_in_time = (question.since..question.until).contains(&message.received_at);
            let may_answer =
                question.subject == Subject::User || message.requester() == run.request.requester();
            if is_in_time && may_answer && message.is_follow_up() {
                match self.vet(message).await {
                    Ok(_) => return Ok(Ok(Some(later))),
                    Err(Interruption::Stop(_)) => {}
                    Err(_) => return Ok(Err(())),
                }
            }
        }
        Ok(Ok(None))
    }
}
