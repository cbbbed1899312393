//! Parsers for `#[serde(deserialize_with)]`, for values whose types are not ours and so cannot validate themselves.

use std::net::SocketAddr;
use std::time::Duration;

use chrono_tz::Tz;
use ratchetd_core::harness::{DAY, positive_duration};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

pub fn optional_duration<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    positive_duration(input).map(Some)
}

/// Parses a setting that is either a table or a shorthand, which `expand` turns into the table.
pub fn shorthand_or_table<'de, D, Shorthand, T>(
    input: D,
    expand: impl FnOnce(Shorthand) -> Result<T, D::Error>,
) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    Shorthand: DeserializeOwned,
    T: DeserializeOwned,
{
    let convert_error = |error: toml::de::Error| D::Error::custom(error.message());
    match toml::Value::deserialize(input)? {
        table @ toml::Value::Table(_) => T::deserialize(table).map_err(convert_error),
        shorthand => expand(Shorthand::deserialize(shorthand).map_err(convert_error)?),
    }
}

/// Parses a duration that may be longer than the year that `positive_duration` allows.
pub fn long_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match humantime_serde::deserialize::<Duration, _>(input) {
        Ok(time) if !time.is_zero() && time <= 100 * 366 * DAY => Ok(time),
        _ => Err(D::Error::custom(
            "write a time from \"1s\" to \"100y\", such as \"90d\"",
        )),
    }
}

pub fn timezone<'de, D: Deserializer<'de>>(input: D) -> Result<Tz, D::Error> {
    let name = String::deserialize(input)?;
    Tz::from_str_insensitive(name.trim()).map_err(|_| {
        D::Error::custom(format!(
            "unknown zone {name:?}; use an IANA name, such as \"Europe/Berlin\""
        ))
    })
}

pub fn optional_timezone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Tz>, D::Error> {
    timezone(input).map(Some)
}

pub fn socket_address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    // A bare port number is not a string, and gets the same advice as any other mistake.
    let text = String::deserialize(input).unwrap_or_default();
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address
        .map_err(|_| D::Error::custom("write an IP address and a port, such as \"127.0.0.1:8080\""))
}

pub fn optional_socket_address<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<SocketAddr>, D::Error> {
    socket_address(input).map(Some)
}
