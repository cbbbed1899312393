//! Who did what, by command, dashboard or API. An entry is stored before its action is taken.

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::{Error, Store};
use crate::event::Timestamp;

#[derive(Serialize, Deserialize)]
pub struct Deed {
    pub at: Timestamp,
    pub by: String,
    pub action: String,
    pub target: String,
}

impl Store {
    pub async fn audit(&self, by: &str, action: &str, target: &str) -> Result<(), Error> {
        let deed = Deed {
            at: Utc::now(),
            by: by.to_owned(),
            action: action.to_owned(),
            target: target.to_owned(),
        };
        self.0
            .audit
            .write_once(&format!("audit.{:016x}", fastrand::u64(..)), &deed)
            .await
            .map(drop)
    }

    /// Newest first.
    pub async fn deeds(&self, limit: u64) -> Result<Vec<Deed>, Error> {
        let last = self
            .0
            .audit
            .stream
            .get_info()
            .await
            .map_err(Error::unavailable)?
            .state
            .last_sequence;
        let deeds = self
            .0
            .audit
            .all("audit.*", last.saturating_sub(limit))
            .await?;
        Ok(deeds.into_iter().rev().map(|stored| stored.value).collect())
    }
}
