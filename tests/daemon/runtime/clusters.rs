//! Several daemons that share one store.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Notify;

use crate::assert_has;
use crate::support::model::{held, says};
use crate::support::slack::message;
use crate::support::{
    AGENT, Daemon, Fault, ON_GITHUB, ON_SLACK, Signal, World, kill, nats, output, wait_until, with,
};

#[tokio::test]
async fn intake_and_workers_can_be_apart_and_each_needs_only_its_own_secrets() {
    let mut world = World::new().await;
    world.model.echoes();
    assert_has!(
        world.cli(&["serve", "--role", "worker"]).await.stderr,
        "set nats.url"
    );
    let _server = nats::Server::start_for(&mut world).await;
    world.configure(
        "models.main.api_key = { env = 'MODEL_KEY' }\nslack.signing_secret = { env = 'SIGNING' }",
    );
    let mut intake = world.command(&["serve", "--role", "intake"]);
    intake.env("SIGNING", crate::support::slack::SECRET);
    world.daemon = Some(Daemon::start(intake).await);
    world.send(message(1, "work")).await;
    assert_eq!(world.statuses().await, ["queued"]);

    let mut worker = world.another_daemon("worker", &["--role", "worker"]);
    worker.env("MODEL_KEY", crate::support::model::KEY);
    let worker = Daemon::start(worker).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: work");
    assert_has!(world.cli(&["status"]).await.stdout, "intake only");
    world.daemon = Some(worker);
    assert_eq!(world.post_slack("{}").await.0, 404);
    assert_eq!(world.get("/readyz").await.0, 200);
    world.finish().await;
}

#[tokio::test]
async fn an_agents_limit_holds_across_daemons_and_outlasts_one_of_them() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.agent(&format!("{AGENT}limits.concurrency = 1\n{ON_SLACK}"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "one")).await;
    world.model.until_called(1).await;
    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    let mut answers = server
        .jetstream
        .client()
        .subscribe("$JS.ACK.EVENTS.>")
        .await
        .unwrap();
    world.send(message(2, "two")).await;
    world.send(message(3, "three")).await;
    while !futures_util::StreamExt::next(&mut answers)
        .await
        .unwrap()
        .payload
        .starts_with(b"-NAK")
    {}
    assert_eq!(world.model.calls().len(), 1);

    world.stop(Signal::KILL).await;
    world.model.until_called(2).await;
    assert_eq!(world.model.calls()[1].last_user_message(), "one");
    world.model.release();
    world.until_statuses(&["done", "done", "done"]).await;
    world.slack.expect_replies(1..=3, "Done.").await;
    world.finish().await;
}

#[tokio::test]
async fn an_agent_with_long_runs_and_a_backlog_does_not_starve_another() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 3");
    world.write(
        "agents/other/agent.toml",
        "model = 'main'\n[[on.slack]]\nchannel = '#team'",
    );
    world.write("agents/other/prompt.md", "You are quick.");
    world.model.acts(|call| {
        if call.system.contains("quick") {
            says("Quick.")
        } else {
            held(says("Slow."))
        }
    });
    world.start().await;
    for number in 1..=10 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    world.model.until_called(2).await;
    world
        .send(with(message(11, "now"), json!({ "channel": "C0TEAM" })))
        .await;
    assert_eq!(world.slack.next_reply(11).await, "Quick.");
    world.abandon("the model never answers the slow agent");
}

#[tokio::test]
async fn the_second_copy_from_a_sender_that_froze_in_mid_post_is_deleted() {
    tokio::join!(post_twice(Signal::CONT), post_twice(Signal::KILL));
}

/// The frozen sender gets the signal `then` once its post has arrived.
async fn post_twice(then: Signal) {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    let _server = nats::Server::start_for(&mut world).await;
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    let arrival = Arc::new(Notify::new());
    world
        .slack
        .state()
        .faults
        .push_back(Fault::Delay(arrival.clone()));
    world
        .github
        .state()
        .faults
        .push_back(Fault::Delay(arrival.clone()));
    world.start().await;
    world.send(message(1, "go")).await;
    world.comment(1, "maintainer", "/ratchet go").await;
    let is_posting =
        || world.slack.state().faults.is_empty() && world.github.state().faults.is_empty();
    wait_until("both posts", async || is_posting()).await;
    kill(world.daemon().pid(), Signal::STOP);

    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    let has_copies = async |count: usize| {
        let copies = || {
            (
                world.slack.state().posts.len(),
                world.github.state().comments.len(),
            )
        };
        wait_until("the copies", async || copies() == (count, count)).await;
    };
    has_copies(1).await;
    let first = (world.slack.untaken(), world.github.untaken());
    arrival.notify_waiters();
    let has_arrived = || {
        let slack = world.slack.state();
        slack.posts.len() + slack.deleted == 2
    };
    wait_until("the late post", async || has_arrived()).await;
    kill(world.daemon().pid(), then);
    let is_deleted = || {
        world.slack.state().deleted == 1
            && world
                .github
                .state()
                .calls
                .iter()
                .any(|call| call.starts_with("DELETE"))
    };
    wait_until("the deletions", async || is_deleted()).await;
    has_copies(1).await;
    assert_eq!((world.slack.take_all(), world.github.take_all()), first);
    world.finish().await;
}

#[tokio::test]
async fn a_shared_server_is_reached_over_tls_with_a_client_certificate() {
    let mut world = World::new().await;
    world.model.echoes();
    let [ca, cert, key] = ["ca", "cert", "key"].map(|name| {
        format!(
            "{}/tests/fixtures/test-only-nats-{name}.pem",
            env!("CARGO_MANIFEST_DIR")
        )
    });
    let tls = [
        "--tlsverify",
        "--tlscacert",
        &ca,
        "--tlscert",
        &cert,
        "--tlskey",
        &key,
    ];
    let (_process, url) = nats::spawn(&world, &tls).await;
    world.configure(&format!(
        "nats = {{ url = '{url}', tls = {{ ca = '{ca}' }} }}"
    ));
    assert_has!(
        output(&mut world.command(&["status"])).await.stderr,
        "cannot connect to NATS"
    );
    world.configure(&format!("nats.tls = {{ cert = '{cert}', key = '{key}' }}"));
    assert_eq!(world.run_task().await["status"], "done");
}
