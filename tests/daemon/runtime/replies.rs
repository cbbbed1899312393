//! What a reply looks like in Slack and GitHub, and that it arrives once.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, Fault, ON_GITHUB, ON_SLACK, Signal, World, eventually, text, with};

async fn answering(answer: &str) -> World {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    world.model.script([says(answer)]);
    world.start().await;
    world
}

#[tokio::test]
async fn markdown_survives_and_nobody_is_notified() {
    let kept = "## Plan\n\n| a | b |\n|---|---|\n| **1** | 2 |\n\n> quote\n\n```py\n@cache\nif a < b and c & d: ...\n```";
    let world = answering(&format!(
        "{kept}\n<!channel> <@U0MEMBER> @here @maintainer {}",
        model::KEY
    ))
    .await;
    world.send(message(1, "go")).await;
    world.comment(1, "maintainer", "/ratchet go").await;
    let post = world.slack.next_post(json!(ts(1))).await;
    for sent in [
        text(&post["blocks"][0]["text"]),
        world.github.next_comment().await.1,
    ] {
        assert!(sent.starts_with(kept), "{sent}");
        assert!(
            ["<!channel", "<@U", "@here", "@maintainer", model::KEY]
                .iter()
                .all(|live| !sent.contains(live)),
            "{sent}"
        );
    }
    assert_has!(post["text"], "a &lt; b and c &amp; d");
    world.finish().await;
}

