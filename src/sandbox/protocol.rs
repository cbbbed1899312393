//! What the daemon and a helper say to each other, on a socket. Secrets go this way, and in no argument list.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::{TcpListener, TcpStream};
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

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Its standard input.
    pub input: Option<String>,
    /// A named pipe, in place of `input`.
    pub input_pipe: Option<PathBuf>,
    /// The helper holds a lock on this folder until the whole tree has ended.
    pub root: PathBuf,
    pub has_proxy: bool,
    pub limits: Limits,
    /// `None` under the operator's wrapper, and with the sandbox off.
    pub confinement: Option<Confinement>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub time: Duration,
    pub memory_mib: u64,
    pub processes: u64,
    pub file_size_mib: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<Writable>,
    pub namespaces: bool,
    pub direct_network: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Writable {
    pub folder: PathBuf,
    pub seen_at: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// The exit code, or why there is none.
    Ended {
        exit: Result<i32, String>,
        gaps: Vec<String>,
    },
    /// Nothing ran. A helper cannot leave a namespace again, so the daemon starts another.
    NoNamespaces(String),
    Unconfinable(String),
}

/// What a helper hands to the daemon, so that the daemon can be its command's proxy.
pub struct ProxySockets {
    /// It listens where the command can reach it.
    pub listener: TcpListener,
    /// The helper answers [`ask_for_connection`] on this.
    pub helper: UnixStream,
}

/// The daemon's side: sends the order, has `serve` run the proxy if one is handed over, and awaits the report.
pub async fn exchange<F: Future<Output = io::Result<()>>>(
    socket: UnixStream,
    order: &Order,
    serve: impl FnOnce(ProxySockets) -> F,
) -> io::Result<Option<Report>> {
    socket.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(socket)?;
    socket
        .write_all(format!("{}\n", serde_json::to_string(order)?).as_bytes())
        .await?;
    let mut report = Vec::new();
    let descriptors = socket
        .async_io(Interest::READABLE, || receive(&socket, &mut report))
        .await?;
    match <[OwnedFd; 2]>::try_from(descriptors) {
        Ok([listener, helper]) => {
            let sockets = ProxySockets {
                listener: listener.into(),
                helper: helper.into(),
            };
            tokio::select! {
                read = socket.read_to_end(&mut report) => drop(read?),
                served = serve(sockets) => served?,
            }
        }
        Err(_) => drop(socket.read_to_end(&mut report).await?),
    }
    Ok(serde_json::from_slice(&report).ok())
}

pub fn read_order(socket: &UnixStream) -> io::Result<Order> {
    let mut line = String::new();
    io::BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Asks a helper for a connection to a server that its command started. `None` if there is none on `port`.
pub fn ask_for_connection(mut helper: &UnixStream, port: u16) -> io::Result<Option<TcpStream>> {
    helper.write_all(&port.to_be_bytes())?;
    let mut descriptors = receive(helper, &mut Vec::new())?;
    Ok(descriptors.pop().map(TcpStream::from))
}

/// The helper's side of [`ask_for_connection`]. It returns when the daemon hangs up.
pub fn give_connections(
    mut daemon: &UnixStream,
    connect: impl Fn(u16) -> Option<TcpStream>,
) -> io::Result<()> {
    loop {
        let mut port = [0; 2];
        daemon.read_exact(&mut port)?;
        match connect(u16::from_be_bytes(port)) {
            Some(connection) => send(daemon, &[connection.as_fd()])?,
            None => send(daemon, &[])?,
        }
    }
}

/// Sends one space, and up to two descriptors with it.
pub fn send(socket: &UnixStream, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(descriptors));
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(b" ")],
        &mut extra,
        SendFlags::empty(),
    )?;
    Ok(())
}

/// Adds one byte to `into`, and returns the descriptors that came with it.
pub fn receive(socket: impl AsFd, into: &mut Vec<u8>) -> io::Result<Vec<OwnedFd>> {
    let mut byte = [0];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut byte)],
        &mut extra,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    into.extend(&byte[..received.bytes]);
    let mut descriptors = Vec::new();
    for message in extra.drain() {
        if let RecvAncillaryMessage::ScmRights(sent) = message {
            descriptors.extend(sent);
        }
    }
    Ok(descriptors)
}
