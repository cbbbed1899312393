//! Broadcasts to the running daemons: the roll call, other queries that each answers for itself, and the request to
//! restart. Nothing here is stored.

use std::collections::BTreeSet;
use std::time::Duration;

use async_nats::{Client, Request, Subject, Subscriber};
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::Symptoms;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Store};
use crate::config::DaemonRole;

const RESTART_SUBJECT: &str = "restart";
/// A roll call waits this long for the next answer, while one is still expected.
const EXPECTED_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
/// After the expected answers, it waits this long for each further one.
const EXTRA_ANSWER_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct Daemons<'a> {
    pub(super) store: &'a Store,
}

/// What every daemon can be asked.
#[derive(Clone, Copy)]
pub enum Topic {
    /// Each daemon answers with its [`Presence`].
    RollCall,
    /// One daemon names the runs that may match a filter.
    FindRuns,
    /// Each daemon reloads its configuration, and says how that went.
    Reload,
    /// Each daemon lists the events that it recently refused or filtered out.
    IgnoredEvents,
}

/// A daemon's answer to a roll call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// The ID is made of the host and the `data_dir`, so it survives a restart.
    pub id: String,
    pub version: String,
    pub pid: u32,
    pub listen: String,
    pub admin_listen: Option<String>,
    pub role: DaemonRole,
    /// The agents that the daemon runs.
    pub agents: Vec<String>,
    /// The agents whose new requests it makes dry runs.
    pub shadowed: Vec<String>,
    pub telemetry: Vec<String>,
    /// Why the daemon is not ready. It is ready if this is empty.
    pub problems: Vec<String>,
    /// Trouble that only this daemon can see, and that does not stop it.
    pub warnings: Symptoms,
    pub steps: Vec<Working>,
}

/// A step of a run that a daemon is performing now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Working {
    pub run: RunId,
    /// A daemon of an earlier release leaves this out.
    #[serde(default)]
    pub agent: String,
    pub step: String,
    pub since: Timestamp,
}

/// A query that this daemon has received.
pub struct Query {
    client: Client,
    reply_to: Option<Subject>,
    payload: Bytes,
}

/// Asking.
impl Daemons<'_> {
    pub async fn list(self) -> Result<Vec<Presence>, Error> {
        self.roll_call(&BTreeSet::new()).await
    }

    /// Lists the daemons, and waits longer for those whose IDs are `expected`, since a busy daemon is slow to answer.
    pub async fn roll_call(self, expected: &BTreeSet<String>) -> Result<Vec<Presence>, Error> {
        let mut answers = self.broadcast(Topic::RollCall).await?;
        let mut daemons = Vec::<Presence>::new();
        let mut timeout = EXPECTED_ANSWER_TIMEOUT;
        while let Ok(Some(answer)) = tokio::time::timeout(timeout, answers.next()).await {
            daemons.extend(serde_json::from_slice(&answer).ok());
            let has_answered = |id: &String| daemons.iter().any(|daemon| daemon.id == *id);
            if expected.iter().all(has_answered) {
                timeout = EXTRA_ANSWER_TIMEOUT;
            }
        }
        Ok(daemons)
    }

    /// Collects answers until `count` daemons have answered or `timeout` has passed.
    pub async fn ask<T: DeserializeOwned>(
        self,
        topic: Topic,
        count: usize,
        timeout: Duration,
    ) -> Result<Vec<T>, Error> {
        let answers = self.broadcast(topic).await?;
        Ok(answers
            .take(count)
            .take_until(tokio::time::sleep(timeout))
            .filter_map(async |answer| serde_json::from_slice(&answer).ok())
            .collect()
            .await)
    }

    /// Puts `question` to any one daemon. Returns `None` if no answer that can be read comes within `timeout`.
    pub async fn ask_one<T: DeserializeOwned>(
        self,
        topic: Topic,
        question: &impl Serialize,
        timeout: Duration,
    ) -> Option<T> {
        let payload = serde_json::to_vec(question).ok()?;
        let request = Request::new()
            .payload(payload.into())
            .timeout(Some(timeout));
        let answer = self.store.client().send_request(topic.subject(), request);
        serde_json::from_slice(&answer.await.ok()?.payload).ok()
    }

    /// Asks the daemon to restart, so that its private server starts on a store that was restored beside it.
    pub async fn request_restart(self) -> Result<(), Error> {
        let sent = self
            .store
            .client()
            .publish(RESTART_SUBJECT, Bytes::new())
            .await;
        sent.map_err(Error::unavailable)
    }

    /// Sends a query to every daemon, and returns their answers as they come. The stream ends only if nobody listens.
    async fn broadcast(
        self,
        topic: Topic,
    ) -> Result<impl Stream<Item = Bytes> + Unpin + use<>, Error> {
        let client = self.store.client();
        let reply_to = client.new_inbox();
        let answers = self.subscribe(&reply_to).await?;
        let sent = client
            .publish_with_reply(topic.subject(), reply_to, Bytes::new())
            .await;
        sent.map_err(Error::unavailable)?;
        // With nobody listening, the server itself answers at once with a status.
        let answers = answers.take_while(|answer| std::future::ready(answer.status.is_none()));
        Ok(answers.map(|answer| answer.payload))
    }

    async fn subscribe(self, subject: &str) -> Result<Subscriber, Error> {
        let subscriber = self.store.client().subscribe(subject.to_owned()).await;
        subscriber.map_err(Error::unavailable)
    }
}

