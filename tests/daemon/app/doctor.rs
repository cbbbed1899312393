//! `ratchetd doctor`. Checks of one subject, such as mail, are tested with that subject.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{reads, says};
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, World, text};

#[tokio::test]
async fn doctor_gives_each_failure_its_fix() {
    let world = World::new().await;
    world.model.passes_rubric();
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'\n{ON_GITHUB}"
    ));
    world.slack.state().clock_ahead = chrono::TimeDelta::minutes(9);
    world.model.script([says("I cannot.")]);
    let failures = async || {
        let examined = world.cli(&["doctor", "--json"]).await;
        assert_eq!(examined.code, Some(1));
        let findings = examined
            .stdout
            .lines()
            .map(|line| line.parse::<Value>().unwrap());
        findings
            .filter(|finding| finding["ok"] == false)
            .map(|finding| (text(&finding["check"]), text(&finding["detail"])))
            .collect::<Vec<_>>()
    };
    let (names, fixes): (Vec<_>, String) = failures().await.into_iter().unzip();
    assert_eq!(
        names,
        [
            "model main, tools",
            "model main, verdict",
            "slack scopes",
            "slack #team",
            "clock"
        ]
    );
    assert_has!(
        fixes,
        "Turn tool calls on",
        "[judge]",
        "lacks app_mentions:read, files:read",
        "/invite",
        "set-ntp"
    );

    world.model.script([reads("README.md")]);
    world
        .model
        .judges(|_| says(json!({ "sum": { "reason": "It is.", "pass": true } })));
    assert_eq!(failures().await.len(), 3);
    assert!(world.slack.untaken().is_empty());
}
