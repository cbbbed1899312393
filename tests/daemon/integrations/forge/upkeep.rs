//! A pull request of our own is looked after until it is merged: its CI, its conflicts, and the news of it.

use std::process::Command;

use serde_json::{Value, json};

use super::NOTHING_BAD;
use super::hosts::{Host, OnGitHub, OnGitea, Pull, WRITER};
use crate::assert_has;
use crate::support::github::TOKEN;
use crate::support::model::{Answer, ModelCall, reads, says, writes};
use crate::support::slack::{message, reply};
use crate::support::{Signal, World, wait_until};

on_each_forge!(
    a_loop_of_fixes_that_keep_failing_ends,
    what_is_not_the_changes_fault_is_only_reported,
    a_conflict_is_resolved_in_a_merge_commit,
    stop_in_the_first_thread_ends_it_all,
);

/// What CI and people do to a pull request.
trait CiHost: Host {
    /// Sets the status `tests` on `commit`, and sends its webhook.
    async fn report(&self, world: &World, commit: &str, state: &str, description: &str);

    /// Closes it. Only the timer is sure to find that out.
    async fn close(&self, number: u64);

    fn head(&self, world: &World, branch: &str) -> String {
        self.git(world, &["rev-parse", branch])
    }

    /// Waits until a whole look at the pull request has been made, so that what it did not start is not going to be.
    async fn until_looked_at(&self, number: u64) {
        let path = format!("/pulls/{number}");
        let looks = || {
            let calls = self.interceptor().calls();
            calls.iter().filter(|call| call.ends_with(&path)).count()
        };
        let before = looks();
        wait_until("further looks", async || looks() >= before + 3).await;
    }
}

impl CiHost for OnGitHub {
    async fn report(&self, world: &World, commit: &str, state: &str, description: &str) {
        let mut status = json!({ "context": "tests", "state": state, "description": description, "updated_at": chrono::Utc::now() });
        let combined = json!({ "state": state, "statuses": [status] });
        self.github
            .set_page(&format!("commits/{commit}/status"), combined);
        status["sha"] = json!(commit);
        status["repository"] = json!({ "id": 5, "full_name": "acme/docs" });
        assert_eq!(world.post_github("status", status).await, 200);
    }

    async fn close(&self, number: u64) {
        let pulls = &mut self.github.state().pulls;
        let pull = pulls.iter_mut().find(|pull| pull["number"] == number);
        pull.unwrap()["state"] = json!("closed");
    }
}

impl CiHost for OnGitea {
    async fn report(&self, _: &World, commit: &str, state: &str, description: &str) {
        self.0.set_status(commit, "tests", state, description).await;
    }

    async fn close(&self, number: u64) {
        let path = format!("repos/acme/docs/pulls/{number}");
        let closed = json!({ "state": "closed" });
        self.0.patch(WRITER, &path, closed).await;
    }
}

/// Makes the watcher's timer quick.
fn poll<H: Host>(world: &mut World) {
    world.configure(&format!("{}.poll = '700ms'", H::ID));
}

/// Starts the daemon, and has a private message in Slack open a pull request that writes `a.md`.
async fn open_own_pull(world: &mut World, forge: &impl Host) -> Pull {
    let change = [writes("a.md", "Ours.\n"), says("Explain the first page.")];
    world.model.script(change);
    world.start().await;
    world.send(message(1, "A private remark.")).await;
    world.slack.expect_replies([1], "Pull request").await;
    forge.pulls().await.remove(0)
}

/// An agent whose every fix writes something new.
fn keeps_fixing() -> impl FnMut(&ModelCall) -> Answer {
    let mut turns = 0;
    move |_| {
        turns += 1;
        match turns % 2 {
            1 => writes("a.md", &format!("Fix {turns}.\n")),
            _ => says("Fix the total."),
        }
    }
}

async fn a_loop_of_fixes_that_keep_failing_ends<H: CiHost>() {
    let mut world = World::new().await;
    let trigger = format!(
        "[[on.{}]]\nrepos = ['acme/docs']\non_failed_check.task = 'A second run.'",
        H::ID
    );
    let forge = H::set_up(&mut world, &trigger).await;
    poll::<H>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;
    world.model.acts(keeps_fixing());
    for round in 0..3 {
        let head = forge.head(&world, &pull.branch);
        let output = format!("The total is {round}.");
        forge.report(&world, &head, "failure", &output).await;
        assert_has!(forge.next_reply(pull.number).await, "I added commit");
        let call = world.model.calls().pop().unwrap();
        assert_has!(call.last_user_message(), output, "Explain the first page.");
        assert!(!call.body.to_string().contains("private remark"));
    }

    let head = forge.head(&world, &pull.branch);
    forge.report(&world, &head, "failure", "Again.").await;
    let news = world.slack.next_reply(1).await;
    assert_has!(news, "still fails on `tests` after 3 attempts", pull.url);
    forge.until_looked_at(pull.number).await;
    assert_eq!(world.statuses().await, ["done"; 4]);
    assert_eq!(forge.commits_on(&world, &pull.branch), 4);

    forge.merge(&world, pull.number).await;
    assert_has!(world.slack.next_reply(1).await, "was merged", pull.url);
    world.finish().await;
}

