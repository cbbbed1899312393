//! A query's parameters. An unknown one is refused, so that a misspelt filter is not taken for no filter.

use std::collections::HashMap;

use serde::Deserialize;

/// One that is empty is taken as absent, as a form sends it.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Parameters(HashMap<String, String>);

impl Parameters {
    pub fn read<T, E: ToString>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> anyhow::Result<Option<T>> {
        let given = self.0.remove(name).filter(|text| !text.trim().is_empty());
        given
            .map(|text| {
                parse(text.trim()).map_err(|why| anyhow::anyhow!("{name}: {}", why.to_string()))
            })
            .transpose()
    }

    pub fn count(&mut self, name: &str, usual: u64, most: u64) -> anyhow::Result<u64> {
        let parse = |text: &str| {
            text.parse()
                .ok()
                .filter(|count| (1..=most).contains(count))
                .ok_or(format!("write a number from 1 to {most}"))
        };
        Ok(self.read(name, parse)?.unwrap_or(usual))
    }

    pub fn finish(self) -> anyhow::Result<()> {
        self.0.keys().next().map_or(Ok(()), |name| {
            anyhow::bail!("there is no parameter {name:?}; /api/openapi.json lists them")
        })
    }
}
