//! The envelope around every stored value: `{"v": 1, "data": …}`.

use ratchetd_core::run::{FIRST_FORMAT, FORMAT};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::store::Error;

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    #[serde(rename = "v")]
    version: u32,
    data: T,
}

pub fn serialize<T: Serialize>(data: &T) -> Result<Vec<u8>, Error> {
    serialize_as(FIRST_FORMAT, data)
}

/// Serializes a value that a build which knows only formats before `version` must refuse.
pub fn serialize_as<T: Serialize>(version: u32, data: &T) -> Result<Vec<u8>, Error> {
    let envelope = Envelope { version, data };
    serde_json::to_vec(&envelope).map_err(|error| Error::Damaged(error.to_string()))
}

/// Reads a stored value. `subject` is only used in errors.
pub fn parse<T: DeserializeOwned>(subject: &str, json: &[u8]) -> Result<T, Error> {
    let newer_format = |version| Error::NewerFormat {
        subject: subject.to_owned(),
        version,
    };
    match serde_json::from_slice::<Envelope<T>>(json) {
        Ok(envelope) if envelope.version <= FORMAT => Ok(envelope.data),
        Ok(envelope) => Err(newer_format(envelope.version)),
        // Data from a newer release need not parse, and must not be reported as damage.
        Err(error) => match serde_json::from_slice::<Envelope<IgnoredAny>>(json) {
            Ok(envelope) if envelope.version > FORMAT => Err(newer_format(envelope.version)),
            _ => Err(Error::Damaged(format!("{subject}: {error}"))),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_data_is_refused_by_name_whether_or_not_it_parses() {
        assert_eq!(parse::<u32>("j.0.a", br#"{"v":1,"data":7}"#).unwrap(), 7);
        for json in [r#"{"v":99,"data":7}"#, r#"{"v":99,"data":{"new":true}}"#] {
            let error = parse::<u32>("j.0.a", json.as_bytes())
                .unwrap_err()
                .to_string();
            assert_eq!(
                error,
                "j.0.a has format version 99, which is newer than this ratchetd; upgrade it"
            );
        }
    }
}
