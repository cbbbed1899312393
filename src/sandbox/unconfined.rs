//! Runs a person's own command with their environment and no sandbox.
//!
//! It still has a supervisor, so its process tree is killed when it exits and when this program does.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use ratchetd_core::redact::Redactor;

use super::environment;
use super::execution::{CapturedOutput, Connections, Finished, execute, new_record};
use super::protocol::{CommandSpec, Limits, Report};

const UNLIMITED: u64 = u32::MAX as u64;

pub struct Unconfined<'a> {
    /// Each command's supervisor holds a shared lock on this folder until its process tree has ended.
    pub latch: &'a Path,
    pub timeout: Duration,
}

impl Unconfined<'_> {
    /// Runs `argv` in the current folder, with `variables` added to this process's environment.
    pub async fn run(
        &self,
        argv: &[String],
        input: Option<String>,
        variables: BTreeMap<String, String>,
    ) -> io::Result<Finished> {
        let mut env = environment::own_variables();
        env.extend(variables);
        let spec = CommandSpec {
            argv: argv.to_vec(),
            cwd: std::env::current_dir()?,
            env,
            input,
            input_pipe: None,
            lock_folder: self.latch.to_owned(),
            has_proxy: false,
            endpoint_port: None,
            limits: Limits {
                time: self.timeout,
                memory_mib: UNLIMITED,
                limits_reserved_memory: true,
                processes: UNLIMITED,
                file_size_mib: UNLIMITED,
            },
            confinement: None,
        };
        let record = new_record(argv.to_vec(), String::new(), None, &[]);
        let redactor = Redactor::default();
        let mut output = CapturedOutput::new(&redactor, true);
        let Some(Report::Ended(ending)) =
            execute(&spec, None, &mut Connections::default(), &mut output).await?
        else {
            return Err(io::Error::other("the command's supervisor was lost"));
        };
        let raw_stdout = output.raw_stdout();
        Ok(output.finish(record, ending, raw_stdout))
    }

    /// Blocks until no process is left of any command, including one whose [`Self::run`] was dropped.
    pub fn wait_until_quiet(&self) -> io::Result<()> {
        std::fs::File::open(self.latch)?.lock()
    }
}
