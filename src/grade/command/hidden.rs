//! Runs the tests of a real commit in the sandbox: to make a case of the commit, and to grade an attempt at that case.

use std::collections::BTreeSet;

use ratchetd_core::backtest::{Reason, Rejection, Suite, Verdict};
use ratchetd_core::compare::{self, Expected, Results, Side};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Check, Command, Criterion};
use ratchetd_core::project::ProjectCheck;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Edits;

use super::runner::CommandCheck;
use crate::workspace::{Shell, Workspace};

const ROLE: &str = "hidden tests of";

/// A commit of a repository's history, opened with its parent.
pub struct RealCommit<'a> {
    /// The set-up and the checks are read from this commit.
    pub files: &'a Workspace<'a>,
    pub parent: &'a Workspace<'a>,
    /// No trial may share this shell's cache, because the answer is written there.
    pub shell: &'a Shell<'a>,
    pub redactor: &'a Redactor,
}

/// A command criterion, or one project's part of a `check`.
struct TestCommand<'a> {
    criterion: &'a Criterion,
    command: Command,
    project: Option<(&'a str, ProjectCheck)>,
}

impl RealCommit<'_> {
    /// Finds which tests of `criteria` the commit fixes, or why it is no case.
    pub async fn learn(
        &self,
        criteria: &[Criterion],
    ) -> Result<Result<Vec<Suite>, Rejection>, Fault> {
        let edits = self.files.edits_since(self.parent).await?;
        let mut commands = Vec::new();
        for criterion in criteria {
            commands.extend(self.commands_of(criterion, &edits).await?);
        }
        let mut rejections = Vec::new();
        for command in &commands {
            let check = command.check();
            let mut runner = self.runner(&check);
            let rejection =
                compare::examine_commit(&check.as_compared(), &edits, &mut runner).await?;
            rejections.extend(rejection);
        }
        if rejections.len() == commands.len() {
            let cure = "add a `command` criterion that runs the tests to the agent's rubric";
            return Ok(Err(rejections
                .pop()
                .unwrap_or(Reason::NoTestCommand.with(cure))));
        }

        rejections.clear();
        let mut suites = Vec::new();
        for command in &commands {
            let check = command.check();
            let compared = check.as_compared();
            let mut runner = self.runner(&check);
            let learning =
                compare::learn_tests(&compared, &edits, commands.len() == 1, &mut runner);
            let learned = Box::pin(learning).await?;
            rejections.extend(learned.rejection);
            suites.extend(learned.expected.map(|expected| Suite {
                criterion: command.criterion.clone(),
                folder: command.folder().to_owned(),
                expected,
            }));
        }
        if rejections.len() < commands.len() {
            return Ok(Ok(suites));
        }
        // A command that does not run is what a person can do something about.
        rejections.sort_by_key(|rejection| rejection.reason);
        Ok(Err(rejections.remove(0)))
    }

    /// Runs the code of `attempt` with the commit's tests.
    pub async fn grade(&self, suites: &[Suite], attempt: &Workspace<'_>) -> Result<Verdict, Fault> {
        let edits = self.files.edits_since(self.parent).await?;
        let to_real = self.files.edits_since(attempt).await?;
        let attempt_edits = attempt.edits_since(self.parent).await?;
        let mut runs: Vec<(TestCommand<'_>, &Expected)> = Vec::new();
        for suite in suites {
            let mut commands = self
                .commands_of(&suite.criterion, &edits)
                .await?
                .into_iter();
            let command = commands.find(|command| command.folder() == suite.folder);
            runs.push((command.ok_or_else(|| lost_command(suite))?, &suite.expected));
        }
        // The attempt may change a project that the commit left alone, and must not break that either.
        let no_expectations = Expected::default();
        for suite in suites {
            for command in self.commands_of(&suite.criterion, &attempt_edits).await? {
                if !runs.iter().any(|(known, _)| known.is(&command)) {
                    runs.push((command, &no_expectations));
                }
            }
        }
        for (command, expected) in &runs {
            let check = command.check();
            let compared = check.as_compared();
            let mut runner = self.runner(&check);
            let judging =
                compare::judge_attempt(&compared, expected, &to_real, &edits, &mut runner);
            let verdict = Box::pin(judging).await?.map_err(|problem| {
                Fault::permanent(
                    format!("the tests no longer run on the real commit: {problem}"),
                    "Give them what they had when the case was made, or a longer timeout.",
                )
            })?;
            if !verdict.solved {
                return Ok(Verdict::unsolved(self.redactor.mask(&verdict.why)));
            }
        }
        Ok(Verdict::solved())
    }

    /// Returns the commands that `criterion` stands for at this commit, for the projects that `edits` touch.
    async fn commands_of<'c>(
        &self,
        criterion: &'c Criterion,
        edits: &Edits,
    ) -> Result<Vec<TestCommand<'c>>, Fault> {
        if let Check::Command(command) = &criterion.check {
            return Ok(vec![TestCommand {
                criterion,
                command: command.clone(),
                project: None,
            }]);
        }
        let Check::Repository { name, .. } = &criterion.check else {
            return Ok(Vec::new());
        };
        let recipe = self.shell.recipe(self.files).await?;
        let changed = Vec::from_iter(edits.keys().map(String::as_str));
        let projects = recipe.checks_for(name, &changed).into_iter();
        let commands = projects.map(|project| TestCommand {
            criterion,
            command: project.command_for(&criterion.check),
            project: Some((name.as_str(), project.clone())),
        });
        Ok(commands.collect())
    }

    fn runner<'r>(&'r self, check: &'r CommandCheck<'r>) -> Runner<'r> {
        Runner {
            check,
            files: self.files,
            shell: self.shell,
            redactor: self.redactor,
        }
    }
}

