//! How a change becomes a branch and a pull request, and when it is withheld.

mod commits;

use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, held, lenient_judge, reads, runs, says, writes};
use crate::support::slack::{message, reply};
use crate::support::{Fault, REMOTE, Signal, World, eventually, text};

const LINKS: &str = "[[criteria]]\nid = 'links'\nlinks = ['**/*.md']\n";

/// Each request is `path content`, and is done as asked.
async fn world_that_writes_as_asked(settings: &str) -> World {
    let world = World::new().await;
    world.use_github(settings);
    world.model.acts(|call| {
        match (
            call.turn,
            call.last_user_message()
                .lines()
                .next()
                .unwrap()
                .split_once(' '),
        ) {
            (0, Some((path, content))) => writes(path, content),
            _ => says("Change a page. That is all."),
        }
    });
    world
}

#[tokio::test]
async fn attempts_with_2_1_and_3_broken_links_publish_the_second_as_one_draft() {
    let mut world = World::new().await;
    world.use_github("max_attempts = 4");
    world.rubric(LINKS);
    let page = |broken: usize| writes("a.md", &"[a](gone.md)\n".repeat(broken));
    let script = [
        page(2),
        says("First."),
        page(1),
        says("Second."),
        page(3),
        writes("extra.md", ""),
        says("Third."),
        runs("ls; cat a.md"),
        says("Fourth."),
    ];
    world.model.script(script);
    world.start().await;
    world.send(message(1, "go")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "fell short",
        "Second.",
        "Draft pull request: https://github.test/pull/7"
    );

    let last = world.model.calls().pop().unwrap();
    assert_has!(
        last.last_user_message(),
        "restored to how they were at the end of attempt 2"
    );
    assert_eq!(
        last.results[4],
        "exit code 0\n--- stdout ---\nREADME.md\na.md\ndocs\n[a](gone.md)"
    );
    assert_eq!(world.runs().await[0]["errors"], json!([2.0, 1.0, 3.0, 1.0]));
    let pulls = world.github.state().pulls.clone();
    let branch = &world.branches()[1];
    assert_eq!(pulls.len(), 1);
    assert_eq!(pulls[0]["draft"], true);
    assert_has!(
        pulls[0]["body"],
        "This fell short",
        "a.md:1: gone.md leads to no file"
    );
    assert_eq!(
        world.git(REMOTE, &["diff", "--numstat", "main", branch]),
        "1\t0\ta.md\n"
    );
    world.finish().await;
}

