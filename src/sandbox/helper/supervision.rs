//! Stands in for namespaces where there are none: the helper answers the calls that they would have confined.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use super::loopback::{self, Loopback, Unused};
use super::notify::{Answer, Listener};
use super::{metadata, protocol};

/// The helper's half, made before the command starts.
pub struct Supervisor {
    command: UnixStream,
    writable: Vec<PathBuf>,
    has_sockets: bool,
}

/// The command's half.
pub struct Supervised {
    helper: UnixStream,
    calls: Vec<libc::c_long>,
}

/// `has_sockets` says whether sockets are supervised too.
pub fn prepare(writable: Vec<PathBuf>, has_sockets: bool) -> io::Result<(Supervisor, Supervised)> {
    let (command, helper) = UnixStream::pair()?;
    let mut calls = metadata::CALLS.to_vec();
    if has_sockets {
        calls.extend(loopback::CALLS);
    }
    let supervisor = Supervisor {
        command,
        writable,
        has_sockets,
    };
    Ok((supervisor, Supervised { helper, calls }))
}

impl Supervised {
    pub fn enter(&self) -> io::Result<()> {
        let listener = Listener::install(&self.calls)?;
        protocol::send(&self.helper, &[std::os::fd::AsFd::as_fd(&listener.0)])
    }
}

impl Supervisor {
    /// Answers on a thread of its own. Returns what knows the command's servers, if sockets are supervised.
    pub fn start(self, proxy_port: Option<u16>) -> io::Result<Option<Arc<Loopback>>> {
        let listener = protocol::receive(&self.command, &mut Vec::new())?.pop();
        let listener = Listener(listener.ok_or(io::ErrorKind::BrokenPipe)?);
        let loopback = Arc::new(Loopback::new(proxy_port));
        let result = self.has_sockets.then(|| loopback.clone());
        std::thread::spawn(move || {
            let mut unused = Unused::new();
            while let Some(call) = listener.next() {
                let answer = match loopback::CALLS.contains(&call.number) {
                    true => loopback.answer(&call, &listener, &mut unused),
                    false => metadata::answer(&call, &self.writable),
                };
                listener.answer(&call, answer.unwrap_or_else(Answer::Fail));
            }
        });
        Ok(result)
    }
}
