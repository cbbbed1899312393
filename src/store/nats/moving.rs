//! Moves what is still needed from the start of a stream to its end, so that a purge can take what lay behind it.
//!
//! A move is one compare-and-set on the same subject, after which the originals are of no use to any reader. So a
//! crash leaves either the originals alone or both. A subject whose every value matters moves as a **bundle**: one
//! message that holds them all, which [`JsonStream::all`] unpacks and which otherwise reads as its last value.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::format::{parse, serialize_as};
use super::stream::{JsonStream, RawMessage, Stored};
use crate::store::Error;

/// Holds the time at which a moved value was first stored.
pub(super) const FIRST_STORED_HEADER: &str = "Ratchetd-First-Stored";
/// Marks a bundle.
pub(super) const BUNDLE_HEADER: &str = "Ratchetd-Bundle";
/// This is the first format version that has bundles, so an older build refuses one by name.
const BUNDLE_FORMAT: u32 = 2;
/// A bundle is read whole for its last value, until the subject has a newer one.
const MAX_BUNDLE_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Bundled {
    sequence: u64,
    /// The value as it was stored, in Base64.
    content: String,
}

pub enum Bundling {
    /// The message at this sequence stands for all the earlier ones of its subject.
    Done(u64),
    TooLarge,
}

impl JsonStream {
    /// Copies `last`, the last message of its subject, to the end of the stream.
    pub async fn move_value(&self, last: &RawMessage) -> Result<(), Error> {
        let json = self.content_of(last).await?;
        self.append_copy(last, json, false).await?;
        Ok(())
    }

    /// Copies every value of a subject, whose last message is `last`, to the end of the stream. Nothing is written
    /// if the subject has a bundle past sequence `after` already.
    pub async fn move_history(&self, last: &RawMessage, after: u64) -> Result<Bundling, Error> {
        let mut values = Vec::new();
        let mut bytes = 0;
        let mut reader = self.reader(last.subject());
        while let Some(message) = reader.next().await? {
            let sequence = message.sequence();
            if message.is_bundle() && sequence > after {
                return Ok(Bundling::Done(sequence));
            }
            // A backup copies objects last. If this one were removed meanwhile, the backup would hold a damaged journal.
            if message.object_name().is_some() {
                return Ok(Bundling::TooLarge);
            }
            let value = self.content_of(&message).await?;
            bytes += value.len();
            if bytes > MAX_BUNDLE_BYTES {
                return Ok(Bundling::TooLarge);
            }
            if message.is_bundle() {
                values = unpack(&message, &value, 0)?;
            } else {
                values.push(Stored { sequence, value });
            }
        }
        if values.last().map(|stored| stored.sequence) != Some(last.sequence()) {
            return Err(Error::Conflict);
        }
        let bundle = Vec::from_iter(values.into_iter().map(|stored| Bundled {
            sequence: stored.sequence,
            content: STANDARD.encode(stored.value),
        }));
        let json = serialize_as(BUNDLE_FORMAT, &bundle)?;
        let sequence = self.append_copy(last, json, true).await?;
        Ok(Bundling::Done(sequence))
    }

    async fn append_copy(
        &self,
        last: &RawMessage,
        json: Vec<u8>,
        is_bundle: bool,
    ) -> Result<u64, Error> {
        let (mut headers, payload) = self.encode_json(json).await?;
        headers.insert(FIRST_STORED_HEADER, last.stored_at().to_rfc3339());
        if is_bundle {
            headers.insert(BUNDLE_HEADER, "all");
        }
        self.append_encoded(last.subject(), last.sequence(), &headers, &payload)
            .await
    }
}

/// Returns the values in `bundle`, whose content is `json`, that were first stored past sequence `after`.
///
/// The last one takes the bundle's own sequence, since that is what the subject's next append follows.
pub(super) fn unpack(
    bundle: &RawMessage,
    json: &[u8],
    after: u64,
) -> Result<Vec<Stored<Vec<u8>>>, Error> {
    let mut values = Vec::new();
    for bundled in parse::<Vec<Bundled>>(bundle.subject(), json)? {
        if bundled.sequence > after {
            values.push(Stored {
                sequence: bundled.sequence,
                value: bundled.decode(bundle.subject())?,
            });
        }
    }
    if let Some(last) = values.last_mut() {
        last.sequence = bundle.sequence();
    }
    Ok(values)
}

/// Returns the last value in the bundle whose content is `json`.
pub(super) fn last_in_bundle(subject: &str, json: &[u8]) -> Result<Vec<u8>, Error> {
    match parse::<Vec<Bundled>>(subject, json)?.last() {
        Some(last) => last.decode(subject),
        None => Err(Error::Damaged(format!("{subject} has an empty bundle"))),
    }
}

impl Bundled {
    fn decode(&self, subject: &str) -> Result<Vec<u8>, Error> {
        let decoded = STANDARD.decode(&self.content);
        decoded.map_err(|error| Error::Damaged(format!("{subject}: {error}")))
    }
}
