//! What happens inside an engine's attempt, as lines for a person to read.

use ratchetd_core::harness::{Engine, Harness};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{
    EngineCall, EngineTool, EngineUpdate, Entry, Fact, PlanItem, Run, WorkStatus,
};
use ratchetd_core::text::{count, excerpt};
use serde_json::{Map, Value};

use super::trace::{MAX_EXCERPT_LEN, command};

pub fn is_engine_work(fact: &Fact) -> bool {
    matches!(
        fact,
        Fact::EngineCallBegan { .. }
            | Fact::EngineCall(_)
            | Fact::EngineUpdate(_)
            | Fact::EngineRan { .. }
    )
}

/// An entry of an engine's work.
pub struct EngineEntry<'a> {
    pub run: &'a Run,
    pub entry: &'a Entry,
    /// This is given while the run is followed, when its later entries are not known yet.
    pub harness: Option<&'a Harness>,
    pub redactor: &'a Redactor,
}

impl EngineEntry<'_> {
    /// Returns the entry's lines, after the attempt's heading if it is the attempt's first.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.earlier_in_attempt().next().is_none() {
            let number = self.entry.path.first().copied().unwrap_or_default();
            lines.push(format!("attempt {number}"));
        }
        match &self.entry.fact {
            Fact::EngineCall(call) => lines.extend(self.model_call(call)),
            Fact::EngineUpdate(update) => lines.extend(self.update(update)),
            Fact::EngineRan { commands, .. } => lines.extend(commands.iter().map(command)),
            _ => {}
        }
        lines
    }

    pub fn update(&self, update: &EngineUpdate) -> Vec<String> {
        match update {
            // The attempt's answer and the question that follows a request have lines of their own.
            EngineUpdate::Text(_) | EngineUpdate::Requested(_) => Vec::new(),
            EngineUpdate::Plan(items) => vec![self.plan(items)],
            EngineUpdate::Tool(tool) => self.tool(tool),
            EngineUpdate::Decided { call, is_allowed } => {
                let decision = if *is_allowed { "allowed" } else { "refused" };
                let name = self.excerpt(&call.name);
                let arguments = self.excerpt(&call.arguments);
                vec![format!("    {decision}: {name} {arguments}")]
            }
            EngineUpdate::Paused {
                commands,
                lost_because,
                ..
            } => {
                // No session may follow, since a limit also stops an engine in this way.
                let mut lines = vec!["  the engine was stopped".to_owned()];
                if let Some(why) = lost_because {
                    let why = self.excerpt(why);
                    lines.push(format!("    its changes were not kept, because {why}"));
                }
                lines.extend(commands.iter().map(command));
                lines
            }
        }
    }

    /// The facts of the engine's work that came before this one in its attempt, newest first.
    fn earlier_in_attempt(&self) -> impl Iterator<Item = &Fact> {
        let entries = &self.run.entries;
        // A sub-agent's entry is a copy of the one in its run, and can only be found by its time.
        let index = entries
            .element_offset(self.entry)
            .unwrap_or_else(|| entries.partition_point(|other| other.at < self.entry.at));
        entries[..index]
            .iter()
            .rev()
            .filter(|other| is_engine_work(&other.fact))
            .take_while(|other| other.path.first() == self.entry.path.first())
            .map(|other| &other.fact)
    }

    fn model_call(&self, call: &EngineCall) -> Vec<String> {
        let about = if call.usage.estimated { "about " } else { "" };
        let tokens = count(call.usage.tokens() as usize, "token");
        let mut lines = vec![format!(
            "  called the model {}: {about}{tokens}",
            call.model
        )];
        if let Some(error) = &call.error {
            lines.push(format!("    no whole reply: {}", self.excerpt(error)));
        }
        // An engine that tells of its tool calls has lines for them. It tells of the first only after this reply.
        let engine = self.harness.and_then(|harness| harness.engine.as_ref());
        let will_tell = engine.is_some_and(Engine::speaks_acp);
        let facts = self.run.entries.iter().map(|entry| &entry.fact);
        let mut tools = facts.filter_map(as_tool);
        if !will_tell && tools.all(|tool| tool.kind == EngineTool::MCP) {
            for asked in &call.calls {
                let name = self.excerpt(&asked.name);
                lines.push(format!("  {name} {}", self.excerpt(&asked.arguments)));
            }
        }
        lines
    }

    /// A call is named once, however often its state changes.
    fn tool(&self, tool: &EngineTool) -> Vec<String> {
        let mut earlier = self.earlier_in_attempt().filter_map(as_tool);
        let is_named = earlier
            .find(|other| other.id == tool.id)
            .is_some_and(|last| {
                let is_new_call = last.status.has_ended() && !tool.status.has_ended();
                is_described(last) && !is_new_call
            });
        let mut lines = Vec::new();
        if is_described(tool) && !is_named {
            let line = format!(
                "  {} {}",
                self.excerpt(&tool.title),
                self.excerpt(&arguments_of(tool))
            );
            lines.push(line.trim_end().to_owned());
        }
        if tool.status == WorkStatus::Failed {
            let title = self.excerpt(&tool.title);
            lines.push(format!(
                "    {title} failed: {}",
                self.excerpt(&tool.output)
            ));
        }
        lines
    }

    fn plan(&self, items: &[PlanItem]) -> String {
        let with = |status| items.iter().filter(move |item| item.status == status);
        let done = with(WorkStatus::Completed).count();
        let line = format!("  plan: {done} of {} done", items.len());
        match with(WorkStatus::InProgress).next() {
            Some(item) => format!("{line}, now: {}", self.excerpt(&item.text)),
            None => line,
        }
    }

    /// The text is redacted before it is cut, or half a secret would get through.
    fn excerpt(&self, text: &str) -> String {
        excerpt(&self.redactor.redact(text), MAX_EXCERPT_LEN)
    }
}

fn as_tool(fact: &Fact) -> Option<&EngineTool> {
    match fact {
        Fact::EngineUpdate(update) => match update.as_ref() {
            EngineUpdate::Tool(tool) => Some(tool),
            _ => None,
        },
        _ => None,
    }
}

/// Some engines announce a call while the model is still writing its arguments.
fn is_described(tool: &EngineTool) -> bool {
    let arguments = named_arguments(tool);
    tool.status != WorkStatus::Pending
        || arguments.map_or(!tool.input.is_empty(), |arguments| !arguments.is_empty())
}

/// Returns what the call's input adds to its title, which is often the command itself.
fn arguments_of(tool: &EngineTool) -> String {
    let Some(mut arguments) = named_arguments(tool) else {
        return tool.input.clone();
    };
    arguments.retain(|_, value| value.as_str() != Some(&tool.title));
    if arguments.is_empty() {
        return String::new();
    }
    Value::Object(arguments).to_string()
}

/// Leaves out the working directory. OpenCode sends it before it knows the command, and it would fill the line.
fn named_arguments(tool: &EngineTool) -> Option<Map<String, Value>> {
    let mut arguments: Map<String, Value> = serde_json::from_str(&tool.input).ok()?;
    arguments.retain(|name, _| name != "cwd");
    Some(arguments)
}
