//! The process that stands between the daemon and one command. It has a single thread, so it can fork.

mod files;
mod namespaces;
mod syscalls;
mod tree;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::protocol::{self, Confinement, Limits, Order, Report};

pub const HELPER_ARGUMENT: &str = "__supervise";

pub fn main() -> ExitCode {
    let serve = || {
        let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let order = protocol::read_order(&daemon)?;
        // Held by both sides of the fork, and so until the kernel has ended everything in a namespace.
        let lock = File::open(&order.root)?;
        lock.lock_shared()?;
        io::Result::Ok(serde_json::to_writer(&daemon, &carry_out(&order, &daemon))?)
    };
    if serve().is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn carry_out(order: &Order, daemon: &UnixStream) -> Report {
    let is_isolated = order
        .confinement
        .as_ref()
        .is_some_and(|confinement| confinement.namespaces);
    let mut command = Command::new(order.argv.first().map_or("", String::as_str));
    command
        .args(order.argv.iter().skip(1))
        .current_dir(&order.cwd)
        .env_clear()
        .envs(&order.env)
        .stdin(Stdio::null());
    let input_pipe = order.input_pipe.as_ref().map(File::open);
    let (mut jail, mut gaps) = (None, Vec::new());
    if let Some(confinement) = &order.confinement {
        if is_isolated && let Err(error) = namespaces::enter(confinement) {
            return Report::NoNamespaces(error.to_string());
        }
        if order.has_proxy && !is_isolated {
            return Report::Unconfinable(
                "keeping one to its hosts needs user namespaces, which are not allowed here"
                    .to_owned(),
            );
        }
        match Jail::prepare(confinement) {
            Ok(prepared) => (jail, gaps) = (Some(prepared), files::gaps(confinement)),
            Err(error) => return Report::Unconfinable(format!("{error:#}")),
        }
    }
    let limits = order.limits;
    restrict(&mut command, limits, jail);
    let start = || {
        if order.has_proxy {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            protocol::hand_over(daemon, &listener)?;
            let url = format!("http://{}", listener.local_addr()?);
            command.envs(
                ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &url)),
            );
        }
        if let Some(pipe) = input_pipe {
            command.stdin(pipe?);
        }
        if let Some(input) = &order.input {
            // A file, because a pipe would have to be fed while the command is watched.
            let file = File::from(rustix::fs::memfd_create(
                "input",
                rustix::fs::MemfdFlags::CLOEXEC,
            )?);
            file.write_all_at(input.as_bytes(), 0)?;
            command.stdin(file);
        }
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        command.spawn()
    };
    let exit = match start() {
        Ok(child) => tree::watch(&child, limits, daemon),
        Err(error) => Err(format!(
            "`{}` could not be started: {error}",
            order.argv.first().map_or("", String::as_str)
        )),
    };
    // In a namespace this process is the first, and the kernel ends the rest when it exits.
    if !is_isolated {
        tree::end();
    }
    Report::Ended { exit, gaps }
}

/// What a command takes on just before it starts. Nothing of it can be undone.
struct Jail {
    files: landlock::RulesetCreated,
    syscalls: Vec<seccompiler::BpfProgram>,
}

impl Jail {
    fn prepare(confinement: &Confinement) -> anyhow::Result<Self> {
        Ok(Self {
            files: files::ruleset(confinement)?,
            syscalls: syscalls::filters(confinement)?,
        })
    }

    fn enter(self) -> io::Result<()> {
        // Without this, root would get its capabilities back from `exec`. Others have none to drop.
        for capability in CapabilitySet::all().iter() {
            rustix::thread::remove_capability_from_bounding_set(capability).ok();
        }
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        self.files.restrict_self().map_err(io::Error::other)?;
        self.syscalls
            .iter()
            .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(io::Error::other))
    }
}

#[expect(
    unsafe_code,
    reason = "the restrictions must bind the child and not its supervisor"
)]
fn restrict(command: &mut Command, limits: Limits, mut jail: Option<Jail>) {
    let in_child = move || {
        rustix::process::setsid()?;
        let all = [
            (Resource::Core, 0),
            (Resource::Data, limits.memory_mib << 20),
            (Resource::Fsize, limits.file_size_mib << 20),
        ];
        for (resource, limit) in all {
            let limit = Some(
                rustix::process::getrlimit(resource)
                    .maximum
                    .map_or(limit, |most| most.min(limit)),
            );
            rustix::process::setrlimit(
                resource,
                Rlimit {
                    current: limit,
                    maximum: limit,
                },
            )?;
        }
        jail.take().map_or(Ok(()), Jail::enter)
    };
    // SAFETY: this process has one thread, so the child of its fork may do anything that it could.
    unsafe { command.pre_exec(in_child) };
}
