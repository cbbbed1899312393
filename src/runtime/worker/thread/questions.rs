//! Posts a run's question, and later edits the post to show what became of it.

use std::time::Duration;

use chrono::Utc;
use ratchetd_core::event::Destination;
use ratchetd_core::harness::{Approvals, Harness, OnTimeout};
use ratchetd_core::id::QuestionId;
use ratchetd_core::message::Purpose;
use ratchetd_core::run::{AwaitedAnswer, Fact, OpenQuestion, Question, Run, Subject};

use super::Thread;
use crate::runtime::worker::wording;
use crate::store::Error;

impl Thread<'_> {
    /// Asks for the descendant of `run` at `lineage`, whose harness is `harness`.
    pub fn ask(
        &mut self,
        run: &mut Run,
        lineage: Vec<usize>,
        subject: Subject,
        harness: &Harness,
    ) -> Result<(), Error> {
        let question = new_question(run, lineage, subject, harness);
        let id = &question.id;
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
        let current = self.head.current.as_ref();
        self.unstored.new_question = Some(OpenQuestion {
            question: question.clone(),
            thread: run.request.thread.clone(),
            request: current.map_or(0, |current| current.request),
            generation: run.generation,
            requester: run.request.requester(),
        });
        self.head.awaited = Some(AwaitedAnswer {
            id: id.clone(),
            since: question.since,
            is_decision,
            accepts_text_answer: question.subject.accepts_text_answer(),
            deciders: question.deciders.clone(),
            answer: None,
        });
        self.record(run, Fact::Asked(question.into()), Duration::ZERO)
    }

    /// Stops waiting for an answer, and adds `footer` to the question's message.
    pub fn close_question(&mut self, run: &Run, footer: String) {
        self.head.awaited = None;
        if let Some(question) = &run.questions.open
            && let Some(to) = &question.to
            && to.is_interactive()
        {
            let key = question.id.message().and("closed");
            let edit = Purpose::Edit {
                of: question.id.message(),
                footer,
            };
            self.say(run, key, to.clone(), wording::posted(question, run), edit);
        }
    }
}

/// A gate is a question that takes only an approval or a rejection. Any other is for the requester to answer in words.
fn new_question(run: &Run, lineage: Vec<usize>, subject: Subject, harness: &Harness) -> Question {
    let approvals = &harness.approvals;
    let is_gate = !subject.accepts_text_answer();
    let requester = run.request.requester();
    let deciders = if is_gate {
        approvers(approvals, &requester)
    } else {
        vec![requester]
    };
    let now = Utc::now();
    Question {
        id: QuestionId::new(&run.id, run.questions.asked + 1),
        text: wording::question(run.descendant(&lineage), &subject, harness),
        to: destination(run, approvals, is_gate),
        deciders,
        since: now,
        until: now + approvals.timeout,
        approves_on_timeout: is_gate && approvals.on_timeout == OnTimeout::Approve,
        is_last_attempt: run.attempts.len() >= harness.max_attempts.get() as usize,
        lineage,
        subject,
    }
}

fn approvers(approvals: &Approvals, requester: &str) -> Vec<String> {
    let listed = approvals.approvers.iter();
    let mut names: Vec<_> = listed.map(|approver| approver.0.clone()).collect();
    if approvals.not_requester {
        names.retain(|name| name != requester);
    }
    names
}

/// Returns where the question is posted, if there is a place where it can be answered.
fn destination(run: &Run, approvals: &Approvals, is_gate: bool) -> Option<Destination> {
    if is_gate && let Some(channel) = &approvals.to {
        return Some(Destination::Chat {
            channel: channel.as_str().to_owned(),
            thread: None,
        });
    }
    let origin = run.request.origin.destination()?;
    let is_answered_by_mail = !is_gate && matches!(origin, Destination::Mail(_));
    if origin.is_interactive() || is_answered_by_mail {
        Some(origin)
    } else {
        None
    }
}
