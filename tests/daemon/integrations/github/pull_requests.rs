//! Work on someone else's pull request. What is the same on every forge is tested in `forge`.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{calls, reads, runs, says, writes};
use crate::support::{GITHUB_AGENT, ON_GITHUB, REMOTE, World};

const PAGE: &str = "a\nb\nc\nd\ne\nf\ng\n";

async fn with_pull(settings: &str) -> World {
    let mut world = World::new().await;
    world.use_github(settings);
    world.push("main", "feature", "page.md", PAGE);
    world.github.open_pull("feature", 5);
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['sh', '-c', '! grep -r BAD .']");
    world.start().await;
    world
}

fn commits(world: &World) -> usize {
    world
        .git(REMOTE, &["rev-list", "main..feature"])
        .lines()
        .count()
}

#[tokio::test]
async fn the_agent_sees_the_diff_and_the_logs_and_one_commit_is_added() {
    let world = with_pull("").await;
    world.push("main", "main", "unrelated.md", "Later, on main.");
    world.github.state().check_runs =
        vec![json!({ "id": 1, "name": "test", "status": "completed", "conclusion": "failure" })];
    world.github.state().statuses =
        vec![json!({ "context": "lint", "state": "error", "description": "Two warnings" })];
    world.model.script([
        calls("pr_diff", "{}"),
        calls("ci_logs", ""),
        writes("page.md", "BAD"),
        says("First."),
        writes("page.md", "Good."),
        says("Fix the page."),
    ]);
    world
        .comment(1, "maintainer", "/ratchet fix the failing test")
        .await;
    assert_has!(world.github.next_comment().await.1, "I added commit");
    let results = world.model.calls().pop().unwrap().results;
    assert!(results[0].contains("+++ b/page.md") && !results[0].contains("unrelated"));
    assert_has!(
        results[1],
        "test: failed",
        "assertion failed with [redacted]",
        "Two warnings"
    );
    assert_eq!(commits(&world), 2);
    assert_eq!(world.git(REMOTE, &["show", "feature:page.md"]), "Good.");
    assert_eq!(world.branches(), ["feature", "main"]);
    world.finish().await;
}

#[tokio::test]
async fn a_fork_gets_a_patch_and_no_privilege_unless_it_is_named() {
    for (forks, expected) in [
        ("[]", "[][]"),
        ("['setup', 'secrets']", "[ran][[redacted]]"),
    ] {
        let mut world = World::new().await;
        world.configure("secrets.TOKEN = 'a-granted-secret'");
        world.use_github(&format!("setup = ['sh', '-c', 'echo ran > $HOME/setup']\ncommands = {{ secrets = ['TOKEN'], hosts = ['example.invalid'], forks = {forks} }}"));
        world.push("main", "refs/pull/7/head", "page.md", "From the fork.\n");
        world.github.open_pull("main", 99);
        world.model.script([
            runs("echo \"[$(cat $HOME/setup 2>&-)][$TOKEN]$http_proxy\"; echo '```' >> page.md"),
            says("Done."),
        ]);
        world.start().await;
        world.comment(1, "maintainer", "/ratchet go").await;
        assert_has!(
            world.github.next_comment().await.1,
            "comes from a fork",
            "````diff\ndiff --git a/page.md",
            " From the fork.\n+```\n````"
        );
        assert_eq!(
            world.model.calls()[1].results,
            [format!("exit code 0\n--- stdout ---\n{expected}")]
        );
        assert_eq!(world.branches(), ["main"]);
        world.finish().await;
    }
}

#[tokio::test]
async fn the_default_branch_is_never_pushed_to() {
    let world = with_pull("").await;
    world.github.state().pulls[0]["head"]["ref"] = json!("main");
    let before = world.git(REMOTE, &["for-each-ref"]);
    world.model.script([writes("a.md", "New."), says("Done.")]);
    world.comment(1, "maintainer", "/ratchet go").await;
    assert_has!(
        world.github.next_comment().await.1,
        "I never push to a default"
    );
    assert_eq!(world.git(REMOTE, &["for-each-ref"]), before);
    world.finish().await;
}

#[tokio::test]
async fn a_burst_of_pushes_is_one_run_on_the_newest_head() {
    let mut world = with_pull("").await;
    world.stop(crate::support::Signal::TERM).await;
    world.agent(&format!(
        "{GITHUB_AGENT}{ON_GITHUB}on_push = {{ task = 'Review it.', settle = '500ms' }}"
    ));
    world
        .model
        .acts(|call| call.results.first().map_or(reads("page.md"), says));
    world.start().await;
    let mut heads = Vec::new();
    for content in ["first", "second", "third"] {
        world.push("feature", "feature", "page.md", content);
        heads.push((world.git(REMOTE, &["rev-parse", "feature"]), "maintainer"));
    }
    for (head, sender) in heads
        .into_iter()
        .chain([("ours".to_owned(), "our-account")])
    {
        let pull = json!({ "number": 7, "head": { "sha": head.trim() } });
        let push = json!({ "action": "synchronize", "repository": { "id": 5, "full_name": "acme/docs" }, "pull_request": pull, "sender": { "login": sender } });
        assert_eq!(world.post_github("pull_request", push).await, 200);
    }
    assert!(world.github.next_comment().await.1.starts_with("1\tthird"));
    assert_eq!(world.statuses().await, ["ignored", "ignored", "passed"]);
    world.finish().await;
}
