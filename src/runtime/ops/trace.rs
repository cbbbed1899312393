//! A run's journal as lines for a person to read.

use ratchetd_core::attempts::Weighing;
use ratchetd_core::conversation::{Attachment, Content, Reply, ToolResult};
use ratchetd_core::event::{Answer, Timestamp};
use ratchetd_core::harness::Harness;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::review::Progress;
use ratchetd_core::run::{
    CommandRecord, Ending, Entry, Fact, Grade, GradeOutcome, HookRuling, Question, Row, Run, Stop,
    Vote,
};
use ratchetd_core::text::{count, excerpt, join, shell_line};

use super::engine_trace::EngineEntry;
use crate::workspace::changed_files;

pub(super) const MAX_EXCERPT_LEN: usize = 140;
const MAX_REASON_LEN: usize = 4 * MAX_EXCERPT_LEN;

/// Returns the lines that describe one of the run's entries. An entry that is only bookkeeping has none.
pub fn lines(run: &Run, entry: &Entry, redactor: &Redactor) -> Vec<String> {
    live_lines(run, entry, None, redactor)
}

/// Does as [`lines`] for a run that is still going. `harness` tells what to expect of the entries that it lacks so far.
pub fn live_lines(
    run: &Run,
    entry: &Entry,
    harness: Option<&Harness>,
    redactor: &Redactor,
) -> Vec<String> {
    EntryView {
        run,
        entry,
        harness,
        redactor,
    }
    .lines()
}

/// Returns `text` as a quotation under `heading`, indented as far as that is.
pub fn block(heading: &str, text: &str) -> Vec<String> {
    let indent = &heading[..heading.len() - heading.trim_start().len()];
    let mut lines = vec![heading.to_owned()];
    for line in text.lines() {
        lines.push(format!("{indent}  | {line}").trim_end().to_owned());
    }
    lines
}

struct EntryView<'a> {
    run: &'a Run,
    entry: &'a Entry,
    harness: Option<&'a Harness>,
    redactor: &'a Redactor,
}

