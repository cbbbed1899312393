//! Fuzzes the redaction and the truncation of output.

use futures_util::FutureExt;
use ratchetd_core::redact::Redactor;
use ratchetd_fuzzing::fuzz;
use tokio::io::AsyncReadExt;

use super::capture::Capture;

const SECRET: &str = "hunter2-hunter2";
const SEEDS: [&str; 3] = [
    "ok é\r\nkey hunter2-hunter2 and password=pw1&b=2\n",
    "Authorization: Bearer 0123456789abcdef\n\"api_key\": \"0123456789abcdefgh\" xoxb-0123456789ab",
    "-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\n",
];

#[test]
fn redaction() {
    fuzz(&SEEDS, |input| {
        let redactor = Redactor::new([SECRET.into()], Vec::new());
        let text = String::from_utf8_lossy(input);
        assert!(!redactor.mask(&text).contains(SECRET));
        let shown = redactor.redact(&format!(
            "{text} {SECRET}\n. ghp_0123456789abcdefghij\n{text}"
        ));
        assert!(
            !shown.contains(SECRET) && !shown.contains("0123456789abcdefghij\n")
                || text.contains("ghij"),
            "{shown}"
        );
    });
}

/// The first byte says how often the rest is written, and the second where the pipe breaks it.
#[test]
fn truncation() {
    fuzz(&SEEDS, |input| {
        let [times, at, text @ ..] = input else {
            return;
        };
        let redactor = Redactor::new([SECRET.into()], Vec::new());
        let output = text.repeat((*times).into());
        let shown = |at: usize| {
            let mut capture = Capture::new(&redactor, false);
            let (first, second) = output.split_at(at);
            capture.read(first.chain(second)).now_or_never().unwrap();
            capture.finish()
        };
        let whole = shown(0);
        assert!(whole.len() < 16_100 && !whole.contains(SECRET));
        assert_eq!(shown(output.len() * usize::from(*at) / 255), whole);
    });
}
