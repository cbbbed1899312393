//! The messages between the daemon and a supervisor, which share a socket. Secrets travel this way, and never in an
//! argument list.
//!
//! 1. The daemon sends a [`CommandSpec`] as one line of JSON.
//! 2. If the command has an endpoint and a network namespace, the supervisor sends one space, with a listener attached.
//! 3. If the command has a proxy, the supervisor sends one space, with the [`ProxySockets`] attached.
//! 4. The supervisor sends a [`Report`] as JSON, and exits. The daemon cancels the command by hanging up before that.
//!
//! Both sides are the same binary, so the format needs no version.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio_util::sync::CancellationToken;

use super::endpoint::Endpoint;
use super::gap::Gap;

/// The first argument by which this program knows to act as a supervisor.
pub const HELPER_ARGUMENT: &str = "__supervise";

/// Everything that a supervisor needs to run one command.
#[derive(Serialize, Deserialize)]
pub struct CommandSpec {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    /// The text for the command's standard input.
    pub input: Option<String>,
    /// A named pipe to use as standard input, in place of `input`.
    pub input_pipe: Option<PathBuf>,
    /// The supervisor holds a shared lock on this folder until the whole process tree has ended.
    pub lock_folder: PathBuf,
    pub has_proxy: bool,
    /// The port on the loopback at which the command must be able to reach the daemon.
    pub endpoint_port: Option<u16>,
    pub limits: Limits,
    /// This is `None` under an operator's wrapper, and when the sandbox is off.
    pub confinement: Option<Confinement>,
}

