//! A worker with no I/O. It follows a run's rounds, plays the outside world from a script, and moves its own clock.
//!
//! What the world does depends only on the run's journal, so a resumed run meets the same world.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use super::fixtures::{NOW, attempt, harness, request, stored, told};
use crate::controller::History;
use crate::conversation::{Finish, Reply, ToolCall, ToolResult, Usage};

use crate::event::{Answer, Discussion, Request, Timestamp, Verdict};
use crate::fault::Fault;
use crate::harness::{Harness, Reach, Subagent, ToolName};
use crate::id::{HarnessId, QuestionId};
use crate::run::{
    Action, Changes, Clearance, Ending, EngineCall, EngineUpdate, Entry, Fact, FailedTry,
    GradeOutcome, Head, HookRuling, Job, Question, Round, Run, Step, Subject,
};

pub const MAX_RETRIES: u32 = 3;
pub const STEP_TIME: Duration = Duration::from_secs(1);
const MAX_ROUNDS: usize = 200;

/// Lists the variants of an enum. The match is exhaustive, so a new variant does not compile until it is listed.
macro_rules! kinds {
    ($all:ident, $kind_of:ident, $type:ident: $($variant:ident)*) => {
        pub const $all: &[&str] = &[$(concat!(stringify!($type), "::", stringify!($variant))),*];

        fn $kind_of(value: &$type<'_>) -> &'static str {
            match value {
                $($type::$variant { .. } => concat!(stringify!($type), "::", stringify!($variant))),*
            }
        }
    };
}

kinds!(ROUNDS, round_kind, Round: Perform Record Ask AwaitAnswer Admit Delay Park End);
kinds!(STEPS, step_kind, Step: Do SetGoal Spawn Ask Admit Wait End);
kinds!(ACTIONS, action_kind, Action:
    Authorize ReadDiscussion CheckIntent DraftGoal FetchAttachments ChooseRepository PinCommit GatherContext RunHooks TellModel
    CallModel RunEngine CallTool ReadSource RunCommand DenyCall CollectSubagent RecordAttempt Grade GradeByHooks
    AskController Push Propose TellConventions ReadTogether Review FailForConflicts
);
/// No script here is a reviewer or merges a base. The daemon's tests on the forges take these actions.
pub const NOT_SIMULATED: [&str; 2] = ["Action::Review", "Action::FailForConflicts"];

/// A request, an agent, and how the world treats them.
#[derive(Clone)]
pub struct Script {
    pub request: Request,
    pub harness: Harness,
    /// The thread as the run finds it.
    pub thread: Head,
    /// What the top run's model replies before it starts to answer. Sub-agents answer at once.
    pub replies: Vec<Reply>,
    /// How many of the top run's model calls fail before one works.
    pub model_faults: usize,
    /// How many attempts fail before one passes.
    pub failed_attempts: usize,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            request: request("task"),
            harness: harness(),
            thread: Head::default(),
            replies: Vec::new(),
            model_faults: 0,
            failed_attempts: 0,
        }
    }
}

pub struct Simulation<'s> {
    script: &'s Script,
    pub run: Run,
    pub thread: Head,
    pub now: Timestamp,
    /// The thread's bookkeeping as it was stored with each new entry.
    pub thread_history: Vec<Head>,
    /// The kinds of round, step and action that the run has met.
    pub seen: BTreeSet<&'static str>,
}

