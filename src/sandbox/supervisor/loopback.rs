//! Lets a command that has no network namespace reach its own servers, its proxy and its endpoint, and nothing else.
//!
//! The supervisor makes each of the command's TCP sockets, bound to the loopback device. It also makes each
//! connection, from its own copy of the address, so the command cannot change an address after it was checked.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};

use super::filesystem;
use super::notify::{self, Listener, Response, Syscall};
use crate::sandbox::lock;

pub const SYSCALLS: [libc::c_long; 3] = [libc::SYS_socket, libc::SYS_bind, libc::SYS_connect];
/// The supervisor cannot see a socket being closed, so it forgets the oldest that were never used.
const MAX_UNUSED_SOCKETS: usize = 256;
const SOCKET_TABLES: [&str; 2] = ["/proc/self/net/tcp", "/proc/self/net/tcp6"];
const LISTEN_STATE: &str = "0A";

pub struct LoopbackBroker {
    /// The ports of the command's proxy and its endpoint, where it has them.
    daemon_ports: Vec<u16>,
    /// The inodes of the sockets that the command has bound.
    bound: Mutex<HashSet<u64>>,
}

/// The supervisor's copies of the sockets that are neither bound nor connected yet, each with its inode.
pub type UnusedSockets = VecDeque<(u64, OwnedFd)>;

/// Returns what the operator must do, if this machine cannot broker a command's sockets.
pub fn unavailable_remedy() -> Option<String> {
    let remedy = if let Some(remedy) = notify::unavailable_remedy() {
        remedy
    } else if File::open(SOCKET_TABLES[0]).is_err() {
        "let the daemon read /proc/self/net"
    } else if tcp_socket(AddressFamily::INET, SocketFlags::empty()).is_err() {
        "let the daemon bind a socket to the device `lo`"
    } else {
        return None;
    };
    Some(format!("{remedy}, or allow user namespaces"))
}

fn tcp_socket(family: AddressFamily, flags: SocketFlags) -> Result<OwnedFd, Errno> {
    let flags = flags | SocketFlags::CLOEXEC;
    let socket = rustix::net::socket_with(family, SocketType::STREAM, flags, None)?;
    notify::bind_to_loopback_device(socket.as_fd())?;
    Ok(socket)
}

impl LoopbackBroker {
    pub fn new(daemon_ports: Vec<u16>) -> Self {
        Self {
            daemon_ports,
            bound: Mutex::default(),
        }
    }

    pub fn answer(
        &self,
        call: &Syscall,
        listener: &Listener,
        unused: &mut UnusedSockets,
    ) -> Result<Response, Errno> {
        match call.number {
            libc::SYS_socket => create_socket(call, listener, unused),
            libc::SYS_bind => Ok(self.bind(call, unused)),
            _ => self.connect(call, unused),
        }
    }

    /// Records the socket as bound, and drops the supervisor's copy, which would otherwise hold the port after the
    /// command has closed it.
    fn bind(&self, call: &Syscall, unused: &mut UnusedSockets) -> Response {
        if let Some((inode, _)) = find_unused(call, unused).and_then(|index| unused.remove(index)) {
            lock(&self.bound).insert(inode);
        }
        Response::Continue
    }

    fn connect(&self, call: &Syscall, unused: &mut UnusedSockets) -> Result<Response, Errno> {
        let Some(index) = find_unused(call, unused) else {
            // It may be a Unix socket. If the command swaps in a TCP socket meanwhile, Landlock refuses it.
            return if filesystem::confines_tcp() {
                Ok(Response::Continue)
            } else {
                Err(Errno::PERM)
            };
        };
        let address = read_address(call).ok_or(Errno::INVAL)?;
        let ip = address.ip().to_canonical();
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let is_daemon = ip == Ipv4Addr::LOCALHOST && self.daemon_ports.contains(&address.port());
        if !is_daemon && !self.is_own_server(address.port()) {
            return Err(Errno::CONNREFUSED);
        }
        let connected = rustix::net::connect(&unused[index].1, &address);
        if matches!(connected, Ok(()) | Err(Errno::INPROGRESS)) {
            unused.remove(index);
        }
        connected.map(|()| Response::Return(0))
    }

    /// Whether something listens on `port`, and only the command does.
    pub fn is_own_server(&self, port: u16) -> bool {
        let listeners = listeners_on(port);
        let bound = lock(&self.bound);
        !listeners.is_empty() && listeners.iter().all(|inode| bound.contains(inode))
    }
}

fn create_socket(
    call: &Syscall,
    listener: &Listener,
    unused: &mut UnusedSockets,
) -> Result<Response, Errno> {
    let [family, kind, protocol, ..] = call.arguments.map(|argument| argument as i32);
    let is_tcp = kind & 0xf == libc::SOCK_STREAM && matches!(protocol, 0 | libc::IPPROTO_TCP);
    let family = match family {
        libc::AF_INET if is_tcp => AddressFamily::INET,
        libc::AF_INET6 if is_tcp => AddressFamily::INET6,
        // These arguments are in registers, which the command cannot change while it waits.
        libc::AF_UNIX => return Ok(Response::Continue),
        libc::AF_NETLINK if protocol == libc::NETLINK_ROUTE => return Ok(Response::Continue),
        _ => return Err(Errno::PERM),
    };
    let flags = SocketFlags::from_bits_retain((kind & libc::SOCK_NONBLOCK) as u32);
    let socket = tcp_socket(family, flags)?;
    let inode = rustix::fs::fstat(&socket)?.st_ino;
    let number = listener.add_descriptor(call, socket.as_fd(), kind & libc::SOCK_CLOEXEC != 0)?;
    if unused.len() == MAX_UNUSED_SOCKETS {
        unused.pop_front();
    }
    unused.push_back((inode, socket));
    Ok(Response::Return(number.into()))
}

/// Returns the index in `unused` of the socket that is the first argument of `call`.
fn find_unused(call: &Syscall, unused: &UnusedSockets) -> Option<usize> {
    let descriptor = format!("/proc/{}/fd/{}", call.thread, call.arguments[0] as i32);
    let inode = fs::metadata(descriptor).ok()?.ino();
    unused.iter().position(|(candidate, _)| *candidate == inode)
}

/// Reads the `sockaddr_in` or `sockaddr_in6` that a call of `connect` points to.
fn read_address(call: &Syscall) -> Option<SocketAddr> {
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

/// Returns the inodes of all the sockets on this machine that listen on `port`.
fn listeners_on(port: u16) -> Vec<u64> {
    let suffix = format!(":{port:04X}");
    let mut inodes = Vec::new();
    for table in SOCKET_TABLES.into_iter().flat_map(File::open) {
        for line in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            // The kernel lists listeners first, and the rest of the table can be long.
            let [_, address, _, LISTEN_STATE, _, _, _, _, _, inode, ..] = fields[..] else {
                break;
            };
            if address.ends_with(&suffix) {
                inodes.push(inode.parse().unwrap_or_default());
            }
        }
    }
    inodes
}
