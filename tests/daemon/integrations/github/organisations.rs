//! One agent folder for many repositories.

use chrono::TimeDelta;
use serde_json::json;

use crate::assert_has;
use crate::support::model::{reads, says};
use crate::support::slack::{message, reply};
use crate::support::{ON_SLACK, World, github, with};

const AGENT: &str = "model = 'main'\nprogress_after = '1h'\n";

/// Each repository has a file `name` that holds its name.
async fn organisation() -> World {
    let world = World::new().await;
    for name in ["docs", "web-shop", "web-admin", "archived"] {
        world.commit_files(&[("name", name)]);
        world.git(
            ".",
            &[
                "clone",
                "--bare",
                "repo",
                &format!("remotes/acme/{name}.git"),
            ],
        );
    }
    world.model.acts(|call| match call.results.last() {
        None => reads("name"),
        Some(name) => says(format!("I am in {}", name.trim_start_matches("1\t"))),
    });
    world
}

#[tokio::test]
async fn a_pattern_works_in_triggers_and_criteria() {
    let mut world = organisation().await;
    world.agent(&format!(
        "{AGENT}tools = ['read_file']\n[[on.github]]\nrepos = ['acme/*']"
    ));
    world.rubric("[[criteria]]\nid = 'web'\nmatches = 'web'\nrepos = ['acme/web-*']");
    world.start().await;
    for (id, repo) in [(1, "acme2/docs"), (2, "acme/web-shop"), (3, "acme/docs")] {
        let place = json!({ "repository": { "id": id, "full_name": repo }, "issue": { "number": 8, "title": "A question" } });
        let comment = with(github::comment(id, "maintainer", "/ratchet Where?"), place);
        assert_eq!(
            world
                .post_github("issue_comment", comment.to_string())
                .await,
            200
        );
    }
    world.until_statuses(&["passed", "done"]).await;
    world.github.expect_comments(2, "I am in").await;
    world.finish().await;
}

#[tokio::test]
async fn polling_covers_every_repository_of_a_pattern() {
    let mut world = World::new().await;
    world.model.echoes();
    world.use_github("");
    world.configure("github.poll = '200ms'");
    world.agent(&format!("{AGENT}[[on.github]]\nrepos = ['acme/*']"));
    for list in ["issues", "pulls", "pulls/7/reviews"] {
        world.github.set_page(list, json!([]));
    }
    world.start().await;
    world
        .github
        .add_comment(2, "/ratchet A comment.", TimeDelta::zero(), &[]);
    assert_has!(world.github.next_comment().await.1, "Answer to: A comment.");
    world.finish().await;
}

#[tokio::test]
async fn a_slack_agent_takes_the_repository_that_is_named_and_else_asks() {
    for is_app in [false, true] {
        let mut world = organisation().await;
        if is_app {
            world.use_github_app();
        }
        world.agent(&format!("{AGENT}repos = ['acme/*']\n{ON_SLACK}"));
        world.start().await;
        world
            .send(message(
                1,
                "Fix the docs of <https://github.example/acme/web-shop/pull/3>",
            ))
            .await;
        assert_has!(world.slack.next_reply(1).await, "I am in web-shop");
        world.send(reply(1, 2, "And the docs?")).await;
        assert_has!(world.slack.next_reply(1).await, "I am in web-shop");

        world.send(message(3, "What is its name?")).await;
        let question = world.slack.next_reply(3).await;
        assert_has!(
            question,
            "Which repository",
            "`acme/docs`, `acme/web-admin`, `acme/web-shop`?"
        );
        world.send(reply(3, 4, "web-shop or web-admin")).await;
        assert_has!(
            world.slack.next_reply(3).await,
            "about: `acme/web-admin`, `acme/web-shop`?"
        );
        world.send(reply(3, 5, "web-admin")).await;
        assert_has!(world.slack.next_reply(3).await, "I am in web-admin");
        assert_has!(
            world.model.calls().pop().unwrap().user_messages[0],
            "What is its name?"
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_asked_must_name_its_repository() {
    let world = organisation().await;
    world.agent(&format!("{AGENT}repos = ['acme/web-*']"));
    let run = world.run_task().await;
    assert_eq!(run["status"], "dead");
    assert_has!(
        run["stop_reason"],
        "does not name just one of the repositories acme/web-*"
    );
    assert_has!(
        world
            .cli(&["run", "docs", "In web-shop, please."])
            .await
            .stdout,
        "I am in web-shop"
    );
}
