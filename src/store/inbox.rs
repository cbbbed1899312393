//! What can make a thread move: requests, signals, timers and wake-ups. All are written once.

use std::time::Duration;

use async_nats::RequestErrorKind;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use ratchetd_core::command::StoredCommand;
use ratchetd_core::event::{Request, Signal, SignalKind, Timestamp};
use ratchetd_core::id::{RunId, ThreadKey};
use serde::{Deserialize, Serialize};

use super::{Error, Store, Stored};

const NOBODY_LISTENS: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct Timer {
    pub due: Timestamp,
    /// Names the journal record that set it.
    pub record: String,
}

impl Store {
    /// Queues a request. False if its event was seen before.
    pub async fn submit(&self, request: &Request) -> Result<bool, Error> {
        self.require_room()?;
        self.0
            .events
            .write_once(
                &format!("ev.{}.{}", request.thread.key(), request.run_id()),
                request,
            )
            .await
    }

    /// The sequence of the thread's last request, or 0.
    pub async fn newest_request(&self, thread: &ThreadKey) -> Result<u64, Error> {
        self.0.events.last_sequence(&format!("ev.{thread}.*")).await
    }

    /// This scans the inbox from `after`, so pass the highest sequence known to be safe.
    pub async fn next_request(
        &self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Option<Stored<Request>>, Error> {
        self.0.events.next(&format!("ev.{thread}.*"), after).await
    }

    /// `None` once it has been swept away.
    pub async fn request_at(&self, sequence: u64) -> Result<Option<Request>, Error> {
        Ok(self
            .0
            .events
            .at(sequence, "ev.")
            .await?
            .map(|stored| stored.value))
    }

    pub async fn find_request(&self, run: &RunId) -> Result<Option<Stored<Request>>, Error> {
        self.0.events.last(&format!("ev.*.*.{run}")).await
    }

    pub async fn requests_newest_first(
        &self,
    ) -> Result<impl Stream<Item = Result<Stored<Request>, Error>>, Error> {
        let state = self
            .0
            .events
            .stream
            .get_info()
            .await
            .map_err(Error::unavailable)?
            .state;
        let sequences = stream::iter((state.first_sequence.max(1)..=state.last_sequence).rev());
        Ok(sequences
            .map(|sequence| self.0.events.at(sequence, "ev."))
            .buffered(16)
            .try_filter_map(async |found| Ok(found)))
    }

    /// Puts the thread at the back of its agent's queue. `cause` makes a repeat harmless.
    pub async fn wake(&self, thread: &ThreadKey, cause: &str) -> Result<(), Error> {
        self.0
            .events
            .write_once(&format!("wake.{thread}.{cause}"), &())
            .await
            .map(drop)
    }

    pub async fn set_timer(&self, thread: &ThreadKey, timer: &Timer) -> Result<(), Error> {
        self.0
            .timers
            .write_once(&format!("timer.{thread}.{}", timer.record), timer)
            .await
            .map(drop)
    }

    /// False if the same was signalled before. A question takes one answer, so the first wins.
    pub async fn signal(&self, thread: &ThreadKey, signal: &Signal) -> Result<bool, Error> {
        let Signal {
            run,
            generation,
            kind,
            ..
        } = signal;
        let name = match kind {
            SignalKind::Cancel | SignalKind::Withdraw => format!("{run}-{generation}-cancel"),
            SignalKind::Retry => format!("{run}-{generation}-retry"),
            SignalKind::Answer(answer) => answer.question.to_string(),
        };
        self.0
            .signals
            .write_once(&format!("sig.{thread}.{name}"), signal)
            .await
    }

    /// Stores `cancel` in the one place for a retry of its run, so that none can follow. False if that is taken.
    pub async fn forestall_retry(
        &self,
        thread: &ThreadKey,
        cancel: &Signal,
    ) -> Result<bool, Error> {
        let Signal {
            run, generation, ..
        } = cancel;
        let subject = format!("sig.{thread}.{run}-{generation}-retry");
        self.0.signals.write_once(&subject, cancel).await
    }

    /// It is queued with the signals, and is none: a worker vets it, and then makes signals of it.
    pub async fn order(&self, ordered: &StoredCommand) -> Result<bool, Error> {
        self.0
            .signals
            .write_once(&order_subject(&ordered.message), ordered)
            .await
    }

    pub async fn is_order(&self, message: &Request) -> Result<bool, Error> {
        Ok(self
            .0
            .signals
            .last_sequence(&order_subject(message))
            .await?
            > 0)
    }

    pub async fn is_obeyed(&self, order: &RunId) -> Result<bool, Error> {
        Ok(self
            .0
            .state
            .last_sequence(&format!("state.obeyed.{order}"))
            .await?
            > 0)
    }

    pub async fn mark_obeyed(&self, order: &RunId) -> Result<(), Error> {
        let subject = format!("state.obeyed.{order}");
        self.0.state.write_once(&subject, &()).await.map(drop)
    }

    /// Every request of the thread, oldest first.
    pub async fn requests_of(&self, thread: &ThreadKey) -> Result<Vec<Stored<Request>>, Error> {
        self.0.events.all(&format!("ev.{thread}.*"), 0).await
    }

    /// Tells the thread's holder, if it has one, that a request has come.
    pub async fn hint(&self, thread: &ThreadKey) {
        self.0
            .client
            .publish(format!("nudge.{thread}"), Default::default())
            .await
            .ok();
    }

    pub async fn next_signal(
        &self,
        thread: &ThreadKey,
        after: u64,
    ) -> Result<Option<Stored<Signal>>, Error> {
        self.0.signals.next(&format!("sig.{thread}.*"), after).await
    }

    /// Asks the thread's holder to look for signals now. False if no worker is at work on the thread.
    pub async fn nudge(&self, thread: &ThreadKey) -> Result<bool, Error> {
        // A holder does not answer. Only the server does, to say that nobody listens.
        let nudge = async_nats::Request::new().timeout(Some(NOBODY_LISTENS));
        match self
            .0
            .client
            .send_request(format!("nudge.{thread}"), nudge)
            .await
            .map_err(|error| error.kind())
        {
            Ok(_) | Err(RequestErrorKind::TimedOut) => Ok(true),
            Err(RequestErrorKind::NoResponders) => Ok(false),
            Err(other) => Err(Error::unavailable(other)),
        }
    }

    pub async fn nudges(
        &self,
        thread: &ThreadKey,
    ) -> Result<impl Stream<Item = ()> + use<>, Error> {
        Ok(self
            .0
            .client
            .subscribe(format!("nudge.{thread}"))
            .await
            .map_err(Error::unavailable)?
            .map(drop))
    }
}

fn order_subject(message: &Request) -> String {
    format!("sig.{}.order.{}", message.thread.key(), message.run_id())
}
