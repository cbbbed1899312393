//! Runs a command and records what happened. `run_cmd`, command criteria and `setup` all come through here.
//!
//! Each command runs under a helper, which is this same program. The helper confines it, watches its limits and
//! ends its whole process tree, and does that last too if the daemon goes away.

mod capture;
mod environment;
#[cfg(test)]
mod fuzz;
mod helper;
mod network;
mod packages;
mod place;
mod protocol;
mod proxy;
mod supervisor;
mod traffic;
mod unconfined;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use capture::Capture;
pub use capture::WHOLE_BYTES;
use chrono::Utc;
pub use environment::{children, find_program, toolchain_fingerprint};
pub use helper::{HELPER_ARGUMENT, NO_SOCKETS, main as helper_main};
use network::Network;
pub use packages::{Allowance, Mirrors};
use packages::{Gate, Packages};
pub use place::{FOLDERS, Place};
use protocol::{Confinement, Limits, Order, Report, Writable};
use proxy::{Authority, Proxy};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Commands, Grants};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::CommandRecord;
use secrecy::{ExposeSecret, SecretString};
use supervisor::converse;
use tokio::io::DuplexStream;
use tokio::sync::OnceCell;
use traffic::Traffic;
pub use unconfined::Unconfined;

use crate::config::{Config, Sandbox};
use crate::os::jsonl::Rotated;
use crate::os::nonce;

/// How long after its limit on time a helper is itself taken to be stuck.
const HELPER_GRACE: Duration = Duration::from_secs(15);
const CHOICES: &str = "Use a kernel with Landlock (5.13 or later). Or name your own tool in sandbox.wrapper, or set \
    sandbox = \"off\" to run commands unconfined.";

pub struct Runner {
    sandbox: Sandbox,
    readable: Vec<PathBuf>,
    /// What no command may read.
    private: Vec<PathBuf>,
    packages: Packages,
    authority: OnceCell<Authority>,
    /// Each one's value, or why it cannot be granted.
    secrets: BTreeMap<String, Result<SecretString, String>>,
    redactor: Arc<Redactor>,
    /// Every command's record. The journal is the truth.
    log: Rotated,
    may_use_namespaces: AtomicBool,
    has_tried_namespaces: OnceCell<()>,
    reported_gaps: Once,
}

pub struct Job<'a> {
    /// The record so far: its IDs, arguments, folder and note.
    pub record: CommandRecord,
    pub place: &'a Place,
    pub limits: &'a Commands,
    pub timeout: Duration,
    pub grants: Grants,
    /// What its downloads of packages count against.
    pub allowance: &'a Allowance,
    /// Whether all of its output is wanted, and not only the ends that the record keeps.
    pub keeps_transcript: bool,
    pub input: Option<String>,
}

/// For a command that is talked to while it runs.
pub struct Pipes {
    /// A named pipe, which something holds open for writing.
    pub input: PathBuf,
    pub output: DuplexStream,
}

pub struct Finished {
    pub record: CommandRecord,
    /// All of its output and error output, if that was wanted and was not too much to keep.
    pub transcript: Option<[String; 2]>,
    /// Standard output, whole and not redacted, if there was input and it is within [`WHOLE_BYTES`].
    pub answer: Option<String>,
    /// What this machine's sandbox does not confine.
    pub gaps: Vec<String>,
}

impl Runner {
    pub fn new(config: &Config, redactor: Arc<Redactor>) -> Self {
        let Config { settings, .. } = config;
        let private = config.private_paths();
        Self {
            readable: environment::readable(&settings.sandbox.read, &private),
            private,
            packages: Packages::new(),
            authority: OnceCell::new(),
            has_tried_namespaces: OnceCell::new(),
            secrets: settings
                .secrets
                .iter()
                .map(|(name, secret)| {
                    (
                        name.clone(),
                        secret.read_for_grant().map_err(|why| why.to_string()),
                    )
                })
                .collect(),
            log: Rotated {
                path: settings.data_dir.join("feedback_record.jsonl"),
                largest_file: 1_000_000,
            },
            may_use_namespaces: AtomicBool::new(settings.sandbox.namespaces),
            reported_gaps: Once::new(),
            sandbox: settings.sandbox.clone(),
            redactor,
        }
    }

