//! Reads the values that have no type of ours to check them, as a field's `deserialize_with`.

use std::net::SocketAddr;
use std::time::Duration;

use chrono_tz::Tz;
use ratchetd_core::harness::{DAY, positive_duration};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

pub(super) fn optional_duration<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Duration>, D::Error> {
    positive_duration(input).map(Some)
}

/// For a setting that is a table, or a shorter form that `expand` makes one of.
pub(super) fn short_or_table<
    'de,
    D: Deserializer<'de>,
    Short: DeserializeOwned,
    T: DeserializeOwned,
>(
    input: D,
    expand: impl FnOnce(Short) -> Result<T, D::Error>,
) -> Result<T, D::Error> {
    let complain = |error: toml::de::Error| D::Error::custom(error.message());
    match toml::Value::deserialize(input)? {
        table @ toml::Value::Table(_) => T::deserialize(table).map_err(complain),
        short => expand(Short::deserialize(short).map_err(complain)?),
    }
}

pub(super) fn long_duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    match humantime_serde::deserialize::<Duration, _>(input) {
        Ok(time) if !time.is_zero() && time <= 100 * 366 * DAY => Ok(time),
        _ => Err(D::Error::custom(
            "write a time from \"1s\" to \"100y\", such as \"90d\"",
        )),
    }
}

pub(super) fn zone<'de, D: Deserializer<'de>>(input: D) -> Result<Tz, D::Error> {
    let name = String::deserialize(input)?;
    Tz::from_str_insensitive(name.trim()).map_err(|_| {
        D::Error::custom(format!(
            "unknown zone {name:?}; use an IANA name, such as \"Europe/Berlin\""
        ))
    })
}

pub(super) fn optional_zone<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Tz>, D::Error> {
    zone(input).map(Some)
}

pub(super) fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(input).unwrap_or_default();
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address
        .map_err(|_| D::Error::custom("write an IP address and a port, such as \"127.0.0.1:8080\""))
}

pub(super) fn optional_address<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<SocketAddr>, D::Error> {
    address(input).map(Some)
}