impl EntryView<'_> {
    fn lines(&self) -> Vec<String> {
        let line = match &self.entry.fact {
            Fact::Authorized
            | Fact::ContextGathered { .. }
            | Fact::Drafted { .. }
            | Fact::Spawned(_)
            | Fact::Admitted
            | Fact::CallBegan
            | Fact::PublishingDecided(_) => return Vec::new(),
            Fact::AuthorizedWithContext { merged, .. } if merged.is_empty() => return Vec::new(),
            Fact::IntentChecked { is_request, .. } if !is_request => return Vec::new(),

            Fact::DiscussionRead(discussion) => {
                let mut lines: Vec<_> = discussion
                    .gaps
                    .iter()
                    .map(|gap| format!("not read: {gap}"))
                    .collect();
                if !discussion.comments.is_empty() {
                    lines.push(format!(
                        "read {} before the request",
                        ratchetd_core::text::count(discussion.comments.len(), "comment")
                    ));
                }
                return lines;
            }
            Fact::Attached(files) => return files.iter().map(attachment).collect(),
            Fact::EngineCallBegan { .. }
            | Fact::EngineCall(_)
            | Fact::EngineUpdate(_)
            | Fact::EngineRan { .. } => return self.engine_work(),
            Fact::ControllerDecided(weighing) => return weighed(weighing),
            Fact::Replied(reply) => return self.replied(reply),
            Fact::ToolReturned {
                result, commands, ..
            } => return self.tool_returned(result, commands),
            Fact::Told { text, .. } => return self.told(text),
            Fact::Attempted { diff } => return self.attempted(diff),
            Fact::Graded {
                grades, commands, ..
            } => return self.graded(grades, commands),
            Fact::Reviewed {
                progress, commands, ..
            } => return self.reviewed(progress, commands),
            Fact::Asked(question) => return self.asked(question),
            Fact::Hooked { ruling, .. } => return self.hooked(ruling),
            Fact::InSubagent { child, entry } => return self.subagent(*child, entry),
            Fact::Ended(ending) => return ended(ending),

            Fact::Started { earlier, .. } => started(earlier.len()),
            Fact::AuthorizedForReview { parts } => {
                format!("the review has {} parts, which share this run", parts.len())
            }
            Fact::AuthorizedWithContext { .. } => {
                "later events of the burst share this run".to_owned()
            }
            Fact::IntentChecked { reason, .. } => {
                format!("it is a request: {}", self.excerpt(reason))
            }
            Fact::Pinned(pin) => format!("  at commit {:.12}", pin.commit),
            Fact::VerdictUnreadable { problem, .. } => {
                format!("  the judge's reply was no verdict: {problem}")
            }
            Fact::Faulted {
                cause, retry_at, ..
            } => faulted(cause, *retry_at),
            Fact::CallLost(call) => {
                format!(
                    "  a call of the model {} gave no reply, and used about {} tokens",
                    call.model,
                    call.usage.tokens()
                )
            }
            Fact::FellBack { cause } => {
                format!("  the fallback model starts this attempt again: {cause}")
            }
            Fact::PushedForChecks(push) => format!("  pushed to {} for its checks", push.branch),
            Fact::Waiting { why, .. } => format!("  waiting: {why}"),
            Fact::Rebased { commit, .. } => {
                format!("the branch moved to {commit:.12}; grading the change again on that")
            }
            Fact::Pushed(push) => format!("pushed {:.12} to {}", push.commit, push.branch),
            Fact::Withheld(_) => "pushed nothing".to_owned(),
            Fact::Proposed(pull) => format!("pull request {}", pull.url),
            Fact::RepositoryChosen(repo) => format!("works in {}", repo.qualified()),
            Fact::GoalSet(criteria) => format!("the thread's criteria are set: {}", criteria.len()),
            Fact::Steered { text, .. } => format!("  the requester added: {}", self.excerpt(text)),
            Fact::Answered { answer } => self.answered(answer),
            Fact::Compacted { .. } => "  the conversation starts again, from a summary".to_owned(),
            Fact::Voted { vote, .. } => voted(vote),
            Fact::Salvaged { .. } => "the store lost its earlier steps".to_owned(),
            Fact::Reopened { by } => format!("retried by {by}"),
        };
        vec![line]
    }

    fn attempt_number(&self) -> u32 {
        self.entry.path.first().copied().unwrap_or_default()
    }

    fn excerpt(&self, text: &str) -> String {
        self.excerpt_up_to(text, MAX_EXCERPT_LEN)
    }

    /// The text is redacted before it is cut, or half a secret would get through.
    fn excerpt_up_to(&self, text: &str, max_len: usize) -> String {
        excerpt(&self.redactor.redact(text), max_len)
    }

    fn engine_work(&self) -> Vec<String> {
        let entry = EngineEntry {
            run: self.run,
            entry: self.entry,
            harness: self.harness,
            redactor: self.redactor,
        };
        entry.lines()
    }

    fn replied(&self, reply: &Reply) -> Vec<String> {
        let mut lines = Vec::new();
        let is_first_reply = self.entry.path.get(1) == Some(&1);
        if is_first_reply {
            lines.push(format!("attempt {}", self.attempt_number()));
        }
        for call in &reply.calls {
            let name = self.excerpt(&call.name);
            let arguments = self.excerpt(&call.arguments);
            lines.push(format!("  {name} {arguments}"));
        }
        lines
    }

    fn tool_returned(&self, result: &ToolResult, commands: &[CommandRecord]) -> Vec<String> {
        if !commands.is_empty() {
            return commands.iter().map(command).collect();
        }
        if result.is_error {
            return vec![format!("    {}", self.excerpt(&result.output))];
        }
        result
            .gaps
            .iter()
            .map(|gap| format!("    not read: {}", self.excerpt(gap)))
            .collect()
    }

    fn told(&self, text: &str) -> Vec<String> {
        // Feedback is about a whole attempt, and a warning about one reply in it.
        let is_feedback = self.entry.path.len() == 1;
        if is_feedback {
            return block("  feedback to the agent:", text);
        }
        vec![format!("  told the agent: {text}")]
    }

    fn attempted(&self, diff: &str) -> Vec<String> {
        let attempt = self.run.attempts.get(self.attempt_number() as usize - 1);
        let answer = attempt.map_or("", |attempt| &attempt.answer);
        let mut lines = vec![format!("  answer: {}", self.excerpt(answer))];
        if !diff.is_empty() {
            lines.push(format!("  changed: {}", join(changed_files(diff), ", ")));
        }
        lines
    }

    fn reviewed(&self, progress: &Progress, commands: &[CommandRecord]) -> Vec<String> {
        let described = self.run.reviewing.describe(progress).into_iter();
        let lines = described.map(|line| format!("  {}", self.redactor.redact(&line)));
        lines.chain(commands.iter().map(command)).collect()
    }

    fn graded(&self, grades: &[Grade], commands: &[CommandRecord]) -> Vec<String> {
        let mut lines: Vec<String> = commands.iter().map(command).collect();
        for grade in grades {
            lines.push(self.grade(grade));
            for detail in Row::by_code(grade).details {
                lines.push(format!("        {}: {}", detail.label, detail.text));
            }
        }
        lines
    }

    fn grade(&self, grade: &Grade) -> String {
        let Grade { id, reason, .. } = grade;
        let short_reason = || self.excerpt_up_to(reason, MAX_REASON_LEN);
        match grade.outcome {
            GradeOutcome::Passed => format!("  pass  {id}"),
            GradeOutcome::Skipped => format!("  skip  {id}: {reason}"),
            GradeOutcome::NotReached => format!("  ----  {id}: {reason}"),
            GradeOutcome::Unverified => format!("  ????  {id} is unverified: {}", short_reason()),
            GradeOutcome::Failed => format!("  FAIL  {id}: {}", short_reason()),
        }
    }

    fn asked(&self, question: &Question) -> Vec<String> {
        let heading = format!("  waits for a person, as {}:", question.id);
        block(&heading, &self.redactor.redact(&question.text))
    }

    fn answered(&self, answer: &Answer) -> String {
        let description = self.excerpt(&answer.describe());
        format!("  {description}, at {}", answer.at.format("%F %T UTC"))
    }

    fn hooked(&self, ruling: &HookRuling) -> Vec<String> {
        let effects = [
            ("changed the arguments", &ruling.arguments),
            ("refused", &ruling.refusal),
            ("failed the attempt", &ruling.failure),
        ];
        let mut lines = Vec::new();
        for (effect, text) in effects {
            if let Some(text) = text {
                lines.push(format!("    a hook {effect}: {}", self.excerpt(text)));
            }
        }
        lines
    }

    fn subagent(&self, index: usize, entry: &Entry) -> Vec<String> {
        let subagent = &self.run.subagents.runs[index];
        let number = index + 1;
        let harness = self
            .harness
            .map(|harness| harness.for_subagent(&subagent.agent));
        live_lines(subagent, entry, harness, self.redactor)
            .iter()
            .map(|line| format!("    {} {number} | {line}", subagent.agent))
            .collect()
    }
}

