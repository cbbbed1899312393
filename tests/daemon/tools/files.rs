//! The tools that read and write files.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, Answer, says};
use crate::support::{World, text};

/// Makes each call in turn, and checks its whole result. Returns the run's diff.
async fn check(world: &World, cases: &[(&str, Value, &str)]) -> String {
    let all = cases
        .iter()
        .map(|(tool, arguments, _)| (tool.to_string(), arguments.to_string()))
        .collect();
    world.model.script([Answer::Calls(all), says("Done.")]);
    let id = text(&world.run_task().await["id"]);
    let results = world.model.agent_calls().pop().unwrap().results;
    assert_eq!(
        results,
        cases
            .iter()
            .map(|(.., expected)| *expected)
            .collect::<Vec<_>>()
    );
    world.cli(&["runs", "show", &id, "--diff"]).await.stdout
}

#[tokio::test]
async fn reading_sees_the_head_commit_only() {
    let world = World::new().await;
    world.write("repo/logo.png", b"\x89PNG\0one");
    world.write("repo/empty", "");
    world.commit("repo");
    world.git("repo", &["pack-refs", "--all"]);
    world.write("repo/docs/install.md", "uncommitted");
    world.write("repo/.env", "untracked");
    let cases = [
        (
            "read_file",
            json!({ "path": "./docs/../docs//install.md" }),
            "# Install\n\none\ntwo\nthree\n",
        ),
        (
            "read_file",
            json!({ "path": "docs/install.md", "start_line": 3, "end_line": 4 }),
            "one\ntwo\n\n[lines 3 to 4 of 5]",
        ),
        (
            "read_file",
            json!({ "path": "docs/install.md", "start_line": 9 }),
            "Error: that range is empty; docs/install.md has 5 lines",
        ),
        (
            "read_file",
            json!({ "path": ".env" }),
            "Error: there is no file .env",
        ),
        (
            "read_file",
            json!({ "path": "docs" }),
            "Error: docs/ is a folder, not a file",
        ),
        (
            "read_file",
            json!({ "path": "logo.png" }),
            "Error: logo.png is not UTF-8 text",
        ),
        ("read_file", json!({ "path": "empty" }), "[empty is empty]"),
        (
            "list_files",
            json!({ "path": "." }),
            "README.md\ndocs/install.md\nempty\nlogo.png",
        ),
        (
            "list_files",
            json!({ "glob": "*.md", "path": null }),
            "README.md\ndocs/install.md",
        ),
        (
            "list_files",
            json!({ "path": "doc" }),
            "Error: there is no file or folder doc",
        ),
        (
            "search",
            json!({ "pattern": "(?i)install|^one" }),
            "docs/install.md:1: # Install\ndocs/install.md:3: one",
        ),
        (
            "search",
            json!({ "pattern": "Widget", "path": "docs" }),
            "[no matches]",
        ),
    ];
    assert_eq!(check(&world, &cases).await, "");
}

#[tokio::test]
async fn writing_changes_only_the_runs_copy_and_the_diff_applies() {
    let world = World::new().await;
    world.write("repo/windows.txt", "a\r\nb\r\nc");
    world.commit("repo");
    let edit = |path: &str, old: &str, new: &str| json!({ "path": path, "old": old, "new": new });
    let cases = [
        (
            "edit_file",
            edit("README.md", "instal.md", "install.md"),
            "Edited README.md at line 3.",
        ),
        (
            "edit_file",
            edit("README.md", "instal.md", "x"),
            "Error: `old` is not in README.md; read the file and copy the text exactly",
        ),
        (
            "edit_file",
            edit("docs/install.md", "t", "x"),
            "Error: `old` is in docs/install.md more than once; add the lines around it",
        ),
        (
            "edit_file",
            edit("README.md", "See", "See"),
            "Error: `old` and `new` are the same, so nothing would change",
        ),
        (
            "edit_file",
            edit("windows.txt", "a\nb", "a\nB"),
            "Edited windows.txt at line 1.",
        ),
        (
            "write_file",
            json!({ "path": "new/é page.md", "content": "install.md\rhere" }),
            "Wrote 15 bytes to new/é page.md.",
        ),
        (
            "write_file",
            json!({ "path": "new/empty", "content": "" }),
            "Wrote 0 bytes to new/empty.",
        ),
        (
            "write_file",
            json!({ "path": "README.md/x", "content": "" }),
            "Error: README.md is not a folder",
        ),
        (
            "write_file",
            json!({ "path": "new", "content": "" }),
            "Error: new/ is a folder, not a file",
        ),
        (
            "search",
            json!({ "pattern": "install\\.md" }),
            "README.md:3: See [the guide](docs/install.md).\nnew/é page.md:1: install.md\rhere",
        ),
    ];
    world.write("change.patch", check(&world, &cases).await);
    assert_eq!(world.git("repo", &["status", "--porcelain"]), "");
    world.git("repo", &["apply", "../change.patch"]);
    let applied = ["README.md", "windows.txt", "new/é page.md", "new/empty"]
        .map(|name| std::fs::read_to_string(world.path("repo").join(name)).unwrap());
    assert_eq!(
        applied,
        [
            "# Widget\n\nSee [the guide](docs/install.md).\n",
            "a\r\nB\r\nc",
            "install.md\rhere",
            ""
        ]
    );
}

