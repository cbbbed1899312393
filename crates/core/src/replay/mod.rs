//! Plays recorded errors through a policy, which sees only the attempts made so far. The JSON here is public.

mod case;
mod compare;

use std::collections::HashMap;

pub use case::{Case, read};
pub use compare::compare;
use serde::Serialize;

use crate::controller::{Controller, Decision, Error, History, Outcome, Policy, State};

/// The history of each workload. A workload stands for an agent.
#[derive(Default)]
pub struct Histories(HashMap<String, History>);

impl Histories {
    /// Learns from `cases`, in order.
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Result<Self, Error> {
        let mut histories = Self::default();
        for case in cases {
            histories
                .0
                .entry(case.workload.clone())
                .or_default()
                .learn(&case.errors, case.target_error)?;
        }
        Ok(histories)
    }
}

/// What a policy did with one case.
#[derive(Serialize)]
pub struct Replay {
    states: Vec<State>,
    outcome: LoopStatus,
    iterations_used: usize,
    /// The index is -1 before the first attempt.
    best_index: i64,
    best_error: Option<f64>,
    reason: Option<String>,
    /// The attempts that were saved against LoopGain's assumed cap. Other policies report none.
    #[serde(skip_serializing_if = "Option::is_none")]
    savings_vs_fixed_cap: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum LoopStatus {
    NotStarted,
    InProgress,
    #[serde(untagged)]
    Stopped(Outcome),
}

/// Feeds the case's errors to a controller until it stops or they run out.
pub fn play(case: &Case, policy: Policy, histories: &Histories) -> Result<Replay, Error> {
    let mut controller = Controller::new(policy)
        .with_target(case.target_error)?
        .with_max_attempts(case.max_iterations)?
        .with_history(histories.0.get(&case.workload).cloned().unwrap_or_default());
    let mut outcome = LoopStatus::NotStarted;
    for error in &case.errors {
        outcome = LoopStatus::InProgress;
        if let Decision::Stop(stop) = controller.observe(*error)? {
            outcome = LoopStatus::Stopped(stop);
            break;
        }
    }
    let used = controller.errors().len();
    let best = controller.best_index();
    let savings_vs_fixed_cap = match (policy, outcome) {
        (Policy::LoopGain(_), LoopStatus::Stopped(Outcome::MaxIterations)) => Some(0),
        (Policy::LoopGain(settings), LoopStatus::InProgress | LoopStatus::Stopped(_)) => {
            Some((settings.assumed_fixed_cap as usize).saturating_sub(used))
        }
        _ => None,
    };
    Ok(Replay {
        states: controller.states().to_vec(),
        outcome,
        iterations_used: used,
        best_index: best.map_or(-1, |best| best as i64),
        best_error: best.map(|best| case.errors[best]),
        reason: controller.reason(),
        savings_vs_fixed_cap,
    })
}
