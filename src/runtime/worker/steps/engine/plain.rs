//! Runs a plain engine, which reads its task from standard input and prints its answer.

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Changes, CommandRecord, Fact};
use ratchetd_core::text::excerpt;

use super::EngineTry;
use super::connections::Launch;
use crate::agent::engine::{self, Briefing};
use crate::runtime::worker::steps::Interruption;
use crate::sandbox::MAX_FULL_OUTPUT_BYTES;

/// An engine exits with this code, which is `EX_TEMPFAIL`, to ask for a later try.
const TRY_LATER: i32 = 75;

impl EngineTry<'_> {
    pub(super) async fn run_plain(&self) -> Result<Fact, Interruption> {
        let input = Briefing::of(self.run, self.harness).written(self.engine.input);
        let input_bytes = input.len();
        let Launch {
            mut connections,
            request,
            ..
        } = self.launch(input, self.timeout)?;
        let supervisor = &self.supervisor;
        let work = supervisor.unless_stopped(self.resources.agent.run(&self.workspace, request));
        let ran = self.serving(&mut connections, work).await;
        self.disconnect(connections).await;
        if let Some(interruption) = supervisor.take_interruption() {
            return Err(interruption);
        }
        let Some(ran) = ran.transpose()? else {
            return Ok(self.paused(Ok(Changes::new()), Vec::new()));
        };
        if !ran.record.succeeded()
            && let Some(fault) = supervisor.last_fault()
        {
            return Err(fault.into());
        }

        let output = ran.answer.as_deref().unwrap_or(&ran.record.stdout_tail);
        let (answer, reported) = engine::read(output);
        if let Some(why) = reason_to_retry(&ran.record, output, &answer) {
            let fault = Fault::transient(format!("the engine asks for a later try: {why}"));
            let usage = reported.map(|usage| self.uncounted(usage));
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
        let answer = if !ran.record.succeeded() {
            Err(ran.record.failure_summary())
        } else if ran.answer.is_none() {
            Err(format!(
                "over {} KiB of output; log to standard error",
                MAX_FULL_OUTPUT_BYTES >> 10
            ))
        } else {
            Ok(answer)
        };
        let (answer, changes) = self.settle(answer, ran.changes);
        Ok(Fact::EngineRan {
            answer,
            changes,
            commands,
            usage: self.uncounted(usage),
        })
    }

    /// Prices the usage of a whole attempt. With a gateway there is none, since each call has been counted.
    pub(super) fn uncounted(&self, usage: Usage) -> Usage {
        if self.harness.engine_model().is_some() {
            return Usage::default();
        }
        let priced = self.engine.price.map(|price| price.of(&usage));
        Usage {
            cost_usd: usage.cost_usd.or(priced),
            ..usage
        }
    }
}

/// Returns why the engine should be tried again later, if it should.
fn reason_to_retry(record: &CommandRecord, output: &str, answer: &str) -> Option<String> {
    if record.exit_code == Some(TRY_LATER) {
        return Some(record.failure_summary());
    }
    if record.succeeded() {
        return None;
    }
    if engine::is_transient_fault(output) {
        return Some(excerpt(answer, 300));
    }
    engine::busy_model_error(&record.stderr_tail).map(|line| excerpt(line, 300))
}