impl Script {
    pub fn start(&self) -> Simulation<'_> {
        self.resume(&[], self.thread.clone(), NOW)
    }

    pub fn resume(&self, entries: &[Entry], thread: Head, now: Timestamp) -> Simulation<'_> {
        let mut simulation = Simulation {
            script: self,
            run: Run::fold(self.request.clone(), entries).unwrap(),
            thread,
            now,
            thread_history: Vec::new(),
            seen: BTreeSet::new(),
        };
        if entries.is_empty() {
            let run = &simulation.run;
            let started = run.starting_fact(HarnessId::of(""), Vec::new(), None);
            simulation.record(&[], started, Duration::ZERO);
        }
        for (lineage, fact) in simulation.run.cut_engine_calls() {
            simulation.record(&lineage, fact, Duration::ZERO);
        }
        simulation
    }

    /// An agent whose model gives a task to each of two sub-agents that only read.
    pub fn with_two_subagents() -> Self {
        let mut script = Self::default();
        let helper = Subagent {
            harness: harness(),
            shares_files: true,
        };
        let agent = &mut script.harness;
        agent.subagents.insert("helper".into(), helper);
        agent.reaches.insert(ToolName::TASK.into(), Reach::Run);
        let task = |text| (ToolName::TASK, json!({ "agent": "helper", "task": text }));
        script.replies = vec![calling(&[task("Left."), task("Right.")])];
        script
    }

    /// An agent whose model reads two files in one turn, in a folder that has conventions.
    pub fn with_two_reads() -> Self {
        let mut script = Self::default();
        script
            .harness
            .reaches
            .insert("read_file".into(), Reach::Workspace);
        let read = |path| ("read_file", json!({ "path": path }));
        script.replies = vec![calling(&[read("docs/a.md"), read("docs/b.md")])];
        script
    }

    /// A webhook's event, in a thread that has just used up its cap of one run an hour.
    pub fn with_webhook_at_cap() -> Self {
        let mut script = Self::default();
        script.request.origin = stored(json!({ "webhook": { "name": "alerts" } }));
        script.harness.limits.thread_runs_per_hour = 1.try_into().unwrap();
        script.thread.admitted = vec![NOW];
        script
    }

    fn perform(&self, job: &Job<'_>, run: &Run) -> Result<Fact, Fault> {
        let usage = Usage::default();
        Ok(match &job.action {
            Action::Authorize => Fact::Authorized,
            Action::ReadDiscussion => Fact::DiscussionRead(Box::new(Discussion::new(
                "Ann".to_owned(),
                chrono_tz::UTC,
                Timestamp::UNIX_EPOCH,
                1_000,
            ))),
            Action::CheckIntent => Fact::IntentChecked {
                is_request: true,
                reason: String::new(),
                usage,
            },
            Action::DraftGoal => Fact::Drafted {
                criteria: vec!["It is short.".into()],
                usage,
            },
            Action::FetchAttachments(_) => stored(json!({
                "attached": [{ "name": "a.txt", "content": { "text": "A." } }],
            })),
            Action::ChooseRepository => stored(json!({ "chose": "acme/docs" })),
            Action::PinCommit => stored(json!({ "pinned": {
                "commit": "c0", "read": {},
                "remote": { "repo": "acme/docs", "default_branch": "main", "base": "main" },
            }})),
            Action::GatherContext => stored(json!({
                "oriented": { "notes": "Be brief.", "tools": [], "is_tainted": false },
            })),
            Action::RunHooks(point) => Fact::Hooked {
                point: *point,
                ruling: HookRuling::default(),
            },
            Action::TellModel(_) => told(),
            Action::CallModel { .. } => Fact::Replied(self.reply(run)?),
            Action::RunEngine { .. } => Fact::EngineRan {
                answer: Ok("Done.".into()),
                changes: Changes::new(),
                commands: Vec::new(),
                usage,
            },
            Action::CallTool(call)
            | Action::ReadSource(call)
            | Action::RunCommand(call)
            | Action::CollectSubagent(call) => result(call, "ok", false),
            // A worker records only the first results if a later call meets a fault.
            Action::ReadTogether(calls) => {
                let mut fact = result(&calls[0], "ok", false);
                if let Fact::ToolReturned { result, .. } = &mut fact {
                    result.conventions = vec!["docs/AGENTS.md".into()];
                }
                fact
            }
            Action::TellConventions => stored(json!({
                "told": { "text": "Be brief.", "conventions": run.context.conventions.due },
            })),
            Action::DenyCall(call, why) => result(call, why, true),
            Action::RecordAttempt => Fact::Attempted {
                diff: format!("+ attempt {}", run.attempts.len()),
            },
            Action::Grade { .. } | Action::GradeByHooks(_) | Action::FailForConflicts(_) => {
                self.grade(run)
            }
            Action::Review(_) => unreachable!("no simulated agent is a reviewer"),
            Action::AskController => run.weigh(job.harness, &History::default()),
            Action::Push(_) => stored(json!({ "pushed": { "commit": "c1", "branch": "b" } })),
            Action::Propose(..) => stored(json!({ "proposed": {
                "repo": "acme/docs", "number": 7, "url": "", "branch": "b", "base": "main",
                "is_fork": false, "is_draft": false,
            }})),
        })
    }

    fn reply(&self, run: &Run) -> Result<Reply, Fault> {
        let count = |is_wanted: fn(&&Fact) -> bool| run.facts().filter(is_wanted).count();
        let answer = Reply {
            text: "Done.".into(),
            ..calling(&[])
        };
        if run.role.is_subagent {
            return Ok(answer);
        }
        let faults = count(|fact| matches!(fact, Fact::Faulted { .. } | Fact::FellBack { .. }));
        if faults < self.model_faults {
            return Err(Fault::transient("the model is down"));
        }
        let replies = count(|fact| matches!(fact, Fact::Replied(_)));
        Ok(self.replies.get(replies).cloned().unwrap_or(answer))
    }

    fn grade(&self, run: &Run) -> Fact {
        let [.., mut graded] = attempt("", 1);
        if let Fact::Graded { grades, .. } = &mut graded
            && run.attempts.len() > self.failed_attempts
        {
            grades[0].outcome = GradeOutcome::Passed;
            grades[0].error = 0.0;
        }
        graded
    }
}

