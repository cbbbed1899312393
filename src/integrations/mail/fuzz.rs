use ratchetd_fuzzing::fuzz;

use super::{Letter, dmarc};

#[test]
fn letters() {
    let seed = "Authentication-Results: mx.example; dmarc=pass (a \"b\") header.from=example.com\r\n\
        From: \"Ann\" <ann@example.com>\r\nSubject: =?utf-8?q?caf=C3=A9?=\r\nDate: Thu, 1 Jan 2026 09:00:00 +0100\r\n\
        Message-ID: <c@example.com>\r\nReferences: <a@example.com>\r\nIn-Reply-To: <b@example.com>\r\n\
        Content-Type: multipart/mixed; boundary=x\r\n\r\n--x\r\nContent-Type: text/html\r\n\r\n<p>Hi</p>\r\n\
        --x\r\nContent-Disposition: attachment; filename=a.txt\r\n\r\na\r\n--x--\r\n";
    fuzz(&[seed], |input| {
        let (letter, text) = (
            Letter::parse(input, None, false),
            String::from_utf8_lossy(input),
        );
        // These go back out, in the headers of the reply.
        for value in letter
            .references
            .iter()
            .chain(&letter.id)
            .chain(&letter.sender)
            .chain([&letter.subject])
        {
            assert!(!value.contains(['\r', '\n']), "{value:?}");
        }
        assert!(
            !dmarc::passes(&text, "mx.example", "example.com")
                || text.to_lowercase().contains("pass")
        );
    });
}
