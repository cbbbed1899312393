//! Values that must be the same when their work is repeated, such as a model's reply that was paid for, or the choice
//! between retrying and dropping a dead letter. The caller picks the hash and the type, and retention removes them.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct SavedValues<'a> {
    pub(in crate::store) store: &'a Store,
}

impl SavedValues<'_> {
    pub async fn get<T: DeserializeOwned>(self, hash: &str) -> Result<Option<T>, Error> {
        self.store.state().get(&key(hash)).await
    }

    pub async fn set<T>(self, hash: &str, value: &T) -> Result<(), Error>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        self.store.state().set(&key(hash), value).await
    }

    /// Stores `value` unless `hash` has one, and returns the value that it has now.
    pub async fn get_or_insert<T>(self, hash: &str, value: T) -> Result<T, Error>
    where
        T: Clone + Serialize + DeserializeOwned,
    {
        self.store.state().get_or_insert(&key(hash), value).await
    }
}

fn key<T>(hash: &str) -> keys::SavedValue<'_, T> {
    keys::SavedValue {
        hash,
        _value: PhantomData,
    }
}
