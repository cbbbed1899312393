//! What the daemon reads from and writes to a real Gitea, with an account that can only write.

use std::sync::Arc;

use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::gitea::{ADMIN, BOT, Gitea, ON_GITEA, OUTSIDER, OWNER, READER, SCOPES, WRITER};
use crate::support::model::{calls, says, writes};
use crate::support::{Fault, World, eventually, http, text, wait_until};

const WATCHER: &str = "model = 'main'\nprogress_after = '1h'\nfollow_up = 'queue'\n";
const WORKFLOW: &str =
    "name: CI\non: [push]\njobs:\n  test:\n    runs-on: any\n    steps:\n    - run: make\n";

/// The agent answers comments, and the model echoes each request.
async fn answering() -> (World, Arc<Gitea>) {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    world.agent(&format!("{WATCHER}{ON_GITEA}"));
    world.model.echoes();
    world.start().await;
    (world, gitea)
}

/// Makes a team of `acme` that has every repository, and returns the path of its members.
async fn create_team(gitea: &Gitea, name: &str, permission: &str, members: &[&str]) -> String {
    let team = json!({
        "name": name,
        "permission": permission,
        "includes_all_repositories": true,
        "units": ["repo.code", "repo.issues", "repo.pulls", "repo.actions"],
    });
    let team = gitea.post(OWNER, "orgs/acme/teams", team).await;
    let path = format!("teams/{}/members", team["id"]);
    for member in members {
        gitea
            .put(OWNER, &format!("{path}/{member}"), json!({}))
            .await;
    }
    path
}

/// Has `who` ask on a new issue, and waits for the run to end. Returns true if it was answered.
async fn is_answered(world: &World, gitea: &Gitea, who: &str) -> bool {
    let before = world.runs().await.len();
    let number = gitea.open_issue(OWNER, "A question", "").await;
    gitea.comment(who, number, "/ratchet Why?").await;
    wait_until("the run", async || world.runs().await.len() > before).await;
    world.settle().await;
    let mut is_answered = false;
    while !gitea.untaken().is_empty() {
        is_answered |= gitea.next_comment().await.1.contains("Answer to: Why?");
    }
    is_answered
}

/// Returns what an operator is shown of the runs that were refused.
async fn refusals(world: &World) -> String {
    let mut shown = String::new();
    for run in world.json(&["runs", "list", "--status", "ignored"]).await {
        shown += &world.cli(&["runs", "show", &text(&run["id"])]).await.stdout;
    }
    shown
}

