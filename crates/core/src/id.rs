//! Identifiers. Each is a pure function of what it names, so every daemon derives the same one.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const DIGEST_BYTES: usize = 10;

/// Returns a short hash of `parts`, which is safe in a NATS subject or a file name whatever they hold.
pub fn digest(parts: &[&str]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(&hash.finalize()[..DIGEST_BYTES])
}

/// The suffix of the agent name under which trials run. They have their own threads, totals and budget, and no queue.
pub const TRIAL: &str = "@trial";

/// Defines an ID that is a string, and is stored and shown as one.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id! {
    /// Names what happened, not its delivery: `slack/message/C123/1700000000.000100`.
    EventId
}
text_id! {
    /// The readable key of a conversation: `docs/slack/C123/1700000000.000100`.
    ThreadId
}
text_id! {
    /// Names one agent's work on one event.
    RunId
}
text_id! {
    /// Names one outgoing message. It travels with the message, so that a sender can find it again.
    MessageKey
}
text_id! {
    /// The hash under which a harness is stored.
    HarnessId
}
text_id! {
    /// Names one thing that a run has asked a person: `<run>-q1`.
    QuestionId
}

impl QuestionId {
    pub fn new(run: &RunId, number: u32) -> Self {
        Self(format!("{run}-q{number}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (run, number) = text.trim().split_once("-q")?;
        Some(Self::new(&RunId::parse(run)?, number.parse().ok()?))
    }

    pub fn run(&self) -> RunId {
        RunId(self.0.split('-').next().unwrap_or_default().to_owned())
    }

    /// The key of the message that asks the question.
    pub fn message(&self) -> MessageKey {
        MessageKey(self.0.clone())
    }
}

impl EventId {
    pub fn new(source: &str, kind: &str, key: fmt::Arguments<'_>) -> Self {
        Self(format!("{source}/{kind}/{key}"))
    }

    pub fn is_from(&self, source: &str) -> bool {
        self.0.split('/').next() == Some(source)
    }
}

impl ThreadId {
    pub fn new(agent: &str, source: &str, key: fmt::Arguments<'_>) -> Self {
        Self(format!("{agent}/{source}/{key}"))
    }

    /// Wraps an ID that a person typed. It needs no validation, since only its hash goes into a subject.
    pub fn typed(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn agent(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn key(&self) -> ThreadKey {
        ThreadKey {
            agent: self.agent().to_owned(),
            hash: digest(&[&self.0]),
        }
    }
}

impl RunId {
    pub fn new(agent: &str, event: &EventId) -> Self {
        Self(digest(&[agent, &event.0]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A seed for random choices, so that every daemon makes the same ones for this run.
    pub fn seed(&self) -> u64 {
        let prefix = self.0.get(..16).unwrap_or_default();
        u64::from_str_radix(prefix, 16).unwrap_or_default()
    }

    /// Parses an ID that a person typed. It is strict, because other text could act as a wildcard in a subject.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let bytes = hex::decode(&text).ok()?;
        (bytes.len() == DIGEST_BYTES).then_some(Self(text))
    }
}

impl MessageKey {
    /// The key holds the generation, so that the answer to a retried run is not taken for a duplicate.
    pub fn new(run: &RunId, generation: u32) -> Self {
        Self(format!("{run}-{generation}"))
    }

    /// Derives the key of another message that goes with this one. `suffix` must not end in `r`, which marks a resend.
    pub fn and(&self, suffix: impl fmt::Display) -> Self {
        Self(format!("{self}_{suffix}"))
    }

    /// Derives the key under which a message is sent again after its delivery was given up.
    pub fn again(&self) -> Self {
        Self(format!("{self}r"))
    }

    /// Returns the key that the message had before any resend.
    pub fn original(&self) -> Self {
        Self(self.0.trim_end_matches('r').to_owned())
    }

    /// Derives the key that one post of a message carries. A resend keeps it, so that an earlier copy is found.
    pub fn part(&self, index: usize) -> Self {
        Self(format!("{}-{index}", self.original()))
    }
}

impl HarnessId {
    pub fn of(json: &str) -> Self {
        Self(digest(&[json]))
    }
}

/// A thread as NATS subjects name it: its agent, and the hash of its ID.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadKey {
    pub agent: String,
    pub hash: String,
}

impl ThreadKey {
    /// Reads the key from a subject of the form `<kind>.<agent>.<hash>.…`.
    pub fn in_subject(subject: &str) -> Option<Self> {
        let mut tokens = subject.split('.').skip(1).map(str::to_owned);
        Some(Self {
            agent: tokens.next()?,
            hash: tokens.next()?,
        })
    }
}

impl fmt::Display for ThreadKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.agent, self.hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_do_not_run_together() {
        assert_ne!(digest(&["ab", "c"]), digest(&["a", "bc"]));
    }

    #[test]
    fn a_typed_run_id_is_never_a_wildcard() {
        let id = RunId::new(
            "docs",
            &EventId::new("slack", "message", format_args!("C1/1.0")),
        );
        assert_eq!(
            RunId::parse(&format!(" {} ", id.0.to_uppercase())),
            Some(id)
        );
        for text in ["*", ">", "", "a.b", "0123"] {
            assert_eq!(RunId::parse(text), None);
        }
    }
}
