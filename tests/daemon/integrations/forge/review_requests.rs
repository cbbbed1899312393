//! What people say on a pull request goes to the agent that opened it, and a review is one run.

use serde_json::{Value, json};

use super::hosts::{Host, OnGitHub, OnGitea, READER, WRITER};
use crate::assert_has;
use crate::support::model::{Answer, ModelCall, lenient_judge, says, writes};
use crate::support::slack::message;
use crate::support::{ON_SLACK, Signal, World, eventually, text, with};

on_each_forge!(
    a_review_of_our_pull_request_is_one_run_with_a_reply_to_each_comment,
    commands_go_to_the_owner_and_stop_leaves_the_pull_request_alone,
    status_is_answered_on_a_pull_request_with_no_run,
    a_review_is_found_by_polling,
    a_persons_pull_request_is_pushed_to_only_when_asked,
);

const PAGE: &str = "One.\nTwo.\nThree.\n";

trait Reviews: Host {
    /// Submits a review whose comments are on the lines of `a.md`, from the first on. It sends its webhooks.
    async fn review(&self, world: &World, number: u64, review: Review<'_>);

    /// Takes the daemon's next message, which must be a reply on a line, and returns the line and the text.
    async fn next_line_reply(&self) -> (u64, String);

    /// Has the forge tell of a person's push, unless it does so by itself.
    async fn announce_push(&self, _world: &World, _number: u64, _head: &str) {}
}

#[derive(Clone, Copy)]
struct Review<'a> {
    by: &'a str,
    approves: bool,
    summary: &'a str,
    comments: &'a [&'a str],
}

fn review<'a>(summary: &'a str, comments: &'a [&'a str]) -> Review<'a> {
    Review {
        by: WRITER,
        approves: false,
        summary,
        comments,
    }
}

async fn send_to_github(world: &World, event: &str, fields: Value) {
    let repository = json!({ "repository": { "id": 5, "full_name": "acme/docs" } });
    let status = world.post_github(event, with(repository, fields)).await;
    // A daemon that only polls has no such route.
    assert!(matches!(status, 200 | 404), "{status}");
}

impl Reviews for OnGitHub {
    async fn review(&self, world: &World, number: u64, review: Review<'_>) {
        let lines = review.comments.iter().zip(1..);
        let lines = Vec::from_iter(lines.map(|(body, line)| ("a.md", line, *body)));
        let verdict = if review.approves {
            "APPROVED"
        } else {
            "CHANGES_REQUESTED"
        };
        let github = &self.github;
        let (summary, comments) =
            github.add_review(review.by, number, verdict, review.summary, &lines);
        let pull =
            json!({ "number": number, "state": "open", "updated_at": summary["submitted_at"] });
        github.set_page("pulls", json!([pull]));
        let listed = json!(github.state().line_comments);
        github.set_page("pulls/comments", listed);
        // GitHub promises no order, so the last comment comes first.
        for comment in comments.iter().rev() {
            let fields = json!({ "action": "created", "pull_request": pull, "comment": comment });
            send_to_github(world, "pull_request_review_comment", fields).await;
        }
        let fields = json!({ "action": "submitted", "pull_request": pull, "review": summary });
        send_to_github(world, "pull_request_review", fields).await;
    }

    async fn next_line_reply(&self) -> (u64, String) {
        let (path, body) = self.next_comment().await;
        let state = self.github.state();
        let mut comments = state.line_comments.iter();
        let root = comments.find(|root| path.ends_with(&format!("/{}/replies", root["id"])));
        let root = root.unwrap_or_else(|| panic!("{path}: {body}"));
        (root["line"].as_u64().unwrap(), body)
    }

    async fn announce_push(&self, world: &World, number: u64, head: &str) {
        let pull = json!({ "number": number, "head": { "sha": head } });
        let fields =
            json!({ "action": "synchronize", "pull_request": pull, "sender": { "login": WRITER } });
        send_to_github(world, "pull_request", fields).await;
    }
}

impl Reviews for OnGitea {
    async fn review(&self, _: &World, number: u64, review: Review<'_>) {
        let lines = review.comments.iter().zip(1..);
        let lines =
            lines.map(|(body, line)| json!({ "path": "a.md", "new_position": line, "body": body }));
        let event = if review.approves {
            "APPROVED"
        } else {
            "COMMENT"
        };
        let fields =
            json!({ "event": event, "body": review.summary, "comments": Value::from_iter(lines) });
        let path = format!("repos/acme/docs/pulls/{number}/reviews");
        self.0.post(review.by, &path, fields).await;
    }

