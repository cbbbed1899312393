//! Opens the workspaces that one step of grading needs, and takes that step.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Rubric, WorkspaceConfig};
use ratchetd_core::run::{Attempt, Changes, Fact, Run, Stop};

use super::interruption::{Interruption, inconsistent_journal};
use crate::grade::{Grader, GradingStep, Plan, branch_point};
use crate::model;
use crate::runtime::worker::Worker;
use crate::workspace::{Shell, Workspace};

impl Worker {
    pub(super) async fn grade(
        &self,
        run: &Run,
        harness: &Harness,
        rubric: &Rubric,
        shell: &Shell<'_>,
        models: model::Caller<'_>,
        last_problem: Option<&str>,
    ) -> Result<Fact, Interruption> {
        let attempt = run.attempts.last().ok_or_else(inconsistent_journal)?;
        let config = &harness.workspace_config;
        let unchanged = Changes::new();
        let branch_point = branch_point(run);
        let diff = self.diff_to_grade(run, config, attempt).await?;
        let plan = Plan::new(run, attempt, &diff, harness, rubric);
        if plan.asks_judge() {
            self.check_budget(run, harness).await?;
        }
        let (workspace, remote) = match plan.needs_workspace() {
            Some(_) if run.needs_pin(harness) => {
                return Ok(Fact::Pinned(self.pin_commit(run, config).await?.into()));
            }
            Some(is_whole) => (
                self.workspace(run, config, &attempt.changes, is_whole)
                    .await?,
                self.remote(run, config)?,
            ),
            None => (Workspace::empty(config, &attempt.changes), None),
        };
        let mut before = workspace.with(&run.role.inherited_changes);
        if let Some((commit, is_whole)) = branch_point.zip(plan.needs_workspace()) {
            before = self
                .workspace_at(run, commit, config, &unchanged, is_whole)
                .await?;
        }
        let grader = Grader {
            judge_model: run.judge(harness),
            before,
            diff: &diff,
            run,
            harness,
            rubric,
            models,
            shell,
            remote,
            store: &self.store,
            redactor: &self.redactor,
        };
        match grader.step(plan, attempt, &workspace, last_problem).await {
            Ok(GradingStep::Made(fact)) => Ok(fact),
            Ok(GradingStep::NeedsPerson(subject)) => Err(Interruption::Ask(subject)),
            Err(model::Error::Fault(fault)) => Err(fault.into()),
            Err(full @ model::Error::ContextFull { .. }) => {
                Err(Interruption::Stop(Stop::GraderFailed {
                    problem: full.to_string(),
                }))
            }
        }
    }

    /// What is added to our own pull request is graded together with all that is in it already.
    async fn diff_to_grade(
        &self,
        run: &Run,
        config: &WorkspaceConfig,
        attempt: &Attempt,
    ) -> Result<String, Fault> {
        match branch_point(run) {
            Some(commit) if !attempt.diff.is_empty() => {
                let unchanged = Changes::new();
                let before = self
                    .workspace_at(run, commit, config, &unchanged, true)
                    .await?;
                let after = self.workspace(run, config, &attempt.changes, true).await?;
                after.diff_since(&before).await
            }
            _ => Ok(attempt.diff.clone()),
        }
    }
}
