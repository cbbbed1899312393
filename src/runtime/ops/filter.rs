//! Which runs a list shows. A filter comes from a command's flags or from an API query.

use chrono::Local;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{ThreadId, ThreadKey};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Status;
use serde::{Deserialize, Serialize};

use super::WatchedRun;
use super::row::Row;
use super::time::{parse_time, parse_until};
use crate::store::{Error, Store};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Filter {
    /// Only this agent's runs
    #[arg(long)]
    pub agent: Option<String>,
    /// Only runs with this status
    #[arg(long, value_parser = status_parser(), ignore_case = true)]
    pub status: Option<Status>,
    /// Only this thread's runs, as `runs show` names the thread
    #[arg(long)]
    pub thread: Option<String>,
    /// Only runs with all these words in their request or reply, in any case
    #[arg(long, value_name = "WORDS")]
    pub search: Option<String>,
    /// Received from then on: today, yesterday, an age such as 2h, or a date or time in this machine's time zone
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Timestamp>,
    /// Received before then. A day is included whole
    #[arg(long, value_name = "TIME", value_parser = parse_local_until)]
    pub until: Option<Timestamp>,
}

impl Filter {
    /// Loads the whole run of one of an index's candidates, if it is still stored and matches.
    pub async fn load(
        &self,
        store: &Store,
        sequence: u64,
        redactor: &Redactor,
    ) -> Result<Option<WatchedRun>, Error> {
        let watched = WatchedRun::at(store, sequence).await?;
        Ok(watched.filter(|watched| self.accepts(&Row::of(&watched.run), redactor)))
    }

    /// Makes the checks that an index cannot.
    pub(super) fn accepts(&self, row: &Row, redactor: &Redactor) -> bool {
        let has_status = self
            .status
            .is_none_or(|status| status == row.summary.status);
        if !has_status || self.search.is_none() {
            return has_status;
        }
        // A search that saw a secret would give it away, one letter at a time.
        self.has_words_in(&row.text) && self.has_words_in(&redactor.redact(&row.text))
    }

    /// A word may be a part of a longer one, so that `deploy` finds "deployed".
    pub(super) fn has_words_in(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        let search = self.search.as_deref().unwrap_or_default().to_lowercase();
        search.split_whitespace().all(|word| text.contains(word))
    }

    pub(super) fn thread_key(&self) -> Option<ThreadKey> {
        self.thread
            .as_deref()
            .map(|thread| ThreadId::typed(thread).key())
    }

    pub(super) fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

fn parse_local_until(text: &str) -> Result<Timestamp, &'static str> {
    parse_until(text, &Local)
}

fn status_parser() -> impl TypedValueParser<Value = Status> {
    let names = Status::ALL.map(|status| status.to_string());
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}
