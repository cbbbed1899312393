//! The open incidents, and the daemons that the watchdog expects to hear from. All watchdogs share one value.

use ratchetd_core::run::{Incident, Incidents};

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct IncidentLog<'a> {
    pub(in crate::store) store: &'a Store,
}

impl IncidentLog<'_> {
    /// Returns the sequence to pass to [`Self::replace`], and the incidents.
    pub async fn get(self) -> Result<(u64, Incidents), Error> {
        let stored = self.store.state().get_stored(&keys::Incidents {}).await?;
        let stored = stored.unwrap_or_default();
        Ok((stored.sequence, stored.value))
    }

    /// Returns false if another watchdog has changed them since sequence `after`.
    pub async fn replace(self, after: u64, incidents: &Incidents) -> Result<bool, Error> {
        match self
            .store
            .state()
            .compare_and_set(&keys::Incidents {}, after, incidents)
            .await
        {
            Ok(_) => Ok(true),
            Err(Error::Conflict) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Opens an incident that needs no confirmation, for a watchdog to announce. Opening it again changes nothing.
    pub async fn open(self, incident: &Incident) -> Result<(), Error> {
        let open = |known: Option<&Incidents>| {
            let mut incidents = known.cloned().unwrap_or_default();
            if incidents.open.contains_key(&incident.key) {
                return None;
            }
            incidents
                .open
                .insert(incident.key.clone(), incident.clone());
            incidents.news.push(incident.clone());
            Some(incidents)
        };
        self.store.state().update(&keys::Incidents {}, open).await?;
        Ok(())
    }

    /// Keeps a daemon that stops on purpose from being reported as silent.
    pub async fn forget_daemon(self, daemon: &str) -> Result<(), Error> {
        let forget = |known: Option<&Incidents>| {
            let mut incidents = known?.clone();
            let was_expected = incidents.daemons.remove(daemon);
            was_expected.then_some(incidents)
        };
        self.store
            .state()
            .update(&keys::Incidents {}, forget)
            .await?;
        Ok(())
    }
}