/// Answering. Each method has subscribed by the time it returns, so nothing that is sent later is missed.
impl Daemons<'_> {
    pub async fn queries(
        self,
        topic: Topic,
    ) -> Result<impl Stream<Item = Query> + Unpin + use<>, Error> {
        let client = self.store.client().clone();
        let subject = topic.subject();
        let messages = if matches!(topic, Topic::FindRuns) {
            // The server gives each message to only one member of a group.
            let subscriber = client.queue_subscribe(subject, subject.to_owned()).await;
            subscriber.map_err(Error::unavailable)?
        } else {
            self.subscribe(subject).await?
        };
        Ok(messages.map(move |message| Query {
            client: client.clone(),
            reply_to: message.reply,
            payload: message.payload,
        }))
    }

    /// Returns a future that answers roll calls for as long as it is polled.
    pub async fn answer_roll_calls<F: Fn() -> Presence>(
        self,
        describe: F,
    ) -> Result<impl Future<Output = ()> + use<F>, Error> {
        let mut roll_calls = self.queries(Topic::RollCall).await?;
        Ok(async move {
            while let Some(roll_call) = roll_calls.next().await {
                let presence = describe();
                roll_call.answer(&presence).await;
            }
        })
    }

    /// Returns a future that ends when a restart is requested.
    pub async fn restart_requested(self) -> Result<impl Future<Output = ()> + use<>, Error> {
        let mut requests = self.subscribe(RESTART_SUBJECT).await?;
        Ok(async move {
            requests.next().await;
        })
    }
}

impl Topic {
    fn subject(self) -> &'static str {
        match self {
            Self::RollCall => "presence",
            Self::FindRuns => "find-runs",
            Self::Reload => "reload",
            Self::IgnoredEvents => "passed-over",
        }
    }
}

impl Query {
    /// Returns what [`Daemons::ask_one`] sent, if it can be read.
    pub fn question<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_slice(&self.payload).ok()
    }

    pub async fn answer(self, answer: &impl Serialize) {
        if let Some(reply_to) = self.reply_to
            && let Ok(json) = serde_json::to_vec(answer)
        {
            // A failure can be ignored, because the asker stops waiting by itself.
            self.client.publish(reply_to, json.into()).await.ok();
        }
    }
}

/// Returns whether any of the `daemons` runs `agent`.
pub fn is_served(agent: &str, daemons: &[Presence]) -> bool {
    daemons
        .iter()
        .any(|daemon| daemon.agents.iter().any(|name| name == agent))
}