async fn what_is_not_the_changes_fault_is_only_reported<H: CiHost>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    poll::<H>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;

    // The agent finds nothing to fix, and then somebody runs the check again.
    world.model.script([says("The runner lost its network.")]);
    let head = forge.head(&world, &pull.branch);
    forge.report(&world, &head, "failure", "Timed out.").await;
    assert_has!(forge.next_reply(pull.number).await, "lost its network");
    assert_has!(world.slack.next_reply(1).await, "after 1 attempt");
    forge.report(&world, &head, "success", "Fine.").await;
    assert_has!(world.slack.next_reply(1).await, "may be flaky", pull.url);

    forge.push(&world, "main", "main", "b.md", "Broken.").await;
    let base = forge.head(&world, "main");
    forge.report(&world, &base, "failure", "No b.").await;
    forge.report(&world, &head, "failure", "No b.").await;
    assert_has!(world.slack.next_reply(1).await, "on the base branch too");
    forge.until_looked_at(pull.number).await;
    assert_eq!(forge.head(&world, &pull.branch), head);

    world.settle().await;
    world.stop(Signal::TERM).await;
    forge.close(pull.number).await;
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "was closed", pull.url);
    world.finish().await;
}

async fn a_conflict_is_resolved_in_a_merge_commit<H: CiHost>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "max_attempts = 2").await;
    poll::<H>(&mut world);
    // The second criterion passes only on the new base, once the merge is being checked.
    world.rubric(&format!(
        "{NOTHING_BAD}\n[[criteria]]\nid = 'base'\ncommand = ['sh', '-c', 'grep -q Ours a.md || test -e b.md']"
    ));
    let key_file = world.path("signing-key");
    let mut generate = Command::new("ssh-keygen");
    generate.args(["-q", "-t", "ed25519", "-N", "", "-f"]);
    assert!(generate.arg(&key_file).status().unwrap().success());
    forge.add_signing_key(&key_file).await;
    let key = Value::from(world.read("signing-key"));
    world.configure(&format!("{}.signing_key = {key}", H::ID));
    let pull = open_own_pull(&mut world, &forge).await;
    let first = forge.head(&world, &pull.branch);

    forge.push(&world, "main", "main", "b.md", "Apart.").await;
    forge.until_looked_at(pull.number).await;
    assert_eq!(world.statuses().await, ["passed"]);

    world.model.script([
        reads("a.md"),
        says("It is fine as it is."),
        writes("a.md", "Both.\n"),
        says("Keep both."),
    ]);
    forge
        .push(&world, "main", "main", "a.md", "Theirs.\n")
        .await;
    let answer = forge.next_reply(pull.number).await;
    assert_has!(answer, "Keep both.", "I added commit");
    let call = world.model.calls().pop().unwrap();
    assert_has!(call.results[0], "<<<<<<<", "Ours.", "Theirs.");
    assert_has!(call.user_messages[0], "Merge conflict in a.md");
    assert_has!(call.last_user_message(), "markers are left in a.md");
    assert_eq!(world.statuses().await, ["passed", "passed"]);

    let merge = forge.head(&world, &pull.branch);
    let parents = forge.git(&world, &["log", "-1", "--format=%P", &merge]);
    assert_eq!(parents, format!("{first} {}", forge.head(&world, "main")));
    let changes = forge.git(&world, &["diff", "--name-only", "main", &merge]);
    assert_eq!(changes, "a.md");
    let page = forge.git(&world, &["show", &format!("{merge}:a.md")]);
    assert_eq!(page, "Both.");
    assert!(forge.is_verified(&world, &merge).await);

    world.model.acts(|_| says("I cannot choose."));
    forge.push(&world, "main", "main", "a.md", "Again.\n").await;
    assert_has!(forge.next_reply(pull.number).await, "I pushed nothing");
    assert_has!(world.slack.next_reply(1).await, "could not resolve");
    forge.until_looked_at(pull.number).await;
    assert_eq!(world.statuses().await, ["passed", "passed", "unmet"]);
    assert_eq!(forge.head(&world, &pull.branch), merge);
    world.finish().await;
}

