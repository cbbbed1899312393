//! What a judge is asked to decide.

use ratchetd_core::harness::Criterion;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Altered, Run};

/// A request to judge the last attempt of `run` by some criteria.
pub struct Question<'a> {
    pub run: &'a Run,
    pub criteria: &'a [&'a Criterion],
    pub matter: QuestionKind,
    /// The diff of the whole pull request, if the attempt only adds to one.
    pub whole_diff: Option<&'a str>,
    pub redactor: &'a Redactor,
}

/// What is judged, which decides how much evidence the judge sees.
#[derive(Clone, Copy, PartialEq)]
pub enum QuestionKind {
    /// The attempt is judged, with all that the agent did and said.
    Attempt,
    /// The judge decides whether the request called for a change to old tests. It sees the request and the diff,
    /// and not the agent's own account.
    AlteredTests,
}

impl Question<'_> {
    pub(super) fn criterion_ids(&self) -> Vec<&str> {
        self.criteria
            .iter()
            .map(|criterion| criterion.id.as_str())
            .collect()
    }
}

/// Words the criterion by which the judge rules on one altered test.
pub fn test_change_statement(Altered { test, how, .. }: &Altered) -> String {
    format!(
        "The request calls for this change to the tests: {test:?} {how}. That is true if the request asks for the \
         change, or asks for a change of behaviour or of an interface that the old test rules out, or if the old test \
         still checks the same thing in another form. A request to fix a bug, or to make tests pass, does not by \
         itself call for it."
    )
}
