//! Writes the prompts of an ACP engine: the story so far for a new session, and what is new for one that goes on.

use ratchetd_core::conversation::{Content, Image, ToolCall, Turn};
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{EngineTool, EngineUpdate, Fact, Run};
use ratchetd_core::text::{clip, excerpt, join, name_of, tail};

use super::{tagged, task_of};

const MAX_ANSWER_BYTES: usize = 8_000;
const MAX_WORK_BYTES: usize = 16_000;
const MAX_LINE_BYTES: usize = 500;
const FILES_KEPT: &str = "The files are as you left them.";
const FILES_LOST: &str =
    "Your latest changes to files may be lost, so look at the files before you go on.";

/// Tells a new session all that the run knows.
pub fn opening(run: &Run, harness: &Harness) -> String {
    let mut prompt = format!("{}\n\n", harness.system);
    for Turn { request, reply } in &run.context.earlier_turns {
        prompt += &tagged("earlier_request", request);
        prompt += &tagged("earlier_answer", reply);
    }
    prompt += &format!("{}\n\n", task_of(run, true));
    for entry in &run.entries {
        match &entry.fact {
            Fact::EngineRan {
                answer: Ok(answer), ..
            } => prompt += &tagged("earlier_attempt", &clip(answer, MAX_ANSWER_BYTES)),
            Fact::Told { text, .. } => prompt += &tagged("feedback", text),
            _ => {}
        }
    }
    if let Some(work) = work_so_far(run) {
        prompt += &tagged("work_so_far", &work);
    }
    if let Some(decisions) = decisions(run) {
        prompt += &tagged("decisions", &decisions);
    }
    prompt.trim().to_owned()
}

/// Tells the session that made the last attempt what has happened since.
pub fn continuation(run: &Run) -> String {
    let news = since_last_attempt(run).filter_map(|fact| match fact {
        Fact::Told { text, .. } => Some(text.clone()),
        Fact::Steered { text, .. } => Some(run.with_names(text)),
        _ => None,
    });
    join(news, "\n\n")
}

/// Words the messages for which a turn was interrupted.
pub fn steering(messages: &[String]) -> String {
    format!(
        "Your turn was interrupted because the requester wrote again. Go on with the task, and take this into \
         account:\n\n{}",
        messages.join("\n\n")
    )
}

pub fn refusal(call: &ToolCall, reason: &str) -> String {
    format!(
        "You asked for {} {}, and {reason}\n\nGo on with the task without it.",
        call.name,
        excerpt(&call.arguments, MAX_LINE_BYTES)
    )
}

pub fn images(run: &Run) -> Vec<Image> {
    let attachments = run.context.attachments.iter();
    let images = attachments.filter_map(|attachment| match &attachment.content {
        Content::Image(image) => Some(image.clone()),
        Content::Text(_) | Content::Unreadable(_) => None,
    });
    images.collect()
}

fn since_last_attempt(run: &Run) -> impl Iterator<Item = &Fact> {
    let mut facts = run.entries.iter().map(|entry| &entry.fact);
    let last = facts.rposition(|fact| matches!(fact, Fact::EngineRan { answer: Ok(_), .. }));
    let entries = &run.entries[last.map_or(0, |index| index + 1)..];
    entries.iter().map(|entry| &entry.fact)
}

/// Lists what earlier sessions did in the current attempt, if they did anything.
fn work_so_far(run: &Run) -> Option<String> {
    // Each line has the ID of its tool call, so that a later state of the call replaces it.
    let mut lines: Vec<(Option<&str>, String)> = Vec::new();
    let mut has_unkept_work = false;

    for fact in since_last_attempt(run) {
        if let Fact::Answered { answer } = fact
            && !answer.note.is_empty()
            && !lines.is_empty()
        {
            lines.push((
                None,
                format!("- A request of yours was {}", answer.describe()),
            ));
        }
        let Fact::EngineUpdate(update) = fact else {
            continue;
        };
        match &**update {
            EngineUpdate::Tool(tool) => {
                has_unkept_work = true;
                lines.retain(|(id, _)| *id != Some(&tool.id));
                let id = (!tool.status.has_ended()).then_some(tool.id.as_str());
                lines.push((id, tool_line(tool)));
            }
            EngineUpdate::Text(text) => {
                lines.push((
                    None,
                    format!("- You said: {}", excerpt(text, MAX_LINE_BYTES)),
                ));
            }
            EngineUpdate::Decided { call, is_allowed } => {
                let decision = if *is_allowed {
                    "allowed once"
                } else {
                    "refused"
                };
                let arguments = excerpt(&call.arguments, MAX_LINE_BYTES);
                lines.push((
                    None,
                    format!("- People {decision}: {} {arguments}", call.name),
                ));
            }
            EngineUpdate::Paused { lost_because, .. } => {
                has_unkept_work = lost_because.is_some();
                if let Some(why) = lost_because {
                    let line = format!("- Your changes to files were not kept, because {why}");
                    lines.push((None, line));
                }
            }
            EngineUpdate::Plan(_) | EngineUpdate::Requested(_) => {}
        }
    }

    if lines.is_empty() {
        return None;
    }
    let files = if has_unkept_work {
        FILES_LOST
    } else {
        FILES_KEPT
    };
    let lines = join(lines.iter().map(|(_, line)| line), "\n");
    let mut work = format!(
        "You began this attempt in a session that has ended. {files} You had done this:\n{}",
        tail(&lines, MAX_WORK_BYTES)
    );
    if !run.tool_use.plan.is_empty() {
        work += &format!("\n\nYour plan:\n{}", run.tool_use.plan);
    }
    Some(work)
}

fn tool_line(tool: &EngineTool) -> String {
    let mut line = format!("- {} ({})", tool.title, name_of(&tool.status));
    if !tool.output.is_empty() {
        line += &format!(": {}", excerpt(&tool.output, MAX_LINE_BYTES));
    }
    line
}

/// Says what people decided while the engine was stopped.
fn decisions(run: &Run) -> Option<String> {
    let decisions = run.engine.unused_decisions();
    let lines = decisions.iter().map(|(call, answer)| {
        format!(
            "- {} {} was {}",
            call.name,
            call.arguments,
            answer.describe()
        )
    });
    (!decisions.is_empty()).then(|| {
        format!(
            "You asked for permission, and none of these calls has been made. An approval holds once, and only for \
             exactly the same call.\n{}",
            join(lines, "\n")
        )
    })
}
