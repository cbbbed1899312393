//! Has an engine make one attempt. Like a model call, an attempt that a crash cuts off is made again.

use std::time::Duration;

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Engine, Grants, Harness};
use ratchetd_core::run::{Changes, CommandRecord, Fact, Run};
use ratchetd_core::text::excerpt;

use super::interruption::Interruption;
use crate::agent::engine::{self, Briefing};
use crate::runtime::worker::Worker;
use crate::sandbox::{MAX_FULL_OUTPUT_BYTES, new_record};
use crate::workspace::{Shell, ShellRequest};

/// An engine exits with this code, which is `EX_TEMPFAIL`, to ask for a later try.
const TRY_LATER: i32 = 75;

impl Worker {
    pub(super) async fn run_engine(
        &self,
        engine: &Engine,
        within: Duration,
        run: &Run,
        harness: &Harness,
        shell: &Shell<'_>,
    ) -> Result<Fact, Interruption> {
        let workspace = self
            .workspace(run, &harness.workspace_config, &run.changes, false)
            .await?;
        let input = Briefing::of(run, harness).written(engine.input);
        let record = new_record(
            engine.command.0.clone(),
            String::new(),
            Some("engine".to_owned()),
            &run.commands,
        );
        let input_bytes = input.len();

        let grants = Grants {
            packages: true,
            ..engine.grants()
        };
        let request = ShellRequest {
            timeout: Some(engine.timeout.min(within)),
            program: Some((grants, input)),
            ..ShellRequest::plain(record)
        };
        let ran = shell.run(&workspace, request).await?;
        let output = ran.answer.as_deref().unwrap_or(&ran.record.stdout_tail);
        let (answer, reported) = engine::read(output);
        if let Some(why) = reason_to_retry(&ran.record, output, &answer) {
            let fault = Fault::transient(format!("the engine asks for a later try: {why}"));
            let usage = reported.map(|usage| priced(usage, engine));
            return Err(Interruption::PaidFault(fault, usage.unwrap_or_default()));
        }

        let mut usage = reported.unwrap_or_default();
        if usage.tokens() == 0 {
            usage = Usage {
                cost_usd: usage.cost_usd,
                ..Usage::estimate(input_bytes, answer.len())
            };
        }
        let commands = ran.records();
        let outcome = match ran.changes {
            _ if !ran.record.succeeded() => Err(ran.record.failure_summary()),
            _ if ran.answer.is_none() => Err(format!(
                "over {} KiB of output; log to standard error",
                MAX_FULL_OUTPUT_BYTES >> 10
            )),
            changes => changes.map_err(|why| format!("changes that cannot be kept, because {why}")),
        };
        let (answer, mut changes) = match outcome {
            Ok(changes) if answer.is_empty() => {
                (Ok("The engine printed no answer.".to_owned()), changes)
            }
            Ok(changes) => (Ok(self.redactor.mask(&answer).into_owned()), changes),
            Err(why) => (Err(why), Changes::new()),
        };
        changes.retain(|path, _| workspace.may_change(path).is_ok());
        Ok(Fact::EngineRan {
            answer,
            changes,
            commands,
            usage: priced(usage, engine),
        })
    }
}

/// Returns why the engine should be tried again later, if it should.
fn reason_to_retry(record: &CommandRecord, output: &str, answer: &str) -> Option<String> {
    if record.exit_code == Some(TRY_LATER) {
        return Some(record.failure_summary());
    }
    if !record.succeeded() && engine::is_transient_fault(output) {
        return Some(excerpt(answer, 300));
    }
    None
}

fn priced(usage: Usage, engine: &Engine) -> Usage {
    Usage {
        cost_usd: usage
            .cost_usd
            .or(engine.price.map(|price| price.of(&usage))),
        ..usage
    }
}