    /// A command that fails, in whatever way, is a record. A fault means that it could not be confined.
    pub async fn run(&self, job: Job<'_>) -> Result<Finished, Fault> {
        let finished = self.supervise(job, None).await?;
        if let Err(error) = self.log.append(&finished.record) {
            tracing::warn!(%error, "cannot write {}", self.log.path.display());
        }
        if !finished.gaps.is_empty() {
            self.reported_gaps.call_once(|| {
                tracing::warn!(
                    not_confined = finished.gaps.join("; "),
                    "the sandbox has gaps here"
                )
            });
        }
        Ok(finished)
    }

    /// Tries the sandbox with a command that does nothing, and returns what it does not confine.
    pub async fn gaps(&self) -> anyhow::Result<Vec<String>> {
        let (folder, limits) = (tempfile::tempdir()?, Commands::default());
        let place = Place::at(folder.path().to_owned());
        place.create()?;
        let record = new_record(vec!["true".to_owned()], String::new(), None, &[]);
        let job = Job {
            record,
            place: &place,
            limits: &limits,
            timeout: HELPER_GRACE,
            grants: Grants::default(),
            allowance: &Allowance::default(),
            keeps_transcript: false,
            input: None,
        };
        let Finished { record, gaps, .. } = self.supervise(job, None).await?;
        anyhow::ensure!(
            record.succeeded(),
            "the sandbox cannot run `true`: {}",
            record.complaint()
        );
        Ok(gaps)
    }

    /// Whether commands can be shown their folders at another path.
    pub async fn can_move_folders(&self) -> bool {
        if !self.is_confining() {
            return false;
        }
        // A sandbox that does not work at all is reported by the first real command.
        let try_once = async || drop(self.gaps().await);
        self.has_tried_namespaces.get_or_init(try_once).await;
        self.may_use_namespaces.load(Ordering::Relaxed)
    }

    pub fn is_confining(&self) -> bool {
        !self.sandbox.is_off && self.sandbox.wrapper.is_empty()
    }

    pub async fn supervise(
        &self,
        job: Job<'_>,
        mut pipes: Option<Pipes>,
    ) -> Result<Finished, Fault> {
        let started_at = Utc::now();
        let began = Instant::now();
        let [mut stdout, mut stderr] =
            [(); 2].map(|()| Capture::new(&self.redactor, job.keeps_transcript));
        let mirrors = Mirrors::read(&job.limits.env);
        let network = Network::choose(&job.grants, &self.sandbox, &mirrors);
        let traffic = Traffic::default();
        let authority = self.authority().await?;
        let proxy = match network {
            Network::Offline | Network::Direct => None,
            Network::Proxied(unlisted) => Some(Proxy {
                unlisted,
                may_download_packages: job.grants.packages,
                gate: Gate {
                    packages: &self.packages,
                    mirrors: &mirrors,
                    allowance: job.allowance,
                    hosts: &job.grants.hosts,
                    traffic: &traffic,
                },
                authority,
            }),
        };
        let variables = network
            .variables(&job.grants, &mirrors, authority, job.place)
            .map_err(|error| Fault::transient(format!("cannot write under data_dir: {error}")))?;
        let (exit_code, error, gaps) = loop {
            let order = Order {
                input_pipe: pipes.as_ref().map(|pipes| pipes.input.clone()),
                has_proxy: proxy.is_some(),
                ..self.order(&job, variables.clone(), &mirrors)?
            };
            let report = converse(
                &order,
                proxy.as_ref(),
                pipes.as_mut(),
                &mut stdout,
                &mut stderr,
            );
            match tokio::time::timeout(job.timeout + HELPER_GRACE, report)
                .await
                .unwrap_or(Ok(None))
            {
                Ok(Some(Report::Ended { exit, gaps })) => {
                    break (exit.clone().ok(), exit.err(), gaps);
                }
                Ok(Some(Report::NoNamespaces(why))) if job.place.seen_at != job.place.root => {
                    return Err(Fault::transient(format!(
                        "cannot make a command's namespaces: {why}"
                    )));
                }
                Ok(Some(Report::NoNamespaces(why))) => {
                    tracing::debug!(why, "commands run without namespaces");
                    self.may_use_namespaces.store(false, Ordering::Relaxed);
                }
                Ok(Some(Report::Unconfinable(why))) => {
                    return Err(Fault::permanent(
                        format!("commands cannot be confined on this machine: {why}"),
                        CHOICES,
                    ));
                }
                Ok(None) => break (None, Some("its supervisor was lost".to_owned()), Vec::new()),
                Err(error) => {
                    return Err(Fault::transient(format!(
                        "cannot start a command's supervisor: {error}"
                    )));
                }
            }
        };
        let answer = job.input.as_ref().and_then(|_| stdout.whole());
        let transcript = stdout.transcript().zip(stderr.transcript()).map(Into::into);
        let (stdout_tail, stderr_tail) = (stdout.finish(), stderr.finish());
        let redact = |text: &String| self.redactor.redact(text);
        let record = CommandRecord {
            command: job.record.command.iter().map(redact).collect(),
            note: job.record.note.as_ref().map(redact),
            started_at,
            duration_ms: began.elapsed().as_millis() as u64,
            exit_code,
            error: error.as_ref().map(redact),
            stdout_tail,
            stderr_tail,
            downloads: traffic.downloads().iter().map(redact).collect(),
            refused: traffic.refused().iter().map(redact).collect(),
            ..job.record
        };
        Ok(Finished {
            record,
            transcript,
            answer,
            gaps,
        })
    }

