//! Says what a backtest is likely to cost, before it spends anything.

use ratchetd_core::backtest::report::{CaseResult, Report, dollars};
use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::{Budget, Harness, ModelSettings, Price, Rubric};
use ratchetd_core::text::{count, join};

use super::trials::Trials;
use super::{Side, describe_usage};

/// With no earlier run to go by, a run is guessed to use between these numbers of tokens.
const GUESSED_TOKENS: [u64; 2] = [50_000, 1_000_000];
/// The guess is priced as calls like this one, in which most of the conversation is read from the cache.
const TYPICAL_CALL: Usage = Usage {
    input: 5_000,
    cached_input: 14_000,
    cache_write: 0,
    output: 1_000,
    cost_usd: None,
    estimated: true,
};

/// `earlier` are the agent's stored reports.
pub(super) fn describe(
    sides: &[Side],
    trials: &Trials<'_>,
    earlier: &[Report],
    budget: Budget,
) -> String {
    let mut lines = vec!["Estimate:".to_owned()];
    let mut most_tokens: u64 = 0;
    for (index, side) in sides.iter().enumerate() {
        let runs = trials.runs_left(index);
        let limit = side.harness.limits.tokens.get();
        most_tokens = most_tokens.saturating_add(limit.saturating_mul(runs as u64));
        let cost = from_earlier_runs(side, runs, earlier).unwrap_or_else(|| guess(side, runs));
        lines.push(format!("  {}: {}, {cost}", side.label, count(runs, "run")));
        if budget.is_set() && side.harness.engine.is_some() && side.harness.engine_model.is_none() {
            lines.push(
                "    The budget counts only what this engine reports, after each attempt. Set engine.model to count every call."
                    .to_owned(),
            );
        }
    }
    if trials.has_begun() {
        let spent = describe_usage(&trials.spent());
        lines.push(format!("Spent before this: {spent}."));
    }
    lines.push(if budget.is_set() {
        let tokens = budget.tokens.map(|tokens| format!("{tokens} tokens"));
        let limits = budget.usd.map(dollars).into_iter().chain(tokens);
        format!("It stops at {} in all.", join(limits, " or "))
    } else {
        format!(
            "Only the agent's limits for each run apply, which come to {most_tokens} tokens, and no daily budget does. To cap it, \
             give --budget or --budget-tokens."
        )
    });
    lines.join("\n")
}

fn from_earlier_runs(side: &Side, runs: usize, earlier: &[Report]) -> Option<String> {
    let harness = side.harness.id().ok()?;
    let versions = earlier.iter().flat_map(|report| &report.versions);
    let same = versions.filter(|version| version.harness == harness);
    let results: Vec<&CaseResult> = same.flat_map(|version| version.scored()).collect();
    if results.is_empty() || results.iter().any(|result| result.lacks_engine_tokens) {
        return None;
    }
    let scale = runs as f64 / results.len() as f64;
    let mut total = Usage::default();
    for result in &results {
        total += Usage {
            input: (result.tokens as f64 * scale) as u64,
            cost_usd: result.cost_usd.map(|cost| cost * scale),
            ..Usage::default()
        };
    }
    Some(format!(
        "about {}, going by {}",
        describe_usage(&total),
        count(results.len(), "earlier run")
    ))
}

fn guess(side: &Side, runs: usize) -> String {
    let limit = side.harness.limits.tokens.get();
    let [low, high] = GUESSED_TOKENS.map(|tokens| tokens.min(limit) * runs as u64);
    let cost = match working_price(&side.harness) {
        Some(price) => {
            let per_token = price.of(&TYPICAL_CALL) / TYPICAL_CALL.tokens() as f64;
            let [low, high] = [low, high].map(|tokens| dollars(tokens as f64 * per_token));
            format!("or {low} to {high}")
        }
        None => "at a price that is not known".to_owned(),
    };
    format!(
        "{low} to {high} tokens, {cost} (a guess, as no earlier backtest has measured this version)"
    )
}

/// Returns the price of the model or the engine that does the work.
fn working_price(harness: &Harness) -> Option<Price> {
    match (&harness.engine, &harness.engine_model) {
        (Some(_), Some(model)) => model.price,
        (Some(engine), None) => engine.price,
        (None, _) => harness.model.as_ref()?.price,
    }
}

/// Finds a model that a trial can call, and whose calls a budget in dollars would not count.
pub(super) fn unpriced_model<'a>(
    harness: &'a Harness,
    rubric: &'a Rubric,
) -> Option<&'a ModelSettings> {
    let own = match harness.engine {
        Some(_) => &harness.engine_model,
        None => &harness.model,
    };
    let working = own.iter().chain(&harness.fallback);
    let mut models = working.chain(&rubric.judge_model).chain(&rubric.panel);
    let mut subagents = harness.subagents.values();
    models
        .find(|model| model.price.is_none())
        .or_else(|| subagents.find_map(|subagent| unpriced_model(&subagent.harness, rubric)))
}
