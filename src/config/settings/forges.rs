//! Which forges the main configuration has, whatever their tables hold.

use ratchetd_core::event::{RepoPattern, Service};

use super::{Gitea, Github, Secret, Settings};
use crate::config::read::Validator;

impl Settings {
    /// Whether `forge` has a table.
    pub fn has_forge(&self, forge: Service) -> bool {
        self.forges().any(|(configured, _)| configured == forge)
    }

    /// Whether `forge` has a table that says how its events arrive.
    pub fn gets_events_from(&self, forge: Service) -> bool {
        self.forges()
            .any(|(configured, gets_events)| configured == forge && gets_events)
    }

    /// Gives `pattern` its forge: the one that it names, or the only one that is configured, or else `agent_forge`.
    ///
    /// Nothing is guessed, because adding a second forge would then move the name to somebody else's repository.
    pub(in crate::config) fn resolve_forge(
        &self,
        key: &str,
        pattern: &RepoPattern,
        agent_forge: Option<Service>,
        validator: &mut Validator<'_>,
    ) -> RepoPattern {
        let configured: Vec<Service> = self.forges().map(|(forge, _)| forge).collect();
        let forge = match configured[..] {
            [] => Some(Service::DEFAULT_FORGE),
            [only] => Some(only),
            _ => agent_forge,
        };
        if forge.is_none() && !pattern.names_forge() {
            let name = pattern.written();
            let message = format!(
                "`{name}` could be on either forge; write \"github:{name}\" or \"gitea:{name}\""
            );
            validator.reject(key, message);
        }
        pattern.or_on(forge.unwrap_or(Service::DEFAULT_FORGE))
    }

    /// Lists the key of each forge whose commits are signed.
    pub fn signing_keys(&self) -> impl Iterator<Item = (Service, &Secret)> {
        let github = self
            .github
            .as_ref()
            .and_then(|table| table.signing_key.as_ref());
        let gitea = self
            .gitea
            .as_ref()
            .and_then(|table| table.signing_key.as_ref());
        let keys = [(Service::GITHUB, github), (Service::GITEA, gitea)];
        keys.into_iter()
            .filter_map(|(forge, key)| Some((forge, key?)))
    }

    /// Lists each forge that has a table, and whether its events arrive.
    fn forges(&self) -> impl Iterator<Item = (Service, bool)> {
        let tables = [
            (
                Service::GITHUB,
                self.github.as_ref().map(Github::gets_events),
            ),
            (Service::GITEA, self.gitea.as_ref().map(Gitea::gets_events)),
        ];
        tables
            .into_iter()
            .filter_map(|(forge, gets_events)| Some((forge, gets_events?)))
    }
}
