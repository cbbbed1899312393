//! Lets a command that has no network namespace reach its own servers and its proxy, and nothing else.
//!
//! The helper makes each of the command's TCP sockets, tied to the loopback device. It also makes each connection,
//! from its own copy of the address, so the command cannot change an address after it was checked.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::files;
use super::notify::{self, Answer, Call, Listener};
use crate::sandbox::traffic::locked;

pub const CALLS: [libc::c_long; 3] = [libc::SYS_socket, libc::SYS_bind, libc::SYS_connect];
/// The helper cannot see a socket being closed, so it forgets the oldest that were never used.
const MOST_UNUSED_SOCKETS: usize = 256;
const SOCKET_TABLES: [&str; 2] = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];
const LISTENING: &str = "0A";

pub struct Loopback {
    proxy_port: Option<u16>,
    /// The inodes of the sockets that the command has bound.
    bound: Mutex<HashSet<u64>>,
}

/// The helper's copies of the sockets that are neither bound nor connected yet, each with its inode.
pub type Unused = VecDeque<(u64, OwnedFd)>;

/// Why this machine cannot supervise a command's sockets, with the cure.
pub fn obstacle() -> Option<String> {
    let cure = if let Some(cure) = notify::obstacle() {
        cure
    } else if File::open(SOCKET_TABLES[0]).is_err() {
        "let the daemon read /proc/self/net"
    } else if tcp_socket(AddressFamily::INET, SocketFlags::empty()).is_err() {
        "let the daemon bind a socket to the device `lo`"
    } else {
        return None;
    };
    Some(format!("{cure}, or allow user namespaces"))
}

fn tcp_socket(family: AddressFamily, flags: SocketFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    notify::tie_to_loopback(socket.as_fd())?;
    Ok(socket)
}

impl Loopback {
    pub fn new(proxy_port: Option<u16>) -> Self {
        Self {
            proxy_port,
            bound: Mutex::default(),
        }
    }

    pub fn answer(
        &self,
        call: &Call,
        listener: &Listener,
        unused: &mut Unused,
    ) -> Result<Answer, Errno> {
        match call.number {
            libc::SYS_socket => open(call, listener, unused),
            libc::SYS_bind => Ok(self.bind(call, unused)),
            _ => self.connect(call, unused),
        }
    }

    /// The helper lets go of its copy, which would otherwise keep the port after the command has closed it.
    fn bind(&self, call: &Call, unused: &mut Unused) -> Answer {
        if let Some((inode, _)) = position(call, unused).and_then(|index| unused.remove(index)) {
            locked(&self.bound).insert(inode);
        }
        Answer::Continue
    }

    fn connect(&self, call: &Call, unused: &mut Unused) -> Result<Answer, Errno> {
        let Some(index) = position(call, unused) else {
            // It may be a Unix socket. Should it be swapped for a TCP socket, Landlock refuses it.
            return match files::confines_tcp() {
                true => Ok(Answer::Continue),
                false => Err(Errno::PERM),
            };
        };
        let address = read_address(call).ok_or(Errno::INVAL)?;
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let is_proxy = ip == Ipv4Addr::LOCALHOST && Some(address.port()) == self.proxy_port;
        if !is_proxy && !self.is_own_server(address.port()) {
            return Err(Errno::CONNREFUSED);
        }
        let connected = rustix::net::connect(&unused[index].1, &address);
        if matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
            unused.remove(index);
        }
        connected.map(|()| Answer::Return(0))
    }

    /// Whether something listens on `port`, and only the command does.
    pub fn is_own_server(&self, port: u16) -> bool {
        let listeners = listeners_on(port);
        let bound = locked(&self.bound);
        !listeners.is_empty() && listeners.iter().all(|inode| bound.contains(inode))
    }
}

fn open(call: &Call, listener: &Listener, unused: &mut Unused) -> Result<Answer, Errno> {
    let [family, kind, protocol, ..] = call.arguments.map(|argument| argument as i32);
    let is_tcp = kind & 0xf == libc::SOCK_STREAM && matches!(protocol, 0 | libc::IPPROTO_TCP);
    let family = match family {
        libc::AF_INET if is_tcp => AddressFamily::INET,
        libc::AF_INET6 if is_tcp => AddressFamily::INET6,
        // These arguments are in registers, which the command cannot change while it waits.
        libc::AF_UNIX => return Ok(Answer::Continue),
        libc::AF_NETLINK if protocol == libc::NETLINK_ROUTE => return Ok(Answer::Continue),
        _ => return Err(Errno::PERM),
    };
    let flags = SocketFlags::from_bits_retain((kind & libc::SOCK_NONBLOCK) as u32);
    let socket = tcp_socket(family, flags)?;
    let inode = rustix::fs::fstat(&socket)?.st_ino;
    let number = listener.give(call, socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0)?;
    if unused.len() == MOST_UNUSED_SOCKETS {
        unused.pop_front();
    }
    unused.push_back((inode, socket));
    Ok(Answer::Return(number.into()))
}

/// Where in `unused` the socket is that `call` names in its first argument.
fn position(call: &Call, unused: &Unused) -> Option<usize> {
    let descriptor = format!("/proc/{}/fd/{}", call.thread, call.arguments[0] as i32);
    let inode = fs::metadata(descriptor).ok()?.ino();
    unused.iter().position(|(made, _)| *made == inode)
}

/// The `sockaddr_in` or `sockaddr_in6` that a call of `connect` points to.
fn read_address(call: &Call) -> Option<SocketAddr> {
    let mut bytes = [0; size_of::<libc::sockaddr_in6>()];
    call.read(call.arguments[1], &mut bytes).ok()?;
    let family = u16::from_ne_bytes([bytes[0], bytes[1]]);
    let port = u16::from_be_bytes([bytes[2], bytes[3]]);
    match family.into() {
        libc::AF_INET => Some((Ipv4Addr::from_octets(*bytes[4..].first_chunk()?), port).into()),
        libc::AF_INET6 => Some((Ipv6Addr::from_octets(*bytes[8..].first_chunk()?), port).into()),
        _ => None,
    }
}

/// The inodes of all the sockets on this machine that listen on `port`.
fn listeners_on(port: u16) -> Vec<u64> {
    let suffix = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in SOCKET_TABLES.into_iter().flat_map(File::open) {
        for line in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            // The kernel lists listeners first, and the rest of the table can be long.
            let [_, address, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else {
                break;
            };
            if address.ends_with(&suffix) {
                inodes.push(inode.parse().unwrap_or_default());
            }
        }
    }
    inodes
}
