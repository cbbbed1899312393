use serde_json::json;
use tokio::process::Command;

use crate::assert_has;
use crate::support::model::{fails, held, reads, says};
use crate::support::slack::{envelope, message, reply};
use crate::support::{AGENT, Daemon, ON_SLACK, Signal, World, eventually, nats, text};
use crate::watchdog::Pager;

#[tokio::test]
async fn finished_runs_are_swept_and_their_keys_outlast_them() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.configure("retention.runs = '1s'");
    world.model.acts(|asked| match asked.last_said() {
        "dead" => fails(400, json!("no")),
        "running" => held(says("At last.")),
        _ => says("Done."),
    });
    world.start().await;
    let large = "large ".repeat(120_000);
    for (number, words) in [(1, large.as_str()), (2, "dead"), (3, "running")] {
        world.send(message(number, words)).await;
    }
    world.until_statuses(&["dead", "running"]).await;
    world.send(message(1, &large)).await;
    world.send(reply(1, 4, "a late follow-up")).await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(1).await, "Done.");
    }
    assert_eq!(
        world.model.asked().last().unwrap().said,
        ["a late follow-up"]
    );

    world.model.release();
    world.cli(&["dlq", "drop", "--agent", "docs"]).await;
    world.until_statuses(&[]).await;
    world.stop(Signal::TERM).await;
    world.configure("retention.keys = '1s'\nmissed_events.look_back = '0s'");
    world.start().await;
    eventually("an empty store", async || {
        let mut left = server.messages("").await;
        left.retain(|(subject, _)| {
            !subject.starts_with("$O.LARGE.M")
                && (!subject.starts_with("state.") || subject.contains("asked"))
        });
        left.is_empty().then_some(())
    })
    .await;
    assert_eq!(
        (world.model.asked().len(), world.slack.state().posts.len()),
        (4, 4)
    );
}

#[tokio::test]
async fn a_rare_schedules_last_run_is_kept_so_that_it_never_fires_again() {
    let mut world = World::new().await;
    world.configure(
        "retention = { runs = '1s', keys = '1s' }\nmissed_events.look_back = '0s'\nworker.lease = '500ms'",
    );
    let cron = (chrono::Utc::now() + chrono::TimeDelta::seconds(8)).format("%S %M %H * * *");
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[[on.schedule]]\ncron = '{cron}'\ntask = 'Report.'"
    ));
    world.start().await;
    world.until_statuses(&["done"]).await;
    world.send(message(1, "swept")).await;
    world.slack.next_reply(1).await;
    world.until_statuses(&["done"]).await;
    assert_eq!(world.runs().await[0]["request"], "Report.");
}

#[tokio::test]
async fn a_full_disk_gives_503_and_an_alert_and_loses_nothing() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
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
    world.model.until_asked(1).await;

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
    assert_eq!((status, world.get("/readyz").await.0), (503, 503));
    assert_has!(refusal, "disk of data_dir is full");
    assert_has!(pager.hears("alert", "store").await, "free some space");
    world.model.script([held(says("long ".repeat(1500)))]);
    world.model.release();
    eventually("a failed write", async || {
        world.daemon().log().contains("no space left").then_some(())
    })
    .await;

    std::fs::remove_file(filler).unwrap();
    pager.hears("recovered", "store").await;
    world.send(message(2, "during")).await;
    for thread in [1, 2] {
        world.slack.next_reply(thread).await;
    }
    assert!(world.slack.untaken().is_empty());
}

