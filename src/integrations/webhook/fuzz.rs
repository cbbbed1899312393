//! Checks that neither signature scheme accepts a forged request.

use ratchetd_core::event::Timestamp;
use serde_json::json;

use super::scheme::Scheme;
use crate::integrations::fuzz::{SECRET, fuzz_forged_webhooks};

#[test]
fn webhook_signatures() {
    fuzz_forged_webhooks(|headers, body| {
        for header in [None, Some("webhook-signature")] {
            let settings =
                serde_json::from_value(json!({ "secret": SECRET, "header": header })).unwrap();
            let scheme = Scheme::new(&settings).unwrap();
            assert!(
                scheme
                    .verify(&headers, body.clone(), Timestamp::UNIX_EPOCH)
                    .is_err()
            );
        }
    });
}
