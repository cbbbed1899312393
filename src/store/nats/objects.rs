//! The object store, for values that are too large for a message.
//!
//! No two messages share an object, so each can be deleted along with its message.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use async_nats::jetstream::Context;
use async_nats::jetstream::object_store::{Config, GetErrorKind, ObjectStore};
use async_nats::jetstream::stream::{LastRawMessageErrorKind, Stream};
use tokio::io::AsyncReadExt;

use super::high_water::HighWaterMark;
use super::retry::{RETRY_TIMEOUT, with_retry};
use crate::store::Error;

const BUCKET: &str = "LARGE";
/// The server names the bucket's stream after the bucket.
pub const OBJECT_STREAM: &str = "OBJ_LARGE";

pub struct Objects {
    bucket: ObjectStore,
    stream: Stream<()>,
    pub high_water: HighWaterMark,
    /// This is set when an object could not be read, since others may be lost too.
    has_failed: AtomicBool,
}

impl Objects {
    pub async fn open(jetstream: &Context, num_replicas: usize) -> Result<Self, Error> {
        let get_or_create = || async {
            if let Ok(bucket) = jetstream.get_object_store(BUCKET).await {
                return Ok(bucket);
            }
            let config = Config {
                bucket: BUCKET.to_owned(),
                num_replicas,
                ..Default::default()
            };
            jetstream
                .create_object_store(config)
                .await
                .map_err(Error::unavailable)
        };
        Ok(Self {
            bucket: with_retry(get_or_create).await?,
            stream: jetstream
                .get_stream_no_info(OBJECT_STREAM)
                .await
                .map_err(Error::unavailable)?,
            high_water: HighWaterMark::default(),
            has_failed: AtomicBool::new(false),
        })
    }

    /// Stores `content` under a new random name, and returns the name.
    pub async fn put(&self, content: &[u8]) -> Result<String, Error> {
        let name = format!("{:032x}", fastrand::u128(..));
        let put = || async {
            let stored = self.bucket.put(name.as_str(), &mut &*content).await;
            stored.map_err(Error::unavailable)?;
            self.last_sequence().await
        };
        self.high_water.raise(with_retry(put).await?);
        Ok(name)
    }

    pub async fn get(&self, name: &str) -> Result<Vec<u8>, Error> {
        let content = with_retry(|| self.try_read(name)).await?;
        content.ok_or_else(|| {
            self.has_failed.store(true, Ordering::Relaxed);
            Error::Damaged(format!(
                "the object {name} is gone from {BUCKET}, whole or in part"
            ))
        })
    }

    /// Makes one try of a read. Returns `None` if the object is missing, in whole or in part.
    pub async fn try_read(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let mut object = match self.bucket.get(name).await {
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
            object => object.map_err(Error::unavailable)?,
        };
        let mut content = Vec::new();
        match tokio::time::timeout(RETRY_TIMEOUT, object.read_to_end(&mut content)).await {
            Ok(Ok(_)) => Ok(Some(content)),
            Ok(Err(error)) if error.kind() == ErrorKind::InvalidData => Ok(None),
            Ok(Err(error)) => Err(Error::unavailable(error)),
            // A read hangs if the object has no chunk left, but also if the server is slow. The stream tells which.
            Err(elapsed) => {
                let chunks = format!("$O.{BUCKET}.C.{}", object.info().nuid);
                match self.stream.get_last_raw_message_by_subject(&chunks).await {
                    Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => {
                        Ok(None)
                    }
                    _ => Err(Error::unavailable(elapsed)),
                }
            }
        }
    }

    pub async fn delete(&self, name: &str) {
        self.bucket.delete(name).await.ok();
    }

    pub async fn last_sequence(&self) -> Result<u64, Error> {
        let info = self.stream.get_info().await.map_err(Error::unavailable)?;
        Ok(info.state.last_sequence)
    }

    /// Returns whether a read has failed since the last call.
    pub fn take_failure(&self) -> bool {
        self.has_failed.swap(false, Ordering::Relaxed)
    }
}
