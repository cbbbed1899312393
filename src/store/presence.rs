//! Lets a command find the daemons that are running. Nothing here is stored.

use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};

use super::{Error, Store};

const SUBJECT: &str = "presence";
const FIRST_ANSWER: Duration = Duration::from_secs(2);
const FURTHER_ANSWERS: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    pub version: String,
    pub pid: u32,
    pub listen: String,
    pub agents: Vec<String>,
    /// Why it is not ready. Empty when it is.
    pub problems: Vec<String>,
}

impl Store {
    /// Subscribes, and returns the future that answers roll calls for as long as it is polled.
    pub async fn announce<F: Fn() -> Presence>(
        &self,
        describe: F,
    ) -> Result<impl Future<Output = ()> + use<F>, Error> {
        let client = self.0.client.clone();
        let mut calls = client.subscribe(SUBJECT).await.map_err(Error::unavailable)?;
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
        let (client, inbox) = (&self.0.client, self.0.client.new_inbox());
        let mut answers = client.subscribe(inbox.clone()).await.map_err(Error::unavailable)?;
        client.publish_with_reply(SUBJECT, inbox, bytes::Bytes::new()).await.map_err(Error::unavailable)?;
        let (mut daemons, mut wait) = (Vec::new(), FIRST_ANSWER);
        // With nobody listening, the server answers at once with a status.
        while let Ok(Some(answer)) = tokio::time::timeout(wait, answers.next()).await
            && answer.status.is_none()
        {
            daemons.extend(serde_json::from_slice(&answer.payload).ok());
            wait = FURTHER_ANSWERS;
        }
        Ok(daemons)
    }
}
