//! Copies a store that is in use into one file, and back.
//!
//! The streams are taken one after another, journals and state first. Whatever a journal refers to or calls for is
//! then in the file too, and what is in the file beyond that only looks like a repeat. Consumers are left out, since
//! they would be ahead of the journals: after a restore every message is offered again, and most are covered.
//!
//! The file is [`MAGIC`] and then frames, each a 32-bit big-endian length and that many bytes. The first frame is the
//! [`Manifest`]. Each stream is a frame of JSON that describes it, the server's own snapshot, and an empty frame.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use chrono::Utc;
use futures_util::StreamExt;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::{FORMAT, Incidents};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::census::{CENSUS, Census};
use super::state::INCIDENTS;
use super::{Error, Store, objects};

const MAGIC: &[u8; 16] = b"ratchetd backup\n";
const CHUNK_BYTES: u32 = 128 << 10;
const LARGEST_FRAME: u32 = 8 * CHUNK_BYTES;
const NEXT_CHUNK: Duration = Duration::from_secs(60);
/// The server answers the last chunk only when it has unpacked them all.
const UNPACKING: Duration = Duration::from_secs(3600);
const RESTORED: &str = "state.restored";
const IDENTITY: &str = "state.identity";

#[derive(Serialize, Deserialize)]
struct Manifest {
    v: u32,
    taken_at: Timestamp,
    streams: Vec<String>,
}

/// What happened between these two times may not be in the store, though Slack and GitHub still show it.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Restored {
    pub taken_at: Timestamp,
    pub at: Timestamp,
}

impl Store {
    pub async fn back_up(&self, mut file: impl AsyncWrite + Unpin) -> anyhow::Result<()> {
        let streams = self
            .logs()
            .map(|log| log.name.clone())
            .chain([objects::STREAM.to_owned()])
            .collect();
        let manifest = Manifest {
            v: FORMAT,
            taken_at: Utc::now(),
            streams,
        };
        file.write_all(MAGIC).await?;
        write_frame(&mut file, &serde_json::to_vec(&manifest)?).await?;
        for stream in &manifest.streams {
            self.save_stream(stream, &mut file)
                .await
                .with_context(|| format!("cannot copy {stream}"))?;
        }
        Ok(file.flush().await?)
    }

    async fn save_stream(
        &self,
        stream: &str,
        file: &mut (impl AsyncWrite + Unpin),
    ) -> anyhow::Result<()> {
        let (client, inbox) = (&self.0.client, self.0.client.new_inbox());
        let mut chunks = client.subscribe(inbox.clone()).await?;
        let request =
            json!({ "deliver_subject": inbox, "no_consumers": true, "chunk_size": CHUNK_BYTES });
        let about = self
            .call(format!("STREAM.SNAPSHOT.{stream}"), &request)
            .await?;
        let about = json!({ "config": about["config"], "state": about["state"] });
        write_frame(file, about.to_string().as_bytes()).await?;
        loop {
            let chunk = tokio::time::timeout(NEXT_CHUNK, chunks.next())
                .await
                .ok()
                .flatten();
            let chunk = chunk.context("the server stopped sending")?;
            if chunk.status.is_some_and(|status| !status.is_success()) {
                bail!(
                    "the server gave up: {}",
                    chunk.description.unwrap_or_default()
                );
            }
            write_frame(file, &chunk.payload).await?;
            match chunk.reply {
                _ if chunk.payload.is_empty() => return Ok(()),
                Some(next) => client.publish(next, Bytes::new()).await?,
                None => {}
            }
        }
    }

    /// Whether no request was ever stored.
    pub async fn is_unused(&self) -> Result<bool, Error> {
        Ok(self
            .0
            .events
            .stream
            .get_info()
            .await
            .map_err(Error::unavailable)?
            .state
            .last_sequence
            == 0)
    }