#[tokio::test]
async fn no_path_leaves_the_workspace() {
    let world = World::new().await;
    world.write("outside.txt", "private");
    let outside = world.path("outside.txt").display().to_string();
    for (link, target) in [
        ("absolute", outside.as_str()),
        ("docs/up", "../.."),
        ("loop", "loop"),
        ("docs/inner", "../README.md"),
        ("dot", ".git"),
    ] {
        std::os::unix::fs::symlink(target, world.path("repo").join(link)).unwrap();
    }
    world.commit("repo");
    let refusal = |path: &str| {
        format!("Error: {path} is outside the workspace; paths are relative to its top folder")
    };
    let escapes = [
        "../outside.txt",
        "docs/../../outside.txt",
        &outside,
        "absolute",
        "docs/up/outside.txt",
    ]
    .map(|path| (path, refusal(path)));
    let mut cases = vec![
        (
            "read_file",
            json!({ "path": "docs/inner", "end_line": 1 }),
            "# Widget\n\n[lines 1 to 1 of 3]",
        ),
        (
            "read_file",
            json!({ "path": "loop" }),
            "Error: loop leads into a loop of links",
        ),
        (
            "read_file",
            json!({ "path": "dot/config" }),
            "Error: .git is not part of the workspace",
        ),
        (
            "write_file",
            json!({ "path": ".GIT/hooks/x", "content": "" }),
            "Error: .git is not part of the workspace",
        ),
        (
            "write_file",
            json!({ "path": "a\nb", "content": "" }),
            "Error: that is not a valid path",
        ),
        ("search", json!({ "pattern": "private" }), "[no matches]"),
    ];
    for (path, refusal) in &escapes {
        cases.push(("read_file", json!({ "path": path }), refusal));
        cases.push(("list_files", json!({ "path": path }), refusal));
        cases.push((
            "write_file",
            json!({ "path": path, "content": "changed" }),
            refusal,
        ));
    }
    assert_eq!(check(&world, &cases).await, "");
    assert_eq!(std::fs::read_to_string(outside).unwrap(), "private");
}

#[tokio::test]
async fn a_configured_secret_is_hidden_and_documentation_is_not() {
    let world = World::new().await;
    world.write(
        "repo/keys.md",
        format!("api_key=your-key-here\nours: {}\n", model::KEY),
    );
    world.commit("repo");
    let guess = &model::KEY[..12];
    let cases = [
        (
            "read_file",
            json!({ "path": "keys.md" }),
            "api_key=your-key-here\nours: [redacted]\n",
        ),
        ("search", json!({ "pattern": guess }), "[no matches]"),
        (
            "edit_file",
            json!({ "path": "keys.md", "old": guess, "new": "x" }),
            "Error: `old` is not in keys.md; read the file and copy the text exactly",
        ),
        (
            "edit_file",
            json!({ "path": "keys.md", "old": "here", "new": "there" }),
            "Edited keys.md at line 1.",
        ),
    ];
    assert_has!(
        check(&world, &cases).await,
        "+api_key=your-key-there\n ours: [redacted]"
    );
}

#[tokio::test]
async fn large_results_are_bounded_and_say_so() {
    let world = World::new().await;
    for index in 0..600 {
        world.write(&format!("repo/many/{}/{index}.md", index % 2), "needle\n");
    }
    world.write("repo/long.txt", "a line of text\n".repeat(10_000));
    world.write("repo/wide.txt", "é".repeat(200_000));
    world.commit("repo");
    let all = [
        ("list_files", r#"{"path":"many"}"#),
        ("search", r#"{"pattern":"needle"}"#),
        ("read_file", r#"{"path":"long.txt"}"#),
        ("read_file", r#"{"path":"wide.txt"}"#),
    ];
    world.model.script([
        Answer::Calls(
            all.map(|(tool, arguments)| (tool.into(), arguments.into()))
                .into(),
        ),
        says("Done."),
    ]);
    world.run_task().await;
    let results = world.model.calls().remove(1).results;
    assert_has!(
        results[0],
        "many/0/ (300 files)\nmany/1/ (300 files)\n[600 files in all"
    );
    assert_has!(results[1], "there are more matches");
    assert_has!(
        results[2],
        "[lines 1 to 6666 of 10000; go on with start_line 6667]"
    );
    assert_has!(results[3], "line 1 is too long");
    assert!(results.iter().all(|result| result.len() < 101_000));
}
