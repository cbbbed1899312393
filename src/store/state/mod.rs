//! The STATE stream as a typed key-value store, for everything that belongs to no one thread.
//!
//! Each kind of key is a type in [`keys`], which gives its subject, the type of its value and its retention.

pub mod keys;
mod kind;
mod values;

use std::collections::BTreeMap;

pub use kind::{Key, Retention};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use values::{
    CensusRecord, Damage, Job, ModelUsage, Permit, Restored, Session, StreamCount, SweepLease,
};

use super::Error;
use super::nats::{JsonStream, Stored};

#[derive(Clone, Copy)]
pub struct State<'a> {
    pub(super) stream: &'a JsonStream,
}

impl State<'_> {
    pub async fn get<K: Key<Value: DeserializeOwned>>(
        self,
        key: &K,
    ) -> Result<Option<K::Value>, Error> {
        let stored = self.get_stored(key).await?;
        Ok(stored.map(|stored| stored.value))
    }

    pub async fn get_or_default<K: Key<Value: DeserializeOwned + Default>>(
        self,
        key: &K,
    ) -> Result<K::Value, Error> {
        Ok(self.get(key).await?.unwrap_or_default())
    }

    /// Returns the value with the sequence that [`Self::compare_and_set`] needs.
    pub async fn get_stored<K: Key<Value: DeserializeOwned>>(
        self,
        key: &K,
    ) -> Result<Option<Stored<K::Value>>, Error> {
        self.stream.last(&key.subject()).await
    }

    /// Returns the sequence of the key's value, or 0 if it has none.
    pub async fn sequence(self, key: &impl Key) -> Result<u64, Error> {
        self.stream.last_sequence(&key.subject()).await
    }

    pub async fn contains(self, key: &impl Key) -> Result<bool, Error> {
        self.stream.contains(&key.subject()).await
    }

    /// Returns the current value of each key of one kind whose first tokens are `prefix`, in the order of their
    /// subjects.
    pub async fn list<K: Key<Value: DeserializeOwned>>(
        self,
        prefix: &[&str],
    ) -> Result<Vec<K::Value>, Error> {
        let subjects = K::KIND.subjects(prefix);
        let mut latest = BTreeMap::new();
        let mut reader = self.stream.reader(&subjects);
        while let Some(message) = reader.next().await? {
            let value = self.stream.decode(&message).await?;
            latest.insert(message.subject().to_owned(), value);
        }
        Ok(latest.into_values().collect())
    }

    /// Returns every stored value of the keys of one kind whose first tokens are `prefix`, oldest first.
    pub async fn history<K: Key<Value: DeserializeOwned>>(
        self,
        prefix: &[&str],
    ) -> Result<Vec<K::Value>, Error> {
        self.stream.values(&K::KIND.subjects(prefix)).await
    }

    /// Stores `value` unless the key has one. Returns whether this call stored it.
    pub async fn write_once<K: Key<Value: Serialize>>(
        self,
        key: &K,
        value: &K::Value,
    ) -> Result<bool, Error> {
        self.stream.write_once(&key.subject(), value).await
    }

    /// Stores `value` if the key's sequence is still `after`. Returns the new sequence, or [`Error::Conflict`].
    pub async fn compare_and_set<K: Key<Value: Serialize>>(
        self,
        key: &K,
        after: u64,
        value: &K::Value,
    ) -> Result<u64, Error> {
        self.stream.append(&key.subject(), after, value).await
    }

    /// Stores `value`, unless the key has that value already.
    pub async fn set<K>(self, key: &K, value: &K::Value) -> Result<(), Error>
    where
        K: Key<Value: Clone + PartialEq + Serialize + DeserializeOwned>,
    {
        self.update(key, |current| {
            (current != Some(value)).then(|| value.clone())
        })
        .await?;
        Ok(())
    }

    /// Stores `value` unless the key has one, and returns the value that the key has now.
    pub async fn get_or_insert<K>(self, key: &K, value: K::Value) -> Result<K::Value, Error>
    where
        K: Key<Value: Clone + Serialize + DeserializeOwned>,
    {
        let existing = self
            .update(key, |current| current.is_none().then(|| value.clone()))
            .await?;
        Ok(existing.unwrap_or(value))
    }

    /// Changes the value in place, starting from the default if there is none. It always writes.
    pub async fn modify<K>(self, key: &K, change: impl Fn(&mut K::Value)) -> Result<(), Error>
    where
        K: Key<Value: Clone + Default + Serialize + DeserializeOwned>,
    {
        self.update(key, |current| {
            let mut value = current.cloned().unwrap_or_default();
            change(&mut value);
            Some(value)
        })
        .await?;
        Ok(())
    }

    /// Stores what `change` makes of the current value, or nothing if it returns `None`. Returns the value that
    /// `change` was last given. After a conflict with another writer, `change` is called again.
    pub async fn update<K: Key<Value: Serialize + DeserializeOwned>>(
        self,
        key: &K,
        change: impl Fn(Option<&K::Value>) -> Option<K::Value>,
    ) -> Result<Option<K::Value>, Error> {
        loop {
            let stored = self.get_stored(key).await?;
            let after = stored.as_ref().map_or(0, |stored| stored.sequence);
            let current = stored.map(|stored| stored.value);
            let Some(changed) = change(current.as_ref()) else {
                return Ok(current);
            };
            match self.compare_and_set(key, after, &changed).await {
                Ok(_) => return Ok(current),
                Err(Error::Conflict) => {}
                Err(error) => return Err(error),
            }
        }
    }
}
