//! The loop of attempt, check and feedback, in a person's own repository, with no configuration and no store.

mod bench;
mod checked;
mod snapshots;

use std::time::Duration;

use anyhow::{Context, ensure};
use checked::{Checked, Checker};
use ratchetd_core::compare::{Check, Runs};
use ratchetd_core::controller::{History, Outcome, Policy, best_index};
use ratchetd_core::harness::{Argv, Command, EngineInput, Pattern};
use ratchetd_core::text::{count, excerpt};
use snapshots::{Snapshot, Snapshots};

use super::terminal::Terminal;
use crate::agent::REPEAT_WARNING;
use crate::agent::engine::{self, Briefing};
use crate::sandbox::{Finished, Unconfined};

pub struct Plan {
    pub agent: Vec<String>,
    pub check: String,
    pub task: String,
    pub count: Pattern,
    pub allows_test_changes: bool,
    pub policy: Policy,
    pub max_attempts: u32,
    pub input: EngineInput,
    pub timeout: Duration,
}

pub enum Ending {
    Passed,
    Short,
    Interrupted,
}

/// The start, and then each attempt.
#[derive(Default)]
struct Tries(Vec<Checked>);

impl Tries {
    /// One that gave no count, as a broken build does, never looks better than one that did.
    fn errors(&self) -> Vec<f64> {
        let uncounted = self
            .0
            .iter()
            .filter_map(|tried| tried.failures)
            .max()
            .unwrap_or(0)
            + 1;
        self.0
            .iter()
            .map(|tried| tried.failures.unwrap_or(uncounted) as f64)
            .collect()
    }

    /// It shows no number that the check did not give.
    fn explain(&self, outcome: Outcome) -> String {
        let counts = self.0[1..].iter().map(|tried| {
            tried
                .failures
                .map_or("?".to_owned(), |failures| failures.to_string())
        });
        outcome.explain_with(&self.errors()[1..], counts.collect(), Some("failing"))
    }

    /// How many attempts have only repeated the one before them. It is 0 unless the last is one of those.
    fn repeats(&self) -> usize {
        let is_repeat = |pair: &[Checked]| {
            pair[0].files.tree == pair[1].files.tree && pair[0].failures == pair[1].failures
        };
        let pairs = || self.0[1..].windows(2);
        match pairs().next_back().is_some_and(is_repeat) {
            true => pairs().filter(|pair| is_repeat(pair)).count(),
            false => 0,
        }
    }

    /// The best attempt, unless every one was worse than the start.
    fn best(&self) -> usize {
        let errors = self.errors();
        let attempt = errors.get(1..).and_then(best_index).map(|index| index + 1);
        attempt
            .filter(|attempt| errors[*attempt] <= errors[0])
            .unwrap_or(0)
    }
}

fn name(index: usize) -> String {
    if index == 0 {
        "the start".to_owned()
    } else {
        format!("attempt {index}")
    }
}

impl Plan {
    /// However it ends, the files are left as the best attempt had them.
    pub async fn carry_out(&self, interrupt: impl Future<Output = ()>) -> anyhow::Result<Ending> {
        let (snapshots, terminal) = (Snapshots::open()?, Terminal::default());
        let shell = Unconfined {
            latch: snapshots.folder(),
            timeout: self.timeout,
        };
        let before = snapshots.take("before")?;
        let way_back = snapshots.way_back(&before);
        terminal.remark(format!(
            "Your files are saved. To have them back: {way_back}"
        ));

        let mut tries = Tries::default();
        let outcome = tokio::select! {
            outcome = self.repeat(before.clone(), &mut tries, &snapshots, &shell) => outcome.map(Some),
            () = interrupt => Ok(None),
        };
        shell.wait_until_quiet()?;
        let best = tries.best();
        let is_in_place = matches!(outcome, Ok(Some(_))) && best + 1 == tries.0.len();
        if !is_in_place {
            let to = tries.0.get(best).map_or(&before, |best| &best.files);
            let left = || {
                format!("the files may be as the agent left them. To have yours back: {way_back}")
            };
            let last = snapshots.go_back("last", to).with_context(left)?;
            if last.tree != to.tree {
                terminal.remark(format!(
                    "What was there at the end is kept as {}",
                    last.name
                ));
            }
        }
        let (ending, story) = match outcome? {
            Some(Outcome::Converged) => (
                Ending::Passed,
                format!("passed after {}", count(best, "attempt")),
            ),
            Some(outcome) => (Ending::Short, tries.explain(outcome)),
            None => (Ending::Interrupted, "interrupted".to_owned()),
        };
        terminal.say(format!("{story}; the files are those of {}", name(best)));
        if let Some(Checked {
            proof, failures, ..
        }) = tries.0.get(best)
        {
            for detail in proof
                .details()
                .into_iter()
                .chain(proof.lack().filter(|_| *failures == Some(0)))
            {
                terminal.say(format!("  {}: {}", detail.label, detail.text));
            }
            for gap in &proof.not_checked {
                terminal.say(format!("  not checked: {gap}"));
            }
            if proof.unallowed().next().is_some() && !self.allows_test_changes {
                terminal.remark(
                    "If the task calls for those changes to the tests, add --allow-test-changes.",
                );
            }
        }
        if let Some(best) = tries.0.get(best).filter(|best| !best.answer.is_empty()) {
            terminal.answer(&format!("\n{}", best.answer));
        }
        Ok(ending)
    }