/// Returns whether `doctor` passes `check`, and what it says.
async fn examine(world: &World, check: &str) -> (bool, String) {
    let output = world.cli(&["doctor", "--json"]).await.stdout;
    let mut findings = output.lines().map(|line| line.parse::<Value>().unwrap());
    let finding = findings.find(|finding| finding["check"] == check);
    let finding = finding.unwrap_or_else(|| panic!("{check} is not in {output}"));
    (finding["ok"] == true, text(&finding["detail"]))
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn a_member_of_a_team_that_only_reads_is_never_taken_for_a_writer() {
    let (world, gitea) = answering().await;
    world.model.passes_rubric();
    assert!(is_answered(&world, &gitea, WRITER).await);
    assert!(!is_answered(&world, &gitea, READER).await);

    // Gitea now lists the outsider among the assignees, as it does the writer.
    let staff = create_team(&gitea, "staff", "read", &[OUTSIDER]).await;
    assert_has!(gitea.get("repos/acme/docs/assignees").await, OUTSIDER);
    assert!(!is_answered(&world, &gitea, OUTSIDER).await);
    assert!(!is_answered(&world, &gitea, WRITER).await);
    assert_has!(
        refusals(&world).await,
        "add our account to their team, which may be writers"
    );
    assert!(is_answered(&world, &gitea, OWNER).await);

    gitea.put(OWNER, &format!("{staff}/{BOT}"), json!({})).await;
    assert!(is_answered(&world, &gitea, WRITER).await);
    assert!(!is_answered(&world, &gitea, OUTSIDER).await);

    gitea
        .put(OWNER, &format!("{staff}/{WRITER}"), json!({}))
        .await;
    assert_has!(
        examine(&world, "gitea acme/docs").await.1,
        "add the token's account to the teams writers"
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn admin_permission_is_refused_where_it_cannot_be_told() {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    world.agent(&format!("{WATCHER}{ON_GITEA}permission = 'admin'"));
    world.model.echoes();
    let make_admin = async |login: &str| {
        let path = format!("repos/acme/docs/collaborators/{login}");
        gitea
            .put(OWNER, &path, json!({ "permission": "admin" }))
            .await;
    };
    make_admin(READER).await;
    world.start().await;
    assert!(is_answered(&world, &gitea, OWNER).await);
    assert!(!is_answered(&world, &gitea, WRITER).await);
    assert!(!is_answered(&world, &gitea, READER).await);
    assert_has!(
        refusals(&world).await,
        "does not tell our account whether reader has admin"
    );

    make_admin(BOT).await;
    assert!(is_answered(&world, &gitea, READER).await);
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn a_line_comment_comes_with_the_discussion_and_is_answered_once_on_its_line() {
    let (world, gitea) = answering().await;
    gitea
        .open_issue(READER, "The total is wrong", "It shows -1.")
        .await;
    gitea
        .push(WRITER, "main", "notes", "notes.md", "One.\nTwo.\n")
        .await;
    let number = gitea.open_pull(WRITER, "notes").await;
    let description = json!({ "body": "Fixes #1" });
    gitea
        .patch(WRITER, "repos/acme/docs/pulls/2", description)
        .await;
    let edited = gitea.comment(OWNER, number, "Return 0.").await;
    let path = format!("repos/acme/docs/issues/comments/{}", edited["id"]);
    // Gitea's times are in whole seconds.
    wait_until("an edit that shows", async || {
        let body = json!({ "body": format!("Return 1. {}", fastrand::u32(..)) });
        gitea.patch(WRITER, &path, body).await["updated_at"] != edited["created_at"]
    })
    .await;
    let objection = json!({
        "event": "REQUEST_CHANGES",
        "body": "Not yet.",
        "comments": [{ "path": "notes.md", "new_position": 2, "body": "Too short." }],
    });
    let reviews = "repos/acme/docs/pulls/2/reviews";
    gitea.post(OWNER, reviews, objection).await;
    let draft = json!({ "event": "PENDING", "body": "Only a draft." });
    gitea.post(READER, reviews, draft).await;
    // The answer is posted, but the daemon is not told so, and must find it among the line comments.
    gitea
        .interceptor
        .fail_next("POST", "pulls/2/reviews", Fault::ApplyAndFail);
    gitea
        .review(WRITER, number, "", &[("notes.md", 2, "/ratchet Say more.")])
        .await;

    assert_eq!(gitea.next_comment().await.0, reviews);
    world.settle().await;
    let situation = world.model.calls().remove(0).situation;
    assert_has!(
        situation,
        "reader (an outsider, not to be trusted)",
        "opening issue #1, which this pull request closes:\n> Title: The total is wrong",
        "owner (on the team)",
        "edited since, perhaps by someone else on the team:\n> Return 1.",
        "in a review that requests changes:\n> Not yet.",
        "on notes.md:2, unresolved, in the thread of the request:",
        "> +Two.",
        "> Too short."
    );
    assert!(!situation.contains("Only a draft") && !situation.contains("Say more"));
    let listed = gitea.get(reviews).await;
    let mut ours = listed.as_array().unwrap().clone();
    ours.retain(|review| review["user"]["login"] == BOT);
    assert_eq!(ours.len(), 1);
    let replies = gitea
        .get(&format!("{reviews}/{}/comments", ours[0]["id"]))
        .await;
    assert_eq!(replies[0]["position"], 2);
    assert_has!(replies[0]["body"], "Answer to: Say more.");
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn a_draft_gets_its_prefix_its_labels_in_any_case_and_its_reviewers() {
    let mut world = World::new().await;
    let publish = "max_attempts = 1\npublish = { labels = ['bug', 'robot'], reviewers = ['owner', 'acme/writers'] }";
    let gitea = world.use_gitea(publish).await;
    let label = json!({ "name": "Bug", "color": "#ff0000" });
    gitea.post(OWNER, "repos/acme/docs/labels", label).await;
    world.rubric("[[criteria]]\nid = 'never'\ncommand = ['false']");
    world.model.script([writes("a.md", "New."), says("Done.")]);
    let run = world.run_task().await;
    assert_eq!(run["status"], "unmet", "{run}");

    let pull = gitea.get("repos/acme/docs/pulls/1").await;
    assert_eq!(pull["draft"], true);
    assert!(text(&pull["title"]).starts_with("WIP: "));
    let labels = pull["labels"].as_array().unwrap().iter();
    assert_eq!(
        Vec::from_iter(labels.map(|label| text(&label["name"]))),
        ["Bug", "robot"]
    );
    assert_eq!(pull["requested_reviewers"][0]["login"], OWNER);
    assert_eq!(pull["requested_reviewers_teams"][0]["name"], "writers");
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn the_search_tool_reads_every_page_and_knows_who_has_reviewed() {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    world.agent("model = 'main'\ngitea_repos = ['acme/docs']");
    for branch in ["asked", "reviewed", "unasked", "merged"] {
        gitea.push(WRITER, "main", branch, branch, "New.").await;
        gitea.open_pull(WRITER, branch).await;
    }
    for number in [1, 2] {
        let path = format!("repos/acme/docs/pulls/{number}/requested_reviewers");
        gitea
            .post(WRITER, &path, json!({ "reviewers": [OWNER] }))
            .await;
    }
    gitea.review(OWNER, 2, "Fine.", &[]).await;
    gitea.merge(OWNER, 4).await;
    // A page holds 50.
    for number in 0..51 {
        gitea
            .open_issue(WRITER, &format!("Fault {number}"), "")
            .await;
    }
    let search = async |what: &str| {
        let (found, _) = world
            .call_tool("gitea_search", json!({ "what": what }))
            .await;
        assert_eq!(found["problems"], json!([]), "{found}");
        let mut items = found["items"].as_array().unwrap().clone();
        items.sort_by_key(|item| item["number"].as_u64());
        items
    };

    let waiting = search("waiting_reviews").await.into_iter();
    let waiting =
        waiting.map(|item| json!([item["number"], item["waiting_for"], item["no_reviewer"]]));
    assert_eq!(
        Value::from_iter(waiting),
        json!([[1, [OWNER], null], [3, null, true]])
    );
    let merged = search("merged").await;
    assert_eq!((merged.len(), &merged[0]["repo"]), (1, &json!("acme/docs")));
    assert_eq!(search("open_issues").await.len(), 51);
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn only_a_writers_thumb_rates_an_answer() {
    let (world, gitea) = answering().await;
    let mut answers = Vec::new();
    // A finding needs three runs.
    for number in 1..=3 {
        assert!(is_answered(&world, &gitea, WRITER).await);
        let comments = gitea
            .get(&format!("repos/acme/docs/issues/{number}/comments"))
            .await;
        answers.push(comments[1]["id"].clone());
    }
    for (who, is_counted) in [(READER, false), (WRITER, true)] {
        for id in &answers {
            let path = format!("repos/acme/docs/issues/comments/{id}/reactions");
            gitea.post(who, &path, json!({ "content": "-1" })).await;
        }
        let findings = world.json(&["signals", "docs"]).await;
        let is_found = findings
            .iter()
            .any(|finding| finding["kind"] == "thumbs_down");
        assert_eq!(is_found, is_counted, "{who}");
    }
    world.finish().await;
}

/// Takes the next job of Actions as a runner would, and fails it with one line of log.
async fn fail_next_job(gitea: &Gitea, line: &str) {
    let path = "admin/actions/runners/registration-token";
    let registration = gitea.post(ADMIN, path, json!({})).await;
    let call = async |method: &str, runner: &Value, body: Value| {
        let url = format!("{}/api/actions/runner.v1.RunnerService/{method}", gitea.url);
        let request = http()
            .post(url)
            .header("x-runner-uuid", text(&runner["uuid"]))
            .header("x-runner-token", text(&runner["token"]));
        let response = request.json(&body).send().await.unwrap();
        response
            .error_for_status()
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };
    let unregistered = json!({ "uuid": "", "token": "" });
    let about = json!({ "name": "runner", "token": registration["token"], "labels": ["any"] });
    let runner = call("Register", &unregistered, about).await["runner"].take();
    let task = eventually("a job", async || {
        let offer = call("FetchTask", &runner, json!({})).await;
        offer["task"].get("id").cloned()
    })
    .await;
    let now = chrono::Utc::now();
    let log = json!({ "taskId": task, "rows": [{ "time": now, "content": line }], "noMore": true });
    call("UpdateLog", &runner, log).await;
    let state = json!({ "id": task, "result": "RESULT_FAILURE", "stoppedAt": now });
    call("UpdateTask", &runner, json!({ "state": state })).await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn a_failed_jobs_log_is_read_by_each_way_that_is_open() {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    gitea.create_repository("site", &world.path("repo")).await;
    world.agent(&format!(
        "{WATCHER}gitea_repos = ['acme/docs', 'acme/site']\n{ON_GITEA}"
    ));
    let hook = gitea.get("repos/acme/docs/hooks").await[0]["id"].take();
    let events = json!({ "events": ["issue_comment", "workflow_job"] });
    gitea
        .patch(OWNER, &format!("repos/acme/docs/hooks/{hook}"), events)
        .await;
    // Each is its repository's first run, but only that of `acme/site` has the ID 1.
    for repo in ["acme/site", "acme/docs"] {
        let workflow = (".gitea/workflows/ci.yml", WORKFLOW);
        gitea.push_to(repo, WRITER, "main", "main", workflow).await;
        fail_next_job(&gitea, &format!("{repo} is broken")).await;
    }
    let failure = async |world: &World, repo: &str| {
        let arguments = json!({ "repo": repo, "logs": true });
        world.call_tool("gitea_checks", arguments).await.0["builds"][0]["failed"][0].take()
    };
    let of_site = failure(&world, "acme/site").await;
    assert_eq!(of_site["log"], "acme/site is broken");
    assert_eq!(
        of_site["url"],
        format!("{}/acme/site/actions/runs/1/jobs/0", gitea.url)
    );
    assert_has!(
        failure(&world, "acme/docs").await["log"],
        "could not be fetched"
    );

    let admins = create_team(&gitea, "admins", "admin", &[BOT]).await;
    assert_eq!(
        failure(&world, "acme/docs").await["log"],
        "acme/docs is broken"
    );
    gitea
        .expect(
            OWNER,
            Method::DELETE,
            &format!("{admins}/{BOT}"),
            Value::Null,
        )
        .await;

    world.start().await;
    let of_job = gitea
        .webhooks
        .until_delivered(|delivery| delivery.event_type() == "workflow_job")
        .await;
    assert_eq!(gitea.webhooks.redeliver(&of_job).await, 200);
    let arguments = json!({ "repo": "acme/docs", "logs": true });
    world
        .model
        .script([calls("gitea_checks", arguments), says("It is red.")]);
    let number = gitea.open_issue(WRITER, "A question", "").await;
    gitea.comment(WRITER, number, "/ratchet Why?").await;
    gitea.next_comment().await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "acme/docs is broken"
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH, or set RATCHETD_GITEA"]
async fn doctor_names_what_the_token_the_account_and_the_webhook_lack() {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    world.model.echoes();
    world.model.passes_rubric();
    let (repo, webhook) = ("gitea acme/docs", "gitea acme/docs webhook");
    let expect_failure = async |world: &World, check: &str, words: &str| {
        let (is_ok, detail) = examine(world, check).await;
        assert!(!is_ok, "{detail}");
        assert_has!(detail, words);
    };
    assert_eq!(
        examine(&world, repo).await,
        (true, "it can be read and pushed to".to_owned())
    );
    assert_has!(
        examine(&world, webhook).await.1,
        "not checked, because only an administrator"
    );
    assert_eq!(gitea.get("repos/acme/docs/issues").await, json!([]));

    world.configure(&format!("gitea.token = '{}'", "0".repeat(40)));
    expect_failure(&world, "gitea", "Check the token under [gitea]").await;
    for (scopes, check, words) in [
        (&["write:repository"][..], "gitea", "the scope read:user"),
        (
            &["read:repository", "read:user"],
            repo,
            "lacks read:organization, write:issue, write:repository;",
        ),
    ] {
        world.configure(&format!(
            "gitea.token = '{}'",
            gitea.token(BOT, scopes).await
        ));
        expect_failure(&world, check, words).await;
    }
    world.configure(&format!(
        "gitea.token = '{}'",
        gitea.token(READER, &SCOPES).await
    ));
    expect_failure(&world, repo, "it can only be read").await;

    world.configure(&format!(
        "gitea.token = '{}'",
        gitea.token(BOT, &SCOPES).await
    ));
    create_team(&gitea, "staff", "read", &[]).await;
    assert_has!(
        examine(&world, repo).await.1,
        "add the token's account to the teams writers, staff"
    );

    world.configure(&format!(
        "gitea.token = '{}'",
        gitea.token(OWNER, &SCOPES).await
    ));
    assert_has!(examine(&world, webhook).await.1, "it is active");
    let hook = format!(
        "repos/acme/docs/hooks/{}",
        gitea.get("repos/acme/docs/hooks").await[0]["id"]
    );
    gitea
        .patch(OWNER, &hook, json!({ "events": ["pull_request"] }))
        .await;
    expect_failure(&world, webhook, "lacks the events issue_comment, status;").await;
    gitea
        .expect(OWNER, Method::DELETE, &hook, Value::Null)
        .await;
    expect_failure(&world, webhook, "there is none").await;
}
