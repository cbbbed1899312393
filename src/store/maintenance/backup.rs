//! Copies a store that is in use into one file, and back.
//!
//! The streams are copied one after another, journals and state first. Whatever a journal refers to or calls for is
//! then in the file too, and anything newer in the file only looks like a repeat. Consumers are left out, since they
//! would be ahead of the journals. After a restore every message is delivered again, and the journals show that most
//! have been dealt with.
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

use crate::store::nats::OBJECT_STREAM;
use crate::store::state::{CensusRecord, keys};
use crate::store::{Error, Restored, Store};

const MAGIC: &[u8; 16] = b"ratchetd backup\n";
const CHUNK_BYTES: u32 = 128 << 10;
const MAX_FRAME_BYTES: u32 = 8 * CHUNK_BYTES;
const SNAPSHOT_CHUNK_TIMEOUT: Duration = Duration::from_secs(60);
/// The server answers the last chunk only when it has unpacked them all.
const RESTORE_CHUNK_TIMEOUT: Duration = Duration::from_secs(3600);
const DAMAGED: &str = "the backup is damaged or cut short; use another";

#[derive(Clone, Copy)]
pub struct Backups<'a> {
    pub(in crate::store) store: &'a Store,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    #[serde(rename = "v")]
    version: u32,
    taken_at: Timestamp,
    streams: Vec<String>,
}

