//! Questions that every running daemon answers for itself. Nothing here is stored.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Store};

#[derive(Clone, Copy)]
pub enum Topic {
    Reload,
    /// Which events were lately refused or filtered out.
    PassedOver,
}

impl Topic {
    fn subject(self) -> &'static str {
        match self {
            Self::Reload => "reload",
            Self::PassedOver => "passed-over",
        }
    }
}

pub struct Question(async_nats::Client, Option<async_nats::Subject>);

impl Question {
    pub async fn answer(self, answer: &impl Serialize) {
        if let (Some(asker), Ok(answer)) = (self.1, serde_json::to_vec(answer)) {
            // The asker stops waiting by itself.
            self.0.publish(asker, answer.into()).await.ok();
        }
    }
}

impl Store {
    pub async fn questions(
        &self,
        topic: Topic,
    ) -> Result<impl Stream<Item = Question> + Unpin + use<>, Error> {
        let client = self.0.client.clone();
        let asked = client
            .subscribe(topic.subject())
            .await
            .map_err(Error::unavailable)?;
        Ok(asked.map(move |message| Question(client.clone(), message.reply)))
    }

    /// The answers that come within `patience`, from as many `daemons`.
    pub async fn ask<T: DeserializeOwned>(
        &self,
        topic: Topic,
        daemons: usize,
        patience: Duration,
    ) -> Result<Vec<T>, Error> {
        let (client, inbox) = (&self.0.client, self.0.client.new_inbox());
        let answers = client
            .subscribe(inbox.clone())
            .await
            .map_err(Error::unavailable)?;
        client
            .publish_with_reply(topic.subject(), inbox, Bytes::new())
            .await
            .map_err(Error::unavailable)?;
        let answers = answers
            .take(daemons)
            .take_until(tokio::time::sleep(patience));
        Ok(answers
            .filter_map(async |answer| serde_json::from_slice(&answer.payload).ok())
            .collect()
            .await)
    }
}