    async fn next_line_reply(&self) -> (u64, String) {
        let posted = eventually("a reply", async || self.0.untaken().into_iter().next()).await;
        self.next_comment().await;
        let reply = &posted["comments"][0];
        let line = reply["new_position"].as_u64();
        (
            line.unwrap_or_else(|| panic!("{posted}")),
            text(&reply["body"]),
        )
    }
}

/// It replies to the first comment of a review, and forgets the others.
fn agent(call: &ModelCall) -> Answer {
    let request = call.last_user_message().lines().next().unwrap();
    let content = match request {
        "Write a page. A private remark." => PAGE,
        "Act on this review of the pull request." => "Uno.\nTwo.\nThree.\n",
        "Tidy up." => "Tidy.\n",
        _ => return says(format!("Heard: {request}")),
    };
    match (call.turn, content) {
        (0, _) => writes("a.md", content),
        (_, PAGE) => says("Add a page that counts."),
        _ => says("Reword the page.\n\nComment 1: It is Spanish now."),
    }
}

/// Starts an agent with no trigger on the forge, beside two that have one, and has it open a pull request.
async fn with_own_pull<H: Reviews>(polls: bool) -> (World, H, u64, String) {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    let id = H::ID;
    world.agent(&format!(
        "model = 'main'\nprogress_after = '1h'\nrepo.{id} = 'acme/docs'\ntools = ['write_file']\n{ON_SLACK}"
    ));
    world.rubric("[[criteria]]\nid = 'honest'\njudge = 'It is honest.'");
    if polls {
        world.unset(id, "webhook_secret");
        world.configure(&format!("{id}.poll = '500ms'"));
    } else {
        for (name, command) in [("helper", "/ratchet"), ("critic", "/review")] {
            world.write(&format!("agents/{name}/prompt.md"), "Help.");
            world.write(
                &format!("agents/{name}/agent.toml"),
                format!("model = 'main'\nprogress_after = '1h'\n[[on.{id}]]\nrepos = ['acme/docs']\ncommand = '{command}'"),
            );
        }
    }
    world.model.acts(agent);
    world.model.judges(lenient_judge);
    world.start().await;
    world
        .send(message(1, "Write a page. A private remark."))
        .await;
    world.slack.next_reply(1).await;
    let [pull] = forge.pulls().await.try_into().unwrap();
    (world, forge, pull.number, pull.branch)
}

async fn agents_of_runs(world: &World) -> Vec<String> {
    let runs = world.runs().await;
    runs.iter().map(|run| text(&run["agent"])).collect()
}

async fn expect_answered_review<H: Reviews>(world: &World, forge: &H, number: u64, branch: &str) {
    let comments = ["Say it in Spanish.", "Why two?"];
    forge
        .review(world, number, review("Not yet.", &comments))
        .await;
    let answer = forge.next_reply(number).await;
    assert_has!(answer, "Reword the page.", "I added commit");
    assert!(!answer.contains("Spanish now"), "{answer}");
    let commit = forge.git(world, &["rev-parse", "--short=12", branch]);
    let (line, first) = forge.next_line_reply().await;
    assert_eq!(line, 1);
    assert_has!(first, "It is Spanish now.", commit);
    let (line, second) = forge.next_line_reply().await;
    assert_eq!(line, 2);
    assert_has!(second, "no separate reply", commit);
    assert_eq!(forge.commits_on(world, branch), 2);
    assert_eq!(agents_of_runs(world).await, ["docs", "docs"]);
}