impl Simulation<'_> {
    pub fn finish(mut self) -> Self {
        for _ in 0..MAX_ROUNDS {
            if self.run.ending.is_some() {
                return self;
            }
            self.play_round();
        }
        panic!("the run does not end: {:#?}", self.run.entries);
    }

    fn play_round(&mut self) {
        let harness = &self.script.harness;
        for next in self.run.next_steps(harness, self.now) {
            self.seen.insert(step_kind(&next.step));
        }
        self.follow(self.run.next_round(harness, &self.thread, self.now));
    }

    fn follow(&mut self, round: Round<'_>) {
        self.seen.insert(round_kind(&round));
        let fact = match round {
            Round::Perform(jobs) => return jobs.iter().for_each(|job| self.perform(job)),
            Round::Record { lineage, fact } => return self.record(&lineage, fact, Duration::ZERO),
            Round::Park { until } => {
                assert!(until > self.now);
                self.now = until;
                return;
            }
            Round::Ask {
                lineage, subject, ..
            } => self.question(lineage, subject),
            Round::AwaitAnswer => self.approval(),
            Round::Admit => self.thread.admit(&self.run, &self.script.harness),
            Round::Delay { until } => Fact::delayed(until),
            Round::End(stop) => Fact::Ended(Ending {
                status: stop.status(&self.run),
                stop,
                reply: None,
            }),
        };
        self.record(&[], fact, Duration::ZERO);
    }

    fn perform(&mut self, job: &Job<'_>) {
        self.seen.insert(action_kind(&job.action));
        if job.action.must_be_announced() {
            self.record(&job.lineage, Fact::CallBegan, Duration::ZERO);
        }
        if job.action.runs_engine() && job.harness.speaks_acp() && !self.work_as_engine(job) {
            return;
        }
        self.now += STEP_TIME;
        let result = self.script.perform(job, self.run.descendant(&job.lineage));
        let outcome = result.or_else(|fault| {
            let failed = FailedTry {
                fault,
                usage: Usage::default(),
                at: self.now,
            };
            self.run.after_fault(job, failed, MAX_RETRIES, 0.0)
        });
        match outcome {
            Ok(fact) => self.record(&job.lineage, fact, STEP_TIME),
            Err(stop) => self.follow(self.run.ending_round(stop, job.harness)),
        }
    }

    /// Calls the model twice in each attempt, and once in the run asks to push. Returns false if the run then parks.
    fn work_as_engine(&mut self, job: &Job<'_>) -> bool {
        let usage = calling(&[]).usage;
        while self.run.engine.next_call_number() <= 2 * (self.run.attempts.len() as u64 + 1) {
            let number = self.run.engine.next_call_number();
            let began = Fact::EngineCallBegan {
                number,
                model: "main".into(),
                estimate: usage,
            };
            self.record(&[], began, Duration::ZERO);
            let call = EngineCall {
                number,
                usage,
                ..EngineCall::default()
            };
            self.record(&[], Fact::EngineCall(call.into()), STEP_TIME);
        }
        let has_pushed = self.run.facts().any(|fact| {
            matches!(fact, Fact::EngineUpdate(update) if matches!(**update, EngineUpdate::Decided { .. }))
        });
        if has_pushed {
            return true;
        }
        let call = calling(&[("run_cmd", json!({ "command": "git push" }))]).calls[0].clone();
        let clearance = self.run.clearance(&call, job.harness);
        if clearance == Clearance::Ask {
            let requested = EngineUpdate::Requested(call);
            self.record(&[], Fact::EngineUpdate(requested.into()), Duration::ZERO);
            self.record(
                &[],
                self.question(Vec::new(), Subject::Tool),
                Duration::ZERO,
            );
            return false;
        }
        assert_eq!(clearance, Clearance::Decided { refusal: None });
        let decided = EngineUpdate::Decided {
            call: call.clone(),
            is_allowed: true,
        };
        self.record(&[], Fact::EngineUpdate(decided.into()), Duration::ZERO);
        assert_eq!(self.run.clearance(&call, job.harness), Clearance::Ask);
        true
    }

    fn record(&mut self, lineage: &[usize], fact: Fact, took: Duration) {
        self.thread.note_fact(&self.run.id, &fact);
        self.run.record(lineage, fact, self.now, took).unwrap();
        self.thread_history.push(self.thread.clone());
    }

    fn question(&self, lineage: Vec<usize>, subject: Subject) -> Fact {
        Fact::Asked(Box::new(Question {
            id: QuestionId::new(&self.run.id, self.run.questions.asked + 1),
            lineage,
            subject,
            text: String::new(),
            to: None,
            deciders: Vec::new(),
            since: self.now,
            until: self.now,
            approves_on_timeout: false,
            is_last_attempt: false,
        }))
    }

    fn approval(&self) -> Fact {
        let answer = Answer {
            question: self.run.questions.open.as_ref().unwrap().id.clone(),
            verdict: Verdict::Approved,
            note: String::new(),
            by: "lead".into(),
            at: self.now,
            request: None,
        };
        Fact::Answered { answer }
    }
}

/// A reply of ten tokens that calls these tools with these arguments.
pub fn calling(calls: &[(&str, Value)]) -> Reply {
    let call = |(name, arguments): &(&str, Value)| ToolCall {
        id: None,
        name: (*name).to_owned(),
        arguments: arguments.to_string(),
    };
    Reply {
        raw: Vec::new(),
        text: String::new(),
        calls: calls.iter().map(call).collect(),
        finish: Finish::Complete,
        usage: Usage {
            output: 10,
            ..Usage::default()
        },
    }
}

fn result(call: &ToolCall, output: &str, is_error: bool) -> Fact {
    Fact::ToolReturned {
        result: ToolResult::new(call, output.into(), is_error),
        changes: Changes::new(),
        commands: Vec::new(),
        memory: None,
    }
}
