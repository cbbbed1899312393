//! Runs a run's commands on its files: writes the workspace out, runs one, and reads back what it changed.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use regex::Regex;
use tokio::sync::Mutex;
use tokio::task::block_in_place;

use super::Workspace;
use super::checkout::Checkout;
use super::folders::{Folder, Folders};
use crate::config::{Config, Grants, Privilege, Setup, Workplace};
use crate::exec::{Finished, Job, Runner};
use crate::fault::Fault;
use crate::id::digest;
use crate::redact::Redactor;
use crate::run::{Changes, CommandRecord, File};

/// What all of a daemon's runs share.
pub struct Shells {
    pub(super) runner: Arc<Runner>,
    pub(super) folders: Folders,
    /// So that runs which need the same `setup` at once run it once.
    setups: Cache<String, Arc<Mutex<()>>>,
}

impl Shells {
    pub fn new(config: &Config, redactor: Arc<Redactor>) -> Self {
        let folders = Folders::new(&config.settings.data_dir);
        let leftovers = folders.clone();
        tokio::task::spawn_blocking(move || leftovers.sweep());
        Self {
            runner: Runner::new(config, redactor).into(),
            folders,
            setups: Cache::new(1_000),
        }
    }

    pub fn open<'a>(&'a self, workplace: &'a Workplace) -> Shell<'a> {
        Shell {
            shells: self,
            workplace,
            folder: Mutex::new(None),
            files: Mutex::new(None),
        }
    }
}

/// One run's. It has no folder until a command needs one.
pub struct Shell<'a> {
    shells: &'a Shells,
    workplace: &'a Workplace,
    folder: Mutex<Option<Folder>>,
    files: Mutex<Option<Files>>,
}

struct Files {
    checkout: Checkout,
    commit: Option<String>,
    /// The paths that may differ from the commit.
    written: BTreeSet<String>,
}

pub struct Order<'a> {
    pub record: CommandRecord,
    pub timeout: Option<Duration>,
    pub watch: Option<&'a Regex>,
    /// A file to read afterwards. It is removed first, so that an old or a planted one cannot count.
    pub report: Option<&'a str>,
    /// For a program of the operator's: its own grants, and its input.
    pub program: Option<(Grants, String)>,
}

impl Order<'_> {
    pub fn plain(record: CommandRecord) -> Self {
        Self {
            record,
            timeout: None,
            watch: None,
            report: None,
            program: None,
        }
    }
}

pub struct Ran {
    pub record: CommandRecord,
    /// The record of `setup`, if that ran first.
    pub setup: Option<CommandRecord>,
    pub found: Vec<String>,
    /// What an engine printed, unless that was too much.
    pub answer: Option<String>,
    pub report: Option<File>,
    /// What it changed, or why that cannot be kept. What the caller does not keep is undone before the next command.
    pub changes: Result<Changes, String>,
}

impl Ran {
    pub fn records(&self) -> Vec<CommandRecord> {
        self.setup.iter().chain([&self.record]).cloned().collect()
    }
}

pub(super) fn disk<T>(work: impl FnOnce() -> io::Result<T>) -> Result<T, Fault> {
    block_in_place(work).map_err(|error| {
        Fault::passing(format!("cannot work on the files under data_dir: {error}"))
    })
}

