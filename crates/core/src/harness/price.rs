//! What a model's tokens cost.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::conversation::Usage;

/// Every vendor that reports writes to its cache charges this much more for them than for other input.
const CACHE_WRITE_FACTOR: f64 = 1.25;

/// Prices in dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    output: f64,
    /// The prices of a call whose input is long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    long_context: Option<LongContextPrice>,
}

/// Prices for the whole of a call that has more than `above_tokens` of input, cached or not.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LongContextPrice {
    above_tokens: u64,
    input: f64,
    cached_input: Option<f64>,
    cache_write: Option<f64>,
    output: f64,
}

impl LongContextPrice {
    fn price(self) -> Price {
        Price::new(self.input, self.cached_input, self.cache_write, self.output)
    }
}

impl Price {
    pub fn new(
        input: f64,
        cached_input: Option<f64>,
        cache_write: Option<f64>,
        output: f64,
    ) -> Self {
        Self {
            input,
            cached_input,
            cache_write,
            output,
            long_context: None,
        }
    }

    /// Returns these prices, with `higher` in their place for a call that has more than `above_tokens` of input.
    pub fn with_long_context(self, above_tokens: u64, higher: Self) -> Self {
        let long_context = LongContextPrice {
            above_tokens,
            input: higher.input,
            cached_input: higher.cached_input,
            cache_write: higher.cache_write,
            output: higher.output,
        };
        Self {
            long_context: Some(long_context),
            ..self
        }
    }

    pub fn is_valid(&self) -> bool {
        if self
            .long_context
            .is_some_and(|long| !long.price().is_valid())
        {
            return false;
        }
        let prices = [
            Some(self.input),
            self.cached_input,
            self.cache_write,
            Some(self.output),
        ];
        prices
            .into_iter()
            .flatten()
            .all(|price| price.is_finite() && price >= 0.0)
    }

    /// Returns the cost of one call in dollars. A cache price that is not set follows from the price of input.
    pub fn of(&self, usage: &Usage) -> f64 {
        let all_input = usage
            .input
            .saturating_add(usage.cached_input)
            .saturating_add(usage.cache_write);
        if let Some(long) = self.long_context
            && all_input > long.above_tokens
        {
            return long.price().of(usage);
        }
        let charges = [
            (usage.input, self.input),
            (usage.cached_input, self.cached_input.unwrap_or(self.input)),
            (
                usage.cache_write,
                self.cache_write.unwrap_or(self.input * CACHE_WRITE_FACTOR),
            ),
            (usage.output, self.output),
        ];
        charges
            .into_iter()
            .map(|(tokens, price)| tokens as f64 * price)
            .sum::<f64>()
            / 1e6
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "${} in and ${} out per million tokens",
            self.input, self.output
        )?;
        match self.long_context {
            Some(long) => write!(
                f,
                " (${} and ${} above {} of input)",
                long.input, long.output, long.above_tokens
            ),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_call_costs_more_in_all_its_tokens_and_cached_ones_make_it_long() {
        let higher = Price::new(4.0, Some(2.0), None, 20.0);
        let price = Price::new(2.0, Some(1.0), None, 10.0).with_long_context(2_000_000, higher);
        let cost = |cached_input| {
            price.of(&Usage {
                input: 1_000_000,
                cached_input,
                output: 1_000_000,
                ..Usage::default()
            })
        };
        assert_eq!(cost(1_000_000), 2.0 + 1.0 + 10.0);
        assert_eq!(cost(2_000_000), 4.0 + 4.0 + 20.0);
    }

    #[test]
    fn a_price_without_a_threshold_is_stored_as_it_always_was() {
        let stored = r#"{"input":3.0,"cached_input":null,"cache_write":null,"output":15.0}"#;
        let price: Price = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&price).unwrap(), stored);
    }
}
