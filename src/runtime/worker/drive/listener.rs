//! What a worker attends to while a step is in flight: signals, the progress message and a shutdown.

use std::pin::pin;

use futures_util::{FutureExt, Stream, StreamExt};
use ratchetd_core::run::{Run, Stop};
use tokio_util::sync::CancellationToken;

use crate::runtime::worker::signals;
use crate::runtime::worker::thread::{ProgressMessage, Thread};
use crate::store::Error;

pub(super) enum Heard<T> {
    Output(T),
    /// The thread has a new request, or a signal that is now applied.
    Nudge,
    /// A cancel or a shutdown came first.
    Stop,
}

pub(super) struct Listener<N> {
    /// Each item says that the thread has a new signal or request.
    pub nudges: N,
    /// The thread may have requests that the run has not looked at.
    pub has_unread_requests: bool,
    pub progress: ProgressMessage,
    /// This is cancelled when a shutdown can wait no longer.
    pub abandon: CancellationToken,
}

impl<N: Stream<Item = ()> + Unpin> Listener<N> {
    /// Takes a nudge that has already arrived, and returns whether there was one.
    pub fn take_nudge(&mut self) -> bool {
        let was_nudged = matches!(self.nudges.next().now_or_never(), Some(Some(())));
        self.has_unread_requests |= was_nudged;
        was_nudged
    }

    /// Waits for `work`. Returns `None` if a shutdown or a cancel came first. A cancel also sets `stop`.
    pub async fn during<T>(
        &mut self,
        work: impl Future<Output = T>,
        thread: &mut Thread<'_>,
        run: &Run,
        stop: &mut Option<Stop>,
    ) -> Result<Option<T>, Error> {
        let mut work = pin!(work);
        loop {
            match self.next(&mut work, thread, run, stop).await? {
                Heard::Output(output) => return Ok(Some(output)),
                Heard::Nudge => {}
                Heard::Stop => return Ok(None),
            }
        }
    }

    /// Waits for `work` as [`Self::during`] does, but only until the next nudge.
    pub async fn next<T>(
        &mut self,
        work: impl Future<Output = T>,
        thread: &mut Thread<'_>,
        run: &Run,
        stop: &mut Option<Stop>,
    ) -> Result<Heard<T>, Error> {
        let mut work = pin!(self.abandon.run_until_cancelled(work));
        loop {
            tokio::select! {
                biased;
                Some(()) = self.nudges.next() => {
                    self.has_unread_requests = true;
                    *stop = signals::apply(thread, Some(run)).await?;
                    return Ok(if stop.is_some() { Heard::Stop } else { Heard::Nudge });
                }
                output = &mut work => return Ok(output.map_or(Heard::Stop, Heard::Output)),
                () = self.progress.until_due() => self.progress.show(thread, run).await?,
            }
        }
    }
}
