//! What a token or an App needs, what `doctor` says that it lacks, and how CI is read without the Checks API.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{says, writes};
use crate::support::{GITHUB_AGENT, World, output, text};

/// These are all the permissions that publishing and CI can use, of those that a fine-grained token can have.
fn fine_grained() -> Value {
    json!({ "metadata": "read", "contents": "write", "issues": "write", "pull_requests": "write", "statuses": "write", "actions": "read" })
}

fn waiting_for(checks: &str) -> String {
    format!("[[criteria]]\nid = 'ci'\ngithub_checks = {checks}\ntimeout = '200ms'")
}

fn workflow(status: &str, conclusion: &str) -> Value {
    let job = json!({ "id": 2, "name": "build", "status": "completed", "conclusion": conclusion });
    json!({ "id": 1, "name": "CI", "status": status, "conclusion": conclusion, "jobs": [job] })
}

async fn examined_world() -> World {
    let world = World::new().await;
    world.use_github("");
    world.model.echoes();
    world.model.passes_rubric();
    world.github.set_page(
        "",
        json!({ "private": true, "default_branch": "main", "permissions": { "push": true } }),
    );
    world
}

/// Returns whether `doctor` passes the repository, and what it says.
async fn examine(world: &World) -> (bool, String) {
    let findings = world.cli(&["doctor", "--json"]).await.stdout;
    let mut findings = findings.lines().map(|line| line.parse::<Value>().unwrap());
    let finding = findings
        .find(|finding| finding["check"] == "github acme/docs")
        .unwrap();
    (finding["ok"] == true, text(&finding["detail"]))
}

#[tokio::test]
async fn doctor_tries_a_fine_grained_token_and_changes_nothing() {
    let world = examined_world().await;
    world.rubric(&waiting_for("true"));
    world.github.state().permissions = Some(json!({ "contents": "read", "issues": "read" }));
    let (is_ok, detail) = examine(&world).await;
    assert!(!is_ok);
    assert_has!(
        detail,
        "lacks actions: read, contents: write, issues: write, pull_requests: write, statuses: write;",
        "`github_checks = true` never passes"
    );

    world.rubric(&waiting_for("['build']"));
    world.github.state().permissions = Some(fine_grained());
    let (is_ok, detail) = examine(&world).await;
    assert!(is_ok, "{detail}");
    assert_has!(detail, "cannot read check runs");
    assert_eq!(world.branches(), ["main"]);
    let state = world.github.state();
    assert_eq!(
        [
            state.issues.len(),
            state.pulls.len(),
            state.statuses_set.len()
        ],
        [0; 3]
    );
}

#[tokio::test]
async fn doctor_reads_a_classic_tokens_scopes() {
    let world = examined_world().await;
    assert!(examine(&world).await.0);
    world.github.state().scopes = Some("public_repo, repo:status");
    assert_has!(examine(&world).await.1, "lacks the scope repo");
}

#[tokio::test]
async fn doctor_names_what_an_app_lacks_to_publish_and_to_file_issues() {
    let mut world = examined_world().await;
    world.use_github_app();
    world.agent(&format!("{GITHUB_AGENT}publish.reviewers = ['acme/writers']\nimprove = {{ repo = 'acme/docs', file_issues = true }}"));
    assert!(examine(&world).await.0);
    let mut permissions = fine_grained();
    permissions["checks"] = json!("read");
    permissions["issues"] = json!("read");
    world.github.state().permissions = Some(permissions);
    world.github.state().events = Some(Vec::new());
    assert_has!(
        examine(&world).await.1,
        "the App lacks issues: write, members: read, the event check_run,",
        "the event pull_request,"
    );
}

#[tokio::test]
async fn the_manifest_of_an_agent_that_only_publishes_has_the_events_of_its_pull_requests() {
    let folder = tempfile::tempdir().unwrap();
    let mut init = tokio::process::Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    init.args(["init", "--agents", "docs"])
        .current_dir(folder.path())
        .stdin(std::process::Stdio::null());
    assert_eq!(output(&mut init).await.code, Some(0));
    let manifest = std::fs::read_to_string(folder.path().join("github-app-manifest.json"));
    let manifest: Value = manifest.unwrap().parse().unwrap();
    assert_eq!(
        manifest["default_events"],
        json!([
            "check_run",
            "issue_comment",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
            "status"
        ])
    );
    assert_eq!(manifest["default_permissions"]["issues"], "write");
    assert_eq!(manifest["hook_attributes"]["active"], true);
}

#[tokio::test]
async fn a_fine_grained_token_reads_actions_and_takes_nothing_unreadable_for_a_pass() {
    let world = World::new().await;
    world.use_github("max_attempts = 1");
    world.github.state().permissions = Some(fine_grained());
    world.model.script([writes("a.md", "New."), says("Done.")]);
    for (checks, run, status, words) in [
        (
            "['build']",
            workflow("completed", "success"),
            "passed",
            "Done.",
        ),
        (
            "['build']",
            workflow("completed", "failure"),
            "unmet",
            "build failed",
        ),
        (
            "['build', 'coverage']",
            workflow("completed", "success"),
            "unmet",
            "the token cannot read",
        ),
        (
            "true",
            workflow("completed", "success"),
            "unmet",
            "the token cannot read",
        ),
        (
            "true",
            workflow("in_progress", "success"),
            "unmet",
            "CI did not finish",
        ),
    ] {
        world.rubric(&waiting_for(checks));
        world.github.state().workflow_runs = vec![run];
        let run = world.run_task().await;
        assert_eq!(run["status"], status, "{checks}: {}", run["reply"]);
        assert_has!(run["reply"], words);
    }
}

#[tokio::test]
async fn the_checks_tool_says_what_a_fine_grained_token_cannot_see() {
    let world = World::new().await;
    world.agent("model = 'main'\ngithub_repos = ['acme/docs']");
    world
        .github
        .set_page("branches/main", json!({ "commit": { "sha": "abc" } }));
    world.github.state().permissions = Some(fine_grained());
    world.github.state().workflow_runs = vec![workflow("completed", "failure")];
    let (found, _) = world
        .call_tool("github_checks", json!({ "branch": "main", "logs": true }))
        .await;
    assert_has!(found["builds"][0]["failed"][0]["log"], "assertion failed");
    assert_has!(
        found["builds"][0]["unreadable"],
        "other than GitHub Actions"
    );
}
