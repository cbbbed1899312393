//! Holds an agent's settings against the main configuration.

use std::collections::BTreeMap;
use std::fmt::Display;

use ratchetd_core::harness::Template;
use ratchetd_core::text::suggest;

use super::{Problems, Settings, Source};

/// Notes problems under one table of a file.
pub(super) struct Checker<'a> {
    pub source: &'a Source,
    pub settings: &'a Settings,
    problems: &'a mut Problems,
    /// With its final dot.
    table: String,
}

impl<'a> Checker<'a> {
    pub fn new(source: &'a Source, settings: &'a Settings, problems: &'a mut Problems) -> Self {
        Self {
            source,
            settings,
            problems,
            table: String::new(),
        }
    }

    pub fn each<T>(
        &mut self,
        list: &str,
        items: &mut [T],
        mut check: impl FnMut(&mut T, &mut Self),
    ) {
        for (index, item) in items.iter_mut().enumerate() {
            self.table = format!("{list}[{index}].");
            check(item, self);
        }
        self.table.clear();
    }

    pub fn refuse(&mut self, key: &str, why: impl Display) {
        self.problems
            .push(self.source.problem(&format!("{}{key}", self.table), why));
    }

    pub fn require(&mut self, holds: bool, key: &str, why: &str) {
        if !holds {
            self.refuse(key, why);
        }
    }

    pub fn accept(&mut self, key: &str, result: Result<(), impl Display>) {
        result.unwrap_or_else(|why| self.refuse(key, why));
    }

    pub fn require_slack(&mut self, key: &str) {
        self.require(
            self.settings.slack.is_some(),
            key,
            "needs a [slack] table in the main configuration",
        );
    }

    /// The entry of one of the main configuration's tables that `key` names.
    pub fn look_up<'t, T>(
        &mut self,
        key: &str,
        (heading, table): (&str, &'t BTreeMap<String, T>),
        name: &str,
    ) -> Option<&'t T> {
        if !table.contains_key(name) {
            self.refuse(
                key,
                format!(
                    "there is no [{heading}.{name}]; {}",
                    suggest(name, table.keys().map(String::as_str))
                ),
            );
        }
        table.get(name)
    }

    pub fn secrets<'t>(&mut self, key: &str, names: impl IntoIterator<Item = &'t String>) {
        let secrets = &self.settings.secrets;
        for name in names
            .into_iter()
            .filter(|name| !secrets.contains_key(*name))
        {
            self.refuse(
                key,
                format!(
                    "{name} is not under [secrets]; {}",
                    suggest(name, secrets.keys().map(String::as_str))
                ),
            );
        }
    }

    pub fn template<'t>(
        &mut self,
        key: &str,
        template: impl IntoIterator<Item = &'t Template>,
        names: &[&str],
    ) {
        template
            .into_iter()
            .for_each(|template| self.accept(key, template.check(names)));
    }

    pub fn none_blank<'t>(&mut self, key: &str, texts: impl IntoIterator<Item = &'t String>) {
        self.require(
            texts.into_iter().all(|text| !text.trim().is_empty()),
            key,
            "has empty text; fill it in or remove it",
        );
    }
}
