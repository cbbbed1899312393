//! Fetches one of `[calendars]`, and keeps it for a while.

use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DateTime, FixedOffset};
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use url::Url;

use super::agenda::Agenda;
use super::ics::{self, Component};
use crate::config::{self, Feed};
use crate::net::{self, guard};

const LARGEST_FEED: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(45);

pub struct Calendar {
    settings: config::Calendar,
    /// The folder of each feed's last good copy.
    copies: PathBuf,
}

impl Calendar {
    pub fn new(settings: &config::Calendar, data_dir: &Path) -> Self {
        Self {
            settings: settings.clone(),
            copies: data_dir.join("calendars"),
        }
    }

    /// The events that overlap `window`, from a fresh reading. An error means that there is nothing to go by.
    pub async fn agenda(&self, window: Range<DateTime<FixedOffset>>) -> anyhow::Result<Agenda> {
        let (zone, owners) = (self.settings.timezone, self.settings.owners());
        let work = match self.settings.feed()? {
            Feed::File(path) => tokio::task::spawn_blocking(move || {
                Ok(Agenda::of(&read(&path)?, zone, &owners, window))
            }),
            Feed::Url(url) => {
                let (copy, fetched) = (
                    self.copies.join(digest(&[url.as_str()]) + ".ics"),
                    fetch(url).await,
                );
                tokio::task::spawn_blocking(move || {
                    fresh_or_stale(fetched, &copy, zone, &owners, window)
                })
            }
        };
        work.await?
    }
}

async fn fetch(url: Url) -> anyhow::Result<Vec<u8>> {
    let response = guard::get_from(&url, url.clone(), TIMEOUT).await?;
    let response = net::read_within("its server", response, LARGEST_FEED).await?;
    ensure!(
        response.status.is_success(),
        "its server answered {}",
        response.status
    );
    Ok(response.body)
}

fn fresh_or_stale(
    fetched: anyhow::Result<Vec<u8>>,
    copy: &Path,
    zone: Option<Tz>,
    owners: &[String],
    window: Range<DateTime<FixedOffset>>,
) -> anyhow::Result<Agenda> {
    let why = match fetched.and_then(|feed| Ok((ics::parse(&feed)?, feed))) {
        Ok((calendars, feed)) => {
            if let Err(error) = keep(copy, &feed) {
                tracing::warn!(%error, "cannot keep a copy of a calendar");
            }
            return Ok(Agenda::of(&calendars, zone, owners, window));
        }
        Err(why) => why,
    };
    let (Ok(calendars), Ok(since)) = (read(copy), copy.metadata().and_then(|copy| copy.modified()))
    else {
        return Err(why);
    };
    let (mut agenda, since) = (
        Agenda::of(&calendars, zone, owners, window),
        Timestamp::from(since).format("%F %R UTC"),
    );
    agenda.report(format!(
        "this is a stale copy, from {since}, and later changes are missing: {why:#}"
    ));
    agenda.problems.rotate_right(1);
    Ok(agenda)
}

fn read(path: &Path) -> anyhow::Result<Vec<Component>> {
    let mut file = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|open| open.take(LARGEST_FEED as u64 + 1).read_to_end(&mut file));
    read.context("its file cannot be read")?;
    ensure!(
        file.len() <= LARGEST_FEED,
        "it is larger than the limit of {} MiB",
        LARGEST_FEED >> 20
    );
    ics::parse(&file)
}

/// Whole or not at all, and for this user alone.
fn keep(copy: &Path, feed: &[u8]) -> anyhow::Result<()> {
    let folder = copy.parent().context("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(feed)?;
    Ok(file.persist(copy).map(drop)?)
}