fn started(earlier_turns: usize) -> String {
    if earlier_turns == 0 {
        return "started".to_owned();
    }
    format!(
        "started, after {} in this thread",
        count(earlier_turns, "turn")
    )
}

fn attachment(Attachment { name, content }: &Attachment) -> String {
    match content {
        Content::Unreadable(why) => format!("attached, and not read: {name}: {why}"),
        Content::Text(_) | Content::Image(_) => format!("attached: {name}"),
    }
}

pub(super) fn command(record: &CommandRecord) -> String {
    let command = excerpt(&shell_line(&record.command), MAX_EXCERPT_LEN);
    format!("    ran `{command}`: {}", record.ending())
}

fn voted(vote: &Vote) -> String {
    let passed = vote.answers.values().filter(|(passes, _)| *passes).count();
    format!("  {} passes {passed} of {}", vote.judge, vote.answers.len())
}

fn weighed(weighing: &Weighing) -> Vec<String> {
    let Some(chance) = weighing.chance else {
        return Vec::new();
    };
    let decision = if weighing.stop.is_some() {
        "is not worth its cost"
    } else if weighing.is_exploring {
        "is not worth its cost, but this run goes on, to test that"
    } else {
        "is worth its cost"
    };
    let percent = chance * 100.0;
    vec![format!(
        "  going on has a {percent:.0}% chance of a new best for each attempt, which {decision}"
    )]
}

fn faulted(cause: &str, retry_at: Timestamp) -> String {
    let time = retry_at.format("%H:%M:%S UTC");
    format!("  {cause}; trying again at {time}")
}

fn ended(Ending { status, stop, .. }: &Ending) -> Vec<String> {
    if let Stop::FellShort { explanation, .. } = stop {
        return vec![format!("{status}: {explanation}")];
    }
    let mut lines = vec![format!("stopped as {status}: {stop}")];
    if let Some(diagnosis) = stop.diagnosis() {
        lines.push(format!("  {}", diagnosis.cure));
    }
    lines
}
