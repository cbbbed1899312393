use std::os::unix::fs::PermissionsExt;

use crate::assert_has;
use crate::support::model::{held, says};
use crate::support::slack::{envelope, message};
use crate::support::{Daemon, Signal, World, eventually, kill, nats, output};

fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

fn install_old_server(world: &World) {
    world.write(
        "old/nats-server",
        "#!/bin/sh\necho 'nats-server: v2.9.10'\n",
    );
    std::fs::set_permissions(
        world.path("old/nats-server"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
}

#[tokio::test]
async fn the_private_server_never_outlives_the_daemon() {
    let mut world = World::new().await;
    for signal in [Signal::KILL, Signal::TERM] {
        world.start().await;
        let server = world.daemon().server_pid().unwrap();
        world.stop(signal).await;
        eventually("the server to end", async || {
            (!is_alive(server)).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn the_private_server_is_private_and_syncs() {
    let mut world = World::new().await;
    world.start().await;
    let endpoint: serde_json::Value =
        serde_json::from_slice(&std::fs::read(world.path("data/nats/endpoint.json")).unwrap())
            .unwrap();
    assert!(
        async_nats::connect(endpoint["url"].as_str().unwrap())
            .await
            .is_err()
    );
    for file in [
        "data/nats",
        "data/nats/endpoint.json",
        "data/nats/server.conf",
    ] {
        assert_eq!(
            std::fs::metadata(world.path(file))
                .unwrap()
                .permissions()
                .mode()
                & 0o077,
            0,
            "{file}"
        );
    }
    assert_has!(
        std::fs::read_to_string(world.path("data/nats/server.conf")).unwrap(),
        "host: 127.0.0.1",
        "sync_interval: always"
    );
}

#[tokio::test]
async fn a_store_that_is_down_gives_503_and_a_dead_server_is_restarted() {
    let mut world = World::new().await;
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "in flight")).await;
    world.model.until_asked(1).await;
    let server = world.daemon().server_pid().unwrap();
    kill(server, Signal::STOP);
    world.model.release();
    let (event, ready) = tokio::join!(
        world.post_slack(envelope(message(2, "refused"))),
        world.get("/readyz")
    );
    assert_eq!(
        (event.0, ready.0, world.get("/healthz").await.0),
        (503, 503, 200)
    );

    kill(server, Signal::KILL);
    eventually("readiness", async || {
        (world.get("/readyz").await.0 == 200).then_some(())
    })
    .await;
    world.send(message(2, "refused")).await;
    for thread in [1, 2] {
        assert_eq!(world.slack.next_reply(thread).await, "Done.");
    }
    assert_eq!(world.model.asked().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn two_daemons_cannot_share_a_data_dir() {
    let mut world = World::new().await;
    world.start().await;
    let second = world.cli(&["serve"]).await;
    assert_eq!(second.code, Some(2));
    assert_has!(
        second.stderr,
        "another ratchetd is already using the data_dir"
    );
    world.send(message(1, "still here")).await;
    world.slack.next_reply(1).await;
}

#[tokio::test]
async fn an_old_server_is_refused_by_name_and_passed_over_on_path() {
    let mut world = World::new().await;
    install_old_server(&world);
    let mut serve = world.command(&["serve"]);
    serve.env(
        "PATH",
        std::env::join_paths([
            world.path("old"),
            nats::binary().await.parent().unwrap().into(),
        ])
        .unwrap(),
    );
    assert_has!(
        Daemon::start(serve).await.log(),
        "old/nats-server is version 2.9.10"
    );

    world.configure("data_dir = 'other'\nnats.server_bin = 'old/nats-server'");
    let refused = world.cli(&["serve"]).await;
    assert_eq!(refused.code, Some(2));
    assert_has!(
        refused.stderr,
        "old/nats-server is version 2.9.10",
        "2.10.27 or later"
    );
}

#[tokio::test]
async fn with_no_server_to_be_had_it_says_how_to_install_one() {
    let world = World::new().await;
    // The cache cannot be made, so nothing is fetched.
    let failed = output(
        world
            .command(&["status"])
            .env("PATH", "")
            .env("XDG_CACHE_HOME", world.path("ratchetd.toml")),
    )
    .await;
    assert_eq!(failed.code, Some(2));
    assert_has!(
        failed.stderr,
        "Install version 2.10.27 or later",
        "nats.server_bin"
    );
}