    /// Replaces every stream, so no daemon may be using them. Returns when the backup was taken.
    pub async fn restore(&self, mut file: impl AsyncRead + Unpin) -> anyhow::Result<Timestamp> {
        let mut magic = [0; MAGIC.len()];
        let is_backup = file.read_exact(&mut magic).await.is_ok() && magic == *MAGIC;
        ensure!(is_backup, "it is not a file that `ratchetd backup` wrote");
        let manifest: Value =
            serde_json::from_slice(&read_frame(&mut file).await?).context(DAMAGED)?;
        if let Some(version) = manifest["v"]
            .as_u64()
            .filter(|version| *version > FORMAT.into())
        {
            bail!("it has format version {version}, which is newer than this ratchetd; upgrade it");
        }
        let Manifest {
            taken_at, streams, ..
        } = serde_json::from_value(manifest).context(DAMAGED)?;
        for stream in &streams {
            self.load_stream(stream, &mut file)
                .await
                .with_context(|| format!("cannot restore {stream}"))?;
        }
        // The daemons that it knew are not missing from this store.
        self.set(INCIDENTS, &Incidents::default()).await?;
        // The streams were copied at different times, so they do not add up to its census.
        self.set(CENSUS, &Census::default()).await?;
        self.set(IDENTITY, &fastrand::u64(..)).await?;
        // A browser may have signed out since the backup was taken.
        self.end_all_sessions().await?;
        self.set(
            RESTORED,
            &Restored {
                taken_at,
                at: Utc::now(),
            },
        )
        .await?;
        Ok(taken_at)
    }

    async fn load_stream(
        &self,
        stream: &str,
        file: &mut (impl AsyncRead + Unpin),
    ) -> anyhow::Result<()> {
        let mut about: Value = serde_json::from_slice(&read_frame(file).await?).context(DAMAGED)?;
        *about.pointer_mut("/config/num_replicas").context(DAMAGED)? = json!(self.0.replicas);
        // It may have been taken from the other kind of server.
        if self.logs().any(|log| log.name == stream) {
            about["config"]["allow_direct"] = json!(self.0.state.reads_directly);
        }
        // After an earlier try that failed, it may not be there.
        self.0.state.jetstream.delete_stream(stream).await.ok();
        let accepted = self
            .call(format!("STREAM.RESTORE.{stream}"), &about)
            .await?;
        let subject = accepted["deliver_subject"]
            .as_str()
            .context("the server named no subject")?;
        loop {
            let chunk = read_frame(file).await?;
            let is_last = chunk.is_empty();
            let request = async_nats::Request::new()
                .payload(chunk.into())
                .timeout(Some(UNPACKING));
            let answer = self
                .0
                .client
                .send_request(subject.to_owned(), request)
                .await?
                .payload;
            if is_last {
                return unless_refused(serde_json::from_slice(&answer)?)
                    .map(drop)
                    .context(DAMAGED);
            }
            ensure!(
                answer.is_empty(),
                "the server answered {}",
                String::from_utf8_lossy(&answer)
            );
        }
    }

    async fn call(&self, method: String, request: &Value) -> anyhow::Result<Value> {
        unless_refused(self.0.state.jetstream.request(method, request).await?)
    }

    /// Has every source searched again from `since`, and replies looked for before they are sent, as after a restore.
    pub async fn mark_forgotten(&self, since: Timestamp) -> Result<(), Error> {
        let (taken_at, at) = (since, Utc::now());
        self.set(RESTORED, &Restored { taken_at, at }).await
    }

    /// A number that another store does not have, nor this one after a restore.
    pub(super) async fn identity(&self) -> Result<u64, Error> {
        let new = fastrand::u64(..);
        let known = self.update(IDENTITY, |known| known.is_none().then_some(new));
        Ok(known.await?.unwrap_or(new))
    }

    pub async fn restored(&self) -> Result<Option<Restored>, Error> {
        Ok(self
            .0
            .state
            .last(RESTORED)
            .await?
            .map(|stored| stored.value))
    }
}

impl Restored {
    /// From when a source must be read, if it was last read at `read_to`.
    pub fn read_from(restored: Option<Self>, read_to: Timestamp) -> Timestamp {
        let unsearched = restored.filter(|restored| read_to < restored.at);
        unsearched.map_or(read_to, |restored| read_to.min(restored.taken_at))
    }
}

const DAMAGED: &str = "the backup is damaged or cut short; use another";

fn unless_refused(answer: Value) -> anyhow::Result<Value> {
    match answer["error"]["description"].as_str() {
        Some(refusal) => bail!("the server answered: {refusal}"),
        None => Ok(answer),
    }
}

async fn write_frame(file: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> std::io::Result<()> {
    file.write_u32(frame.len() as u32).await?;
    file.write_all(frame).await
}

async fn read_frame(file: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Vec<u8>> {
    let length = file
        .read_u32()
        .await
        .ok()
        .filter(|length| *length <= LARGEST_FRAME)
        .context(DAMAGED)?;
    let mut frame = vec![0; length as usize];
    file.read_exact(&mut frame).await.ok().context(DAMAGED)?;
    Ok(frame)
}
