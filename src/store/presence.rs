//! Heartbeats: each daemon answers a roll call, from a command or a watchdog, with what it is doing.
//! Nothing here is stored.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::RunId;
use ratchetd_core::run::Troubles;
use serde::{Deserialize, Serialize};

use super::{Error, Store};
use crate::config::Duty;

const SUBJECT: &str = "presence";
const RESTART: &str = "restart";
const FIRST_ANSWER: Duration = Duration::from_secs(2);
const FURTHER_ANSWERS: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// The host and the `data_dir`, so a restart keeps it.
    pub id: String,
    pub version: String,
    pub pid: u32,
    pub listen: String,
    pub admin_listen: Option<String>,
    pub role: Duty,
    /// Those that it runs.
    pub agents: Vec<String>,
    /// The agents whose new requests it makes dry runs.
    pub shadowed: Vec<String>,
    pub telemetry: Vec<String>,
    /// Why it is not ready. Empty when it is.
    pub problems: Vec<String>,
    /// What only this daemon can see, and does not stop it.
    pub warnings: Troubles,
    pub steps: Vec<Working>,
}

pub fn is_served(agent: &str, daemons: &[Presence]) -> bool {
    daemons
        .iter()
        .any(|daemon| daemon.agents.iter().any(|name| name == agent))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Working {
    pub run: RunId,
    pub step: String,
    pub since: Timestamp,
}

impl Store {
    /// Subscribes, and returns the future that answers roll calls for as long as it is polled.
    pub async fn announce<F: Fn() -> Presence>(
        &self,
        describe: F,
    ) -> Result<impl Future<Output = ()> + use<F>, Error> {
        let client = self.0.client.clone();
        let mut calls = client
            .subscribe(SUBJECT)
            .await
            .map_err(Error::unavailable)?;
        Ok(async move {
            while let Some(call) = calls.next().await {
                if let (Some(reply), Ok(answer)) = (call.reply, serde_json::to_vec(&describe())) {
                    // The caller stops waiting by itself.
                    client.publish(reply, answer.into()).await.ok();
                }
            }
        })
    }

    pub async fn daemons(&self) -> Result<Vec<Presence>, Error> {
        self.roll_call(&BTreeSet::new()).await
    }

    /// Waits longer for the `expected`, since a busy daemon is slow to answer.
    pub async fn roll_call(&self, expected: &BTreeSet<String>) -> Result<Vec<Presence>, Error> {
        let (client, inbox) = (&self.0.client, self.0.client.new_inbox());
        let mut answers = client
            .subscribe(inbox.clone())
            .await
            .map_err(Error::unavailable)?;
        client
            .publish_with_reply(SUBJECT, inbox, bytes::Bytes::new())
            .await
            .map_err(Error::unavailable)?;
        let (mut daemons, mut wait) = (Vec::<Presence>::new(), FIRST_ANSWER);
        // With nobody listening, the server answers at once with a status.
        while let Ok(Some(answer)) = tokio::time::timeout(wait, answers.next()).await
            && answer.status.is_none()
        {
            daemons.extend(serde_json::from_slice(&answer.payload).ok());
            if expected
                .iter()
                .all(|id| daemons.iter().any(|daemon| daemon.id == *id))
            {
                wait = FURTHER_ANSWERS;
            }
        }
        Ok(daemons)
    }

    /// So that the private server is started afresh, on a store that was restored beside it.
    pub async fn ask_daemon_to_restart(&self) -> Result<(), Error> {
        self.0
            .client
            .publish(RESTART, bytes::Bytes::new())
            .await
            .map_err(Error::unavailable)
    }

    /// Subscribes, and returns the future that ends when that is asked.
    pub async fn asked_to_restart(&self) -> Result<impl Future<Output = ()> + use<>, Error> {
        let mut asked = self
            .0
            .client
            .subscribe(RESTART)
            .await
            .map_err(Error::unavailable)?;
        Ok(async move { asked.next().await.map_or((), drop) })
    }
}
