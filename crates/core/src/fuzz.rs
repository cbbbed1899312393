//! Fuzz targets for what people type in a thread, and for what is posted there.

use ratchetd_fuzzing::fuzz;

use crate::command::{self, Goal, MAX_GOAL_CRITERIA, ThreadCommand};
use crate::markdown;

#[test]
fn chat_commands() {
    let seeds = [
        "/ratchet *Stop*",
        "approve: 0123456789abcdef-1 go on",
        "Reject: use staging",
        "/goal the page is right",
        "/rubric Fix it.\r\n1. One\n2) Two\n• Three\n* [x] Four",
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let parsed = ThreadCommand::parse(&text);
        let goal = Goal::parse(&text);
        assert!(parsed.is_none() || goal.is_none());
        assert_eq!(ThreadCommand::parse(&format!(" {text}\r\n")), parsed);
        assert_eq!(
            command::parse_yes_or_no(&format!(" {text}\r\n")),
            command::parse_yes_or_no(&text)
        );
        if let Some(Goal::Set { criteria, .. }) = goal {
            assert!(
                (1..=MAX_GOAL_CRITERIA).contains(&criteria.len())
                    && !criteria.contains(&String::new())
            );
        }
    });
}

#[test]
fn replies() {
    const LIMIT: usize = 500;
    let seeds = [
        "@channel <!here|here> <@U1> `<!channel>` &#64;ann https://example.com/@a ann@example.com\n\n"
            .repeat(3),
        format!(
            "1. ```sh\n{}   ```\n> ~~~\n> é\n> ~~~\n\n````\n{}",
            "   make <@U1>\n".repeat(12),
            "é ".repeat(60)
        ),
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let parts = markdown::postable(&text, LIMIT);
        for part in &parts {
            assert!(
                !["<!channel>", "<!here>", "<!everyone>", "<@U"]
                    .iter()
                    .any(|call| part.contains(call)),
                "{part}"
            );
            assert!(part.len() <= 2 * LIMIT, "{part}");
        }
        assert!(parts.concat().matches('é').count() >= text.matches('é').count());
    });
}
