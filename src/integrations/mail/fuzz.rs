//! Checks that no message can make the parser panic, or add a header to our reply.

use ratchetd_fuzzing::fuzz;

use super::dmarc;
use super::email::Email;

#[test]
fn emails() {
    let seed = "Authentication-Results: mx.example; dmarc=pass (a \"b\") header.from=example.com\r\n\
        From: \"Ann\" <ann@example.com>\r\nSubject: =?utf-8?q?caf=C3=A9?=\r\nDate: Thu, 1 Jan 2026 09:00:00 +0100\r\n\
        Message-ID: <c@example.com>\r\nReferences: <a@example.com>\r\nIn-Reply-To: <b@example.com>\r\n\
        Content-Type: multipart/mixed; boundary=x\r\n\r\n--x\r\nContent-Type: text/html\r\n\r\n<style>p.a{color:#fff}</style><p class=a style='font:1px a'>Hi</p><blockquote><a href=b>c</a>\r\n\
        --x\r\nContent-Disposition: attachment; filename=a.txt\r\n\r\na\r\n--x--\r\n";
    fuzz(&[seed], |input| {
        let email = Email::parse(input, None, false);
        let text = String::from_utf8_lossy(input);
        // These go back out, in the headers of the reply.
        for value in email
            .references
            .iter()
            .chain(&email.id)
            .chain(&email.sender)
            .chain([&email.subject])
        {
            assert!(!value.contains(['\r', '\n']), "{value:?}");
        }
        assert!(
            !dmarc::passes(&text, "mx.example", "example.com")
                || text.to_lowercase().contains("pass")
        );
    });
}
