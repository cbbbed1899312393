//! NATS JetStream: the only store and the only coordination.
//!
//! A [`Store`] hands out a small handle for each subject, as in `store.inbox().submit(&request)`. A handle is `Copy`
//! and its methods take `self`, so their futures borrow only the store.
//!
//! Every write of data is a compare-and-set, and only a scan may read from a replica. Once a method returns `Ok`,
//! what it wrote is on disk. `docs/architecture.md` has the streams and the protocol.
//!
//! | Module | Holds |
//! |---|---|
//! | `data` | The handles for what is stored, one file each |
//! | `state` | The typed keys of the STATE stream, on which most handles are built |
//! | `queue` | The delivery of stored messages to handlers |
//! | `bursts` | The precedence of arriving requests over new runs |
//! | `daemons` | Questions to the running daemons, which are not stored |
//! | `maintenance` | Health, damage detection, retention and backups |
//! | `nats` | The streams, and how one is written and read |
//! | `connection`, `server` | Connecting, and the private server of a `data_dir` |

mod bursts;
mod connection;
mod daemons;
mod data;
mod error;
mod maintenance;
mod nats;
mod queue;
mod server;
mod state;

use std::sync::Arc;
use std::time::Duration;

use bursts::Bursts;
pub use connection::Connection;
pub use daemons::{Presence, Topic, Working, is_served};
pub use data::{AuditFilter, AuditOutcome, Listing, Timer, UNKNOWN_AGENT};
pub use error::Error;
use maintenance::HealthState;
pub use maintenance::Scrub;
use nats::Streams;
pub use nats::{Stored, retry_until};
pub use queue::{Backlog, Delivery, Disposition, Scope, Slots};
pub use server::{Role, locate as locate_server};
pub use state::{Damage, Job, Restored, Session};
use state::{State, keys};
use tokio::sync::watch;

use crate::config::Settings;

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    client: async_nats::Client,
    streams: Streams,
    reconnects: watch::Receiver<()>,
    lease: Duration,
    health: HealthState,
    bursts: Bursts,
}

/// Defines a method of [`Store`] for each handle.
macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident: $module:ident::$handle:ident,)+) => {
        $(
            $(#[$doc])*
            pub fn $name(&self) -> $module::$handle<'_> {
                $module::$handle { store: self }
            }
        )+
    };
}

impl Store {
    handles! {
        /// Requests and wake-ups, which start work on a thread.
        inbox: data::Inbox,
        /// Cancels, retries, answers and commands, which skip the inbox.
        signals: data::Signals,
        /// The times at which waiting runs wake.
        timers: data::Timers,
        /// Each thread's record of what its runs did.
        journal: data::Journal,
        /// Messages that are waiting to leave, and their receipts.
        outbox: data::Outbox,
        /// Runs and messages that were given up.
        dead_letters: data::DeadLetters,
        /// An outline of each run's ending.
        run_index: data::RunIndex,
        /// The questions that runs have put to people.
        questions: data::Questions,
        /// Requests that repeat an earlier one in the same words.
        duplicates: data::Duplicates,
        /// The permits that hold an agent to `limits.concurrency`.
        permits: data::Permits,
        /// Each agent's health, spending and experience.
        agents: data::Agents,
        /// Harnesses, and each agent's history of them.
        harnesses: data::Harnesses,
        /// What agents keep between runs.
        memory: data::AgentMemory,
        /// What we know about our own posts.
        posts: data::Posts,
        /// What became of the pull requests that runs pushed to.
        pull_requests: data::PullRequests,
        /// The pull requests that our agents opened, which are looked after.
        own_pulls: data::OwnPulls,
        /// What checks showed on unchanged commits.
        baselines: data::Baselines,
        /// What later reviews need of the findings that were posted.
        findings: data::Findings,
        /// Results and choices that must not change when their work is repeated.
        saved_values: data::SavedValues,
        /// How far each schedule has come.
        schedules: data::Schedules,
        /// What the other triggers remember between events.
        triggers: data::Triggers,
        /// The cases on which agents are evaluated, and people's ratings.
        cases: data::Cases,
        /// The reports of the latest backtests.
        backtests: data::Backtests,
        /// Proposed changes to agents, the decisions on them, and the promotions that follow.
        proposals: data::Proposals,
        /// The bookkeeping of `eval` and `improve`.
        improvement: data::Improvement,
        /// The watchdog's open incidents.
        incidents: data::IncidentLog,
        /// What operators did.
        audit: data::AuditLog,
        /// Dashboard sign-ins.
        sessions: data::Sessions,

        /// The daemons that are running on this store.
        daemons: daemons::Daemons,

        /// Whether the store can be relied on now.
        health: maintenance::StoreHealth,
        /// Finds messages that the streams have lost.
        census: maintenance::Census,
        /// Finds messages that the streams count but cannot read.
        scrubber: maintenance::Scrubber,
        /// Removes what has been kept for long enough.
        retention: maintenance::Sweeper,
        /// Copies the store to a file and back.
        backups: maintenance::Backups,
    }

    /// Returns how long a worker may be silent before its message goes to another.
    pub fn lease(&self) -> Duration {
        self.0.lease
    }

    pub fn server_version(&self) -> String {
        self.client().server_info().version
    }

    /// Returns a channel that changes each time the connection comes back.
    pub fn reconnects(&self) -> watch::Receiver<()> {
        self.0.reconnects.clone()
    }

    async fn open(
        client: async_nats::Client,
        reconnects: watch::Receiver<()>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let is_private = settings.nats.url.is_none();
        let replicas = settings
            .nats
            .replicas
            .map_or(1, |replicas| replicas.get().into());
        let streams = Streams::open(&client, replicas, is_private).await?;
        let store = Self(Arc::new(Shared {
            client,
            streams,
            reconnects,
            lease: settings.worker.lease,
            health: HealthState::new(is_private.then(|| settings.data_dir.clone())),
            bursts: Bursts::default(),
        }));
        // This read fails on a store that a newer release has opened, before anything is taken from a queue.
        if store.state().get(&keys::Format {}).await?.is_none() {
            store.state().write_once(&keys::Format {}, &()).await?;
        }
        Ok(store)
    }

    fn bursts(&self) -> &Bursts {
        &self.0.bursts
    }

    fn client(&self) -> &async_nats::Client {
        &self.0.client
    }

    fn streams(&self) -> &Streams {
        &self.0.streams
    }

    fn state(&self) -> State<'_> {
        State {
            stream: &self.streams().state,
        }
    }
}
