//! What a thread is told of the state of its run, and of its goal.

use ratchetd_core::command::Goal;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::{Fact, Run, Status, Subject};
use ratchetd_core::text::{count, fenced, join, numbered};

use super::{engine, inline};

pub const REPEAT_GIVEN_UP: &str =
    "I will not answer here. The run in the other thread is not stopped.";
pub const LEFT_ALONE: &str = "I will leave this pull request alone: reviews, failed checks and conflicts no longer start \
    me here. To ask for something, begin a comment with `/ratchet`.";
pub const NOTHING_TO_STOP: &str = "Nothing is running here.";

/// Answers the command `status`. `latest` is the thread's current run, or else its last.
pub fn status(latest: Option<&Run>, is_gated: bool, queued: usize) -> String {
    let state = match latest {
        Some(run) => run_status(run, is_gated),
        None => "No run has started here.".to_owned(),
    };
    if queued == 0 {
        state
    } else {
        format!("{state}\n\nQueued: {}.", count(queued, "request"))
    }
}

fn run_status(run: &Run, is_gated: bool) -> String {
    let id = &run.id;
    if let Some(ending) = &run.ending {
        return format!(
            "Nothing is running. Run `{id}` ended as {}: {}.",
            ending.status,
            inline(&ending.stop)
        );
    }
    if let Some(question) = &run.questions.open {
        let awaited = if question.subject == Subject::User {
            "an answer"
        } else {
            "a decision"
        };
        let until = question.until.format("%F %R UTC");
        let line = format!("Run `{id}` waits for {awaited}, until {until}.");
        return with_plan(run, is_gated, line);
    }
    if run.status() == Status::Waiting {
        let line = format!("Run `{id}` waits, and will go on by itself.");
        return with_plan(run, is_gated, line);
    }
    progress(run, is_gated)
}

pub fn progress(run: &Run, is_gated: bool) -> String {
    let steps = count(steps_so_far(run), "step");
    let current_tool = match current_tool(run) {
        Some(name) => format!(", now in `{}`", inline(name).replace('`', "")),
        None => String::new(),
    };
    let graded = run
        .attempts
        .iter()
        .filter(|attempt| attempt.error.is_some());
    let attempt = graded.count() + 1;
    let line =
        format!("_Working: attempt {attempt}, after {steps}{current_tool}._ Say `stop` to end it.");
    let text = with_plan(run, is_gated, line);
    match engine::latest_words(run) {
        // Like the plan, these words must not be shown ahead of a publishing gate.
        Some(words) if !is_gated => format!("{text}\n\n{words}"),
        Some(_) | None => text,
    }
}

/// A step is a model call. If an engine's calls cannot be seen, its tool calls and attempts stand in for them.
fn steps_so_far(run: &Run) -> usize {
    let facts = || run.entries.iter().map(|entry| entry.fact.innermost());
    let model_calls = facts().filter(|fact| matches!(fact, Fact::Replied(_) | Fact::EngineCall(_)));
    let attempts = facts().filter(|fact| matches!(fact, Fact::EngineRan { .. }));
    match model_calls.count() {
        0 => attempts.count() + run.reported_calls().len(),
        model_calls => model_calls,
    }
}

/// Only the tool is named. An engine's title for a call holds its command or path, which a thread is not shown.
fn current_tool(run: &Run) -> Option<&str> {
    if let Some(call) = run.pending_calls().next() {
        return Some(&call.name);
    }
    let mut calls = run.reported_calls().into_iter();
    calls
        .rfind(|call| call.status.is_open())
        .map(|call| call.tool)
}

pub fn last_progress(run: &Run, is_gated: bool) -> String {
    with_plan(run, is_gated, "_This run has ended._".to_owned())
}

/// The plan is the model's own text, so it must not be shown ahead of a publishing gate.
fn with_plan(run: &Run, is_gated: bool, line: String) -> String {
    if run.tool_use.plan.is_empty() || is_gated {
        line
    } else {
        format!("{line}\n\n{}", run.tool_use.plan)
    }
}

/// Tells a person that their request waits for room under the thread's hourly cap.
pub fn delayed(per_hour: u32, until: Timestamp) -> String {
    format!(
        "This thread has reached its limit of {} an hour. I will go on at {}, or you can ask in a new thread.",
        count(per_hour as usize, "run"),
        until.format("%H:%M UTC")
    )
}

/// Answers a `/goal` or a `/rubric` that asks for no work.
pub fn goal(run: &Run) -> String {
    const NO_CRITERIA: &str = "This thread has no criteria. Set some with `/goal <what done means>`, or `/rubric` and a list.";

    let criteria = &run.thread_goal.criteria;
    let last_fact = run.entries.last().map(|entry| &entry.fact);
    let was_set = matches!(last_fact, Some(Fact::GoalSet(_)));
    match run.goal_command() {
        Some(Goal::Unusable(why)) => why,
        Some(Goal::Clear) => "This thread's criteria are cleared.".to_owned(),
        Some(Goal::Draft(_) | Goal::Set { .. }) if !was_set => {
            "This agent has no `model`, so nothing could judge criteria.".to_owned()
        }
        _ if criteria.is_empty() => NO_CRITERIA.to_owned(),
        Some(Goal::Save) => format!(
            "Add this to the agent's `rubric.toml`:\n\n{}",
            fenced("toml", &as_toml(criteria))
        ),
        Some(Goal::Draft(_) | Goal::Set { .. } | Goal::Show) | None => format!(
            "Beside the agent's own, this thread's criteria are:\n\n{}",
            numbered(criteria)
        ),
    }
}

fn as_toml(criteria: &[String]) -> String {
    let tables = criteria.iter().enumerate().map(|(index, text)| {
        let number = index + 1;
        // A JSON string is a TOML string too.
        let quoted = serde_json::json!(text);
        format!("[[criteria]]\nid = \"saved-{number}\"\njudge = {quoted}\n")
    });
    join(tables, "\n")
}
