//! What a criterion's command showed on a commit that no run had changed. The grader defines the value's type.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Baselines<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Baselines<'_> {
    pub async fn get<T: DeserializeOwned>(self, hash: &str) -> Result<Option<T>, Error> {
        self.store.state().get(&key(hash)).await
    }

    pub async fn set<T>(self, hash: &str, baseline: &T) -> Result<(), Error>
    where
        T: Clone + PartialEq + Serialize + DeserializeOwned,
    {
        self.store.state().set(&key(hash), baseline).await
    }
}

fn key<T>(hash: &str) -> keys::Baseline<'_, T> {
    keys::Baseline {
        hash,
        _value: PhantomData,
    }
}
