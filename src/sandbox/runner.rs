//! Runs a command in the sandbox. `run_cmd`, command criteria and `setup` all come through here.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use chrono::Utc;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Commands, Grants};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::CommandRecord;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use super::copies::CopyCache;
use super::endpoint::Endpoint;
use super::environment;
use super::execution::{self, CapturedOutput, Connections, Finished, Pipes, new_record};
use super::folders::{CommandFolders, FOLDERS};
use super::gap::Gap;
use super::network::Network;
use super::packages::{DownloadQuota, Gateway, GatewayCache, Mirrors};
use super::past::Past;
use super::protocol::{CommandSpec, Confinement, Ending, Limits, Report, WritableFolder};
use super::proxy::{CertificateAuthority, Proxy};
use super::traffic::TrafficLog;
use crate::config::{Config, Sandbox};
use crate::os::jsonl::Rotated;

/// A supervisor that has not reported this long after its command's time limit is considered stuck.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(15);
const PROBE_TIMEOUT: Duration = Duration::from_secs(15);
const SCRIPT_PROBE_TIMEOUT: Duration = Duration::from_secs(180);
const MAX_LOG_FILE_BYTES: u64 = 1_000_000;
const UNCONFINABLE_REMEDY: &str = "Use a kernel with Landlock (5.13 or later). Or name your own tool in sandbox.wrapper, or set \
    sandbox = \"off\" to run commands unconfined.";

const WRAPPER_HINT: &str = "ratchetd: the command never connected to the daemon. sandbox.wrapper must give it the machine's \
    network and its variables.";

/// Runs confined commands, and holds what they share.
pub struct Runner {
    sandbox: Sandbox,
    /// The paths that every command may read.
    readable: Vec<PathBuf>,
    /// The paths that no command may read.
    private: Vec<PathBuf>,
    gateway_cache: GatewayCache,
    pub(super) copy_cache: CopyCache,
    authority: OnceCell<CertificateAuthority>,
    /// The value of each configured secret, or the reason why it cannot be granted.
    secrets: BTreeMap<String, Result<SecretString, String>>,
    redactor: Arc<Redactor>,
    /// A copy of each command's record, for tools that follow a file. The journal remains the source of truth.
    log: Rotated,
    /// This turns false the first time that the kernel refuses to create namespaces.
    may_use_namespaces: AtomicBool,
    namespace_probe: OnceCell<()>,
    gap_warning: Once,
}

/// A command to run, and what it is allowed.
pub struct Job<'a> {
    /// The start of the record: the command's IDs, arguments, working folder and note.
    pub record: CommandRecord,
    pub place: &'a CommandFolders,
    pub limits: &'a Commands,
    pub timeout: Duration,
    pub grants: Grants,
    /// The quota that its package downloads count against.
    pub allowance: &'a DownloadQuota,
    /// Whether to keep all of the output, besides the head and tail that the record holds.
    pub keeps_transcript: bool,
    /// The text for its standard input.
    pub input: Option<String>,
}

impl Runner {
    pub fn new(config: &Config, redactor: Arc<Redactor>) -> Self {
        let settings = &config.settings;
        let private = config.private_paths();
        let secrets = settings.secrets.iter().map(|(name, secret)| {
            let value = secret.read_for_grant().map_err(|error| error.to_string());
            (name.clone(), value)
        });
        Self {
            sandbox: settings.sandbox.clone(),
            readable: environment::readable_paths(&settings.sandbox.read, &private),
            private,
            gateway_cache: GatewayCache::new(),
            copy_cache: CopyCache::new(),
            authority: OnceCell::new(),
            secrets: secrets.collect(),
            redactor,
            log: Rotated {
                path: settings.data_dir.join("feedback_record.jsonl"),
                largest_file: MAX_LOG_FILE_BYTES,
            },
            may_use_namespaces: AtomicBool::new(settings.sandbox.namespaces),
            namespace_probe: OnceCell::new(),
            gap_warning: Once::new(),
        }
    }

    /// Runs a command, and appends its record to the log.
    ///
    /// A command that fails still yields a record. A fault means that it could not be run in the sandbox.
    pub async fn run(&self, job: Job<'_>) -> Result<Finished, Fault> {
        self.run_connected(job, Connections::default()).await
    }

    /// Does as [`Self::run`], for a command that the caller serves or talks to.
    pub async fn run_connected(
        &self,
        job: Job<'_>,
        connections: Connections,
    ) -> Result<Finished, Fault> {
        let finished = self.run_unlogged(job, connections).await?;
        if let Err(error) = self.log.append(&finished.record) {
            tracing::warn!(%error, "cannot write {}", self.log.path.display());
        }
        if !finished.gaps.is_empty() {
            self.gap_warning.call_once(|| {
                tracing::warn!(
                    not_confined = Gap::join(&finished.gaps),
                    "the sandbox has gaps here"
                )
            });
        }
        Ok(finished)
    }

