//! Stands in for namespaces where there are none. The system calls that they would have confined are sent to the
//! supervisor, which checks each one and makes it on the command's behalf.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use super::loopback::{self, LoopbackBroker, UnusedSockets};
use super::metadata;
use super::notify::{Listener, Response};
use crate::sandbox::protocol;

/// The half that runs in the supervisor, and answers system calls.
pub struct Broker {
    command: UnixStream,
    writable: Vec<PathBuf>,
    brokers_sockets: bool,
}

/// The half that is installed in the command's process, and diverts its system calls.
pub struct BrokerFilter {
    supervisor: UnixStream,
    syscalls: Vec<libc::c_long>,
}

/// Creates both halves, before the command starts. Changes to file metadata are always brokered.
pub fn prepare(
    writable: Vec<PathBuf>,
    brokers_sockets: bool,
) -> io::Result<(Broker, BrokerFilter)> {
    let (command, supervisor) = UnixStream::pair()?;
    let mut syscalls = metadata::SYSCALLS.to_vec();
    if brokers_sockets {
        syscalls.extend(loopback::SYSCALLS);
    }
    let broker = Broker {
        command,
        writable,
        brokers_sockets,
    };
    Ok((
        broker,
        BrokerFilter {
            supervisor,
            syscalls,
        },
    ))
}

impl BrokerFilter {
    /// Installs the filter in the calling process, and sends its listener to the supervisor.
    pub fn install(&self) -> io::Result<()> {
        let listener = Listener::install(&self.syscalls)?;
        protocol::send_descriptors(&self.supervisor, &[listener.0.as_fd()])
    }
}

impl Broker {
    /// Starts answering on a new thread. If sockets are brokered, returns the part that knows the command's servers.
    pub fn start(self, daemon_ports: Vec<u16>) -> io::Result<Option<Arc<LoopbackBroker>>> {
        let listener = protocol::receive_descriptors(&self.command, &mut Vec::new())?.pop();
        let listener = Listener(listener.ok_or(io::ErrorKind::BrokenPipe)?);
        let loopback = Arc::new(LoopbackBroker::new(daemon_ports));
        let socket_broker = self.brokers_sockets.then(|| loopback.clone());
        std::thread::spawn(move || {
            let mut unused = UnusedSockets::new();
            while let Some(call) = listener.next() {
                let response = if loopback::SYSCALLS.contains(&call.number) {
                    loopback.answer(&call, &listener, &mut unused)
                } else {
                    metadata::answer(&call, &self.writable)
                };
                listener.respond(&call, response.unwrap_or_else(Response::Fail));
            }
        });
        Ok(socket_broker)
    }
}