    pub fn secret(&self, name: &str) -> Result<&SecretString, Fault> {
        let why = match self.secrets.get(name) {
            Some(Ok(secret)) => return Ok(secret),
            Some(Err(why)) => why,
            None => "it is not configured",
        };
        Err(Fault::permanent(
            format!("the secret {name} cannot be used: {why}"),
            "Check it under [secrets].",
        ))
    }

    async fn authority(&self) -> Result<&Authority, Fault> {
        let made = self.authority.get_or_try_init(async || Authority::new());
        made.await
            .map_err(|error| Fault::transient(format!("cannot make a certificate: {error}")))
    }

    fn order(
        &self,
        job: &Job<'_>,
        network_variables: BTreeMap<String, String>,
        mirrors: &Mirrors,
    ) -> Result<Order, Fault> {
        let Job { limits, grants, .. } = job;
        let seen = job.place.as_seen();
        let cwd = seen.tree().join(&job.record.cwd);
        let mut env = environment::variables(&seen);
        env.extend(network_variables);
        env.extend(limits.env.clone().into_iter().chain(grants.env.clone()));
        for name in &grants.secrets {
            env.insert(name.clone(), self.secret(name)?.expose_secret().to_owned());
        }
        let folders = [
            ("{workspace}", seen.tree()),
            ("{cwd}", cwd.clone()),
            ("{home}", seen.home()),
            ("{tmp}", seen.tmp()),
        ];
        let fill = |word: &String| {
            folders.iter().fold(word.clone(), |word, (name, path)| {
                word.replace(name, &path.to_string_lossy())
            })
        };
        let wrapper = self.sandbox.wrapper.iter().map(fill);
        Ok(Order {
            argv: wrapper.chain(job.record.command.iter().cloned()).collect(),
            cwd,
            env,
            input: job.input.clone(),
            input_pipe: None,
            root: job.place.root.clone(),
            has_proxy: false,
            limits: Limits {
                time: job.timeout,
                memory_mib: limits.memory_mib.get().into(),
                processes: limits.processes.get().into(),
                file_size_mib: limits.file_size_mib.get().into(),
            },
            confinement: self.is_confining().then(|| self.confinement(job, mirrors)),
        })
    }

    fn confinement(&self, job: &Job<'_>, mirrors: &Mirrors) -> Confinement {
        let mut readable = self.readable.clone();
        let named_files = job.grants.files.iter().filter(|path| path.is_file());
        readable.extend(named_files.cloned());
        readable.extend(environment::public(&mirrors.readable, &self.private));
        readable.push(job.place.certificates());
        let writable = FOLDERS.map(|name| Writable {
            folder: job.place.root.join(name),
            seen_at: job.place.seen_at.join(name),
        });
        Confinement {
            readable,
            writable: writable.into(),
            namespaces: self.may_use_namespaces.load(Ordering::Relaxed),
            direct_network: job.grants.direct_network,
        }
    }
}

/// Starts the record of a command that is about to run. `history` holds the run's earlier commands.
pub fn new_record(
    command: Vec<String>,
    cwd: String,
    note: Option<String>,
    history: &[CommandRecord],
) -> CommandRecord {
    CommandRecord::new(nonce(), Utc::now(), command, cwd, note, history)
}