    /// Runs a command as [`Self::run`] does, but logs nothing. With `pipes`, the caller can talk to it meanwhile.
    pub async fn supervise(&self, job: Job<'_>, pipes: Option<Pipes>) -> Result<Finished, Fault> {
        let connections = Connections {
            pipes,
            ..Connections::default()
        };
        self.run_unlogged(job, connections).await
    }

    async fn run_unlogged(
        &self,
        job: Job<'_>,
        connections: Connections,
    ) -> Result<Finished, Fault> {
        let mut hidden = Vec::new();
        if let Some(past) = job.allowance.past() {
            let program = is_operators_program(&job, &connections)
                .then_some((job.record.command.as_slice(), job.grants.files.as_slice()));
            let copies = Box::pin(self.copies(&past, job.limits, program)).await?;
            hidden = copies.hidden;
        }
        self.run_hiding(job, connections, &hidden).await
    }

    /// Runs a command to which the `hidden` paths appear empty.
    async fn run_hiding(
        &self,
        job: Job<'_>,
        mut connections: Connections,
        hidden: &[PathBuf],
    ) -> Result<Finished, Fault> {
        let started_at = Utc::now();
        let start = Instant::now();
        let traffic = connections.traffic.clone();
        let mut output = CapturedOutput::new(&self.redactor, job.keeps_transcript);
        let mut ending = self
            .execute(&job, &mut connections, hidden, &traffic, &mut output)
            .await?;

        ending.exit = ending.exit.map_err(|error| self.redactor.redact(&error));
        let record = CommandRecord {
            started_at,
            duration_ms: start.elapsed().as_millis() as u64,
            ..self.record_so_far(&job.record, &traffic)
        };
        let raw_stdout = match job.input {
            Some(_) => output.raw_stdout(),
            None => None,
        };
        let mut finished = output.finish(record, ending, raw_stdout);
        // What a wrapper does to the network cannot be known beforehand.
        let is_unreached = connections
            .endpoint
            .is_some_and(|endpoint| !endpoint.was_reached());
        if is_unreached && !self.sandbox.wrapper.is_empty() && !finished.record.succeeded() {
            finished.record.stderr_tail += &format!("\n{WRAPPER_HINT}");
        }
        Ok(finished)
    }

    /// Adds a command's `traffic` to the start of its record, and redacts the whole.
    pub fn record_so_far(&self, begun: &CommandRecord, traffic: &TrafficLog) -> CommandRecord {
        let redact = |text: &String| self.redactor.redact(text);
        CommandRecord {
            command: begun.command.iter().map(redact).collect(),
            note: begun.note.as_ref().map(redact),
            downloads: traffic.downloads().iter().map(redact).collect(),
            refused: traffic.refusals().iter().map(redact).collect(),
            ..begun.clone()
        }
    }

    /// Tries the sandbox with a command that does nothing, and returns its gaps on this machine.
    pub async fn gaps(&self) -> anyhow::Result<Vec<Gap>> {
        let root = tempfile::tempdir()?;
        let folders = CommandFolders::at(root.path().to_owned());
        folders.create()?;
        let job = Job {
            record: new_record(vec!["true".to_owned()], String::new(), None, &[]),
            place: &folders,
            limits: &Commands::default(),
            timeout: PROBE_TIMEOUT,
            grants: Grants::default(),
            allowance: &DownloadQuota::default(),
            keeps_transcript: false,
            input: None,
        };
        let Finished { record, gaps, .. } =
            self.run_hiding(job, Connections::default(), &[]).await?;
        anyhow::ensure!(
            record.succeeded(),
            "the sandbox cannot run `true`: {}",
            record.failure_summary()
        );
        Ok(gaps)
    }

    /// Whether `script` succeeds in an empty folder in `past`, while the `hidden` paths appear empty.
    pub(super) async fn succeeds(
        &self,
        script: &str,
        past: &Past,
        limits: &Commands,
        hidden: &[PathBuf],
    ) -> Result<bool, Fault> {
        let no_folder =
            |error| Fault::transient(format!("cannot make a temporary folder: {error}"));
        let root = tempfile::tempdir().map_err(no_folder)?;
        let folders = CommandFolders::at(root.path().to_owned());
        folders.create().map_err(no_folder)?;
        let allowance = DownloadQuota::default();
        allowance.confine_to(past.clone());
        let command = ["sh", "-c", script].map(str::to_owned);
        let job = Job {
            record: new_record(command.into(), String::new(), None, &[]),
            place: &folders,
            limits,
            timeout: SCRIPT_PROBE_TIMEOUT,
            grants: Grants::default(),
            allowance: &allowance,
            keeps_transcript: false,
            input: None,
        };
        let finished = self.run_hiding(job, Connections::default(), hidden).await?;
        Ok(finished.record.succeeded())
    }

