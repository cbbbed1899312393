//! How a job reaches the driver, which alone writes the journal, before the job has its result.

use ratchetd_core::conversation::{ToolCall, Usage};
use ratchetd_core::run::{Fact, Refusal};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::runtime::worker::steps::Interruption;

/// What a job tells the driver. The driver takes these in order, so it has counted a call before it admits the next.
pub enum JobEvent {
    Finished(Result<Vec<Fact>, Interruption>),
    Happened(Fact),
    /// The reply is the call's number, and comes once the journal shows that the call began.
    WantsModel {
        model: String,
        estimate: Usage,
        reply: oneshot::Sender<Result<u64, Interruption>>,
    },
    WantsPermission {
        call: ToolCall,
        reply: oneshot::Sender<Permission>,
    },
    /// The reply is what the requester has written since the engine was last told.
    WantsFollowUps(oneshot::Sender<Vec<String>>),
}

pub enum Permission {
    Granted,
    Refused(Refusal),
}

/// One job's way to the driver. A request that gets no reply means that the engine must stop for now.
pub struct Link {
    job: usize,
    events: mpsc::UnboundedSender<(usize, JobEvent)>,
    /// The driver cancels this at a cancel or a shutdown, and soon afterwards drops the job.
    pub stop: CancellationToken,
    /// The thread may have a new message.
    pub nudged: Notify,
}

impl Link {
    pub fn new(job: usize, events: mpsc::UnboundedSender<(usize, JobEvent)>) -> Self {
        Self {
            job,
            events,
            stop: CancellationToken::new(),
            nudged: Notify::new(),
        }
    }

    pub fn send(&self, event: JobEvent) {
        self.events.send((self.job, event)).ok();
    }

    pub async fn ask<T>(&self, event: impl FnOnce(oneshot::Sender<T>) -> JobEvent) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(event(reply));
        answer.await.ok()
    }
}
