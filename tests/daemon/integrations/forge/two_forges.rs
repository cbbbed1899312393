//! One daemon that serves GitHub and Gitea, where repositories, numbers, IDs and logins are the same on both.

use super::hosts::{Host, OnGitHub, OnGitea};
use crate::assert_has;
use crate::support::gitea::{ON_GITEA, OUTSIDER, WRITER};
use crate::support::model::{runs, says};
use crate::support::{ON_GITHUB, World};

/// The number of the fake GitHub's first pull request.
const NUMBER: u64 = 7;
/// It has no `repo`, so it works on that of each comment.
const AGENT: &str = "model = 'main'
progress_after = '1h'
tools = ['run_cmd']
";

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn nothing_crosses_between_repositories_of_the_same_name() {
    let mut world = World::new().await;
    let gitea = OnGitea::set_up(&mut world, "").await;
    let github = OnGitHub::set_up(&mut world, "").await;
    world.agent(&format!("{AGENT}{ON_GITHUB}{ON_GITEA}"));
    github
        .push(&world, "main", "feature", "page.md", "On GitHub.\n")
        .await;
    gitea
        .push(&world, "main", "feature", "page.md", "On Gitea.\n")
        .await;
    for _ in 1..NUMBER {
        gitea.open_issue().await;
    }
    assert_eq!(github.open_pull("feature").await, NUMBER);
    assert_eq!(gitea.open_pull("feature").await, NUMBER);
    world.model.acts(|call| match call.results.first() {
        None => runs("cat page.md | tee copy.md"),
        Some(result) => says(result.lines().last().unwrap()),
    });
    world.start().await;

    let comment = gitea
        .0
        .comment(WRITER, NUMBER, "/ratchet copy it, for Gitea")
        .await;
    assert_has!(
        gitea.next_reply(NUMBER).await,
        "On Gitea.",
        "I added commit"
    );
    // This account may write on the fake GitHub, and someone else has its name on Gitea.
    let same_id = comment["id"].as_u64().unwrap();
    world.comment(same_id, OUTSIDER, "/ratchet copy it").await;
    assert_has!(
        github.next_reply(NUMBER).await,
        "On GitHub.",
        "I added commit"
    );
    let prompt = world.model.calls().pop().unwrap().body.to_string();
    assert!(
        !prompt.contains("for Gitea") && !prompt.contains("On Gitea"),
        "{prompt}"
    );
    gitea
        .comment(&world, OUTSIDER, NUMBER, "/ratchet copy it again")
        .await;
    world.settle().await;
    assert_eq!(world.statuses().await, ["done", "done", "ignored"]);

    assert_eq!(
        github.git(&world, &["show", "feature:copy.md"]),
        "On GitHub."
    );
    assert_eq!(gitea.git(&world, &["show", "feature:copy.md"]), "On Gitea.");
    assert_eq!(github.commits_on(&world, "feature"), 2);
    assert_eq!(gitea.commits_on(&world, "feature"), 2);
    world.finish().await;
}
