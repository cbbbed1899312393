//! Reads a length of time, such as `"30s"`.

use std::time::Duration;

use serde::Deserializer;
use serde::de::Error as _;

pub const DAY: Duration = Duration::from_secs(24 * 3600);

/// For a time that would make no sense as zero.
pub fn positive_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match humantime_serde::deserialize::<Duration, _>(input) {
        Ok(time) if !time.is_zero() && time <= 365 * DAY => Ok(time),
        _ => Err(D::Error::custom(
            "write a time above zero and under a year, such as \"30s\" or \"2h\"",
        )),
    }
}
