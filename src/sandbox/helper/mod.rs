//! The process that stands between the daemon and one command. It has a single thread until it has forked.

mod files;
mod loopback;
mod metadata;
mod namespaces;
mod notify;
mod supervision;
mod syscalls;
mod tree;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};

use loopback::Loopback;
use rustix::event::Timespec;
use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};
use supervision::{Supervised, Supervisor};

use super::protocol::{self, Confinement, Limits, Order, Report};

pub const HELPER_ARGUMENT: &str = "__supervise";
/// How the gap starts that tells of a machine on which commands can neither install nor listen.
pub const NO_SOCKETS: &str = "commands can open no socket";
const PROXY_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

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
    let input_pipe = order.input_pipe.as_ref().map(File::open);
    let mut jail = None;
    let mut gaps = Vec::new();
    let mut has_namespaces = false;
    if let Some(confinement) = &order.confinement {
        has_namespaces = confinement.namespaces;
        if has_namespaces && let Err(error) = namespaces::enter(confinement) {
            return Report::NoNamespaces(error.to_string());
        }
        let network = Network::for_command(confinement);
        gaps = files::gaps(confinement);
        gaps.extend(network.gap());
        match Jail::prepare(confinement, &network) {
            Ok(prepared) => jail = Some(prepared),
            Err(error) => return Report::Unconfinable(format!("{error:#}")),
        }
    }
    let exit = match start(order, daemon, input_pipe, jail) {
        Ok(child) => tree::watch(&child, order.limits, daemon),
        Err(error) => Err(format!(
            "`{}` could not be started: {error}",
            order.argv.first().map_or("", String::as_str)
        )),
    };
    // In a namespace this process is the first, and the kernel ends the rest when it exits.
    if !has_namespaces {
        tree::end();
    }
    Report::Ended { exit, gaps }
}

fn start(
    order: &Order,
    daemon: &UnixStream,
    input_pipe: Option<io::Result<File>>,
    mut jail: Option<Jail>,
) -> io::Result<Child> {
    // A command that was cancelled before its folder was locked must not touch it, since another run may have it now.
    if tree::is_cancelled(daemon, &Timespec::default()) {
        return Err(io::Error::other("it was cancelled"));
    }
    if !order.cwd.is_dir() {
        return Err(io::Error::other(
            "the folder that it should run in does not exist",
        ));
    }
    let mut command = Command::new(order.argv.first().map_or("", String::as_str));
    command
        .args(order.argv.iter().skip(1))
        .current_dir(&order.cwd)
        .env_clear()
        .envs(&order.env)
        .stdin(standard_input(order, input_pipe)?);
    let proxy = order.has_proxy.then(|| open_proxy(daemon)).transpose()?;
    if let Some(proxy) = &proxy {
        let url = format!("http://{}:{}", Ipv4Addr::LOCALHOST, proxy.port);
        command.envs(PROXY_VARIABLES.map(|name| (name, &url)));
    }
    let supervisor = jail.as_mut().and_then(|jail| jail.supervisor.take());
    restrict(&mut command, order.limits, jail);
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let child = command.spawn()?;

    // Threads are started only now, after the last fork.
    let loopback = match supervisor {
        Some(supervisor) => supervisor.start(proxy.as_ref().map(|it| it.port))?,
        None => None,
    };
    if let Some(proxy) = proxy {
        let connect = move |port| connect_to_own_server(port, loopback.as_deref());
        std::thread::spawn(move || protocol::give_connections(&proxy.daemon, connect));
    }
    Ok(child)
}

fn standard_input(order: &Order, pipe: Option<io::Result<File>>) -> io::Result<Stdio> {
    if let Some(pipe) = pipe {
        return Ok(pipe?.into());
    }
    let Some(input) = &order.input else {
        return Ok(Stdio::null());
    };
    // A file, because a pipe would have to be fed while the command is watched.
    let file = File::from(rustix::fs::memfd_create(
        "input",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    file.write_all_at(input.as_bytes(), 0)?;
    Ok(file.into())
}

struct Proxy {
    port: u16,
    /// The daemon asks on this for connections to the command's own servers.
    daemon: UnixStream,
}

/// Gives the daemon a listener in the command's own network. It is all that the command can reach.
fn open_proxy(daemon: &UnixStream) -> io::Result<Proxy> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (ours, theirs) = UnixStream::pair()?;
    protocol::send(daemon, &[listener.as_fd(), theirs.as_fd()])?;
    Ok(Proxy {
        port: listener.local_addr()?.port(),
        daemon: ours,
    })
}

fn connect_to_own_server(port: u16, shared: Option<&Loopback>) -> Option<TcpStream> {
    if shared.is_some_and(|loopback| !loopback.is_own_server(port)) {
        return None;
    }
    let addresses: [SocketAddr; 2] = [
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ];
    TcpStream::connect(addresses.as_slice()).ok()
}

fn is_supervised(confinement: &Confinement) -> bool {
    !confinement.namespaces && notify::obstacle().is_none()
}

/// What a command's sockets can reach.
enum Network {
    /// Whatever the machine can.
    Direct,
    /// A loopback of its own, in a namespace.
    Own,
    /// Its own servers and its proxy, on the machine's loopback.
    Supervised,
    /// Nothing, for this reason.
    Closed(String),
}

impl Network {
    fn for_command(confinement: &Confinement) -> Self {
        if confinement.direct_network {
            Self::Direct
        } else if confinement.namespaces {
            Self::Own
        } else {
            loopback::obstacle().map_or(Self::Supervised, Self::Closed)
        }
    }

    fn gap(&self) -> Option<String> {
        match self {
            Self::Direct | Self::Own => None,
            Self::Supervised => Some("taking a free port on this machine's loopback".to_owned()),
            Self::Closed(why) => Some(format!("{NO_SOCKETS}: {why}")),
        }
    }
}

/// What a command takes on just before it starts. Nothing of it can be undone.
struct Jail {
    files: landlock::RulesetCreated,
    syscalls: Vec<seccompiler::BpfProgram>,
    supervisor: Option<Supervisor>,
    supervised: Option<Supervised>,
}

impl Jail {
    fn prepare(confinement: &Confinement, network: &Network) -> anyhow::Result<Self> {
        let halves = is_supervised(confinement).then(|| {
            let writable = confinement.writable.iter().map(|it| it.folder.clone());
            supervision::prepare(writable.collect(), matches!(network, Network::Supervised))
        });
        let (supervisor, supervised) = halves.transpose()?.unzip();
        Ok(Self {
            files: files::ruleset(confinement, network)?,
            syscalls: syscalls::filters(confinement, network)?,
            supervisor,
            supervised,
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
        if let Some(supervised) = &self.supervised {
            supervised.enter()?;
        }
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
