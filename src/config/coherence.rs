//! Whether an agent's settings make sense together.

use std::collections::{BTreeMap, BTreeSet};

use ratchetd_core::harness::{Check, Command, Commands, Hook, Point, ToolName};
use ratchetd_core::text::suggest;

use super::{Agent, Problem, Problems, Rubric, Settings};

impl Agent {
    pub(super) fn check_parts(&self, problems: &mut Problems) {
        let has_engine = self.engine.is_some();
        let is_screened = self.on.slack.iter().any(|trigger| trigger.intent.is_some())
            || self
                .on
                .github
                .iter()
                .any(|trigger| trigger.intent.is_some())
            || self.on.mail.iter().any(|trigger| trigger.intent.is_some());
        let lacks_judge =
            self.rubric.as_ref().is_some_and(Rubric::is_judged) && self.judge().is_none();
        let faults = [
            (
                !has_engine && self.model.is_none(),
                "model",
                "this key is missing; name one of [models], or add an `engine`",
            ),
            (
                has_engine && self.model.is_none() && is_screened,
                "model",
                "`intent` needs one; name one of [models]",
            ),
            (
                has_engine && lacks_judge,
                "model",
                "judged criteria need one; name one of [models]",
            ),
            (
                has_engine && self.fallback.is_some(),
                "fallback",
                "an engine calls its own models; remove this",
            ),
            (
                has_engine && !self.tool_names().is_empty(),
                "tools",
                "an engine brings its own; remove this, and any other key that adds one",
            ),
            (
                has_engine && !self.approvals.commands.is_empty(),
                "approvals.commands",
                "an engine's commands cannot be seen; remove this",
            ),
            (
                has_engine && !self.workplace.read_repos.is_empty(),
                "read_repos",
                "an engine cannot see them; remove this",
            ),
            (
                self.engine
                    .iter()
                    .flat_map(|engine| engine.price)
                    .any(|price| !price.is_valid()),
                "engine.price",
                "write dollars per million tokens, 0 or above",
            ),
        ];
        for (_, key, why) in faults.into_iter().filter(|(is_so, ..)| *is_so) {
            problems.push(self.source.problem(key, why));
        }
    }

    pub(super) fn check_improve(&self, problems: &mut Problems) {
        let mut require = |key: &str, named: Option<&String>, known: &[String]| {
            if let Some(name) = named.filter(|name| !known.contains(name)) {
                let choices = suggest(name, known.iter().map(String::as_str));
                problems.push(
                    self.source
                        .problem(key, format!("the agent has no `{name}`; {choices}")),
                );
            }
        };
        for tool in &self.improve.required_tools {
            require("improve.required_tools", Some(tool), &self.tool_names());
        }
        for (index, detector) in self.improve.detectors.iter().enumerate() {
            require(
                &format!("improve.detectors[{index}].file"),
                detector.file.as_ref(),
                &self.wording_files(),
            );
        }
        for (name, case) in &self.cases {
            for tool in case
                .recorded
                .iter()
                .map(|it| &it.tool)
                .filter(|tool| self.subagents.is_empty() && !self.tool_names().contains(tool))
            {
                let why = format!(
                    "recorded: the agent has no tool `{tool}`; {}",
                    suggest(tool, self.tool_names().iter().map(String::as_str))
                );
                problems.push(Problem::in_file(
                    &self.folder().join(format!("cases/{name}.toml")),
                    why,
                ));
            }
        }
        if self.improve.is_automatic() && self.rubric.is_none() {
            problems.push(
                self.source
                    .problem("improve", "nothing could show a gain; add a rubric.toml"),
            );
        }
    }