#[tokio::test]
async fn the_pull_request_is_as_configured_and_links_to_the_thread() {
    let mut world = World::new().await;
    world.write(
        "repo/.github/PULL_REQUEST_TEMPLATE.md",
        "## Checklist\n\n- [ ] Reviewed\n",
    );
    world.commit("repo");
    world.use_github("[publish]\ntitle = 'docs: {summary}'\ncommit_message = \"{title}\\n\\nBy {agent}.\"\nauthor = 'Docs <docs@example.invalid>'\nlabels = ['docs']\nreviewers = ['ann', 'acme/writers']");
    world.rubric(&format!(
        "{LINKS}[[criteria]]\nid = 'api'\ncommand = ['false']\npaths = ['api/**']"
    ));
    world.model.script([
        writes("a.md", "New."),
        says("**Fixes** #11, for `@ann`. Fixes #12, cc @bob <!--"),
    ]);
    world.start().await;
    world.send(message(1, "A private remark.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Pull request: https://github.test/pull/7"
    );

    let id = world.run_id(0).await;
    let pull = world.github.state().pulls[0].clone();
    assert_eq!(
        json!([
            pull["draft"],
            pull["labels"],
            pull["reviewers"],
            pull["team_reviewers"]
        ]),
        json!([false, ["docs"], ["ann"], ["writers"]])
    );
    let commit = world.git(
        REMOTE,
        &[
            "log",
            "-1",
            "--format=%an <%ae>%n%B",
            &format!("ratchetd/docs/{id}"),
        ],
    );
    let [head, base] = [&format!("ratchetd/docs/{id}"), "main"]
        .map(|branch| world.git(REMOTE, &["rev-parse", branch]));
    let status = world.github.state().statuses_set.pop().unwrap();
    assert_eq!(
        status,
        json!({
            "sha": head.trim(),
            "context": "ratchetd",
            "state": "success",
            "description": "No test ran. Passed 1 check by code, and 0 by opinion.",
            "target_url": pull["html_url"],
        })
    );
    insta::assert_snapshot!(
        format!(
            "{commit}{}\n\n{}",
            text(&pull["title"]),
            text(&pull["body"])
        )
        .replace(&head[..12], "<head>")
        .replace(&base[..12], "<base>")
        .replace(&id, "<run>")
        .replace('\u{200b}', "<zero-width>")
    );
    world.finish().await;
}

#[tokio::test]
async fn with_the_shipped_rubrics_a_question_runs_no_ci_and_pushes_nothing() {
    for shipped in [
        include_str!("../../../config/agents/docs/rubric.toml"),
        include_str!("../../../config/agents/pr-helper/rubric.toml"),
    ] {
        let world = World::new().await;
        world.use_github("");
        world.rubric(shipped);
        world
            .model
            .script([reads("README.md"), says("It says Widget.")]);
        world.model.judges(lenient_judge);
        let run = world.run_task().await;
        assert_eq!(
            json!([run["status"], run["reply"], run["commands"]]),
            json!(["passed", "It says Widget.", []])
        );
        assert_eq!(world.branches(), ["main"]);
    }
}

#[tokio::test]
async fn a_change_can_be_withheld_and_a_secret_always_is() {
    let world = world_that_writes_as_asked("max_attempts = 1\npublish.on_unmet = 'withhold'").await;
    world.rubric(LINKS);
    for (request, why) in [
        ("a.md [a](gone)".to_owned(), "did not pass its checks"),
        (format!("a.md {}", model::KEY), "holds a configured secret"),
    ] {
        assert_has!(
            world.cli(&["run", "docs", &request]).await.stdout,
            "I pushed nothing",
            why
        );
    }
    world
        .cli(&["run", "docs", ".github/workflows/ci.yml on: push"])
        .await;
    assert_eq!(
        world.model.calls().pop().unwrap().results,
        ["Error: .github/workflows/ci.yml is protected"]
    );
    assert_eq!(world.branches().len(), 1);
    assert_eq!(world.github.state().pulls.len(), 0);
}

#[tokio::test]
async fn a_follow_up_adds_to_the_pull_request_until_that_is_merged() {
    let mut world = world_that_writes_as_asked("").await;
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "one.md 1")).await;
    world.slack.next_reply(1).await;
    let branch = world.branches()[1].clone();
    world.push(&branch, &branch, "theirs.md", "A person's.");
    let body = format!(
        "A person's note.\n{}",
        text(&world.github.state().pulls[0]["body"])
    );
    world.github.state().pulls[0]["body"] = json!(body);

    world.send(reply(1, 2, "question?")).await;
    world.send(reply(1, 3, "two.md 2")).await;
    world.slack.next_reply(1).await;
    assert_has!(world.slack.next_reply(1).await, "I added commit", "pull/7");
    world.comment(1, "maintainer", "/ratchet three.md 3").await;
    world.github.next_comment().await;
    assert_eq!(
        world.git(
            REMOTE,
            &[
                "log",
                "--format=",
                "--name-only",
                &format!("main..{branch}")
            ]
        ),
        "three.md\ntwo.md\ntheirs.md\none.md\n"
    );
    let latest = world.run_id(3).await;
    assert_has!(
        world.github.state().pulls[0]["body"],
        "A person's note.",
        latest
    );

    world.github.state().pulls[0]["merged"] = json!(true);
    world.send(reply(1, 4, "four.md 4")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Pull request: https://github.test/pull/8"
    );
    let closed = json!({ "action": "closed", "repository": { "id": 5, "full_name": "Acme/Docs" }, "pull_request": { "number": 8, "merged": false } });
    assert_eq!(world.post_github("pull_request", closed).await, 200);
    for (run, state) in [(0, "merged"), (4, "closed")] {
        assert_eq!(
            world
                .json(&["runs", "show", &world.run_id(run).await])
                .await[0]["pull_request"]["state"],
            state
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_crash_at_any_point_leaves_one_branch_one_pull_request_and_one_reply() {
    for (at_push, fault) in [
        (true, Fault::Hang),
        (true, Fault::ApplyAndHang),
        (false, Fault::Hang),
        (false, Fault::ApplyAndHang),
    ] {
        let mut world = world_that_writes_as_asked("").await;
        world.shorten_lease();
        let is_taken = fault.applies_request();
        if at_push {
            world.github.state().push_faults.push_back(fault)
        } else {
            world.github.state().pull_faults.push_back(fault)
        }
        world.start().await;
        world.send(message(1, "a.md New.")).await;
        let is_there = async || {
            let has_branch = world.branches().len() == 2;
            let site = world.github.state();
            (site.push_faults.is_empty()
                && site.pull_faults.is_empty()
                && (has_branch || !is_taken))
                .then_some(())
        };
        eventually("the moment", is_there).await;
        world.stop(Signal::KILL).await;
        world.start().await;
        assert_has!(
            world.slack.next_reply(1).await,
            "Pull request: https://github.test/pull/7"
        );
        assert_eq!(world.branches().len(), 2);
        assert_eq!(world.github.state().pulls.len(), 1);
        assert_eq!(world.model.calls().len(), 2);
        assert_eq!(
            world.git(
                REMOTE,
                &[
                    "rev-list",
                    "--count",
                    &format!("main..{}", world.branches()[1])
                ]
            ),
            "1\n"
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn a_token_that_ran_out_during_the_run_is_replaced_for_the_push() {
    let mut world = World::new().await;
    world.use_github("");
    world.use_github_app();
    world
        .model
        .script([writes("a.md", "New."), held(says("Done."))]);
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_called(2).await;
    world.github.state().tokens_granted += 1;
    world
        .github
        .state()
        .push_faults
        .push_back(Fault::Refuse(502, json!({}), None));
    world.model.release();
    assert_has!(world.slack.next_reply(1).await, "Pull request");
    let found = std::process::Command::new("grep")
        .args(["-rlE", "installation-[0-9]|eC1hY2Nlc3MtdG9rZW4"])
        .arg(world.path("data"))
        .output()
        .unwrap();
    assert_eq!(found.stdout.len(), 0);
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn where_drafts_are_refused_the_title_says_so() {
    let world = world_that_writes_as_asked("max_attempts = 1").await;
    world.rubric(LINKS);
    world.github.state().pull_faults.push_back(Fault::Refuse(
        422,
        json!({ "message": "Draft pull requests are not supported" }),
        None,
    ));
    world.cli(&["run", "docs", "a.md [a](gone)"]).await;
    assert_eq!(
        world.github.state().pulls[0]["title"],
        "Draft: Change a page"
    );
}

#[tokio::test]
async fn a_follow_up_does_not_turn_our_own_faults_into_old_ones() {
    let mut world = world_that_writes_as_asked("max_attempts = 1").await;
    world.rubric(&format!(
        "{LINKS}[[criteria]]\nid = 'ci'\ncommand = ['test', '!', '-e', 'a.md']\nnew_only = true"
    ));
    world.start().await;
    for (number, request) in (1..).zip(["a.md [a](gone)", "b.md Unrelated."]) {
        world.send(reply(1, number, request)).await;
        assert_has!(
            world.slack.next_reply(1).await,
            "fell short",
            "`links`",
            "`ci`"
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_pull_request_loads_no_remote_content_and_shows_no_key() {
    let mut world = World::new().await;
    world.configure(r"redact = ['ACME-\d+']");
    world.use_github("");
    world.model.script([
        writes("a.md", "![logo](https://a.test/logo)\n"),
        says("Add ![it](https://a.test/1) for ACME-4711.\n\n<video src=https://a.test/2>"),
    ]);
    world.run_task().await;
    let pull = world.github.state().pulls[0].clone();
    assert_eq!(pull["title"], "Add it (https://a.test/1) for [redacted]");
    assert_has!(
        text(&pull["body"]),
        "Add it (https://a.test/1) for [redacted].\n\n<\u{200b}video src"
    );
    assert_eq!(
        world.git(REMOTE, &["show", &format!("{}:a.md", world.branches()[1])]),
        "![logo](https://a.test/logo)\n"
    );
}

#[tokio::test]
async fn a_patch_is_posted_whole_or_not_at_all() {
    const FORK: u64 = 6;
    let mut world = world_that_writes_as_asked("").await;
    world.configure(r"redact = ['ACME-\d+']");
    world.github.open_pull("theirs", FORK);
    world.push("main", "refs/pull/7/head", "theirs.md", "Theirs.");
    world.start().await;
    let harmless = "api_key=yours ![a](b)";
    world
        .comment(1, "maintainer", &format!("/ratchet a.md {harmless}"))
        .await;
    assert_has!(
        world.github.next_comment().await.1,
        format!("\n+{harmless}\n")
    );
    for (id, secret) in [
        (2, "ACME-4711".to_owned()),
        (3, format!("AKIA{}", "B".repeat(16))),
    ] {
        world
            .comment(id, "maintainer", &format!("/ratchet a.md {secret}"))
            .await;
        let posted = world.github.next_comment().await.1;
        assert_has!(posted, "The patch is withheld", "--diff");
        assert!(
            !posted.contains("```") && !posted.contains(&secret),
            "{posted}"
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_change_that_holds_an_encoded_secret_is_not_pushed() {
    let mut world = World::new().await;
    world.configure("secrets.TOKEN = 'a-granted-secret'");
    world.use_github("commands.secrets = ['TOKEN']");
    let (_, run) = world
        .run_scripts(&["echo u:$TOKEN | base64 -w 8 > notes.txt"])
        .await;
    assert_has!(run["reply"], "holds a configured secret");
    assert_eq!(world.branches(), ["main"]);
}

#[tokio::test]
async fn a_patch_stays_whole_after_prose_that_parsers_read_differently() {
    let mut world = World::new().await;
    world.use_github("");
    let code = "let v = vec![a[0](1)];";
    world
        .model
        .script([writes("a.rs", code), says("### Run\n\n    cargo test")]);
    world.github.open_pull("theirs", 6);
    world.push("main", "refs/pull/7/head", "theirs.md", "Theirs.");
    world.start().await;
    world.comment(1, "maintainer", "/ratchet go").await;
    assert_has!(world.github.next_comment().await.1, "cargo test");
    assert_has!(world.github.next_comment().await.1, format!("\n+{code}\n"));
    world.finish().await;
}

#[tokio::test]
async fn a_key_in_a_change_does_not_hide_the_rest_from_its_approver() {
    let mut world = World::new().await;
    world.use_github("approvals = { publish = true, approvers = ['slack:U0LEAD'] }");
    let key = format!("AKIA{}", "B".repeat(16));
    world.model.script([
        writes("Makefile", &format!("# {key}\nall: ; send-it\n")),
        says("Done."),
    ]);
    world.start().await;
    world.send(message(1, "Go.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "+# [redacted]",
        "+all: ; send-it"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_push_that_github_refuses_for_the_moment_is_tried_again() {
    let mut world = world_that_writes_as_asked("").await;
    world.github.state().push_refusals.extend([
        "Unable to determine if workflow can be created or updated due to timeout; `workflows` scope may be required.",
        "failure",
    ]);
    let unknown_branch = json!({ "message": "Validation Failed", "errors": [{ "field": "head", "code": "invalid" }] });
    world
        .github
        .state()
        .pull_faults
        .push_back(Fault::Refuse(422, unknown_branch, None));
    world.start().await;
    world.send(message(1, "a.md New.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Pull request: https://github.test/pull/7"
    );
    assert!(world.github.state().push_refusals.is_empty());
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_files_name_in_a_refusal_does_not_change_what_it_means() {
    let world = world_that_writes_as_asked("").await;
    for reason in [
        "refusing to allow a GitHub App to create or update workflow `.github/workflows/lock.yml`",
        "refusing to allow a GitHub App to create or update workflow `cannot lock ref.yml`",
        "refusing to allow a GitHub App to create or update workflow `internal server error.yml`",
    ] {
        world.github.state().push_refusals.push_back(reason);
        assert_has!(
            world.cli(&["run", "docs", "a.md New."]).await.stdout,
            reason
        );
    }
    assert_eq!(world.branches(), ["main"]);
}

#[tokio::test]
async fn a_branch_named_draft_is_not_taken_for_a_refusal_of_drafts() {
    let world = world_that_writes_as_asked("max_attempts = 1").await;
    world.rubric(LINKS);
    let refusal = json!({ "message": "No commits between draft and ratchetd/docs/1" });
    world
        .github
        .state()
        .pull_faults
        .push_back(Fault::Refuse(422, refusal, None));
    world.cli(&["run", "docs", "a.md [a](gone)"]).await;
    let state = world.github.state();
    assert_eq!((state.pull_faults.len(), state.pulls.len()), (0, 0));
}
