//! The process that stands between the daemon and one command. It starts the command confined, watches its limits,
//! and reports how it ended.
//!
//! The confinement has several layers:
//!
//! - [`namespaces`] hide other processes and the network, and make other mounts read-only.
//! - [`filesystem`] uses Landlock to limit which files can be opened.
//! - [`syscalls`] uses seccomp to refuse the calls that would get past the other layers.
//! - [`broker`] stands in for namespaces on a machine that does not allow them.
//!
//! This process must have a single thread until its last fork.

mod broker;
mod filesystem;
mod loopback;
mod metadata;
mod namespaces;
mod notify;
mod restrictions;
mod syscalls;
mod tree;

use std::fs::File;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};

use loopback::LoopbackBroker;
use restrictions::Restrictions;
use rustix::event::Timespec;
use rustix::fs::{Mode, OFlags};

use super::gap::Gap;
use super::protocol::{self, CommandSpec, Confinement, Ending, Report};

const PROXY_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTP_PROXY",
    "YARN_HTTPS_PROXY",
];

/// Acts as a supervisor. Standard input is the socket to the daemon.
pub fn helper_main() -> ExitCode {
    match serve_daemon() {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    }
}

fn serve_daemon() -> io::Result<()> {
    let daemon = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let spec = protocol::read_spec(&daemon)?;
    // Both sides of the fork hold this lock, so it lasts until the kernel has killed everything in the namespace.
    let lock = File::open(&spec.lock_folder)?;
    lock.lock_shared()?;
    let report = run_command(&spec, &daemon);
    Ok(serde_json::to_writer(&daemon, &report)?)
}

fn run_command(spec: &CommandSpec, daemon: &UnixStream) -> Report {
    let input_pipe = spec.input_pipe.as_deref().map(open_input_pipe);
    let mut restrictions = None;
    let mut gaps = Vec::new();
    let mut has_namespaces = false;
    if let Some(confinement) = &spec.confinement {
        has_namespaces = confinement.namespaces;
        if has_namespaces && let Err(error) = namespaces::enter(confinement) {
            return Report::NoNamespaces(error.to_string());
        }
        let sockets = SocketAccess::for_command(confinement);
        if spec.endpoint_port.is_some()
            && let SocketAccess::Closed { remedy } = sockets
        {
            return Report::NoSockets(remedy);
        }
        let has_own_terminals = has_namespaces && namespaces::mount_terminals();
        gaps = filesystem::gaps(confinement);
        gaps.extend(sockets.gap());
        match Restrictions::prepare(confinement, &sockets, has_own_terminals) {
            Ok(prepared) => restrictions = Some(prepared),
            Err(error) => return Report::Unconfinable(format!("{error:#}")),
        }
    }
    let exit = match spawn_command(spec, daemon, input_pipe, restrictions) {
        Ok(child) => tree::watch(&child, spec.limits, daemon),
        Err(error) => Err(format!(
            "`{}` could not be started: {error}",
            spec.argv.first().map_or("", String::as_str)
        )),
    };
    // In a PID namespace this is process 1, and the kernel kills the rest when it exits.
    if !has_namespaces {
        tree::kill_all();
    }
    Report::Ended(Ending { exit, gaps })
}

fn spawn_command(
    spec: &CommandSpec,
    daemon: &UnixStream,
    input_pipe: Option<io::Result<File>>,
    mut restrictions: Option<Restrictions>,
) -> io::Result<Child> {
    // A command that was cancelled before its folder was locked must not touch it, since another run may have it now.
    if tree::is_cancelled(daemon, &Timespec::default()) {
        return Err(io::Error::other("it was cancelled"));
    }
    if !spec.cwd.is_dir() {
        return Err(io::Error::other(
            "the folder that it should run in does not exist",
        ));
    }
    let mut command = Command::new(spec.argv.first().map_or("", String::as_str));
    command
        .args(spec.argv.iter().skip(1))
        .current_dir(&spec.cwd)
        .env_clear()
        .envs(&spec.env)
        .stdin(standard_input(spec, input_pipe)?);
    // The endpoint's port is fixed, so it is taken before the kernel picks one for the proxy.
    if let Some(port) = spec.endpoint_port
        && spec.has_own_network()
    {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        protocol::send_descriptors(daemon, &[listener.as_fd()])?;
    }
    let proxy = if spec.has_proxy {
        Some(open_proxy(daemon)?)
    } else {
        None
    };
    if let Some(proxy) = &proxy {
        let url = format!("http://{}:{}", Ipv4Addr::LOCALHOST, proxy.port);
        command.envs(PROXY_VARIABLES.map(|name| (name, &url)));
    }
    let broker = restrictions.as_mut().and_then(Restrictions::take_broker);
    restrictions::apply_before_exec(&mut command, spec.limits, restrictions);
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let child = command.spawn()?;

    // Threads are started only now, after the last fork.
    let endpoint_port = spec.endpoint_port;
    let proxy_port = proxy.as_ref().map(|proxy| proxy.port);
    let loopback = match broker {
        Some(broker) => broker.start(proxy_port.into_iter().chain(endpoint_port).collect())?,
        None => None,
    };
    if let Some(proxy) = proxy {
        let connect = move |port| {
            // The endpoint is the daemon's listener, so the broker does not know it as the command's.
            let broker = loopback.as_deref().filter(|_| Some(port) != endpoint_port);
            connect_to_own_server(port, broker)
        };
        std::thread::spawn(move || protocol::serve_connections(&proxy.daemon, connect));
    }
    Ok(child)
}

