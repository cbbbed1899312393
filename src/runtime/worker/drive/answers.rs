//! Finds the answer to a run's open question.
//!
//! Every answer, a time-out included, is a signal that can be written only once. So the first one wins, wherever it is
//! given.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::{Answer, Request, Signal, SignalKind, Timestamp, Verdict};
use ratchetd_core::run::{Fact, Question, Run, Stop, Subject};

use crate::runtime::worker::steps::Interruption;
use crate::runtime::worker::thread::Thread;
use crate::runtime::worker::{Worker, signals, wording};
use crate::store::{Error, Stored};

/// How long to wait when there may be an answer that cannot be taken yet.
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

/// The result of looking among a thread's later messages for one that answers the question.
enum TextAnswer {
    Found(Box<Stored<Request>>),
    Missing,
    /// There is one, but its author could not be checked just now.
    Unchecked,
}

impl Worker {
    /// Records the answer if there is one, and otherwise returns when to look again. A cancel sets `stop`.
    pub(super) async fn await_answer(
        &self,
        thread: &mut Thread<'_>,
        run: &mut Run,
        stop: &mut Option<Stop>,
    ) -> Result<Option<Timestamp>, Error> {
        let Some(question) = run.questions.open.clone() else {
            return Ok(None);
        };
        let now = Utc::now();
        if received_answer(thread).is_none() {
            let is_open = now < question.until;
            let answer = match self.find_text_answer(&question, thread, run).await? {
                TextAnswer::Found(message) => answer_from_message(&question, &message, now),
                TextAnswer::Missing if is_open => return Ok(Some(question.until)),
                TextAnswer::Unchecked if is_open => return Ok(Some(now + RECHECK_INTERVAL)),
                TextAnswer::Missing | TextAnswer::Unchecked => answer_on_timeout(&question, now),
            };
            let signal = Signal {
                run: run.id.clone(),
                request: 0,
                generation: run.generation,
                by: answer.by.clone(),
                kind: SignalKind::Answer(answer),
            };
            self.store.signals().send(&thread.key, &signal).await?;
            *stop = signals::apply(thread, Some(run)).await?;
        }
        let Some(answer) = received_answer(thread) else {
            return Ok(stop.is_none().then(|| now + RECHECK_INTERVAL));
        };
        thread.close_question(run, wording::decided(&answer));
        thread.head.last_answer = Some(Answer {
            note: String::new(),
            ..answer.clone()
        });
        thread.record(run, Fact::Answered { answer }, Duration::ZERO)?;
        Ok(None)
    }

    async fn find_text_answer(
        &self,
        question: &Question,
        thread: &Thread<'_>,
        run: &Run,
    ) -> Result<TextAnswer, Error> {
        if !question.subject.accepts_text_answer() || thread.unstored.new_question.is_some() {
            return Ok(TextAnswer::Missing);
        }
        for later in thread.later_requests().await? {
            let message = &later.value;
            let is_in_time = (question.since..question.until).contains(&message.received_at);
            let may_answer =
                question.subject == Subject::User || message.requester() == run.request.requester();
            if is_in_time && may_answer && message.is_follow_up() {
                match self.check_author(message).await {
                    Ok(_) => return Ok(TextAnswer::Found(Box::new(later))),
                    Err(Interruption::Stop(_)) => {}
                    Err(
                        Interruption::Fault(_) | Interruption::PaidFault(..) | Interruption::Ask(_),
                    ) => {
                        return Ok(TextAnswer::Unchecked);
                    }
                }
            }
        }
        Ok(TextAnswer::Missing)
    }
}

fn received_answer(thread: &Thread<'_>) -> Option<Answer> {
    thread.head.awaited.as_ref()?.answer.clone()
}

fn answer_from_message(question: &Question, message: &Stored<Request>, now: Timestamp) -> Answer {
    Answer {
        question: question.id.clone(),
        verdict: Verdict::Said,
        note: message.value.words().to_owned(),
        by: message.value.requester(),
        at: now,
        request: Some(message.sequence),
    }
}

fn answer_on_timeout(question: &Question, now: Timestamp) -> Answer {
    let verdict = if question.approves_on_timeout {
        Verdict::Approved
    } else {
        Verdict::Expired
    };
    Answer {
        question: question.id.clone(),
        verdict,
        note: String::new(),
        by: Answer::CLOCK.to_owned(),
        at: now,
        request: None,
    }
}
