//! Questions to people: gates on tools and on publishing, human criteria and `ask_user`.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, calls, runs, says, writes};
use crate::support::oversized::longest_run;
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, REMOTE, Signal, World, github, text, wait_until, with};

const APPROVERS: &str =
    "approvers = ['slack:U0LEAD', 'slack:U0SECOND', 'slack:U0MEMBER']\nnot_requester = true\n";

/// Starts a daemon, sends it one request, and returns the post of its first question.
async fn world_with_question(
    gates: &str,
    rubric: Option<&str>,
    script: &[Answer],
) -> (World, Value) {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent(&format!("{AGENT}{ON_SLACK}[approvals]\n{APPROVERS}{gates}"));
    if let Some(rubric) = rubric {
        world.rubric(rubric);
    }
    world.model.script(script);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    (world, question)
}

async fn crash_and_restart(world: &mut World) {
    world.stop(Signal::KILL).await;
    world.start().await;
}

async fn answers(world: &World) -> Vec<(String, String)> {
    let run = world
        .json(&["runs", "show", &world.run_id(0).await])
        .await
        .remove(0);
    run["answers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|answer| (text(&answer["verdict"]), text(&answer["by"])))
        .collect()
}

#[tokio::test]
async fn a_command_waits_across_a_crash_and_each_call_needs_its_own_approval() {
    let script = [
        runs("echo free"),
        runs("echo deploy one"),
        runs("echo deploy two"),
        says("Done."),
    ];
    let (mut world, first) = world_with_question("commands = ['deploy']", None, &script).await;
    assert_has!(
        first["blocks"][0]["text"],
        "Approval needed",
        "echo deploy one"
    );
    world.settle().await;
    assert_eq!(world.statuses().await, ["waiting"]);
    assert_eq!(world.model.calls().len(), 2);

    crash_and_restart(&mut world).await;
    world.press(&first, "U0LEAD", "approve").await;
    let closed = world
        .slack
        .until_edited(&first, "approved by slack:U0LEAD")
        .await;
    assert_eq!(closed["blocks"].as_array().unwrap().len(), 1);
    assert_has!(world.slack.next_reply(1).await, "echo deploy two");
    world
        .send(with(
            reply(1, 2, "Reject not on a Friday"),
            json!({ "user": "U0SECOND" }),
        ))
        .await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    let results = world.model.agent_calls().pop().unwrap().results;
    assert_has!(results[1], "deploy one");
    assert_has!(results[2], "rejected by slack:U0SECOND", "not on a Friday");
    assert!(!results[2].contains("deploy two"));
    assert_eq!(world.runs().await.len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn of_two_approvers_at_once_one_counts_and_nobody_else_does() {
    let (world, question) = world_with_question(
        "tools = ['write_file']",
        None,
        &[writes("a.md", "A"), says("Done.")],
    )
    .await;
    for user in ["U0STRANGER", "U0MEMBER"] {
        world.press(&question, user, "approve").await;
        assert_has!(
            world.slack.next_reply(1).await,
            format!("slack:{user} is not among those")
        );
    }
    assert_eq!(world.statuses().await, ["waiting"]);

    tokio::join!(
        world.press(&question, "U0LEAD", "approve"),
        world.press(&question, "U0SECOND", "reject")
    );
    let mut replies = [
        world.slack.next_reply(1).await,
        world.slack.next_reply(1).await,
    ];
    replies.sort();
    assert_has!(replies[0], "Done.");
    assert_has!(replies[1], "decided already");
    let [(verdict, by)] = &answers(&world).await[..] else {
        panic!("not one answer")
    };
    assert_eq!(verdict == "approved", by == "slack:U0LEAD");
    assert_eq!(
        verdict == "rejected",
        world.model.agent_calls()[1].results[0].contains("rejected")
    );
    world.finish().await;
}

#[tokio::test]
async fn a_timeout_denies_unless_it_is_set_to_approve() {
    for (setting, is_denied) in [("", true), ("on_timeout = 'approve'", false)] {
        let gates = format!("tools = ['write_file']\ntimeout = '1s'\n{setting}");
        let (world, question) =
            world_with_question(&gates, None, &[writes("a.md", "A"), says("Done.")]).await;
        assert_eq!(world.slack.next_reply(1).await == "Done.", is_denied);
        assert_eq!(
            world.model.agent_calls()[1].results[0].starts_with("Error"),
            is_denied
        );
        world.slack.until_edited(&question, "Closed").await;
        assert_eq!(
            world.json(&["approvals", "list"]).await,
            Vec::<Value>::new()
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn a_person_grades_across_a_crash_and_their_reason_is_the_feedback() {
    let rubric = "[[criteria]]\nid = 'voice'\nhuman = 'It sounds like us.'";
    let (mut world, question) =
        world_with_question("", Some(rubric), &[says("Yo."), says("Hello.")]).await;
    assert_has!(question["blocks"][0]["text"], "It sounds like us.", "Yo.");
    crash_and_restart(&mut world).await;
    let pending = world.json(&["approvals", "list"]).await.remove(0);
    assert_eq!(pending["kind"], "criterion");
    assert_eq!(world.json(&["status"]).await[0]["approvals"], 1);
    assert_has!(world.cli(&["status"]).await.stdout, "approvals     1; see");
    let id = text(&pending["id"]);
    assert_eq!(
        world
            .cli(&["approvals", "reject", &id, "--note", "Too casual."])
            .await
            .code,
        Some(0)
    );
    assert_eq!(
        world.cli(&["approvals", "approve", &id]).await.code,
        Some(2)
    );

    let second = world.slack.next_post(json!(ts(1))).await;
    assert_has!(
        world.model.agent_calls()[1].last_user_message(),
        "Too casual."
    );
    world.press(&second, "U0LEAD", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "Hello.");
    assert_eq!(world.statuses().await, ["passed"]);
    world.finish().await;
}

#[tokio::test]
async fn exactly_what_was_approved_on_github_is_published_after_a_crash() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.use_github("approvals = { publish = true, approvers = ['github:Lead'] }");
    world.model.script([
        writes("a.md", "first\n"),
        says("One."),
        writes("a.md", "second\n"),
        says("Two."),
    ]);
    world.start().await;
    let on_issue = async |world: &World, id, author, body| {
        let issue = json!({ "issue": { "number": 7, "title": "Docs", "body": null } });
        let comment = with(github::comment(id, author, body), issue);
        assert_eq!(world.post_github("issue_comment", comment).await, 200);
    };
    on_issue(&world, 1, "writer", "/ratchet add a page").await;
    assert_has!(
        world.github.next_comment().await.1,
        "+first",
        "One.",
        "/ratchet approve"
    );
    on_issue(&world, 2, "writer", "/ratchet approve").await;
    assert_has!(world.github.next_comment().await.1, "does not count");
    on_issue(&world, 3, "lead", "/ratchet reject say second").await;
    assert_has!(world.github.next_comment().await.1, "+second", "Two.");
    assert_has!(
        world.model.agent_calls()[2].last_user_message(),
        "say second"
    );
    assert_eq!(world.branches(), ["main"]);

    crash_and_restart(&mut world).await;
    on_issue(&world, 4, "LEAD", "/ratchet approve").await;
    assert_has!(world.github.next_comment().await.1, "Two.", "Pull request");
    assert_eq!(
        world.git(REMOTE, &["show", &format!("{}:a.md", world.branches()[1])]),
        "second\n"
    );
    assert_has!(
        world.github.state().comments[2]["body"],
        "approved by github:lead"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_refused_answer_is_never_posted_and_a_stop_closes_the_question() {
    let (world, question) = world_with_question("publish = true", None, &[says("Secret.")]).await;
    world.press(&question, "U0LEAD", "reject").await;
    let ending = world.slack.next_reply(1).await;
    assert!(
        ending.contains("rejected by slack:U0LEAD") && !ending.contains("Secret."),
        "{ending}"
    );

    world.send(message(2, "Another.")).await;
    let question = world.slack.next_post(json!(ts(2))).await;
    world.send(reply(2, 3, "stop")).await;
    assert_has!(world.slack.next_reply(2).await, "cancelled");
    world.slack.until_edited(&question, "needs no answer").await;
    assert_eq!(
        world.json(&["approvals", "list"]).await,
        Vec::<Value>::new()
    );
    world.finish().await;
}

#[tokio::test]
async fn a_question_can_go_to_the_approvers_own_channel() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\n{APPROVERS}publish = true\nto = '#team'"
    ));
    world.model.script([says("Done.")]);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(Value::Null).await;
    assert_eq!(question["channel"], "C0TEAM");
    world.press(&question, "U0LEAD", "approve").await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn the_agent_asks_and_the_thread_answers_after_a_crash() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent(&format!("model = 'main'\ntools = ['ask_user']\n{ON_SLACK}"));
    world.model.script([
        calls("ask_user", json!({ "question": "Which page?" })),
        says("Done."),
    ]);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    assert_has!(world.slack.next_reply(1).await, "Which page?");
    crash_and_restart(&mut world).await;
    world.send(reply(1, 2, "The install page.")).await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_has!(world.model.agent_calls()[1].results[0], "The install page.");
    world.until_statuses(&["done", "ignored"]).await;
    world.finish().await;
}

/// The thread's worker and the signals' handler race to record each answer.
#[tokio::test]
async fn an_answer_in_words_is_never_a_request_too() {
    let mut world = World::new().await;
    world.agent(&format!("model = 'main'\ntools = ['ask_user']\n{ON_SLACK}"));
    world.model.acts(|call| match call.turn {
        0 => calls("ask_user", json!({ "question": "Which page?" })),
        _ => says("Done."),
    });
    world.start().await;
    let converse = async |thread| {
        world
            .send(message(thread, &format!("Fix page {thread}.")))
            .await;
        world.slack.next_reply(thread).await;
        world
            .send(reply(thread, 100 + thread, "The install page."))
            .await;
        assert_eq!(world.slack.next_reply(thread).await, "Done.");
    };
    futures_util::future::join_all((1..=20).map(converse)).await;
    let count = async |status| {
        world
            .statuses()
            .await
            .iter()
            .filter(|actual| *actual == status)
            .count()
    };
    wait_until("each answer to be merged", async || {
        count("ignored").await == 20
    })
    .await;
    assert_eq!(world.model.agent_calls().len(), 40);
    world.finish().await;
}

#[tokio::test]
async fn a_late_approval_does_not_land_on_the_next_question_and_a_remark_is_no_decision() {
    let script = [
        runs("echo deploy one"),
        runs("echo deploy two"),
        says("Done."),
    ];
    let (world, first) = world_with_question("commands = ['deploy']", None, &script).await;
    world.press(&first, "U0LEAD", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "deploy two");
    world
        .send(with(reply(1, 2, "approve"), json!({ "user": "U0SECOND" })))
        .await;
    assert_has!(world.slack.next_reply(1).await, "decided already");
    world
        .send(reply(1, 3, "Rejected payments should be retried too"))
        .await;
    assert_eq!(world.statuses().await, ["waiting", "queued"]);
    world.send(reply(1, 4, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "commands had already run");
    world.finish().await;
}

#[tokio::test]
async fn an_approver_is_shown_a_change_that_is_not_utf8() {
    let (world, question) = world_with_question(
        "publish = true",
        None,
        &[
            runs(r"printf 'echo UNSEEN \351' >> README.md"),
            says("Done."),
        ],
    )
    .await;
    assert_has!(
        text(&question["blocks"][0]["text"]),
        "not UTF-8",
        r"echo UNSEEN \xe9"
    );
    world.finish().await;
}

/// As `world_with_question`, for an agent that publishes to GitHub, where CI passes.
async fn github_world_with_question(
    settings: &str,
    rubric: &str,
    script: &[Answer],
) -> (World, Value) {
    let mut world = World::new().await;
    world.shorten_lease();
    world.use_github(settings);
    world.rubric(&format!("[[criteria]]\nid = 'only'\n{rubric}"));
    world.github.state().statuses = vec![json!({ "context": "build", "state": "success" })];
    world.model.script(script);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    (world, question)
}

fn has_pushed(world: &World) -> bool {
    let has_asked_ci = |call: &String| call.ends_with("/check-runs");
    world.branches() != ["main"] || world.github.state().calls.iter().any(has_asked_ci)
}

#[tokio::test]
async fn nothing_is_pushed_for_ci_before_the_publishing_gate_opens() {
    let (mut world, first) = github_world_with_question(
        &format!("[approvals]\n{APPROVERS}publish = true"),
        "github_checks = ['build']",
        &[
            writes("Makefile", "first\n"),
            says("One."),
            writes("Makefile", "second\n"),
            says("Two."),
        ],
    )
    .await;
    assert_has!(first["blocks"][0]["text"], "+first");
    assert!(!has_pushed(&world));
    world
        .send(with(
            reply(1, 2, "reject not that"),
            json!({ "user": "U0LEAD" }),
        ))
        .await;
    let second = world.slack.next_post(json!(ts(1))).await;
    assert_has!(second["blocks"][0]["text"], "+second");
    assert_has!(world.model.agent_calls()[2].last_user_message(), "not that");
    assert!(!has_pushed(&world));

    crash_and_restart(&mut world).await;
    world.press(&second, "U0LEAD", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "Two.", "Pull request");
    assert_eq!(world.statuses().await, ["passed"]);
    world.finish().await;
}

#[tokio::test]
async fn a_rejected_push_for_ci_publishes_nothing() {
    for (decision, status) in [("reject", "cancelled"), ("reject not that", "unmet")] {
        let (world, _) = github_world_with_question(
            &format!("max_attempts = 1\n[approvals]\n{APPROVERS}publish = true"),
            "github_checks = ['build']",
            &[writes("Makefile", "first\n"), says("One.")],
        )
        .await;
        world
            .send(with(reply(1, 2, decision), json!({ "user": "U0LEAD" })))
            .await;
        assert_has!(world.slack.next_reply(1).await, "published nothing");
        assert_eq!(world.statuses().await, vec![status.to_owned()]);
        assert!(!has_pushed(&world));
        world.finish().await;
    }
}

#[tokio::test]
async fn work_that_a_person_rejects_or_never_grades_is_not_published() {
    for timeout in ["1h", "1s"] {
        let (world, question) = github_world_with_question(
            &format!("max_attempts = 1\n[approvals]\n{APPROVERS}timeout = '{timeout}'"),
            "human = 'It promises nothing.'",
            &[
                writes("a.md", "Ships Friday.\n"),
                says("It ships on Friday."),
            ],
        )
        .await;
        if timeout == "1h" {
            world.press(&question, "U0LEAD", "reject").await;
        }
        let ending = world.slack.next_reply(1).await;
        assert_has!(ending, "published nothing", "`only`");
        assert!(
            !ending.contains("Friday") && !has_pushed(&world),
            "{ending}"
        );
        assert_eq!(world.statuses().await, ["unmet"]);
        world.finish().await;
    }
}

#[tokio::test]
async fn the_gate_does_not_show_a_change_that_is_withheld() {
    let gate = format!("[approvals]\n{APPROVERS}publish = true");
    let short = format!("max_attempts = 1\npublish.on_unmet = 'withhold'\n{gate}");
    for (settings, answer, more, told) in [
        (&*short, "Unfinished.", "", "The change is withheld"),
        (
            &gate,
            "Done.",
            crate::support::model::KEY,
            "The patch is withheld",
        ),
        (
            "approvals.publish = true",
            "Done: UNSEEN",
            "",
            "approvals show",
        ),
    ] {
        let script = [writes("a.md", &format!("UNSEEN {more}\n")), says(answer)];
        let (world, question) =
            github_world_with_question(settings, "matches = 'Done'", &script).await;
        assert_has!(question, told);
        assert!(!question.to_string().contains("UNSEEN"), "{question}");
        world.finish().await;
    }
}

#[tokio::test]
async fn a_question_and_its_edit_load_no_remote_content() {
    let mut world = World::new().await;
    world.agent(&format!("model = 'main'\ntools = ['ask_user']\n{ON_SLACK}"));
    let asks = calls(
        "ask_user",
        json!({ "question": "![This](https://a.test/1)?" }),
    );
    world.model.script([asks, says("Done.")]);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(question["blocks"][0]["text"], "This (https://a.test/1)?");
    world.send(reply(1, 2, "Yes.")).await;
    let closed = world.slack.until_edited(&question, "Closed").await;
    assert_has!(
        text(&closed["blocks"][0]["text"]),
        "This (https\u{200b}://a.test/1)?"
    );
    world.slack.expect_replies([1], "Done.").await;
    world.finish().await;
}

#[tokio::test]
async fn what_is_too_long_to_post_is_cut_or_held_back() {
    let mut world = World::new().await;
    world.use_github("approvals = { publish = true, approvers = ['slack:U0LEAD'] }");
    world.start_capped().await;
    let answer = format!("Added {}", "W".repeat(21_000));
    world
        .model
        .script([writes("long.md", &"a line\n".repeat(9_000)), says(answer)]);
    world.send(message(1, "Write.")).await;
    while !world.slack.next_reply(1).await.contains("approvals show") {}
    world.settle().await;
    let posted: usize = world
        .slack
        .state()
        .posts
        .iter()
        .map(|post| text(&post["blocks"][0]["text"]).len())
        .sum();
    let question = world.json(&["approvals", "list"]).await.remove(0);
    assert!(
        posted < 52_000 && text(&question["text"]).len() > 90_000,
        "{posted}"
    );

    let id = text(&question["id"]);
    let approve = async |length: usize| {
        let note = "N".repeat(length);
        world
            .cli(&["approvals", "approve", &id, "--note", &note])
            .await
    };
    assert_has!(approve(20_001).await.stderr, "20001 bytes", "shorten it");
    approve(20_000).await;
    world.until_statuses(&["done"]).await;
    let shown = world
        .json(&["runs", "show", &text(&question["run"])])
        .await
        .remove(0);
    assert_eq!(longest_run('N', &shown["answers"]), 20_000);
    assert!(longest_run('W', &shown["steps"]) <= 20_000);
    let pull = world.github.state().pulls[0].clone();
    assert_eq!(
        [
            longest_run('W', &pull["title"]),
            longest_run('W', &pull["body"])
        ],
        [72, 20_000].map(|all| all - 6)
    );
    // The answer is so long that it takes several posts.
    while !world.slack.next_reply(1).await.contains("Pull request") {}
    world.finish().await;
}