impl Backups<'_> {
    pub async fn write(self, mut file: impl AsyncWrite + Unpin) -> anyhow::Result<()> {
        let names = self
            .store
            .streams()
            .iter()
            .map(|stream| stream.name.clone());
        let streams = names.chain([OBJECT_STREAM.to_owned()]).collect();
        let manifest = Manifest {
            version: FORMAT,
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

    /// Replaces every stream, so no daemon may be using them. Returns when the backup was taken.
    pub async fn restore(self, mut file: impl AsyncRead + Unpin) -> anyhow::Result<Timestamp> {
        let manifest = read_manifest(&mut file).await?;
        for stream in &manifest.streams {
            self.load_stream(stream, &mut file)
                .await
                .with_context(|| format!("cannot restore {stream}"))?;
        }
        let state = self.store.state();
        // The daemons that the backup knew of must not be reported as missing from this store.
        state
            .set(&keys::Incidents {}, &Incidents::default())
            .await?;
        // The streams were copied at different times, so they do not add up to the backup's census.
        state
            .set(&keys::Census {}, &CensusRecord::default())
            .await?;
        state.set(&keys::Identity {}, &fastrand::u64(..)).await?;
        // A browser may have signed out since the backup was taken.
        self.store.sessions().end_all().await?;
        self.mark_lost_since(manifest.taken_at).await?;
        Ok(manifest.taken_at)
    }

    /// Records that what happened from `since` until now may be missing. Every source is then searched again from
    /// `since`, and replies are looked for before they are sent.
    pub async fn mark_lost_since(self, since: Timestamp) -> Result<(), Error> {
        let restored = Restored {
            taken_at: since,
            at: Utc::now(),
        };
        self.store
            .state()
            .set(&keys::LastRestore {}, &restored)
            .await
    }

    pub async fn last_restore(self) -> Result<Option<Restored>, Error> {
        self.store.state().get(&keys::LastRestore {}).await
    }

    async fn save_stream(
        self,
        stream: &str,
        file: &mut (impl AsyncWrite + Unpin),
    ) -> anyhow::Result<()> {
        let client = self.store.client();
        let inbox = client.new_inbox();
        let mut chunks = client.subscribe(inbox.clone()).await?;
        let request =
            json!({ "deliver_subject": inbox, "no_consumers": true, "chunk_size": CHUNK_BYTES });
        let snapshot = self
            .call_api(format!("STREAM.SNAPSHOT.{stream}"), &request)
            .await?;
        let description = json!({ "config": snapshot["config"], "state": snapshot["state"] });
        write_frame(file, description.to_string().as_bytes()).await?;
        loop {
            let Ok(Some(chunk)) = tokio::time::timeout(SNAPSHOT_CHUNK_TIMEOUT, chunks.next()).await
            else {
                bail!("the server stopped sending");
            };
            if chunk.status.is_some_and(|status| !status.is_success()) {
                bail!(
                    "the server gave up: {}",
                    chunk.description.unwrap_or_default()
                );
            }
            write_frame(file, &chunk.payload).await?;
            if chunk.payload.is_empty() {
                return Ok(());
            }
            // The reply is flow control, which lets the server send more.
            if let Some(reply_to) = chunk.reply {
                client.publish(reply_to, Bytes::new()).await?;
            }
        }
    }

    async fn load_stream(
        self,
        name: &str,
        file: &mut (impl AsyncRead + Unpin),
    ) -> anyhow::Result<()> {
        let streams = self.store.streams();
        let mut description: Value =
            serde_json::from_slice(&read_frame(file).await?).context(DAMAGED)?;
        let replicas = description
            .pointer_mut("/config/num_replicas")
            .context(DAMAGED)?;
        *replicas = json!(streams.replicas);
        // A backup of a private server may be restored to a shared one, or the other way round.
        if streams.iter().any(|stream| stream.name == name) {
            description["config"]["allow_direct"] = json!(streams.state.reads_directly);
        }
        // The stream may be missing already, after an earlier restore that failed.
        streams.jetstream.delete_stream(name).await.ok();
        let accepted = self
            .call_api(format!("STREAM.RESTORE.{name}"), &description)
            .await?;
        let subject = accepted["deliver_subject"]
            .as_str()
            .context("the server named no subject")?;
        loop {
            let chunk = read_frame(file).await?;
            let is_last = chunk.is_empty();
            let request = async_nats::Request::new()
                .payload(chunk.into())
                .timeout(Some(RESTORE_CHUNK_TIMEOUT));
            let answer = self
                .store
                .client()
                .send_request(subject.to_owned(), request)
                .await?;
            if is_last {
                return require_success(&serde_json::from_slice(&answer.payload)?).context(DAMAGED);
            }
            ensure!(
                answer.payload.is_empty(),
                "the server answered {}",
                String::from_utf8_lossy(&answer.payload)
            );
        }
    }

    async fn call_api(self, method: String, request: &Value) -> anyhow::Result<Value> {
        let answer = self
            .store
            .streams()
            .jetstream
            .request(method, request)
            .await?;
        require_success(&answer)?;
        Ok(answer)
    }
}

fn require_success(answer: &Value) -> anyhow::Result<()> {
    if let Some(refusal) = answer["error"]["description"].as_str() {
        bail!("the server answered: {refusal}");
    }
    Ok(())
}

async fn read_manifest(file: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Manifest> {
    let mut magic = [0; MAGIC.len()];
    let is_backup = file.read_exact(&mut magic).await.is_ok() && magic == *MAGIC;
    ensure!(is_backup, "it is not a file that `ratchetd backup` wrote");
    // The version is read first, because a newer manifest need not parse.
    let manifest: Value = serde_json::from_slice(&read_frame(file).await?).context(DAMAGED)?;
    if let Some(version) = manifest["v"].as_u64()
        && version > u64::from(FORMAT)
    {
        bail!("it has format version {version}, which is newer than this ratchetd; upgrade it");
    }
    serde_json::from_value(manifest).context(DAMAGED)
}

async fn write_frame(file: &mut (impl AsyncWrite + Unpin), frame: &[u8]) -> std::io::Result<()> {
    file.write_u32(frame.len() as u32).await?;
    file.write_all(frame).await
}

async fn read_frame(file: &mut (impl AsyncRead + Unpin)) -> anyhow::Result<Vec<u8>> {
    let length = file.read_u32().await.ok().context(DAMAGED)?;
    ensure!(length <= MAX_FRAME_BYTES, DAMAGED);
    let mut frame = vec![0; length as usize];
    file.read_exact(&mut frame).await.ok().context(DAMAGED)?;
    Ok(frame)
}