async fn stop_in_the_first_thread_ends_it_all<H: CiHost>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    let pull = open_own_pull(&mut world, &forge).await;
    // Nothing is polled yet, so it is the webhook that starts this.
    world.model.acts(keeps_fixing());
    let head = forge.head(&world, &pull.branch);
    forge.report(&world, &head, "failure", "Wrong.").await;
    assert_has!(forge.next_reply(pull.number).await, "I added commit");

    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "nothing unasked", pull.url);
    world.settle().await;
    world.stop(Signal::TERM).await;
    poll::<H>(&mut world);
    world.start().await;
    let head = forge.head(&world, &pull.branch);
    forge.report(&world, &head, "failure", "Wrong.").await;
    forge.until_looked_at(pull.number).await;
    forge.push(&world, "main", "main", "a.md", "Theirs.").await;
    forge.until_looked_at(pull.number).await;
    assert_eq!(world.statuses().await, ["done", "done"]);
    world.finish().await;
}

#[tokio::test]
async fn a_failed_job_of_github_actions_is_run_again_before_it_is_fixed() {
    let mut world = World::new().await;
    let forge = OnGitHub::set_up(&mut world, "").await;
    poll::<OnGitHub>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;
    let head = forge.head(&world, &pull.branch);
    let end_job = |name: &str, run: u64, job: u64, conclusion: &str| {
        let url = format!("https://github.test/acme/docs/actions/runs/{run}/job/{job}");
        let job = json!({ "id": job, "name": name, "status": "completed", "conclusion": conclusion, "html_url": url });
        let path = format!("commits/{}/check-runs", forge.head(&world, &pull.branch));
        forge.github.set_page(&path, json!({ "check_runs": [job] }));
    };
    let reruns = || {
        let calls = forge.github.state().calls.clone();
        let runs = calls.iter().filter_map(|call| {
            call.strip_prefix("POST repos/acme/docs/actions/runs/")?
                .strip_suffix("/rerun-failed-jobs")
        });
        runs.map(str::to_owned).collect::<Vec<_>>()
    };

    end_job("flaky", 1, 10, "failure");
    wait_until("a second run", async || !reruns().is_empty()).await;
    forge.until_looked_at(pull.number).await;
    end_job("flaky", 1, 11, "success");
    assert_has!(world.slack.next_reply(1).await, "`flaky`", "may be flaky");
    assert_eq!(forge.head(&world, &pull.branch), head);

    forge
        .push(&world, &pull.branch, &pull.branch, "b.md", "More.")
        .await;
    end_job("tests", 2, 20, "failure");
    wait_until("another second run", async || reruns().len() > 1).await;
    world.model.acts(keeps_fixing());
    end_job("tests", 2, 21, "failure");
    assert_has!(forge.next_reply(pull.number).await, "I added commit");
    let call = world.model.calls().pop().unwrap();
    assert_has!(call.last_user_message(), "assertion failed");
    assert!(!call.body.to_string().contains(TOKEN));
    assert_eq!(reruns(), ["1", "2"]);
    world.finish().await;
}

#[tokio::test]
async fn a_fix_waits_for_a_paused_agent_and_is_dropped_once_the_check_passes() {
    let mut world = World::new().await;
    let forge = OnGitHub::set_up(&mut world, "").await;
    poll::<OnGitHub>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;
    world.cli(&["agents", "pause", "docs"]).await;
    let head = forge.head(&world, &pull.branch);
    forge.report(&world, &head, "failure", "Wrong.").await;
    world.until_statuses(&["done", "queued"]).await;
    forge.until_looked_at(pull.number).await;

    forge.report(&world, &head, "success", "Fine.").await;
    world.cli(&["agents", "resume", "docs"]).await;
    assert_has!(world.slack.next_reply(1).await, "may be flaky");
    assert_eq!(world.statuses().await, ["done", "ignored"]);
    world.finish().await;
}

#[tokio::test]
async fn a_conflict_in_a_binary_file_is_only_reported() {
    let mut world = World::new().await;
    let forge = OnGitHub::set_up(&mut world, "").await;
    poll::<OnGitHub>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;
    forge.push(&world, "main", "main", "a.md", "\0").await;
    let news = world.slack.next_reply(1).await;
    assert_has!(news, "could not resolve", pull.url);
    assert_eq!(world.statuses().await, ["done"]);
    world.finish().await;
}

#[tokio::test]
async fn a_merge_that_keeps_only_the_bases_side_is_pushed() {
    let mut world = World::new().await;
    let forge = OnGitHub::set_up(&mut world, "").await;
    poll::<OnGitHub>(&mut world);
    let pull = open_own_pull(&mut world, &forge).await;
    let first = forge.head(&world, &pull.branch);
    let resolution = [writes("a.md", "Theirs.\n"), says("The base says it all.")];
    world.model.script(resolution);
    forge
        .push(&world, "main", "main", "a.md", "Theirs.\n")
        .await;
    assert_has!(forge.next_reply(pull.number).await, "The base says it all.");

    let merge = forge.head(&world, &pull.branch);
    let parents = forge.git(&world, &["log", "-1", "--format=%P", &merge]);
    assert_eq!(parents, format!("{first} {}", forge.head(&world, "main")));
    let changes = forge.git(&world, &["diff", "--name-only", "main", &merge]);
    assert_eq!(changes, "");
    world.finish().await;
}
