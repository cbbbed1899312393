//! The private `nats-server`, and its disk.

use std::os::unix::fs::PermissionsExt;

use tokio::process::Command;

use crate::assert_has;
use crate::support::model::{held, says};
use crate::support::pager::Pager;
use crate::support::slack::{envelope, message};
use crate::support::{Daemon, Signal, World, kill, nats, output, wait_until};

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
        wait_until("the server to end", async || !is_alive(server)).await;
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
        world.read("data/nats/server.conf"),
        "host: 127.0.0.1",
        "sync_interval: always"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_store_that_is_down_gives_503_and_a_dead_server_is_restarted() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "in flight")).await;
    world.model.until_called(1).await;
    let server = world.daemon().server_pid().unwrap();
    kill(server, Signal::STOP);
    world.model.release();
    let (event, ready) = tokio::join!(
        world.post_slack(envelope(message(2, "refused"))),
        world.get("/readyz")
    );
    assert_eq!(event.0, 503);
    assert_eq!(ready.0, 503);
    assert_eq!(world.get("/healthz").await.0, 200);

    kill(server, Signal::KILL);
    wait_until("readiness", async || world.get("/readyz").await.0 == 200).await;
    world.send(message(2, "refused")).await;
    for thread in [1, 2] {
        assert_eq!(world.slack.next_reply(thread).await, "Done.");
    }
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn two_daemons_cannot_share_a_data_dir() {
    let mut world = World::new().await;
    world.model.echoes();
    world.start().await;
    let second = world.cli(&["serve"]).await;
    assert_eq!(second.code, Some(2));
    assert_has!(
        second.stderr,
        "another ratchetd is already using the data_dir"
    );
    world.send(message(1, "still here")).await;
    world.slack.next_reply(1).await;
    world.finish().await;
}

#[tokio::test]
async fn an_old_server_is_refused_if_configured_and_skipped_if_on_the_path() {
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
async fn with_no_server_available_it_says_how_to_install_one() {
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

#[tokio::test]
async fn a_full_disk_gives_503_and_an_alert_and_loses_nothing() {
    let mut world = World::new().await;
    world.shorten_lease();
    let pager = Pager::start_for(&mut world, "").await;
    world.configure(&format!("nats.server_bin = {:?}", nats::binary().await));
    world.model.script([held(says("Done."))]);
    std::fs::create_dir(world.path("data")).unwrap();
    let mut small_disk = Command::new("unshare");
    small_disk.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        "mount -t tmpfs -o size=80m disk \"$0\" && exec \"$@\"",
    ]);
    small_disk
        .arg(world.path("data"))
        .arg(env!("CARGO_BIN_EXE_ratchetd"));
    world.daemon =
        Some(Daemon::start(world.command_as("ratchetd.toml", small_disk, &["serve"])).await);
    world.send(message(1, "before")).await;
    world.model.until_called(1).await;

    let filler = format!(
        "/proc/{}/root{}",
        world.daemon().pid(),
        world.path("data/filler").display()
    );
    assert_eq!(
        std::fs::write(&filler, vec![1; 80 << 20])
            .unwrap_err()
            .kind(),
        std::io::ErrorKind::StorageFull
    );
    let (status, refusal) = world.post_slack(envelope(message(2, "during"))).await;
    assert_eq!(status, 503);
    assert_eq!(world.get("/readyz").await.0, 503);
    assert_has!(refusal, "disk of data_dir is full");
    assert_has!(
        pager.until_notified("alert", "store").await,
        "free some space"
    );
    world.model.script([held(says("long ".repeat(1500)))]);
    world.model.release();
    world.until_logged("no space left").await;

    std::fs::remove_file(filler).unwrap();
    pager.until_notified("recovered", "store").await;
    world.send(message(2, "during")).await;
    for thread in [1, 2] {
        world.slack.next_reply(thread).await;
    }
    assert!(world.slack.untaken().is_empty());
    world.abandon("the store is on a disk that only the daemon sees");
}
