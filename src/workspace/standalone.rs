//! Runs hooks and MCP servers. Each is confined like any command, in an empty folder, so no repository can affect it.

use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Argv, Commands, Grants};
use tokio::io::DuplexStream;
use tokio::net::unix::pipe;
use tokio_util::task::AbortOnDropHandle;

use super::Shells;
use super::folders::{Folder, on_disk};
use crate::sandbox::{CommandFolders, DownloadQuota, Finished, Job, Pipes, new_record};

/// A program that the operator configured, and that needs no repository.
pub struct Program {
    pub command: Argv,
    /// What the program is, for its record.
    pub note: &'static str,
    pub grants: Grants,
    pub limits: Commands,
    pub timeout: Duration,
}

/// A program that is running, with pipes to its standard input and output.
pub struct Served {
    pub input: pipe::Sender,
    pub output: DuplexStream,
    /// Dropping this ends the program, and every process that it started.
    pub ending: AbortOnDropHandle<Result<Finished, Fault>>,
}

/// A folder that is removed when it is dropped, so that a cancel leaves nothing behind.
struct TempFolder {
    place: CommandFolders,
    allowance: DownloadQuota,
    folder: Option<Folder>,
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        let folder = self.folder.take();
        std::thread::spawn(|| folder.map(Folder::remove));
    }
}

impl Program {
    fn job<'a>(&'a self, temp_folder: &'a TempFolder, input: Option<String>) -> Job<'a> {
        let record = new_record(
            self.command.0.clone(),
            String::new(),
            Some(self.note.to_owned()),
            &[],
        );
        Job {
            record,
            place: &temp_folder.place,
            limits: &self.limits,
            timeout: self.timeout,
            grants: self.grants.clone(),
            allowance: &temp_folder.allowance,
            keeps_transcript: false,
            input,
        }
    }
}

impl Shells {
    fn create_temp_folder(&self) -> Result<TempFolder, Fault> {
        let folder = on_disk(|| self.folders.create())?;
        Ok(TempFolder {
            place: folder.place.clone(),
            allowance: DownloadQuota::default(),
            folder: Some(folder),
        })
    }

    /// Runs `program` to its end, with `input` as its standard input.
    pub async fn run_standalone(
        &self,
        program: &Program,
        input: String,
    ) -> Result<Finished, Fault> {
        let temp_folder = self.create_temp_folder()?;
        self.runner
            .run(program.job(&temp_folder, Some(input)))
            .await
    }

    /// Starts `program` and leaves it running.
    pub fn serve(&self, program: Program) -> Result<Served, Fault> {
        let temp_folder = self.create_temp_folder()?;
        let runner = self.runner.clone();
        let (pipes, input, output) = on_disk(|| Pipes::open(&temp_folder.place))?;
        let task = tokio::spawn(async move {
            // The task owns the folder, so that the folder lasts as long as the program.
            let temp_folder = temp_folder;
            runner
                .supervise(program.job(&temp_folder, None), Some(pipes))
                .await
        });
        Ok(Served {
            input,
            output,
            ending: AbortOnDropHandle::new(task),
        })
    }

    /// Whether our own sandbox keeps a command to the hosts that it was granted.
    pub fn is_confining(&self) -> bool {
        self.runner.is_confining()
    }

    /// Returns the secret of this name in `[secrets]`.
    pub fn secret(&self, name: &str) -> Result<&secrecy::SecretString, Fault> {
        self.runner.secret(name)
    }
}
