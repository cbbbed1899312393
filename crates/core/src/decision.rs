//! Works out which question a bare `approve` or `reject` is about.

use chrono::TimeDelta;

use crate::event::Timestamp;
use crate::id::QuestionId;
use crate::run::Head;

/// An approval this soon after somebody else's decision is taken to be about the same question, and not the next.
const CROSSING_TIME: TimeDelta = TimeDelta::seconds(30);

/// A message that starts with `approve` or `reject`, and names no question.
pub struct BareDecision<'a> {
    pub approves: bool,
    pub note: &'a str,
    pub by: &'a str,
    pub written_at: Timestamp,
}

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Decides(QuestionId),
    /// It is a decision, but no question that it could be about is open.
    DecidesNothing,
    /// It is an ordinary message that happens to start with one of those words.
    Request,
}

impl BareDecision<'_> {
    pub fn meaning(&self, thread: &Head) -> Meaning {
        let has_note = !self.note.is_empty();
        let Some(open) = &thread.awaited else {
            return if has_note {
                Meaning::Request
            } else {
                Meaning::DecidesNothing
            };
        };
        // "Reject empty names too" is a remark, unless it is from somebody who can reject.
        let may_decide = open.deciders.iter().any(|decider| decider == self.by);
        let is_remark = has_note && (open.accepts_text_answer || !may_decide);
        if !open.is_decision || is_remark {
            return Meaning::Request;
        }
        if let Some(last) = &thread.last_answer
            && self.approves
            && last.by != self.by
            && self.written_at - last.at < CROSSING_TIME
        {
            return Meaning::Decides(last.question.clone());
        }
        // What was written before the question was asked is not about it. Some services give only whole seconds.
        if self.written_at.timestamp() < open.since.timestamp() {
            return Meaning::DecidesNothing;
        }
        Meaning::Decides(open.id.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Answer, Verdict};
    use crate::id::RunId;
    use crate::run::AwaitedAnswer;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + TimeDelta::seconds(seconds)
    }

    fn question(number: u32) -> QuestionId {
        QuestionId::new(&RunId::parse(&"0".repeat(20)).unwrap(), number)
    }

    /// Ann approved the first question at 100 s, and the second was asked at 110 s.
    fn meaning(by: &str, note: &str, seconds: i64) -> Meaning {
        let thread = Head {
            last_answer: Some(Answer {
                question: question(1),
                verdict: Verdict::Approved,
                note: String::new(),
                by: "ann".to_owned(),
                at: at(100),
                request: None,
            }),
            awaited: Some(AwaitedAnswer {
                id: question(2),
                since: at(110),
                is_decision: true,
                answer: None,
                accepts_text_answer: false,
                deciders: ["ann".to_owned(), "bob".to_owned()].into(),
            }),
            ..Head::default()
        };
        BareDecision {
            approves: true,
            note,
            by,
            written_at: at(seconds),
        }
        .meaning(&thread)
    }

    #[test]
    fn an_approval_that_crossed_another_does_not_approve_the_next_question() {
        assert_eq!(meaning("bob", "", 120), Meaning::Decides(question(1)));
        assert_eq!(meaning("bob", "", 130), Meaning::Decides(question(2)));
        assert_eq!(meaning("ann", "", 120), Meaning::Decides(question(2)));
    }

    #[test]
    fn a_question_is_not_decided_by_an_earlier_message_or_a_remark() {
        assert_eq!(meaning("ann", "", 109), Meaning::DecidesNothing);
        assert_eq!(meaning("eve", "the rest too", 200), Meaning::Request);
    }
}
