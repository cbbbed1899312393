//! Listens for SIGTERM and Ctrl-C.

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupts {
    terminate: Signal,
    interrupt: Signal,
}

impl Interrupts {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