impl CommandSpec {
    /// Whether the command has a loopback of its own, on which the machine's listeners do not exist.
    pub fn has_own_network(&self) -> bool {
        let confinement = self.confinement.as_ref();
        confinement.is_some_and(|confinement| confinement.namespaces && !confinement.direct_network)
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub time: Duration,
    pub memory_mib: u64,
    /// Whether memory that a process only reserves counts too. Then an allocation fails, before the tree is killed.
    pub limits_reserved_memory: bool,
    pub processes: u64,
    pub file_size_mib: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub readable: Vec<PathBuf>,
    /// These files and folders appear empty, if the command has namespaces.
    pub hidden: Vec<PathBuf>,
    pub writable: Vec<WritableFolder>,
    /// Whether to run the command in new namespaces.
    pub namespaces: bool,
    /// Whether the command may use the machine's network freely.
    pub direct_network: bool,
}

#[derive(Serialize, Deserialize)]
pub struct WritableFolder {
    pub path: PathBuf,
    /// The path at which the command sees it.
    pub seen_at: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Ended(Ending),
    /// Namespaces could not be set up, and nothing ran. A process cannot leave a namespace, so trying again without
    /// them takes a new supervisor.
    NoNamespaces(String),
    /// This machine cannot confine the command, and nothing ran.
    Unconfinable(String),
    /// The command has an endpoint but could open no socket, so nothing ran. The text is the remedy.
    NoSockets(String),
}

#[derive(Serialize, Deserialize)]
pub struct Ending {
    /// The exit code, or the reason why there is none.
    pub exit: Result<i32, String>,
    pub gaps: Vec<Gap>,
}

/// The sockets that a supervisor hands over, so that the daemon can act as its command's proxy.
pub struct ProxySockets {
    /// This listens at an address that the command can reach.
    pub listener: TcpListener,
    /// The supervisor answers [`request_connection`] on this socket.
    pub supervisor: UnixStream,
}

/// Plays the daemon's side: sends `spec`, serves the sockets that arrive, and waits for the report.
///
/// After `stop`, the supervisor kills the command and still reports.
pub async fn exchange<F: Future<Output = io::Result<()>>>(
    socket: UnixStream,
    spec: &CommandSpec,
    endpoint: Option<&Endpoint>,
    stop: &CancellationToken,
    serve_proxy: impl FnOnce(ProxySockets) -> F,
) -> io::Result<Option<Report>> {
    socket.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(socket)?;
    socket
        .write_all(format!("{}\n", serde_json::to_string(spec)?).as_bytes())
        .await?;
    let writing_half = UnixStream::from(socket.as_fd().try_clone_to_owned()?);
    let hang_up = async {
        stop.cancelled().await;
        writing_half.shutdown(Shutdown::Write).ok();
        std::future::pending().await
    };
    tokio::select! {
        report = read_report(socket, spec, endpoint, serve_proxy) => report,
        never = hang_up => never,
    }
}

async fn read_report<F: Future<Output = io::Result<()>>>(
    mut socket: tokio::net::UnixStream,
    spec: &CommandSpec,
    endpoint: Option<&Endpoint>,
    serve_proxy: impl FnOnce(ProxySockets) -> F,
) -> io::Result<Option<Report>> {
    let mut report = Vec::new();
    let _server = match endpoint {
        Some(endpoint) if spec.has_own_network() => {
            let listener = next_descriptors(&socket, &mut report).await?.pop();
            let server = listener.map(|listener| endpoint.serve_on(listener.into()));
            server.transpose()?
        }
        Some(endpoint) => Some(endpoint.serve_on_machine()?),
        None => None,
    };
    match <[OwnedFd; 2]>::try_from(next_descriptors(&socket, &mut report).await?) {
        Ok([listener, supervisor]) => {
            let sockets = ProxySockets {
                listener: listener.into(),
                supervisor: supervisor.into(),
            };
            tokio::select! {
                read = socket.read_to_end(&mut report) => drop(read?),
                served = serve_proxy(sockets) => served?,
            }
        }
        Err(_) => drop(socket.read_to_end(&mut report).await?),
    }
    Ok(serde_json::from_slice(&report).ok())
}

/// Reads one byte into `buffer` when there is one, and returns the descriptors that came with it.
async fn next_descriptors(
    socket: &tokio::net::UnixStream,
    buffer: &mut Vec<u8>,
) -> io::Result<Vec<OwnedFd>> {
    let receive = || receive_descriptors(socket, buffer);
    socket.async_io(Interest::READABLE, receive).await
}

pub fn read_spec(socket: &UnixStream) -> io::Result<CommandSpec> {
    let mut line = String::new();
    io::BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Asks a supervisor for a connection to a server that its command started. Returns `None` if none is on `port`.
pub fn request_connection(mut supervisor: &UnixStream, port: u16) -> io::Result<Option<TcpStream>> {
    supervisor.write_all(&port.to_be_bytes())?;
    let mut descriptors = receive_descriptors(supervisor, &mut Vec::new())?;
    Ok(descriptors.pop().map(TcpStream::from))
}

/// Plays the supervisor's side of [`request_connection`], until the daemon hangs up.
pub fn serve_connections(
    mut daemon: &UnixStream,
    connect: impl Fn(u16) -> Option<TcpStream>,
) -> io::Result<()> {
    loop {
        let mut port = [0; 2];
        daemon.read_exact(&mut port)?;
        match connect(u16::from_be_bytes(port)) {
            Some(connection) => send_descriptors(daemon, &[connection.as_fd()])?,
            None => send_descriptors(daemon, &[])?,
        }
    }
}

/// Sends one space, and up to two descriptors with it.
pub fn send_descriptors(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(b" ")],
        &mut ancillary,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// Reads one byte into `buffer`, and returns the descriptors that came with it.
pub fn receive_descriptors(socket: impl AsFd, buffer: &mut Vec<u8>) -> io::Result<Vec<OwnedFd>> {
    let mut byte = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut byte)],
        &mut ancillary,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    buffer.extend(&byte[..received.bytes]);
    let mut descriptors = Vec::new();
    for message in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(sent) = message {
            descriptors.extend(sent);
        }
    }
    Ok(descriptors)
}
