//! Has an engine make one attempt. An attempt that a crash cuts off is made again, and what it had spent still counts.

mod acp;
mod connections;
mod link;
mod plain;
mod records;
mod supervisor;

use std::time::Duration;

pub use acp::KeptSession;
use futures_util::FutureExt;

pub use link::{JobEvent, Link, Permission};
use ratchetd_core::harness::{Engine, Harness};
use ratchetd_core::run::{Changes, CommandRecord, EngineUpdate, Fact, Run};
use supervisor::Supervisor;

use super::RunResources;
use super::interruption::Interruption;
use crate::runtime::worker::Worker;
use crate::workspace::Workspace;

/// One try at an engine's attempt.
struct EngineTry<'a> {
    worker: &'a Worker,
    engine: &'a Engine,
    /// The run as it stood when the try began.
    run: &'a Run,
    harness: &'a Harness,
    resources: &'a RunResources<'a>,
    workspace: Workspace<'a>,
    timeout: Duration,
    supervisor: Supervisor<'a>,
}

impl Worker {
    pub(super) async fn run_engine(
        &self,
        engine: &Engine,
        within: Duration,
        run: &Run,
        harness: &Harness,
        resources: &RunResources<'_>,
        link: &Link,
    ) -> Result<Fact, Interruption> {
        let config = &harness.workspace_config;
        let mut engine = engine.clone();
        if run.request.as_of().is_some() {
            // A vendor's search or fetch would find the future.
            engine.hosted_tools.clear();
        }
        let engine = &engine;
        let attempt = EngineTry {
            worker: self,
            engine,
            run,
            harness,
            resources,
            workspace: self.workspace(run, config, &run.changes, false).await?,
            timeout: engine.timeout.min(within),
            supervisor: Supervisor::new(link, &self.redactor),
        };
        // With their types erased, these futures keep the compiler within its limit on recursion.
        if engine.speaks_acp() {
            attempt.run_acp().boxed().await
        } else {
            attempt.run_plain().boxed().await
        }
    }
}

impl EngineTry<'_> {
    /// Turns what the engine said and changed, or how it failed, into the attempt's answer and files.
    fn settle(
        &self,
        answer: Result<String, String>,
        changes: Result<Changes, String>,
    ) -> (Result<String, String>, Changes) {
        let mask = |text: &str| self.worker.redactor.mask(text).into_owned();
        match (answer, changes) {
            (Err(how), _) => (Err(mask(&how)), Changes::new()),
            (Ok(_), Err(why)) => {
                let how = format!("changes that cannot be kept, because {why}");
                (Err(how), Changes::new())
            }
            (Ok(answer), Ok(changes)) if answer.is_empty() => {
                let answer = "The engine printed no answer.".to_owned();
                (Ok(answer), self.allowed(changes))
            }
            (Ok(answer), Ok(changes)) => (Ok(mask(&answer)), self.allowed(changes)),
        }
    }

    /// Says that the engine was stopped, with what it had changed or else why that cannot be kept.
    fn paused(&self, changes: Result<Changes, String>, commands: Vec<CommandRecord>) -> Fact {
        let (changes, lost_because) = match changes {
            Ok(changes) => (self.allowed(changes), None),
            Err(why) => {
                let why = self.worker.redactor.mask(&why).into_owned();
                (Changes::new(), Some(why))
            }
        };
        Fact::EngineUpdate(Box::new(EngineUpdate::Paused {
            changes,
            commands,
            lost_because,
        }))
    }

    /// Drops the changes to protected files.
    fn allowed(&self, mut changes: Changes) -> Changes {
        changes.retain(|path, _| self.workspace.may_change(path).is_ok());
        changes
    }
}