#[tokio::test]
async fn a_backup_taken_under_load_restores_beneath_a_running_daemon_and_nothing_is_posted_twice() {
    let mut world = World::new().await;
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    world.configure(&format!("listen = '{port}'"));
    world.model.script([reads("README.md"), says("Done.")]);
    world.start().await;
    world.send(message(0, &"large ".repeat(120_000))).await;
    let file = world.path("backup").display().to_string();
    let send = async |numbers| {
        for number in numbers {
            world.send(reply(number % 10, number, "go")).await;
        }
    };
    send(10..40).await;
    let backup = ["backup", &file];
    let (taken, ()) = tokio::join!(world.cli(&backup), send(40..100));
    assert_eq!(taken.code, Some(0), "{taken:?}");
    world.send(message(100, "after the backup")).await;
    world.settle().await;
    assert_has!(world.cli(&["backup", &file]).await.stderr, "exists already");
    assert_has!(world.cli(&["restore", &file]).await.stderr, "--replace");

    let whole = std::fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2..][..1000].fill(0x55);
    for (broken, complaint) in [
        (&whole[..whole.len() - 9], "cut short"),
        (&flipped, "damaged"),
        (b"text", "not a file that"),
    ] {
        world.write("broken", broken);
        let refused = world
            .cli(&[
                "restore",
                "--replace",
                &world.path("broken").display().to_string(),
            ])
            .await;
        assert_has!(refused.stderr, complaint);
    }
    assert_eq!(world.runs().await.len(), 92);

    assert_has!(
        world.cli(&["restore", "--replace", &file]).await.stdout,
        "The store is as it was"
    );
    eventually("the restart", async || {
        (world.daemon().log().matches("\"listening\"").count() == 2).then_some(())
    })
    .await;
    world.settle().await;
    let statuses = world.statuses().await;
    assert!(
        (31..92).contains(&statuses.len()) && statuses.iter().all(|status| status == "done"),
        "{statuses:?}"
    );
    world.send(message(100, "after the backup")).await;
    world.settle().await;
    assert_eq!(world.slack.state().posts.len(), 92);
}

#[tokio::test]
async fn a_store_that_a_newer_release_has_opened_is_refused_by_name() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.cli(&["status"]).await;
    server
        .publish("state.format", &json!({ "v": 99, "data": null }))
        .await;
    assert_has!(
        world.cli(&["serve"]).await.stderr,
        "format version 99",
        "upgrade it"
    );
}

/// Each released format has its file here, for good.
#[tokio::test]
async fn every_released_store_opens_and_its_runs_finish() {
    let fixtures = std::fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/stores"
    ))
    .unwrap();
    let mut opened = 0;
    for (fixture, is_shared) in fixtures
        .flatten()
        .flat_map(|file| [(file.path(), false), (file.path(), true)])
    {
        let mut world = World::new().await;
        let _server = if is_shared {
            Some(nats::Server::start_for(&mut world).await)
        } else {
            None
        };
        world.configure("retention.runs = '100y'");
        let restored = world.cli(&["restore", fixture.to_str().unwrap()]).await;
        assert_eq!(restored.code, Some(0), "{restored:?}");
        assert_eq!(
            world.statuses().await,
            ["passed", "dead", "waiting", "running", "queued"]
        );
        world.model.script([reads("README.md"), says("Done.")]);
        world.start().await;
        world.cli(&["dlq", "retry", "--agent", "docs"]).await;
        world
            .until_statuses(&["passed", "passed", "passed", "passed", "done"])
            .await;
        for thread in [2, 3, 4, 4] {
            assert_eq!(world.slack.next_reply(thread).await, "Done.");
        }
        world.finish().await;
        opened += 1;
    }
    assert!(opened > 0);
}

#[tokio::test]
async fn a_store_with_a_run_in_each_state_is_backed_up() {
    let mut world = World::new().await;
    world.agent(&format!("model = 'main'\nfollow_up = 'queue'\n{ON_SLACK}"));
    world.rubric(crate::support::RUBRIC);
    world.model.acts(|asked| match asked.last_said() {
        "dead" => fails(400, json!("no")),
        "waiting" => fails(503, json!("down")),
        "running" => held(says("Never.")),
        _ => says("Done."),
    });
    world.start().await;
    for (number, status) in (1..).zip(["passed", "dead", "waiting", "running"]) {
        world.send(message(number, status)).await;
    }
    world.send(reply(4, 5, "queued")).await;
    world.slack.next_reply(1).await;
    world.slack.next_reply(2).await;
    let states = ["passed", "dead", "waiting", "running", "queued"];
    world.until_statuses(&states).await;
    world.stop(Signal::KILL).await;

    // This is how a new format gets its fixture.
    let file = std::env::var("RATCHETD_NEW_FIXTURE")
        .unwrap_or_else(|_| world.path("backup").display().to_string());
    world.cli(&["backup", &file]).await;
    world.configure("data_dir = 'restored'");
    world.cli(&["restore", &file]).await;
    assert_eq!(
        world
            .runs()
            .await
            .iter()
            .map(|run| text(&run["status"]))
            .collect::<Vec<_>>(),
        states
    );
}