fn lost_command(suite: &Suite) -> Fault {
    Fault::permanent(
        format!(
            "the check `{}`, which the case was made with, is no longer defined in `./{}`",
            suite.criterion.id, suite.folder
        ),
        "Run `ratchetd backtest` again, which makes the case anew.",
    )
}

impl TestCommand<'_> {
    fn check(&self) -> CommandCheck<'_> {
        match &self.project {
            Some((name, project)) => {
                CommandCheck::of_project(&self.criterion.id, name, &self.command, project)
            }
            None => CommandCheck::of_criterion(self.criterion, &self.command),
        }
    }

    fn folder(&self) -> &str {
        match &self.project {
            Some((_, project)) => &project.check.cwd.0,
            None => &self.criterion.cwd.0,
        }
    }

    fn is(&self, other: &Self) -> bool {
        self.criterion.id == other.criterion.id && self.folder() == other.folder()
    }
}

/// Runs one check on the real commit, with whichever changes are asked for.
struct Runner<'a> {
    check: &'a CommandCheck<'a>,
    files: &'a Workspace<'a>,
    shell: &'a Shell<'a>,
    redactor: &'a Redactor,
}

impl compare::TestRunner for Runner<'_> {
    type Error = Fault;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Fault> {
        let changes = match side {
            Side::Base | Side::Attempt => self.files.changes,
            Side::OldTests(changes) | Side::NewTests(changes) => changes,
        };
        let workspace = self.files.with(changes);
        let mut records = Vec::new();
        let run = self
            .check
            .run(self.shell, &workspace, ROLE, only, &mut records);
        let checked = Box::pin(run).await;
        match checked {
            Ok(checked) => Ok(checked.results.redacted(self.redactor)),
            Err(Fault::Permanent { cause, .. }) if !changes.is_empty() => {
                // The changes are to blame only if the real commit can be set up.
                Box::pin(self.check.set_up(self.shell, self.files, &mut records)).await?;
                Ok(Results::void(cause))
            }
            Err(fault) => Err(fault),
        }
    }

    async fn read_base(&mut self, path: &str) -> Result<Option<String>, Fault> {
        self.files.text(path).await
    }
}
