//! Parses the durations in the configuration, such as `"30s"`.

use std::time::Duration;

use serde::Deserializer;
use serde::de::Error as _;

pub const DAY: Duration = Duration::from_secs(24 * 3600);

const MAX_DURATION: Duration = DAY.saturating_mul(365);

/// Parses a timeout or an interval, which makes no sense as zero. Use it with `#[serde(deserialize_with)]`.
pub fn positive_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match humantime_serde::deserialize::<Duration, _>(input) {
        Ok(duration) if !duration.is_zero() && duration <= MAX_DURATION => Ok(duration),
        _ => Err(D::Error::custom(
            "write a time above zero and under a year, such as \"30s\" or \"2h\"",
        )),
    }
}