    pub(super) fn check_prices(&self, settings: &Settings, problems: &mut Problems) {
        let Some(key) = self.limits.dollar_key() else {
            return;
        };
        let is_unpriced = |name: &&str| {
            settings
                .models
                .get(*name)
                .is_some_and(|model| model.price.is_none())
        };
        let models = self
            .models()
            .filter(is_unpriced)
            .map(|name| format!("[models.{name}]"));
        let engine = self
            .engine
            .iter()
            .filter(|engine| engine.price.is_none())
            .map(|_| "[engine]".to_owned());
        for table in models.chain(engine).collect::<BTreeSet<_>>() {
            let why = format!(
                "a limit in dollars needs a `price` under {table}; add one, or limit tokens"
            );
            problems.push(self.source.problem(&format!("limits.{key}"), why));
        }
    }

    /// The watchdog would end such a criterion early, each time that it was tried.
    pub(super) fn check_timeouts(&self, settings: &Settings, problems: &mut Problems) {
        for criterion in self.rubric.iter().flat_map(|rubric| &rubric.criteria) {
            if let Check::Command(Command { timeout, .. }) | Check::Repository { timeout, .. } =
                &criterion.check
                && timeout.unwrap_or(self.workplace.commands.timeout)
                    > settings
                        .watchdog
                        .step_deadline
                        .max(Commands::default().timeout)
            {
                let why = format!(
                    "the criterion `{}` may run for longer than watchdog.step_deadline; raise that",
                    criterion.id
                );
                problems.push(self.source.problem("commands.timeout", why));
            }
        }
    }

    pub(super) fn check_tool_names(&self, problems: &mut Problems) {
        let names = self.tool_names();
        for (index, name) in names.iter().enumerate().skip(self.tools.len()) {
            let is_reserved = [
                ToolName::ASK_USER,
                ToolName::TASK,
                ToolName::TODO,
                ToolName::UPDATE_STATE,
            ]
            .contains(&name.as_str());
            if is_reserved || names[..index].contains(name) {
                problems.push(self.source.problem(
                    "custom_tools",
                    format!("the name `{name}` is taken; choose another"),
                ));
            }
        }
    }

    pub(super) fn check_subagents(&self, agents: &BTreeMap<String, Self>, problems: &mut Problems) {
        for name in &self.subagents {
            let why = match agents.get(name) {
                None => format!(
                    "there is no valid agent `{name}`; {}",
                    suggest(name, agents.keys().map(String::as_str))
                ),
                Some(its)
                    if !self.shares_files_with(its)
                        && (its.changes_files() || its.runs_commands()) =>
                {
                    format!(
                        "`{name}` has another `repo`, so it may only read; remove that key, or its other tools and commands"
                    )
                }
                Some(_) => continue,
            };
            problems.push(self.source.problem("subagents", why));
        }
        let is_around_tools = |hook: &Hook| matches!(hook.on, Point::BeforeTool | Point::AfterTool);
        let checks_calls = !self.approvals.tools.is_empty()
            || !self.approvals.commands.is_empty()
            || self.extensions.hooks.iter().any(is_around_tools);
        if let Some(engine) = self
            .family(agents)
            .iter()
            .skip(1)
            .find(|it| checks_calls && it.engine.is_some())
        {
            let why = format!(
                "`{}` is an engine, whose calls would get past this agent's gates and hooks; remove it",
                engine.name
            );
            problems.push(self.source.problem("subagents", why));
        }
        // A misspelt name would leave a tool without its gate or its hook. Both hold for sub-agents too.
        let known: Vec<_> = self
            .family(agents)
            .into_iter()
            .flat_map(Self::tool_names)
            .collect();
        let hooked = self
            .extensions
            .hooks
            .iter()
            .flat_map(|hook| &hook.tools)
            .map(|name| ("hooks", name));
        let gated = self
            .approvals
            .tools
            .iter()
            .map(|name| ("approvals.tools", name));
        for (key, name) in gated
            .chain(hooked)
            .filter(|(_, name)| !known.contains(name))
        {
            let choices = suggest(name, known.iter().map(String::as_str));
            problems.push(
                self.source
                    .problem(key, format!("the agent has no tool `{name}`; {choices}")),
            );
        }
    }
}
