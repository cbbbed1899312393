//! Runs a person's own command as they would, with their environment and no sandbox. Its process tree still ends
//! when it does, and when this program does.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use ratchetd_core::redact::Redactor;
use ratchetd_core::run::CommandRecord;

use super::capture::Capture;
use super::protocol::{Limits, Order, Report};
use super::{Finished, converse, new_record};

const UNLIMITED: u64 = u32::MAX as u64;

pub struct Unconfined<'a> {
    /// A folder that each command's supervisor keeps locked.
    pub latch: &'a Path,
    pub timeout: Duration,
}

impl Unconfined<'_> {
    /// `variables` are added to the person's own.
    pub async fn run(
        &self,
        argv: &[String],
        input: Option<String>,
        variables: BTreeMap<String, String>,
    ) -> io::Result<Finished> {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let order = Order {
            argv: argv.to_vec(),
            cwd: std::env::current_dir()?,
            env: std::env::vars_os()
                .filter_map(as_text)
                .chain(variables)
                .collect(),
            input,
            input_pipe: None,
            root: self.latch.to_owned(),
            has_proxy: false,
            limits: Limits {
                time: self.timeout,
                memory_mib: UNLIMITED,
                processes: UNLIMITED,
                file_size_mib: UNLIMITED,
            },
            confinement: None,
        };
        let (redactor, record) = (
            Redactor::default(),
            new_record(argv.to_vec(), String::new(), None, &[]),
        );
        let [mut stdout, mut stderr] = [(); 2].map(|()| Capture::new(&redactor, true));
        let Some(Report::Ended { exit, gaps }) =
            converse(&order, None, None, &mut stdout, &mut stderr).await?
        else {
            return Err(io::Error::other("the command's supervisor was lost"));
        };
        let answer = stdout.whole();
        let transcript = stdout.transcript().zip(stderr.transcript()).map(Into::into);
        let (stdout_tail, stderr_tail) = (stdout.finish(), stderr.finish());
        let record = CommandRecord {
            exit_code: exit.clone().ok(),
            error: exit.err(),
            stdout_tail,
            stderr_tail,
            ..record
        };
        Ok(Finished {
            record,
            transcript,
            answer,
            gaps,
        })
    }

    /// Blocks until a command whose `run` was dropped has no process left.
    pub fn wait_until_quiet(&self) -> io::Result<()> {
        std::fs::File::open(self.latch)?.lock()
    }
}