#[tokio::test]
async fn nothing_in_a_reply_loads_by_itself_and_a_link_shows_its_address() {
    let code = "```html\n<img src=\"logo.png\"> ![logo](logo.png)\n```";
    let world = answering(&format!(
        "{code}\n\n![chart](https://a.test/1) [docs](https://a.test/2) ![x][r] <https://a.test/3|docs>\n\n\
         <picture><source srcset=https://a.test/4></picture>\n\n[r]: https://a.test/5\n\n```mermaid\nflowchart"
    ))
    .await;
    world.send(message(1, "go")).await;
    world.comment(1, "maintainer", "/ratchet go").await;
    let expected = format!(
        "{code}\n\nchart (https://a.test/1) docs (https://a.test/2) !·[x][r] <·https://a.test/3|docs>\n\n\
         <·picture><·source srcset=https://a.test/4><·/picture>\n\n[r]·: https://a.test/5\n\n\
         ```text mermaid\nflowchart\n```"
    );
    for sent in [
        world.slack.next_reply(1).await,
        world.github.next_comment().await.1,
    ] {
        assert_has!(sent.replace('\u{200b}', "·"), expected);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_key_and_the_operators_pattern_are_masked_and_documentation_is_not() {
    let mut world = World::new().await;
    world.configure(r"redact = ['ACME-\d+']");
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    let key = format!("ghp_{}", "a1".repeat(18));
    world.model.script([says(format!(
        "Set api_key=yours, not {key} or `ACME-4711`."
    ))]);
    world.start().await;
    world.send(message(1, "go")).await;
    world.comment(1, "maintainer", "/ratchet go").await;
    let post = world.slack.next_post(json!(ts(1))).await;
    for sent in [
        text(&post["text"]),
        text(&post["blocks"][0]["text"]),
        world.github.next_comment().await.1,
    ] {
        assert_has!(sent, "Set api_key=yours, not [redacted] or `[redacted]`.");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_long_answer_arrives_whole_in_order_with_valid_fences() {
    let lines: Vec<String> = (0..7000)
        .map(|number| format!("line_{number}();"))
        .collect();
    let world = answering(&format!(
        "Here:\n```rust\n{}\n```\nThe end.",
        lines.join("\n")
    ))
    .await;
    world.slack.state().faults.extend([Fault::ApplyAndFail]);
    world.send(message(1, "go")).await;
    world.comment(1, "maintainer", "/ratchet go").await;
    world.settle().await;
    let in_slack = world
        .slack
        .take_all()
        .iter()
        .map(|post| text(&post["blocks"][0]["text"]))
        .collect::<Vec<_>>();
    let in_github = world
        .github
        .take_all()
        .iter()
        .map(|comment| text(&comment["body"]))
        .collect::<Vec<_>>();
    for parts in [in_slack, in_github] {
        assert!(
            parts.len() > 1
                && parts
                    .iter()
                    .all(|part| part.matches("```").count() == 2 && part.contains("```rust\n"))
        );
        assert!(
            parts
                .iter()
                .flat_map(|part| part.lines())
                .filter(|line| line.starts_with("line_"))
                .eq(&lines)
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_short_answer_with_many_headings_stays_within_slacks_blocks() {
    let answer: Vec<String> = (0..40)
        .map(|number| format!("## Step {number}\n\nDo it."))
        .collect();
    let world = answering(&answer.join("\n\n")).await;
    world.send(message(1, "go")).await;
    let parts = [
        world.slack.next_reply(1).await,
        world.slack.next_reply(1).await,
    ];
    assert_eq!(parts.join("\n\n"), answer.join("\n\n"));
    world.finish().await;
}

#[tokio::test]
async fn delivery_is_retried_in_order_without_running_the_agent_again() {
    let mut world = World::new().await;
    world.model.echoes();
    world.slack.state().faults.extend([
        Fault::Refuse(429, json!({}), Some(1)),
        Fault::Refuse(200, json!({ "ok": false, "error": "internal_error" }), None),
    ]);
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "first")).await;
    world.send(reply(1, 2, "second")).await;
    for expected in ["Answer to: first", "Answer to: second"] {
        assert_eq!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.calls().len(), 2);
    // One read looks for the reply that may have arrived, and one gives the second run its thread.
    assert_eq!(world.slack.count("conversations.replies"), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_crash_in_mid_post_neither_loses_nor_doubles_the_reply() {
    for fault in [Fault::Hang, Fault::ApplyAndHang] {
        let mut world = World::new().await;
        world.shorten_lease();
        world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
        world.model.script([says("Done.")]);
        world.start().await;
        world.slack.state().faults.push_back(fault.clone());
        world.github.state().faults.push_back(fault);
        world.send(message(1, "go")).await;
        world.comment(1, "maintainer", "/ratchet go").await;
        let are_posting = async || {
            (world.slack.state().faults.is_empty() && world.github.state().faults.is_empty())
                .then_some(())
        };
        eventually("both posts", are_posting).await;
        world.stop(Signal::KILL).await;
        world.start().await;
        assert_eq!(world.slack.next_reply(1).await, "Done.");
        assert_has!(world.github.next_comment().await.1, "Done.");
        assert_eq!(world.model.calls().len(), 2);
        world.finish().await;
    }
}

#[tokio::test]
async fn a_refused_reply_is_kept_with_its_fix_and_blocks_nothing() {
    let mut world = World::new().await;
    world.model.echoes();
    world.slack.state().faults.push_back(Fault::Refuse(
        200,
        json!({ "ok": false, "error": "not_in_channel" }),
        None,
    ));
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "first")).await;
    world.send(reply(1, 2, "second")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: second");
    let id = text(&world.json(&["dlq", "list"]).await[0]["id"]);
    assert_has!(
        world.cli(&["dlq", "show", &id]).await.stdout,
        "not_in_channel",
        "/invite",
        "Answer to: first"
    );

    world.cli(&["dlq", "retry", &id]).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: first");
    world.settle().await;
    assert_eq!(
        world.json(&["runs", "show", &world.run_id(0).await]).await[0]["deliveries"][0]["status"],
        "sent"
    );
    assert_eq!(world.model.calls().len(), 2);
    assert_eq!(world.json(&["dlq", "list"]).await.len(), 0);
    world.finish().await;
}

#[tokio::test]
async fn a_reply_that_arrived_though_it_was_given_up_is_not_posted_again_by_a_retry() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("worker.max_retries = 0");
    world.slack.state().faults.push_back(Fault::ApplyAndFail);
    world.start().await;
    world.send(message(1, "once")).await;
    let letter = eventually("a letter", async || {
        world.json(&["dlq", "list"]).await.pop()
    })
    .await;
    world.cli(&["dlq", "retry", &text(&letter["id"])]).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: once");
    world.finish().await;
}

#[tokio::test]
async fn a_rate_limit_holds_back_its_own_destination_only() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'"));
    world
        .slack
        .state()
        .faults
        .push_back(Fault::Refuse(429, json!({}), Some(600)));
    world.start().await;
    world.send(message(1, "throttled")).await;
    world.until_logged("will be tried again").await;
    world.send(message(2, "same channel")).await;
    world.until_statuses(&["done", "done"]).await;
    world
        .send(with(message(3, "another"), json!({ "channel": "C0TEAM" })))
        .await;
    world.slack.next_reply(3).await;
    assert_eq!(world.slack.count("chat.postMessage"), 2);
    world.abandon("two replies wait ten minutes for the rate limit");
}

#[tokio::test]
async fn an_escape_does_not_get_a_key_past_the_mask() {
    let mut world = World::new().await;
    let tail = "a1".repeat(18);
    let answer = format!(
        r"`x\nghp_{tail}` q%3Dghp_{tail} _xoxb-{tail}_ ghp\_{tail} gh[]()p_{tail} [x](https://a.test/?t=ghp\_{tail})"
    );
    world.model.script([says(answer)]);
    world.start().await;
    world.send(message(1, "Go.")).await;
    let post = world.slack.next_post(json!(ts(1))).await.to_string();
    assert!(
        post.contains("[redacted]") && !post.contains(&tail),
        "{post}"
    );
    world.finish().await;
}

#[tokio::test]
async fn the_generated_admin_token_is_masked() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("admin_listen = '127.0.0.1:0'");
    world.start().await;
    let token = world.read("data/admin.token");
    world.send(message(1, token.trim())).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: [redacted]");
    world.finish().await;
}
