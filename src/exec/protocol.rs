//! What the daemon and a helper say to each other, on a socket. Secrets go this way, and in no argument list.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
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
    pub writable: Vec<PathBuf>,
    pub namespaces: bool,
    pub direct_network: bool,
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

/// The daemon's side: sends the order, has `serve` run the proxy if one is handed over, and awaits the report.
pub async fn exchange<F: Future<Output = io::Result<()>>>(
    socket: UnixStream,
    order: &Order,
    serve: impl FnOnce(TcpListener) -> F,
) -> io::Result<Option<Report>> {
    socket.set_nonblocking(true)?;
    let mut socket = tokio::net::UnixStream::from_std(socket)?;
    socket
        .write_all(format!("{}\n", serde_json::to_string(order)?).as_bytes())
        .await?;
    let mut report = Vec::new();
    let listener = socket
        .async_io(Interest::READABLE, || receive(&socket, &mut report))
        .await?;
    match listener {
        Some(listener) => tokio::select! {
            read = socket.read_to_end(&mut report) => drop(read?),
            served = serve(listener.into()) => served?,
        },
        None => drop(socket.read_to_end(&mut report).await?),
    }
    Ok(serde_json::from_slice(&report).ok())
}

/// One byte, and the descriptor that came with it.
fn receive(socket: impl AsFd, into: &mut Vec<u8>) -> io::Result<Option<OwnedFd>> {
    let (mut byte, mut space) = (
        [0],
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
    );
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let received = rustix::net::recvmsg(
        socket,
        &mut [IoSliceMut::new(&mut byte)],
        &mut extra,
        RecvFlags::CMSG_CLOEXEC,
    )?;
    into.extend(&byte[..received.bytes]);
    Ok(extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    }))
}

pub fn read_order(socket: &UnixStream) -> io::Result<Order> {
    let mut line = String::new();
    io::BufReader::new(socket).read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}

/// Gives the daemon a listener that lives in the command's own network, and so is all that the command can reach.
pub fn hand_over(socket: &UnixStream, listener: &TcpListener) -> io::Result<()> {
    let (descriptors, mut space) = (
        [listener.as_fd()],
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
    );
    let mut extra = SendAncillaryBuffer::new(&mut space);
    extra.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(
        socket,
        &[IoSlice::new(b" ")],
        &mut extra,
        SendFlags::empty(),
    )?;
    Ok(())
}
