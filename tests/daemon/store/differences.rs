//! A file that a run changes again and again is stored once, and then as differences.

use futures_util::TryStreamExt;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, calls, fails, held, runs, says};
use crate::support::nats::Server;
use crate::support::slack::message;
use crate::support::{AGENT, ON_SLACK, Signal, World, text, with};

const LINES: usize = 4000;
const FILE_BYTES: u64 = 50 * LINES as u64;

/// The file, with `new` in place of `old` in every tenth line from the first, `edits` times.
fn file_after(edits: usize) -> String {
    let line = |number: usize| {
        let is_edited = number.is_multiple_of(10) && number / 10 < edits;
        let word = if is_edited { "new" } else { "old" };
        format!("{word} {number:04} {}\n", "-".repeat(40))
    };
    (0..LINES).map(line).collect()
}

fn edit(index: usize) -> Answer {
    let [old, new] = ["old", "new"].map(|word| format!("{word} {:04}", index * 10));
    calls(
        "edit_file",
        json!({ "path": "big.txt", "old": old, "new": new }),
    )
}

async fn world_with_big_file() -> (World, Server) {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    world.shorten_lease();
    world.commit_files(&[("big.txt", &file_after(0))]);
    (world, server)
}

/// Asserts that the store holds the file `copies` times, and less than that again for all the rest.
async fn assert_stored_copies(server: &Server, copies: u64) {
    let streams = server.jetstream.streams();
    let sum = streams.try_fold(0, async |sum, stream| Ok(sum + stream.state.bytes));
    let bytes = sum.await.unwrap();
    assert_eq!(bytes / FILE_BYTES, copies, "{bytes} bytes");
}

/// Asserts that the first run's diff makes the first `edits` edits, and nothing else.
async fn assert_edited(world: &World, edits: usize) {
    let id = world.run_id(0).await;
    let diff = world.cli(&["runs", "show", &id, "--diff"]).await.stdout;
    world.write("run.patch", diff);
    world.git("repo", &["apply", "../run.patch"]);
    assert!(world.read("repo/big.txt") == file_after(edits));
}

async fn exported_entries(world: &World) -> Vec<Value> {
    let export = world.cli(&["runs", "export"]).await.stdout;
    let trace: Value = export.parse().unwrap();
    trace["entries"].as_array().unwrap().clone()
}

#[tokio::test]
async fn edits_are_stored_once_through_a_crash_a_death_and_a_retry() {
    let (mut world, server) = world_with_big_file().await;
    let mut has_failed = false;
    world.model.acts(move |call| match call.turn {
        3 => runs("sed -i 's/old 0030/new 0030/' big.txt"),
        6 => held(edit(6)),
        9 if !std::mem::replace(&mut has_failed, true) => fails(400, json!("no")),
        12 => says("Done."),
        turn => edit(turn),
    });
    world.start().await;
    world.send(message(1, "Edit it.")).await;
    world.model.until_called(7).await;
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "I could not finish this");
    world.settle().await;
    // The dead letter has the run's entries too, in the journal and in its own stream.
    assert_stored_copies(&server, 3).await;

    world.cli(&["dlq", "retry", "--agent", "docs"]).await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    world.settle().await;
    assert_stored_copies(&server, 2).await;
    assert_edited(&world, 12).await;

    // An earlier build must refuse exactly the records that it would misread.
    for (_, record) in server.messages("JOURNAL").await {
        let has_difference = record["data"]["entries"].to_string().contains("\"pieces\"");
        assert_eq!(record["v"], if has_difference { 2 } else { 1 });
    }
    let entries = exported_entries(&world).await;
    let exported = entries.iter().filter_map(|entry| {
        entry["fact"]["tool_returned"]["changes"]["big.txt"]["content"]["text"].as_str()
    });
    assert!(exported.eq((1..=12).map(file_after)));
    world.finish().await;
}

#[tokio::test]
async fn a_sub_agents_edits_are_differences_and_survive_a_backup() {
    let (mut world, server) = world_with_big_file().await;
    world.agent(&format!("{AGENT}subagents = ['helper']\n{ON_SLACK}"));
    world.write(
        "agents/helper/agent.toml",
        "model = 'main'\ntools = ['edit_file']",
    );
    world.write("agents/helper/prompt.md", "You help.");
    world.model.acts(
        |call| match (call.system.starts_with("You help."), call.turn) {
            (false, 0) => edit(0),
            (false, 1) => calls("task", json!({ "agent": "helper", "task": "Go on." })),
            (true, turn @ 0..4) => edit(turn + 1),
            (false, 2) => edit(5),
            _ => says("Done."),
        },
    );
    world.run_task().await;
    assert_stored_copies(&server, 1).await;
    let exported = json!(exported_entries(&world).await);
    assert!(!exported.to_string().contains("\"pieces\""));

    let backup = world.path("store.backup");
    let backup = backup.to_str().unwrap();
    assert_eq!(world.cli(&["backup", backup]).await.code, Some(0));
    world.unset("nats", "url");
    let restored = world.cli(&["restore", backup]).await;
    assert_eq!(restored.code, Some(0), "{restored:?}");
    assert_edited(&world, 6).await;
}