    async fn repeat(
        &self,
        before: Snapshot,
        tries: &mut Tries,
        snapshots: &Snapshots,
        shell: &Unconfined<'_>,
    ) -> anyhow::Result<Outcome> {
        let terminal = Terminal::default();
        let command = Command::plain(Argv(["sh", "-c", &self.check].map(str::to_owned).into()));
        let cwd = snapshots.cwd()?;
        let mut checker = Checker {
            check: Check::of(&command, &cwd),
            shell,
            snapshots,
            count: &self.count,
            allows_test_changes: self.allows_test_changes,
            base: before,
            base_runs: Runs::default(),
        };
        let start = checker.start().await?;
        terminal.remark(format!("at the start: {}", start.verdict));
        let mut feedback = (start.failures != Some(0)).then(|| self.report(&start, "now"));
        tries.0.push(start);
        loop {
            let attempt = tries.0.len();
            let briefing = Briefing {
                instructions: "",
                task: self.task.clone(),
                earlier: &[],
                attempt,
                max_attempts: self.max_attempts,
                previous_answer: tries
                    .0
                    .last()
                    .map(|last| last.answer.as_str())
                    .filter(|answer| !answer.is_empty()),
                feedback: feedback.as_deref(),
            };
            let Finished { record, answer, .. } = shell
                .run(
                    &self.agent,
                    Some(briefing.written(self.input)),
                    Default::default(),
                )
                .await?;
            let files = snapshots.take(&attempt.to_string())?;
            // One that fails and has done nothing, as when it is not logged in, will do no better next time.
            let has_changed = files.tree != tries.0[tries.best()].files.tree;
            ensure!(
                record.succeeded() || has_changed,
                "`{}` failed, with {}",
                self.agent[0],
                record.complaint()
            );
            let answer = engine::read(&answer.unwrap_or(record.stdout_tail.clone())).0;
            let checked = checker.attempt(attempt, files, answer).await?;
            let note = if record.succeeded() {
                String::new()
            } else {
                format!(
                    " (the agent ended with {})",
                    excerpt(&record.complaint(), 200)
                )
            };
            terminal.say(format!("attempt {attempt}: {}{note}", checked.verdict));
            tries.0.push(checked);

            let (errors, best) = (tries.errors(), tries.best());
            if errors[attempt] == 0.0 {
                return Ok(Outcome::Converged);
            }
            let repeats = if self.policy == Policy::Fixed {
                0
            } else {
                tries.repeats()
            };
            if repeats > 1 {
                return Ok(Outcome::Stalled);
            }
            let left = self.max_attempts as usize - attempt;
            let at_cap = (left == 0).then_some(Outcome::MaxIterations);
            if let Some(outcome) = self
                .policy
                .weigh(&errors[1..], left, &History::default(), None)
                .stop
                .or(at_cap)
            {
                return Ok(outcome);
            }
            let mut report = self.report(&tries.0[attempt], "after your last attempt");
            if repeats > 0 {
                report = format!("{REPEAT_WARNING}\n\n{report}");
            }
            if errors[best] < errors[attempt] {
                snapshots.go_back(&format!("{attempt}-checked"), &tries.0[best].files)?;
                let then = self.report(&tries.0[best], "then");
                report += &format!(
                    "\n\nThat was worse than {}, so the files are back to how they were then. {then}",
                    name(best)
                );
            }
            feedback = Some(report);
        }
    }

    fn report(&self, checked: &Checked, when: &str) -> String {
        format!(
            "The check `{}` gave this {when}: {}",
            self.check, checked.report
        )
    }
}