    /// Returns the paths of the machine's software that a command in `past` can read, and an operator's `program`'s own.
    pub(super) fn installations(
        &self,
        past: &Past,
        program: Option<(&[String], &[PathBuf])>,
    ) -> Vec<PathBuf> {
        let mut paths = past.without_checkouts(&self.readable);
        if let Some((command, files)) = program {
            paths.extend(environment::program_paths(command, files));
        }
        environment::public_paths(&paths, &self.private)
    }

    /// Whether a command's folders can be mounted at another path, which takes a mount namespace.
    pub async fn can_move_folders(&self) -> bool {
        if !self.is_confining() {
            return false;
        }
        // If the sandbox does not work at all, the first real command reports that.
        let probe = async || drop(self.gaps().await);
        self.namespace_probe.get_or_init(probe).await;
        self.may_use_namespaces.load(Ordering::Relaxed)
    }

    /// Whether the built-in sandbox is in use, rather than an operator's wrapper or none.
    pub fn is_confining(&self) -> bool {
        !self.sandbox.is_off && self.sandbox.wrapper.is_empty()
    }

    /// Returns the shell for a model's scripts. Models write for bash, but a wrapper's image may not have it.
    pub fn shell_program(&self) -> &'static str {
        if self.sandbox.wrapper.is_empty() && environment::find_program("bash").is_some() {
            "bash"
        } else {
            "sh"
        }
    }

    /// Returns the value of the secret `name`, if it may be granted to commands.
    pub fn secret(&self, name: &str) -> Result<&SecretString, Fault> {
        let reason = match self.secrets.get(name) {
            Some(Ok(secret)) => return Ok(secret),
            Some(Err(reason)) => reason,
            None => "it is not configured",
        };
        Err(Fault::permanent(
            format!("the secret {name} cannot be used: {reason}"),
            "Check it under [secrets].",
        ))
    }

    /// Sets up the command's network and runs it. If the kernel refuses namespaces, it tries again without them.
    async fn execute(
        &self,
        job: &Job<'_>,
        connections: &mut Connections,
        hidden: &[PathBuf],
        traffic: &TrafficLog,
        output: &mut CapturedOutput<'_>,
    ) -> Result<Ending, Fault> {
        let mirrors = Mirrors::read(&job.limits.env);
        let network = Network::choose(&job.grants, &self.sandbox, &mirrors);
        let authority = self.authority().await?;
        let endpoint_port = connections.endpoint.as_ref().map(Endpoint::port);
        let proxy = match network {
            Network::Offline | Network::Direct => None,
            Network::Proxied(unlisted) => Some(Proxy {
                unlisted,
                may_download_packages: job.grants.packages,
                endpoint_port,
                gateway: Gateway {
                    cache: &self.gateway_cache,
                    mirrors: &mirrors,
                    quota: job.allowance,
                    hosts: &job.grants.hosts,
                    traffic,
                },
                authority,
            }),
        };
        let network_variables = network
            .prepare(&job.grants, &mirrors, authority, job.place)
            .map_err(|error| Fault::transient(format!("cannot write under data_dir: {error}")))?;
        loop {
            let spec = CommandSpec {
                has_proxy: proxy.is_some(),
                ..self.command_spec(job, connections, &network_variables, &mirrors, hidden)?
            };
            let report = execution::execute(&spec, proxy.as_ref(), connections, output);
            let report = tokio::time::timeout(job.timeout.saturating_add(SUPERVISOR_GRACE), report)
                .await
                .unwrap_or(Ok(None))
                .map_err(|error| {
                    Fault::transient(format!("cannot start a command's supervisor: {error}"))
                })?;
            match report {
                Some(Report::Ended(ending)) => return Ok(ending),
                Some(Report::NoNamespaces(why)) if job.place.needs_mount_namespace() => {
                    return Err(Fault::transient(format!(
                        "cannot make a command's namespaces: {why}"
                    )));
                }
                Some(Report::NoNamespaces(why)) => {
                    tracing::debug!(why, "commands run without namespaces");
                    self.may_use_namespaces.store(false, Ordering::Relaxed);
                }
                Some(Report::Unconfinable(why)) => {
                    return Err(Fault::permanent(
                        format!("commands cannot be confined on this machine: {why}"),
                        UNCONFINABLE_REMEDY,
                    ));
                }
                Some(Report::NoSockets(remedy)) => {
                    return Err(Fault::permanent(
                        "the engine cannot reach the daemon, because commands can open no socket on this machine",
                        format!("To give them sockets, {remedy}."),
                    ));
                }
                None => {
                    return Ok(Ending {
                        exit: Err("its supervisor was lost".to_owned()),
                        gaps: Vec::new(),
                    });
                }
            }
        }
    }

    async fn authority(&self) -> Result<&CertificateAuthority, Fault> {
        self.authority
            .get_or_try_init(async || CertificateAuthority::new())
            .await
            .map_err(|error| Fault::transient(format!("cannot make a certificate: {error}")))
    }

    fn command_spec(
        &self,
        job: &Job<'_>,
        connections: &Connections,
        network_variables: &BTreeMap<String, String>,
        mirrors: &Mirrors,
        hidden: &[PathBuf],
    ) -> Result<CommandSpec, Fault> {
        let Job { limits, grants, .. } = job;
        let folders = job.place.as_seen();
        let cwd = folders.tree().join(&job.record.cwd);

        let mut env = environment::base_variables(&folders);
        env.extend(network_variables.clone());
        env.extend(limits.env.clone());
        env.extend(grants.env.clone());
        for name in &grants.secrets {
            env.insert(name.clone(), self.secret(name)?.expose_secret().to_owned());
        }

        if let Some(past) = job.allowance.past()
            && let Some(path) = env.get_mut("PATH")
        {
            *path = past.search_path(path, &folders.root);
        }

        let placeholders = [
            ("{workspace}", folders.tree()),
            ("{cwd}", cwd.clone()),
            ("{home}", folders.home()),
            ("{tmp}", folders.tmp()),
        ];
        let mut argv = self.sandbox.wrapper.to_vec();
        for word in &mut argv {
            for (placeholder, path) in &placeholders {
                *word = word.replace(placeholder, &path.to_string_lossy());
            }
        }
        argv.extend_from_slice(&job.record.command);

        Ok(CommandSpec {
            argv,
            cwd,
            env,
            input: job.input.clone(),
            input_pipe: connections.pipes.as_ref().map(|pipes| pipes.input.clone()),
            lock_folder: job.place.root.clone(),
            has_proxy: false,
            endpoint_port: connections.endpoint.as_ref().map(Endpoint::port),
            limits: Limits {
                time: job.timeout,
                memory_mib: limits.memory_mib.get().into(),
                // The JavaScript runtimes that engines are built on reserve far more memory than they use.
                limits_reserved_memory: !is_operators_program(job, connections),
                processes: limits.processes.get().into(),
                file_size_mib: limits.file_size_mib.get().into(),
            },
            confinement: self
                .is_confining()
                .then(|| self.confinement(job, connections, mirrors, hidden)),
        })
    }

    fn confinement(
        &self,
        job: &Job<'_>,
        connections: &Connections,
        mirrors: &Mirrors,
        hidden: &[PathBuf],
    ) -> Confinement {
        let mut readable = self.readable.clone();
        readable.extend(environment::public_paths(&mirrors.readable, &self.private));
        if let Some(past) = job.allowance.past() {
            readable = past.without_checkouts(&readable);
        }
        let granted_files = job.grants.files.iter().filter(|path| path.is_file());
        readable.extend(granted_files.cloned());
        if is_operators_program(job, connections) {
            let mut needed = environment::program_paths(&job.record.command, &job.grants.files);
            // An engine may start this program, as a bridge to the endpoint.
            if connections.endpoint.is_some() && connections.pipes.is_some() {
                needed.push(environment::own_program());
            }
            readable.extend(environment::public_paths(&needed, &self.private));
        }
        readable.extend([job.place.certificates(), job.place.skills()]);
        let writable = FOLDERS.map(|name| WritableFolder {
            path: job.place.root.join(name),
            seen_at: job.place.seen_at.join(name),
        });
        Confinement {
            readable,
            hidden: hidden.to_vec(),
            writable: writable.into(),
            namespaces: self.may_use_namespaces.load(Ordering::Relaxed),
            direct_network: job.grants.direct_network,
        }
    }
}

/// Whether the operator's configuration names the program. No other command is given any input.
fn is_operators_program(job: &Job<'_>, connections: &Connections) -> bool {
    job.input.is_some() || connections.pipes.is_some()
}
