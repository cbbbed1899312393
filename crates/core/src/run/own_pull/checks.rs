//! Decides what to do when CI fails on a pull request of ours: wait, run it again, fix it, or only report it.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{Chore, OwnPull, PullNews};
use crate::event::Timestamp;

const MAX_FIXES_IN_A_ROW: u32 = 3;
/// This bounds a loop in which CI passes now and then, and so starts the count in a row again.
const MAX_FIXES: u32 = 10;
/// How long a failure waits for other checks to end, or for its second run. Some checks never end.
const PATIENCE: TimeDelta = TimeDelta::minutes(30);

/// The names of a commit's checks. One that was cancelled or skipped is in none of the lists.
#[derive(Clone, Debug, Default)]
pub struct CheckResults {
    pub failed: Vec<String>,
    pub pending: Vec<String>,
    pub passed: Vec<String>,
    /// This changes when a check that failed is run again and fails again.
    pub failures_id: String,
}

/// The failures on one head.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Failure {
    head: String,
    /// When the present wait began.
    since: Timestamp,
    /// The checks that failed here, and not on the base.
    own: Vec<String>,
    /// The checks that failed on the base too. They stay the base's fault after the base is fixed.
    inherited: Vec<String>,
    rerun: Rerun,
    has_had_fix: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Rerun {
    NotAsked,
    Asked { failures_id: String },
    Refused,
}

impl OwnPull {
    /// Returns the checks to run again.
    pub(super) fn see_checks(
        &mut self,
        checks: &CheckResults,
        on_base: &CheckResults,
        now: Timestamp,
    ) -> Vec<String> {
        self.notice_passes(checks);
        if checks.failed.is_empty() {
            return Vec::new();
        }
        let mut failure = match self.failure.take() {
            Some(failure) if failure.head == self.head => failure,
            _ => {
                self.changed_at = now;
                Failure::new(&self.head, now)
            }
        };
        failure.sort(checks, on_base);
        let to_rerun = self.see_failure(&mut failure, checks, on_base, now);
        self.failure = Some(failure);
        to_rerun
    }

    pub fn note_rerun_refused(&mut self) {
        if let Some(failure) = &mut self.failure {
            failure.rerun = Rerun::Refused;
            // Asking began a new wait, and there is now nothing to wait for.
            failure.since -= PATIENCE;
        }
    }

    /// Only a pass of the very checks that failed ends a row of fixes. A quick check can pass before a slow one is listed.
    fn notice_passes(&mut self, checks: &CheckResults) {
        let Some(failure) = &mut self.failure else {
            return;
        };
        let has_passed = |name: &String| checks.passed.contains(name);
        if failure.own.is_empty() || !failure.own.iter().all(has_passed) {
            return;
        }
        let is_same_commit = failure.head == self.head;
        let is_inherited = |name: &String| failure.inherited.contains(name);
        let is_green = checks.pending.is_empty() && checks.failed.iter().all(is_inherited);
        if !is_same_commit && !is_green {
            return;
        }
        let passed = std::mem::take(&mut failure.own);
        if is_green {
            self.fixes_in_a_row = 0;
        }
        if is_same_commit {
            self.tell(PullNews::PassedWhenRunAgain { checks: passed });
        }
    }

    fn see_failure(
        &mut self,
        failure: &mut Failure,
        checks: &CheckResults,
        on_base: &CheckResults,
        now: Timestamp,
    ) -> Vec<String> {
        if failure.must_wait(checks, on_base, now) {
            return Vec::new();
        }
        if !failure.inherited.is_empty() {
            let checks = failure.inherited.clone();
            self.tell(PullNews::FailsOnBaseToo { checks });
        }
        let mut failing = failure.own.clone();
        failing.retain(|name| checks.failed.contains(name));
        if failing.is_empty() {
            return Vec::new();
        }
        if failure.rerun == Rerun::NotAsked {
            let failures_id = checks.failures_id.clone();
            failure.rerun = Rerun::Asked { failures_id };
            failure.since = now;
            return failing;
        }
        // A fix that left the head as it was has nothing more to try.
        let is_spent = self.fixes_in_a_row >= MAX_FIXES_IN_A_ROW || self.fixes >= MAX_FIXES;
        if failure.has_had_fix || is_spent {
            self.tell(PullNews::StillFails {
                checks: failing,
                tries: self.fixes,
            });
        } else {
            failure.has_had_fix = true;
            self.fixes += 1;
            self.fixes_in_a_row += 1;
            self.chores.push(Chore::Fix {
                head: self.head.clone(),
                checks: failing,
            });
        }
        Vec::new()
    }
}

impl Failure {
    fn new(head: &str, now: Timestamp) -> Self {
        Self {
            head: head.to_owned(),
            since: now,
            own: Vec::new(),
            inherited: Vec::new(),
            rerun: Rerun::NotAsked,
            has_had_fix: false,
        }
    }

    /// Files each check that fails as the pull request's own, or as the base's.
    fn sort(&mut self, checks: &CheckResults, on_base: &CheckResults) {
        for name in &checks.failed {
            if has_check(&on_base.failed, name) {
                self.inherited.push(name.clone());
            } else {
                self.own.push(name.clone());
            }
        }
        self.own.retain(|name| !self.inherited.contains(name));
        for names in [&mut self.own, &mut self.inherited] {
            names.sort();
            names.dedup();
        }
    }

    fn must_wait(&self, checks: &CheckResults, on_base: &CheckResults, now: Timestamp) -> bool {
        let awaits_rerun = matches!(&self.rerun, Rerun::Asked { failures_id } if *failures_id == checks.failures_id);
        let awaits_base = self
            .own
            .iter()
            .any(|name| has_check(&on_base.pending, name));
        let is_unsettled = awaits_rerun || awaits_base || !checks.pending.is_empty();
        is_unsettled && now < self.since + PATIENCE
    }
}

/// Some CI ends a check's name with the event that started it, which differs between a branch and a pull request.
fn has_check(names: &[String], wanted: &str) -> bool {
    fn job(name: &str) -> &str {
        let without_event = name.strip_suffix(" (push)");
        without_event
            .or(name.strip_suffix(" (pull_request)"))
            .unwrap_or(name)
    }
    names.iter().any(|name| job(name) == job(wanted))
}