impl Shell<'_> {
    /// Another for the same run, with nothing of this one's in it.
    pub fn fresh(&self) -> Self {
        self.shells.open(self.workplace)
    }

    pub async fn run(
        &self,
        workspace: &Workspace<'_>,
        Order {
            record,
            timeout,
            watch,
            report,
            program,
        }: Order<'_>,
    ) -> Result<Ran, Fault> {
        let (mut folder, mut slot) = (self.folder.lock().await, self.files.lock().await);
        // Taken out, so that a fault or a cancel part of the way through leaves nothing half done to build on.
        let reusable = slot
            .take()
            .filter(|files| files.commit.as_deref() == workspace.commit());
        if reusable.is_none() {
            remove(folder.take()).await;
        }
        let folder = match &mut *folder {
            Some(folder) => folder,
            none => none.insert(disk(|| self.shells.folders.create())?),
        };
        let (mut files, setup) = match reusable {
            Some(files) => (files, None),
            None => self.prepare(workspace, folder).await?,
        };

        files.write(workspace).await?;
        if let Some(report) = report {
            disk(|| files.checkout.put(report, None))?;
            files.written.insert(report.to_owned());
        }
        let limits = &self.workplace.commands;
        let (grants, input) = match program {
            Some((grants, input)) => (limits.narrow(grants, workspace.is_fork), Some(input)),
            None => (limits.grants(None, workspace.is_fork), None),
        };
        let job = Job {
            record,
            place: &folder.place,
            limits,
            timeout: timeout.unwrap_or(limits.timeout),
            grants,
            watch,
            input,
        };
        let Finished {
            record,
            found,
            answer,
            ..
        } = self.shells.runner.run(job).await?;
        let scan = disk(|| files.checkout.scan())?;
        files.written.extend(scan.touched);
        let report = report.and_then(|report| block_in_place(|| files.checkout.read(report)));
        *slot = Some(files);
        Ok(Ran {
            record,
            setup,
            found,
            answer,
            report,
            changes: scan.changes,
        })
    }

    /// Fills an empty folder with the commit, and with what `setup` makes of it. `setup` never sees a run's changes.
    async fn prepare(
        &self,
        workspace: &Workspace<'_>,
        folder: &Folder,
    ) -> Result<(Files, Option<CommandRecord>), Fault> {
        let (
            Shells {
                runner,
                folders,
                setups,
            },
            limits,
            place,
        ) = (self.shells, &self.workplace.commands, &folder.place);
        let setup = self
            .workplace
            .setup
            .as_ref()
            .filter(|_| limits.allows(Privilege::Setup, workspace.is_fork));
        let key = setup
            .filter(|_| limits.allows(Privilege::Cache, workspace.is_fork))
            .map(|setup| setup_key(setup, workspace));
        let turn = setups
            .get_with(
                key.clone().unwrap_or_else(|| place.0.display().to_string()),
                async { Arc::default() },
            )
            .await;
        let turn = turn.lock().await;
        let restored = disk(|| {
            key.as_ref()
                .map_or(Ok(None), |key| folders.restore_setup(key, place))
        })?;
        let _turn = restored.is_none().then_some(turn);

        let mut checkout = disk(|| Checkout::open(&place.tree()))?;
        if let Some(base) = workspace.base() {
            let mut blobs = base.read_many(base.files().map(|(_, node, _)| node))?;
            for (path, _, mode) in base.files() {
                let file = File {
                    mode,
                    content: blobs.next().await?,
                };
                disk(|| checkout.put(path, Some(&file)))?;
            }
        }
        let mut files = Files {
            checkout,
            commit: workspace.commit().map(str::to_owned),
            written: BTreeSet::new(),
        };
        let Some(setup) = setup.filter(|_| restored.is_none()) else {
            files.checkout.ambient = restored.unwrap_or_default();
            return Ok((files, None));
        };

        disk(|| files.checkout.let_clock_tick())?;
        let record = CommandRecord::new(
            setup.command.0.clone(),
            String::new(),
            Some("setup".to_owned()),
            &[],
        );
        let grants = limits.grants(Some(setup), workspace.is_fork);
        let Finished { record, .. } = runner
            .run(Job {
                record,
                place,
                limits,
                timeout: limits.timeout,
                grants,
                watch: None,
                input: None,
            })
            .await?;
        if !record.succeeded() {
            let cure = "Mend the agent's setup, or grant it the hosts that it needs. feedback_record.jsonl has its output.";
            return Err(Fault::permanent(
                format!("the setup command failed, with {}", record.complaint()),
                cure,
            ));
        }
        files.checkout.ambient = disk(|| files.checkout.strangers())?;
        files.written = disk(|| files.checkout.scan())?.touched;
        if let Some(Err(error)) = key
            .map(|key| block_in_place(|| folders.save_setup(&key, place, &files.checkout.ambient)))
        {
            tracing::warn!(%error, "cannot keep the result of setup");
        }
        Ok((files, Some(record)))
    }

    pub async fn close(mut self) {
        remove(self.folder.get_mut().take()).await;
    }
}

impl Drop for Shell<'_> {
    /// For one that a cancel drops before it is closed.
    fn drop(&mut self) {
        if let Some(folder) = self.folder.get_mut().take() {
            std::thread::spawn(|| folder.remove());
        }
    }
}

impl Files {
    /// Makes the files what `workspace` says that they are.
    async fn write(&mut self, workspace: &Workspace<'_>) -> Result<(), Fault> {
        self.written.extend(workspace.changes.keys().cloned());
        for path in &self.written {
            let file = workspace.file(path).await?;
            disk(|| self.checkout.put(path, file.as_ref()))?;
        }
        self.written
            .retain(|path| workspace.changes.contains_key(path));
        disk(|| self.checkout.let_clock_tick())
    }
}

async fn remove(folder: Option<Folder>) {
    if let Some(folder) = folder {
        tokio::task::spawn_blocking(|| folder.remove()).await.ok();
    }
}

fn setup_key(setup: &Setup, workspace: &Workspace<'_>) -> String {
    let (how, from) = (
        serde_json::json!([setup, workspace.rules.paths]).to_string(),
        workspace
            .base()
            .map(|base| base.repository.display().to_string()),
    );
    let locks = workspace
        .base()
        .into_iter()
        .flat_map(|base| base.files())
        .filter(|(path, ..)| setup.key.matches(path));
    let parts = [how.as_str(), from.as_deref().unwrap_or_default()]
        .into_iter()
        .chain(locks.flat_map(|(path, node, _)| [path, &node.id]));
    digest(&parts.collect::<Vec<_>>())
}
