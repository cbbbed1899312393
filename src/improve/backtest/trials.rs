//! Runs every version on every case, within one budget.
//!
//! The journals are the only record of what was done and spent. A run that the budget or an interruption stops is left
//! as a crash would leave it, so it can go on later.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::backtest::report::{CaseResult, VersionResults};
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Request;
use ratchetd_core::harness::{Budget, Harness};
use ratchetd_core::run::{Fact, Run, Spent};
use ratchetd_core::trial::{Case, Score};

use super::{Side, describe_usage, hidden, short_commit};
use crate::improve::Improver;
use crate::store::Error;

/// How often the spending of a run in flight is looked at.
const BUDGET_INTERVAL: Duration = Duration::from_millis(100);
/// So many faults in a row mean that something is broken, such as a key, and not that a case is odd.
const MAX_FAULTS_IN_A_ROW: usize = 5;

pub(super) struct Trials<'a> {
    improver: &'a Improver<'a>,
    sides: &'a [Side],
    /// The oldest case comes first, so that later ones can build on its install. Every version tries a case before any
    /// tries the next, so that a backtest which stops early can still compare them.
    trials: Vec<Trial<'a>>,
    budget: Budget,
}

/// One version's run on one case.
struct Trial<'a> {
    /// The version's index among the sides.
    side: usize,
    case: &'a Case,
    request: Request,
    had_ended: bool,
    usage: Cell<Usage>,
    /// What earlier runs used that ended in a fault.
    wasted: Usage,
}

impl<'a> Trials<'a> {
    /// Finds out how far each trial has come under this salt. `cases` has the oldest first.
    pub async fn load(
        improver: &'a Improver<'a>,
        salt: &str,
        sides: &'a [Side],
        cases: &'a [Case],
        budget: Budget,
    ) -> anyhow::Result<Self> {
        let mut trials = Vec::new();
        for case in cases {
            for side in 0..sides.len() {
                trials.push(Trial::load(improver, salt, sides, side, case).await?);
            }
        }
        Ok(Self {
            improver,
            sides,
            trials,
            budget,
        })
    }

    pub fn runs_left(&self, side: usize) -> usize {
        let is_left = |trial: &&Trial<'_>| trial.side == side && !trial.had_ended;
        self.trials.iter().filter(is_left).count()
    }

    pub fn has_work_left(&self) -> bool {
        self.trials.iter().any(|trial| !trial.had_ended)
    }

    pub fn has_begun(&self) -> bool {
        self.spent().tokens() > 0 || self.trials.iter().any(|trial| trial.had_ended)
    }

    pub fn spent(&self) -> Usage {
        let mut total = Usage::default();
        for trial in &self.trials {
            total += trial.usage.get();
            total += trial.wasted;
        }
        total
    }

    /// Returns each version's results, newest case first. Those that the budget did not allow are missing.
    pub async fn run(&self) -> anyhow::Result<Vec<VersionResults>> {
        let mut versions = Vec::new();
        for side in self.sides {
            versions.push(VersionResults {
                label: side.label.clone(),
                harness: side.harness.id()?,
                results: Vec::new(),
            });
        }
        let mut results = vec![None; self.trials.len()];
        let mut faults_in_a_row = vec![0; self.sides.len()];
        let max_faults = MAX_FAULTS_IN_A_ROW.min(self.trials.len() / self.sides.len());
        let mut done = 0;
        let finish = async |index: usize| {
            let result = Box::pin(self.finish(&self.trials[index])).await?;
            anyhow::Ok((index, result))
        };
        let mut finished = stream::iter(0..self.trials.len())
            .map(finish)
            .buffer_unordered(self.improver.agent.improve.concurrency.get().into());
        while let Some((index, result)) = finished.try_next().await? {
            let Some(result) = result else { continue };
            let side = self.trials[index].side;
            done += 1;
            self.report_progress(done, side, &result);
            if let Some(cause) = &result.fault {
                faults_in_a_row[side] += 1;
                ensure!(
                    faults_in_a_row[side] < max_faults,
                    "the runs of {} keep ending in a fault; fix it, and give the same command again to go on. The last was: {cause}",
                    self.sides[side].label
                );
            } else {
                faults_in_a_row[side] = 0;
            }
            results[index] = Some(result);
        }
        for (trial, result) in self.trials.iter().zip(results).rev() {
            versions[trial.side].results.extend(result);
        }
        Ok(versions)
    }

    /// Returns `None` if the budget ran out before the run ended.
    async fn finish(&self, trial: &Trial<'_>) -> anyhow::Result<Option<CaseResult>> {
        if !trial.had_ended && self.is_over_budget() {
            return Ok(None);
        }
        let is_watched = self.budget.is_set() && !trial.had_ended;
        let run = tokio::select! {
            biased;
            tried = self.improver.worker.try_case(&trial.request) => tried?.0,
            run = self.until_over_budget(trial), if is_watched => run?,
        };
        trial.usage.set(run.usage);
        if run.ending.is_none() {
            return Ok(None);
        }
        self.grade(trial, &run).await.map(Some)
    }

