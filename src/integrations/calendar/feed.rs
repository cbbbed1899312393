//! Reads one of `[calendars]` from its file or URL. The last good copy of a URL is cached on disk, and is used, with
//! a warning, while the URL fails.

use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DateTime, FixedOffset};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use tokio::task::spawn_blocking;
use url::Url;

use super::agenda::Agenda;
use super::ics::{self, Component};
use crate::config::{self, CalendarSource};
use crate::net::{self, guard};

const MAX_FEED_BYTES: usize = 32 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(45);

pub struct Calendar {
    settings: config::Calendar,
    cache_dir: PathBuf,
}

impl Calendar {
    pub fn new(settings: &config::Calendar, data_dir: &Path) -> Self {
        Self {
            settings: settings.clone(),
            cache_dir: data_dir.join("calendars"),
        }
    }

    /// Reads the calendar again, and lists the events that overlap `window`. An error means that not even a stale
    /// copy could be read.
    pub async fn agenda(&self, window: Range<DateTime<FixedOffset>>) -> anyhow::Result<Agenda> {
        let zone = self.settings.timezone;
        let owners = self.settings.owners();
        let agenda_of = move |calendars: &[Component]| Agenda::of(calendars, zone, &owners, window);
        let task = match self.settings.feed()? {
            CalendarSource::File(path) => spawn_blocking(move || Ok(agenda_of(&read_file(&path)?))),
            CalendarSource::Url(url) => {
                let cache = self.cache_dir.join(digest(&[url.as_str()]) + ".ics");
                let fetched = fetch(url).await;
                spawn_blocking(move || fresh_or_stale(fetched, &cache, agenda_of))
            }
        };
        task.await?
    }
}

async fn fetch(url: Url) -> anyhow::Result<Vec<u8>> {
    let response = guard::get_from(&url, url.clone(), FETCH_TIMEOUT).await?;
    let response = net::read_within("its server", response, MAX_FEED_BYTES).await?;
    ensure!(
        response.status.is_success(),
        "its server answered {}",
        response.status
    );
    Ok(response.body)
}

fn fresh_or_stale(
    fetched: anyhow::Result<Vec<u8>>,
    cache: &Path,
    agenda_of: impl FnOnce(&[Component]) -> Agenda,
) -> anyhow::Result<Agenda> {
    let error = match fetched.and_then(|feed| parse_and_cache(&feed, cache)) {
        Ok(calendars) => return Ok(agenda_of(&calendars)),
        Err(error) => error,
    };
    let Ok((calendars, cached_at)) = read_cache(cache) else {
        return Err(error);
    };
    let mut agenda = agenda_of(&calendars);
    let since = cached_at.format("%F %R UTC");
    agenda.report(format!(
        "this is a stale copy, from {since}, and later changes are missing: {error:#}"
    ));
    // Some callers show only the first problems, so this one goes to the front.
    agenda.problems.rotate_right(1);
    Ok(agenda)
}

fn parse_and_cache(feed: &[u8], cache: &Path) -> anyhow::Result<Vec<Component>> {
    let calendars = ics::parse(feed)?;
    if let Err(error) = write_cache(cache, feed) {
        tracing::warn!(%error, "cannot keep a copy of a calendar");
    }
    Ok(calendars)
}

/// Replaces the file atomically. Only this user can read it.
fn write_cache(cache: &Path, feed: &[u8]) -> anyhow::Result<()> {
    let folder = cache.parent().context("it has no folder")?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(feed)?;
    file.persist(cache)?;
    Ok(())
}

fn read_cache(cache: &Path) -> anyhow::Result<(Vec<Component>, Timestamp)> {
    let calendars = read_file(cache)?;
    let cached_at = cache.metadata()?.modified()?;
    Ok((calendars, cached_at.into()))
}

fn read_file(path: &Path) -> anyhow::Result<Vec<Component>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FEED_BYTES as u64 + 1).read_to_end(&mut bytes))
        .context("its file cannot be read")?;
    ensure!(
        bytes.len() <= MAX_FEED_BYTES,
        "it is larger than the limit of {} MiB",
        MAX_FEED_BYTES >> 20
    );
    ics::parse(&bytes)
}