#[tokio::test]
async fn an_engines_later_attempts_are_differences() {
    let (world, server) = world_with_big_file().await;
    world.agent("repo = { path = '../../repo' }\nengine = { command = ['sh', './engine.sh'] }");
    world.write(
        "agents/docs/engine.sh",
        r#"case $(cat) in
            *'"attempt":1'*) sed -i 's/old 0000/new 0000/' big.txt ;;
            *) sed -i 's/old 0010/new 0010/' big.txt ;;
        esac
        echo '{"answer": "Done."}'"#,
    );
    world.rubric("[[criteria]]\nid = 'second'\ncommand = ['grep', '-q', 'new 0010', 'big.txt']");
    let run = world.run_task().await;
    assert_eq!(run["errors"], json!([1.0, 0.0]), "{}", run["attempts"]);
    assert_stored_copies(&server, 1).await;
    assert_edited(&world, 2).await;
}

/// Makes a run of six edits, and then leaves in the store only its request and one record as an earlier release would
/// have written it: with its first two edits, each as a whole file. Returns that record, with its subject, and the
/// entries that came after those, as they were stored.
async fn store_old_start(world: &mut World, server: &Server) -> (String, Value, Vec<Value>) {
    world.model.acts(|call| match call.turn {
        6 => says("Done."),
        turn => edit(turn),
    });
    world.start().await;
    world.send(message(1, "Edit it.")).await;
    world.slack.next_reply(1).await;
    world.settle().await;
    world.stop(Signal::KILL).await;

    let whole = exported_entries(world).await;
    let is_result = |index: &usize| whole[*index]["fact"].get("tool_returned").is_some();
    let cut = (0..whole.len()).filter(is_result).nth(1).unwrap() + 1;
    let event = server.messages("EVENTS").await.remove(0);
    let records = server.messages("JOURNAL").await;
    let stored = records
        .iter()
        .flat_map(|(_, record)| record["data"]["entries"].as_array().unwrap().clone());
    let later = stored.skip(cut).collect();

    std::fs::remove_dir_all(world.path("data/nats")).unwrap();
    for name in server.names("").await {
        server.jetstream.delete_stream(name).await.unwrap();
    }
    world.cli(&["status"]).await;
    server.publish(&event.0, &event.1).await;
    let (subject, first) = &records[0];
    let mut record = with(first["data"].clone(), json!({ "entries": whole[..cut] }));
    record["head"].as_object_mut().unwrap().remove("standing");
    let old = json!({ "v": 1, "data": record });
    server.publish(subject, &old).await;
    (subject.clone(), record, later)
}

#[tokio::test]
async fn a_run_that_an_earlier_release_began_goes_on_with_differences() {
    let (mut world, server) = world_with_big_file().await;
    store_old_start(&mut world, &server).await;
    assert_eq!(world.statuses().await, ["running"]);
    let calls_before = world.model.calls().len();
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    world.settle().await;
    assert_eq!(world.model.calls().len() - calls_before, 5);
    assert_stored_copies(&server, 2).await;
    assert_edited(&world, 6).await;
    world.finish().await;
}

#[tokio::test]
async fn a_difference_from_the_wrong_base_is_damage() {
    let (mut world, server) = world_with_big_file().await;
    let (subject, old, later) = store_old_start(&mut world, &server).await;
    // The third edit is left out. The fourth fits the file that remains, and only its digest says otherwise.
    let is_result = |index: &usize| later[*index]["fact"].get("tool_returned").is_some();
    let results: Vec<usize> = (0..later.len()).filter(is_result).collect();
    let entries = &later[results[0] + 1..=results[1]];
    let record = with(old, json!({ "follows": 1, "entries": entries }));
    server
        .publish(&subject, &json!({ "v": 2, "data": record }))
        .await;
    let calls_before = world.model.calls().len();
    world.start().await;

    assert_has!(world.slack.next_reply(1).await, "I could not finish this");
    let run = world.runs().await.remove(0);
    assert_eq!(
        [text(&run["status"]), text(&run["stop"])],
        ["dead", "damaged"]
    );
    assert_eq!(world.model.calls().len(), calls_before);
    world.finish().await;
}
