//! Runs hooks and MCP servers: confined as any command is, in an empty folder, where no repository can sway them.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Argv, Commands, Grants};
use rustix::fs::{CWD, Mode};
use tokio::io::DuplexStream;
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use super::Shells;
use super::folders::Folder;
use super::shell::disk;
use crate::sandbox::{Allowance, Finished, Job, Pipes, Place, new_record};

pub struct Program {
    pub command: Argv,
    pub note: &'static str,
    pub grants: Grants,
    pub limits: Commands,
    pub timeout: Duration,
}

/// A program that is running. It ends, with all that it started, when `ending` is dropped.
pub struct Served {
    pub input: pipe::Sender,
    pub output: DuplexStream,
    pub ending: AbortOnDropHandle<Result<Finished, Fault>>,
}

/// Removed when it is dropped, as by a cancel.
struct Scratch {
    place: Place,
    allowance: Allowance,
    folder: Option<Folder>,
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let folder = self.folder.take();
        std::thread::spawn(|| folder.map(Folder::remove));
    }
}

impl Program {
    fn job<'a>(&'a self, scratch: &'a Scratch, input: Option<String>) -> Job<'a> {
        let record = new_record(
            self.command.0.clone(),
            String::new(),
            Some(self.note.to_owned()),
            &[],
        );
        Job {
            record,
            place: &scratch.place,
            limits: &self.limits,
            timeout: self.timeout,
            grants: self.grants.clone(),
            allowance: &scratch.allowance,
            keeps_transcript: false,
            input,
        }
    }
}

impl Shells {
    fn scratch(&self) -> Result<Scratch, Fault> {
        disk(|| self.folders.create()).map(|folder| Scratch {
            place: folder.place.clone(),
            allowance: Allowance::default(),
            folder: Some(folder),
        })
    }

    pub async fn run_apart(&self, program: &Program, input: String) -> Result<Finished, Fault> {
        self.runner
            .run(program.job(&self.scratch()?, Some(input)))
            .await
    }

    pub fn serve(&self, program: Program) -> Result<Served, Fault> {
        let (scratch, runner, (ours, theirs)) = (
            self.scratch()?,
            self.runner.clone(),
            tokio::io::duplex(64 << 10),
        );
        let pipes = Pipes {
            input: scratch.place.root.join("input"),
            output: theirs,
        };
        let input = disk(|| {
            rustix::fs::mkfifoat(CWD, &pipes.input, Mode::RUSR | Mode::WUSR)?;
            pipe::OpenOptions::new()
                .read_write(true)
                .open_sender(&pipes.input)
        })?;
        let ending = tokio::spawn(async move {
            let scratch = scratch;
            runner
                .supervise(program.job(&scratch, None), Some(pipes))
                .await
        });
        Ok(Served {
            input,
            output: ours,
            ending: AbortOnDropHandle::new(ending),
        })
    }

    /// Whether our own sandbox keeps a command to the hosts that it was granted.
    pub fn is_confining(&self) -> bool {
        self.runner.is_confining()
    }

    /// One of `[secrets]`.
    pub fn secret(&self, name: &str) -> Result<&secrecy::SecretString, Fault> {
        self.runner.secret(name)
    }
}
