//! How a run, or a thread's goal, stands.

use ratchetd_core::command::Goal;
use ratchetd_core::run::{Fact, Run, Status, Subject};
use ratchetd_core::text::{count, fenced, join, numbered};

use super::plain;

pub const REPEAT_GIVEN_UP: &str =
    "I will not answer here. The run in the other thread is not stopped.";
pub const NOTHING_TO_STOP: &str = "Nothing is running here.";

/// The plan is the model's own text, so it must not be shown ahead of a publishing gate.
fn with_plan(run: &Run, is_gated: bool, line: String) -> String {
    if run.tool_use.plan.is_empty() || is_gated {
        line
    } else {
        format!("{line}\n\n{}", run.tool_use.plan)
    }
}

pub fn progress(run: &Run, is_gated: bool) -> String {
    let steps = run
        .entries
        .iter()
        .filter(|entry| {
            matches!(
                entry.fact.innermost(),
                Fact::Replied(_) | Fact::EngineRan { .. }
            )
        })
        .count();
    let doing = run
        .pending_calls()
        .next()
        .map(|call| format!(", now in `{}`", plain(&call.name).replace('`', "")));
    let attempt = run
        .attempts
        .iter()
        .filter(|attempt| attempt.error.is_some())
        .count()
        + 1;
    with_plan(
        run,
        is_gated,
        format!(
            "_Working: attempt {attempt}, after {}{}._ Say `stop` to end it.",
            count(steps, "step"),
            doing.unwrap_or_default()
        ),
    )
}

pub fn last_progress(run: &Run, is_gated: bool) -> String {
    with_plan(run, is_gated, "_This run has ended._".to_owned())
}

/// `latest` is the thread's current run, or else its last.
pub fn status(latest: Option<&Run>, is_gated: bool, queued: usize) -> String {
    let standing = match latest.map(|run| (run, &run.ending, &run.questions.open)) {
        None => "No run has started here.".to_owned(),
        Some((run, Some(ending), _)) => format!(
            "Nothing is running. Run `{}` ended as {}: {}.",
            run.id,
            ending.status,
            plain(&ending.stop)
        ),
        Some((run, _, Some(question))) => {
            let what = if question.subject == Subject::User {
                "an answer"
            } else {
                "a decision"
            };
            with_plan(
                run,
                is_gated,
                format!(
                    "Run `{}` waits for {what}, until {}.",
                    run.id,
                    question.until.format("%F %R UTC")
                ),
            )
        }
        Some((run, ..)) if run.status() == Status::Waiting => with_plan(
            run,
            is_gated,
            format!("Run `{}` waits, and will go on by itself.", run.id),
        ),
        Some((run, ..)) => progress(run, is_gated),
    };
    if queued == 0 {
        standing
    } else {
        format!("{standing}\n\nQueued: {}.", count(queued, "request"))
    }
}

/// The reply to a `/goal` or a `/rubric` that asks for no work.
pub fn goal(run: &Run) -> String {
    match run.goal_command() {
        Some(Goal::Unusable(why)) => why,
        Some(Goal::Clear) => "This thread's criteria are cleared.".to_owned(),
        Some(Goal::Draft(_) | Goal::Set { .. })
            if !matches!(run.entries.last().map(|entry| &entry.fact), Some(Fact::GoalSet(_))) =>
        {
            "This agent has no `model`, so nothing could judge criteria.".to_owned()
        }
        _ if run.thread_goal.criteria.is_empty() => {
            "This thread has no criteria. Set some with `/goal <what done means>`, or `/rubric` and a list."
                .to_owned()
        }
        Some(Goal::Save) => {
            // A JSON string is a TOML string too.
            let table = |(number, text)| {
                format!("[[criteria]]\nid = \"saved-{number}\"\njudge = {}\n", serde_json::json!(text))
            };
            format!(
                "Add this to the agent's `rubric.toml`:\n\n{}",
                fenced("toml", &join((1..).zip(&run.thread_goal.criteria).map(table), "\n"))
            )
        }
        _ => format!("Beside the agent's own, this thread's criteria are:\n\n{}", numbered(&run.thread_goal.criteria)),
    }
}
