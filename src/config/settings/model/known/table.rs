//! Reads `table.tsv`. Only the rows that are asked for are parsed, so that a command starts quickly.

use std::num::NonZeroU32;

use ratchetd_core::conversation::Usage;
use ratchetd_core::harness::Price;

const TABLE: &str = include_str!("table.tsv");

pub struct Entry {
    pub provider: &'static str,
    /// It is empty in the entry that holds wherever no other does.
    pub region: &'static str,
    pub name: &'static str,
    /// The most input that a request may have.
    pub input_tokens: Option<NonZeroU32>,
    pub output_tokens: Option<NonZeroU32>,
    pub images: Option<bool>,
    pub price: Option<Price>,
}

impl Entry {
    /// Returns the dollars for a million tokens of output, or zero if that is not known.
    pub(super) fn output_price(&self) -> f64 {
        let usage = Usage {
            output: 1_000_000,
            ..Usage::default()
        };
        self.price.map_or(0.0, |price| price.of(&usage))
    }
}

/// Returns the entries of `provider` whose names are wanted.
pub fn entries(provider: &str, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Entry> {
    TABLE
        .lines()
        .filter(move |row| row.starts_with(provider))
        .filter(move |row| row.split('\t').nth(2).is_some_and(&is_wanted))
        .map(parse)
}

fn parse(row: &'static str) -> Entry {
    let mut cells = row.split('\t');
    // A row ends at its last known cell.
    let mut next = || cells.next().unwrap_or_default();
    let (provider, region, name) = (next(), next(), next());
    let input_tokens = next().parse().ok();
    let output_tokens = next().parse().ok();
    let images = match next() {
        "yes" => Some(true),
        "no" => Some(false),
        _ => None,
    };
    let mut price = parse_price([next(), next(), next(), next()]);
    if let Ok(above_tokens) = next().parse()
        && let Some(higher) = parse_price([next(), next(), next(), next()])
    {
        price = price.map(|usual| usual.with_long_context(above_tokens, higher));
    }
    Entry {
        provider,
        region,
        name,
        input_tokens,
        output_tokens,
        images,
        price,
    }
}

fn parse_price(cells: [&str; 4]) -> Option<Price> {
    let [input, cached_input, cache_write, output] = cells.map(|cell| cell.parse().ok());
    Some(Price::new(input?, cached_input, cache_write, output?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_known_cell_is_lost_in_parsing() {
        for row in TABLE.lines().filter(|row| !row.starts_with('#')) {
            let entry = parse(row);
            let has_cell = |index| {
                row.split('\t')
                    .nth(index)
                    .is_some_and(|cell| !cell.is_empty())
            };
            assert_eq!(entry.input_tokens.is_some(), has_cell(3), "{row}");
            assert_eq!(entry.output_tokens.is_some(), has_cell(4), "{row}");
            assert_eq!(entry.images.is_some(), has_cell(5), "{row}");
            let is_priced = entry.price.is_some_and(|price| price.is_valid());
            assert_eq!(is_priced, has_cell(6), "{row}");
            let has_threshold = entry
                .price
                .is_some_and(|price| price.to_string().contains("above"));
            assert_eq!(has_threshold, has_cell(10), "{row}");
        }
    }
}
