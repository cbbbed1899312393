//! Tool calls that ask for too much.

use serde_json::json;

use crate::assert_has;
use crate::support::oversized::{DEEP, longest_run, nested};
use crate::support::{AGENT, World, text};

#[tokio::test]
async fn calls_of_tools_that_ask_for_too_much() {
    let mut world = World::new().await;
    let tools = AGENT.replace("'run_cmd'", "'run_cmd', 'todo', 'update_state'");
    let loud = "name = 'loud'\ndescription = 'Counts.'\nparameters.type = 'object'\ncommand = ['seq', '99999']";
    let hook =
        "on = 'before_tool'\ntools = ['edit_file']\ncommand = ['sh', '-c', 'printf %300000s {}']";
    world.agent(&format!(
        "{tools}memory = ['thread']\n[[custom_tools]]\n{loud}\n[[hooks]]\n{hook}"
    ));
    world.write("repo/large.txt", "x".repeat((8 << 20) + 1));
    world.write("repo/wide.txt", nested("x", "needle", "x", 1_000));
    for link in 0..41 {
        let next = if link == 40 {
            "README.md".to_owned()
        } else {
            format!("link{}", link + 1)
        };
        std::os::unix::fs::symlink(next, world.path(&format!("repo/link{link}"))).unwrap();
    }
    world.commit("repo");
    world.start_capped().await;

    let item = |text: String| json!({ "text": text, "status": "done" });
    let shell = |script: &str| json!({ "command": ["sh", "-c", script] });
    let fact = |key: String, text: String| json!({ "scope": "thread", "key": key, "text": text, "days": 9_999 });
    let cut = |length: usize| format!(" {}…", "x".repeat(length));
    world
        .expect_results_capped(&[
            (
                "read_file",
                json!({ "path": "a/".repeat(1_025) }),
                "not a valid path",
            ),
            (
                "read_file",
                json!({ "path": "a".repeat(256) }),
                "not a valid path",
            ),
            ("read_file", json!({ "path": "link0" }), "loop of links"),
            ("read_file", json!({ "path": "link1" }), "# Widget"),
            (
                "read_file",
                json!({ "path": "large.txt" }),
                "limit of 8 MiB",
            ),
            (
                "write_file",
                json!({ "path": "new", "content": "x".repeat((8 << 20) + 1) }),
                "8 MiB",
            ),
            (
                "search",
                json!({ "pattern": "(a{1000}){1000}" }),
                "size limit",
            ),
            (
                "search",
                json!({ "pattern": nested("(", "a", ")", DEEP) }),
                "not valid",
            ),
            (
                "search",
                json!({ "pattern": "needle", "path": "wide.txt" }),
                &format!(": {}needle", "x".repeat(200)),
            ),
            (
                "list_files",
                json!({ "glob": nested("{a,", "b", "}", DEEP) }),
                "Error",
            ),
            (
                "todo",
                json!({ "items": vec![item("Do.".into()); 31] }),
                "1 to 30 items",
            ),
            (
                "todo",
                json!({ "items": [item("x".repeat(201))] }),
                &cut(200),
            ),
            (
                "update_state",
                json!({ "content": "x".repeat(16_001) }),
                "the limit is 16000",
            ),
            (
                "remember",
                fact("key".into(), "x".repeat(501)),
                "at most 500 bytes",
            ),
            ("loud", json!({}), "...truncated 99899 lines..."),
            (
                "edit_file",
                json!({ "path": "README.md", "old": "Widget", "new": "Gadget" }),
                "hook",
            ),
            ("run_cmd", shell(&"x".repeat(100_001)), "under 100 kB"),
            (
                "run_cmd",
                shell("seq 5001 | xargs touch"),
                "over 5000 files",
            ),
            ("run_cmd", shell("truncate -s 7M 1 2 3 4 5"), "or 32 MiB"),
        ])
        .await;

    let facts: Vec<_> = (0..31)
        .map(|key| {
            (
                "remember",
                fact(format!("{key:02}{}", "k".repeat(70)), "True.".into()),
            )
        })
        .collect();
    assert_has!(
        world.call_tools_capped(&facts).await[30],
        "has its 30 entries"
    );
    let entries = world.json(&["memory", "list"]).await;
    let time = |field: &str| {
        text(&entries[0][field])
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    };
    let days = (time("expires_at") - time("at")).num_days();
    assert_eq!(entries.len(), 30);
    assert_eq!(longest_run('k', &entries[0]["key"]), 58);
    assert_eq!(days, 730);
    world.finish().await;
}
