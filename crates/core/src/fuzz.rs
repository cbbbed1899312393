//! Fuzz targets for what people type in a thread, and for what is posted there.

use ratchetd_fuzzing::fuzz;

use crate::command::{self, Goal, MAX_GOAL_CRITERIA, ThreadCommand};
use crate::{markdown, markup};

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

#[test]
fn model_markup() {
    use markup::tests::{ANSWERS, REASONING, tools, written_calls};

    let texts = REASONING.iter().chain(ANSWERS).map(|text| text.to_string());
    let seeds: Vec<String> = texts.chain(written_calls()).collect();
    let tools = tools();
    fuzz(&seeds, move |input| {
        let text = String::from_utf8_lossy(input);
        let separated = markup::separate(&text, &tools);
        assert!(separated.answer.len() <= text.len());
        assert!(separated.calls.iter().all(|call| call.id.is_none()));

        let after_reasoning = markup::separate(&format!("<think>☃</think>\n{text}"), &tools);
        assert!(text.contains('☃') || !after_reasoning.answer.contains('☃'));

        if !text.contains("~~~") {
            let example = format!("An example:\n~~~\n{text}\n~~~");
            let separated = markup::separate(&example, &tools);
            assert_eq!((separated.answer, separated.calls), (example, Vec::new()));
        }
    });
}