/// Opens a named pipe without waiting for its writer, which may have gone away already.
fn open_input_pipe(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let pipe = rustix::fs::open(path, flags, Mode::empty())?;
    rustix::fs::fcntl_setfl(&pipe, OFlags::empty())?;
    Ok(pipe.into())
}

fn standard_input(spec: &CommandSpec, pipe: Option<io::Result<File>>) -> io::Result<Stdio> {
    if let Some(pipe) = pipe {
        return Ok(pipe?.into());
    }
    let Some(input) = &spec.input else {
        return Ok(Stdio::null());
    };
    // An in-memory file is used, because a pipe would have to be fed while the command is being watched.
    let file = File::from(rustix::fs::memfd_create(
        "input",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    file.write_all_at(input.as_bytes(), 0)?;
    Ok(file.into())
}

/// The supervisor's end of a command's proxy.
struct ProxyLink {
    port: u16,
    /// On this socket, the daemon asks for connections to the command's own servers.
    daemon: UnixStream,
}

/// Gives the daemon a listener inside the command's network. The command has no other way out.
fn open_proxy(daemon: &UnixStream) -> io::Result<ProxyLink> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (supervisor_end, daemon_end) = UnixStream::pair()?;
    protocol::send_descriptors(daemon, &[listener.as_fd(), daemon_end.as_fd()])?;
    Ok(ProxyLink {
        port: listener.local_addr()?.port(),
        daemon: supervisor_end,
    })
}

/// Connects to the command's server on `port`. With a `broker`, the loopback is the machine's, so the server may be
/// another program's, and is checked.
fn connect_to_own_server(port: u16, broker: Option<&LoopbackBroker>) -> Option<TcpStream> {
    if broker.is_some_and(|broker| !broker.is_own_server(port)) {
        return None;
    }
    let addresses: [SocketAddr; 2] = [
        (Ipv4Addr::LOCALHOST, port).into(),
        (Ipv6Addr::LOCALHOST, port).into(),
    ];
    TcpStream::connect(addresses.as_slice()).ok()
}

fn uses_broker(confinement: &Confinement) -> bool {
    !confinement.namespaces && notify::unavailable_remedy().is_none()
}

/// What a command's sockets can reach.
enum SocketAccess {
    /// They reach whatever the machine can.
    Direct,
    /// They reach a loopback device of the command's own, in a network namespace.
    Namespaced,
    /// They reach the command's own servers, its proxy and its endpoint, on the machine's loopback.
    Brokered,
    /// No network socket can be opened, until the operator applies the `remedy`.
    Closed { remedy: String },
}

impl SocketAccess {
    fn for_command(confinement: &Confinement) -> Self {
        if confinement.direct_network {
            Self::Direct
        } else if confinement.namespaces {
            Self::Namespaced
        } else if let Some(remedy) = loopback::unavailable_remedy() {
            Self::Closed { remedy }
        } else {
            Self::Brokered
        }
    }

    fn gap(&self) -> Option<Gap> {
        match self {
            Self::Direct | Self::Namespaced => None,
            Self::Brokered => Some(Gap::LoopbackPorts),
            Self::Closed { remedy } => Some(Gap::NoSockets {
                remedy: remedy.clone(),
            }),
        }
    }
}