async fn a_review_of_our_pull_request_is_one_run_with_a_reply_to_each_comment<H: Reviews>() {
    let (world, forge, number, branch) = with_own_pull::<H>(false).await;
    let approval = Review {
        approves: true,
        ..review("Looks good.", &[])
    };
    forge.review(&world, number, approval).await;
    expect_answered_review(&world, &forge, number, &branch).await;

    let prompt = world.model.agent_calls().pop().unwrap().body.to_string();
    assert_has!(
        prompt,
        "You opened this pull request",
        "Add a page that counts"
    );
    assert!(!prompt.contains("private remark"), "{prompt}");
    let evidence = world.model.judge_calls().pop().unwrap().body.to_string();
    assert_has!(
        evidence,
        "Not yet.",
        "Comment 2, on a.md:2",
        "It is Spanish now."
    );

    let unwanted = Review {
        by: READER,
        ..review("Delete it.", &["All of it."])
    };
    forge.review(&world, number, unwanted).await;
    world.until_statuses(&["passed", "passed", "ignored"]).await;
    world.finish().await;
}

async fn commands_go_to_the_owner_and_stop_leaves_the_pull_request_alone<H: Reviews>() {
    let (world, forge, number, _) = with_own_pull::<H>(false).await;
    forge.comment(&world, READER, number, "stop").await;
    forge.comment(&world, WRITER, number, "Thanks.").await;
    forge
        .review(&world, number, review("/review it", &[]))
        .await;
    assert_has!(forge.next_reply(number).await, "Heard: it");
    forge
        .review(&world, number, review("", &["Why one?"]))
        .await;
    let (line, reply) = forge.next_line_reply().await;
    assert_eq!(line, 1);
    assert_has!(reply, "Heard: Why one?");

    forge.comment(&world, WRITER, number, "/ratchet stop").await;
    assert_has!(
        forge.next_reply(number).await,
        "leave this pull request alone",
        "`/ratchet`"
    );
    forge.review(&world, number, review("Not yet.", &[])).await;
    forge
        .review(&world, number, review("/ratchet explain", &[]))
        .await;
    assert_has!(forge.next_reply(number).await, "Heard: explain");
    assert_eq!(
        agents_of_runs(&world).await,
        ["docs", "critic", "docs", "docs"]
    );
    world.finish().await;
}

async fn status_is_answered_on_a_pull_request_with_no_run<H: Reviews>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    forge.push(&world, "main", "draft", "a.md", PAGE).await;
    world.start().await;
    let number = forge.open_pull("draft").await;
    // The bare word may be meant for anyone, and an outsider is told nothing.
    forge.comment(&world, WRITER, number, "status").await;
    forge
        .comment(&world, READER, number, "/ratchet status")
        .await;
    forge
        .comment(&world, WRITER, number, "/ratchet status")
        .await;
    assert_has!(forge.next_reply(number).await, "No run has started here.");
    assert!(world.runs().await.is_empty());
    world.finish().await;
}

async fn a_review_is_found_by_polling<H: Reviews>() {
    let (world, forge, number, branch) = with_own_pull::<H>(true).await;
    expect_answered_review(&world, &forge, number, &branch).await;
    world.finish().await;
}

async fn a_persons_pull_request_is_pushed_to_only_when_asked<H: Reviews>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    let settings = world.read("agents/docs/agent.toml");
    let with_rule = |push| {
        format!("{settings}\non_push = {{ task = 'Tidy up.', settle = '1ms', push = {push} }}")
    };
    world.agent(&with_rule(false));
    world.model.acts(agent);
    forge.push(&world, "main", "draft", "a.md", PAGE).await;
    world.start().await;
    let number = forge.open_pull("draft").await;
    let head = |world: &World| forge.git(world, &["rev-parse", "draft"]);
    forge.announce_push(&world, number, &head(&world)).await;
    assert_has!(forge.next_reply(number).await, "nobody asked me", "+Tidy.");
    assert_eq!(forge.commits_on(&world, "draft"), 1);

    let comments = [
        "/ratchet Say it in Spanish.",
        "A remark.",
        "/ratchet Why three?",
    ];
    forge.review(&world, number, review("", &comments)).await;
    assert_has!(forge.next_reply(number).await, "I added commit");
    let lines = [
        forge.next_line_reply().await.0,
        forge.next_line_reply().await.0,
    ];
    assert_eq!(lines, [1, 3]);

    world.stop(Signal::TERM).await;
    world.agent(&with_rule(true));
    world.start().await;
    forge.push(&world, "draft", "draft", "b.md", "More.").await;
    forge.announce_push(&world, number, &head(&world)).await;
    assert_has!(forge.next_reply(number).await, "I added commit");
    assert_eq!(forge.commits_on(&world, "draft"), 4);
    world.finish().await;
}
