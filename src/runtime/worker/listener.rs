//! What a worker attends to while a step is in flight: signals, the progress message and a shutdown.

use std::pin::pin;

use futures_util::{Stream, StreamExt};
use ratchetd_core::run::{Run, Stop};
use tokio_util::sync::CancellationToken;

use super::progress::ProgressMessage;
use super::{Thread, signals};
use crate::store::Error;

pub(super) struct Listener<N> {
    pub nudges: N,
    /// The thread may have requests that the run has not looked at.
    pub has_unread_requests: bool,
    pub progress: ProgressMessage,
    pub abandon: CancellationToken,
}

impl<N: Stream<Item = ()> + Unpin> Listener<N> {
    /// Waits for `work`. `None` if a shutdown came first, or a cancel, which sets `stop`.
    pub async fn during<T>(
        &mut self,
        work: impl Future<Output = T>,
        thread: &mut Thread<'_>,
        run: &Run,
        stop: &mut Option<Stop>,
    ) -> Result<Option<T>, Error> {
        let mut work = pin!(self.abandon.run_until_cancelled(work));
        loop {
            tokio::select! {
                biased;
                Some(()) = self.nudges.next() => {
                    self.has_unread_requests = true;
                    *stop = signals::apply(thread, Some((&run.id, run.generation))).await?;
                    if stop.is_some() {
                        return Ok(None);
                    }
                }
                output = &mut work => return Ok(output),
                () = self.progress.until_due() => self.progress.show(thread, run).await?,
            }
        }
    }
}
