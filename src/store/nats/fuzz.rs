//! Checks that no stored bytes can make the reader of a journal record panic.

use ratchetd_core::event::Timestamp;
use ratchetd_core::run::{Head, Record};
use ratchetd_fuzzing::fuzz;
use serde_json::json;

use super::parse;
use crate::store::Error;

#[test]
fn journal_records() {
    let head = Head {
        holder: Some(1),
        claims: 1,
        admitted: vec![Timestamp::UNIX_EPOCH],
        ..Head::default()
    };
    let seed = json!({ "v": 1, "data": Record { head, ..Record::default() } });
    fuzz(&[seed.to_string()], |input| {
        match parse::<Record>("j.0.a", input) {
            Ok(Record { mut head, .. }) => {
                let again = json!({ "v": 1, "data": head }).to_string();
                assert_eq!(parse::<Head>("j.0.a", again.as_bytes()).unwrap(), head);
                head.claim(1);

                head.release(2);
                assert_eq!(head.holder, None);
            }
            Err(error) => assert!(matches!(
                error,
                Error::Damaged(_) | Error::NewerFormat { .. }
            )),
        }
    });
}