    /// Keeps the trial's usage up to date while it runs, and returns the run as it is when the budget is spent.
    async fn until_over_budget(&self, trial: &Trial<'_>) -> Result<Run, Error> {
        let journal = self.improver.store.journal();
        let thread = trial.request.thread.key();
        let mut run = Run::new(trial.request.clone());
        let mut seen = None;
        loop {
            tokio::time::sleep(BUDGET_INTERVAL).await;
            let last = journal.last_record(&thread).await?;
            let sequence = last.map(|record| record.sequence);
            if sequence != seen {
                seen = sequence;
                run = journal.load_run(trial.request.clone(), 0).await?;
                trial.usage.set(run.usage);
            }
            if self.is_over_budget() {
                return Ok(run);
            }
        }
    }

    fn is_over_budget(&self) -> bool {
        let mut spent = Spent::default();
        spent.add(&self.spent());
        spent.reached(self.budget).is_some()
    }

    async fn grade(&self, trial: &Trial<'_>, run: &Run) -> anyhow::Result<CaseResult> {
        let case = trial.case;
        let real = case.hidden.as_ref();
        let real = real.with_context(|| format!("case {} has no hidden tests", case.id))?;
        let worked: Duration = run.entries.iter().map(|entry| entry.took()).sum();
        let mut result = CaseResult {
            case: case.id.clone(),
            commit: real.commit.clone(),
            subject: real.subject.clone(),
            run: run.id.clone(),
            status: run.status(),
            solved: false,
            first_attempt_solved: false,
            attempts: run.attempts.len().max(1),
            tokens: run.usage.tokens(),
            lacks_engine_tokens: lacks_engine_tokens(run),
            cost_usd: known_cost(run, &self.sides[trial.side].harness),
            seconds: worked.as_secs_f64(),
            why: String::new(),
            fault: Score::of(run).err(),
        };
        if result.fault.is_none()
            && let Err(error) = self.add_verdicts(case, run, &mut result).await
        {
            result.fault = Some(format!("the hidden tests could not be run: {error:#}"));
        }
        let redactor = &self.improver.redactor;
        result.fault = result.fault.map(|cause| redactor.redact(&cause));
        Ok(result)
    }

    async fn add_verdicts(
        &self,
        case: &Case,
        run: &Run,
        result: &mut CaseResult,
    ) -> anyhow::Result<()> {
        let best = hidden::grade(self.improver, case, run).await?;
        let first = hidden::grade_attempt(self.improver, case, run, run.attempts.first()).await?;
        if let (Some(best), Some(first)) = (best, first) {
            result.solved = best.solved;
            result.first_attempt_solved = first.solved;
            result.why = best.why;
        }
        Ok(())
    }

    fn report_progress(&self, done: usize, side: usize, result: &CaseResult) {
        let outcome = match &result.fault {
            Some(cause) => format!("left out: {cause}"),
            None if result.solved => format!("{}, solved", result.status),
            None => format!("{}, not solved", result.status),
        };
        self.improver.report(format!(
            "[{done}/{}] {} {}: {outcome} ({} so far)",
            self.trials.len(),
            short_commit(&result.commit),
            self.sides[side].label,
            describe_usage(&self.spent()),
        ));
    }
}

impl<'a> Trial<'a> {
    /// A run that ended in a fault says nothing of the agent, so a backtest that is resumed makes a new one.
    async fn load(
        improver: &Improver<'_>,
        salt: &str,
        sides: &[Side],
        side: usize,
        case: &'a Case,
    ) -> anyhow::Result<Self> {
        let variant = &sides[side].variant;
        // A version that is named twice is run twice, which shows how much is chance. Otherwise its place in the list
        // does not matter, so a candidate can be added to a backtest that is under way.
        let is_same = |earlier: &&Side| earlier.variant.harness == variant.harness;
        let repeat = sides[..side].iter().filter(is_same).count();
        let journal = improver.store.journal();
        let mut wasted = Usage::default();
        let mut faults = 0;
        loop {
            let salt = format!("{salt}-{repeat}-{faults}");
            let request = improver.request_for(&salt, variant, case).await?;
            let run = journal.load_run(request.clone(), 0).await?;
            if Score::of(&run).is_ok() {
                return Ok(Self {
                    side,
                    case,
                    request,
                    had_ended: run.ending.is_some(),
                    usage: Cell::new(run.usage),
                    wasted,
                });
            }
            wasted += run.usage;
            faults += 1;
        }
    }
}

fn lacks_engine_tokens(run: &Run) -> bool {
    let mut facts = run.entries.iter().map(|entry| &entry.fact);
    facts.any(|fact| matches!(fact, Fact::EngineRan { usage, .. } if usage.estimated))
}

/// Returns `None` if any part of the cost is unknown. Otherwise a judge's cost could pass for that of the whole run.
fn known_cost(run: &Run, harness: &Harness) -> Option<f64> {
    let mut usages = run.entries.iter().filter_map(|entry| entry.fact.usage());
    let has_unpriced_call = usages.any(|usage| usage.tokens() > 0 && usage.cost_usd.is_none());
    let engine_price = harness.engine.as_ref().and_then(|engine| engine.price);
    let is_price_of_a_guess = engine_price.is_some() && lacks_engine_tokens(run);
    if has_unpriced_call || is_price_of_a_guess {
        return None;
    }
    run.usage.cost_usd
}
