//! The tools that read and write files.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, Answer, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, World, text};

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
    world.write("repo/docs/photo.jpg", b"\xff\xd8\xff");
    world.write("repo/empty", "");
    world.commit("repo");
    world.git("repo", &["pack-refs", "--all"]);
    world.write("repo/docs/install.md", "uncommitted");
    world.write("repo/.env", "untracked");
    let cases = [
        (
            "read_file",
            json!({ "path": "./docs/../docs//install.md" }),
            "1\t# Install\n2\t\n3\tone\n4\ttwo\n5\tthree\n",
        ),
        (
            "read_file",
            json!({ "path": "docs/install.md", "start_line": 3, "end_line": 4 }),
            "3\tone\n4\ttwo\n\n[lines 3 to 4 of 5]",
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
        (
            "read_file",
            json!({ "path": "docs/photo.jpg" }),
            "Error: docs/photo.jpg is an image, and this model is not given images",
        ),
        (
            "search",
            json!({ "pattern": "INSTAL", "ignore_case": true, "files_only": true }),
            "README.md\ndocs/install.md",
        ),
        (
            "search",
            json!({ "pattern": "Widget|^t", "context": 1 }),
            "README.md:1: # Widget\nREADME.md:2- \n--\ndocs/install.md:3- one\ndocs/install.md:4: two\ndocs/install.md:5: three",
        ),
        ("read_file", json!({ "path": "empty" }), "[empty is empty]"),
        (
            "list_files",
            json!({ "path": "." }),
            "README.md\ndocs/install.md\ndocs/photo.jpg\nempty\nlogo.png",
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
            "Error: `old` is in docs/install.md more than once; add the lines around it, or set `replace_all`",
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
            "1\t# Widget\n\n[lines 1 to 1 of 3]",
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
            "1\tapi_key=your-key-here\n2\tours: [redacted]\n",
        ),
        ("search", json!({ "pattern": guess }), "[no matches]"),
        (
            "edit_file",
            json!({ "path": "keys.md", "old": "ours:  [redacted]", "new": "x" }),
            "Error: `old` is not in keys.md. The nearest match is:\n2\tours: [redacted]",
        ),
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
        "[lines 1 to 5055 of 10000; go on with start_line 5056]"
    );
    assert_has!(results[3], "line 1 is too long");
    assert!(results.iter().all(|result| result.len() < 101_000));
}

#[tokio::test]
async fn several_edits_are_all_made_or_none_is() {
    let world = World::new().await;
    world.commit_files(&[("a.py", "def f():\n\tif x:\n\t\treturn x\n\treturn 0\n")]);
    let rename = json!({ "old": "x", "new": "y", "replace_all": true });
    let edits = |second: Value| json!({ "path": "a.py", "edits": [rename, second] });
    let cases = [
        (
            "edit_file",
            edits(json!({ "old": "if y:\n    return z", "new": "pass" })),
            "Error: no edit was made, because of edit 2: `old` is not in a.py. The nearest match is:\n2\t\tif y:\n3\t\t\treturn y",
        ),
        (
            "edit_file",
            edits(
                json!({ "old": "if y:\n    return y", "new": "if y:\n    if z:\n        return y" }),
            ),
            "Edited a.py in 2 places, from line 2; at line 2, where the whitespace differed from `old`.",
        ),
        (
            "edit_file",
            json!({ "path": "a.py", "old": "y" }),
            "Error: give either `old` and `new`, or up to 100 `edits`, each with its own `replace_all`",
        ),
    ];
    assert_has!(
        check(&world, &cases).await,
        "+\tif y:\n+\t\tif z:\n+\t\t\treturn y\n \treturn 0"
    );
}

#[tokio::test]
async fn files_are_deleted_and_moved_unless_they_are_protected() {
    let world = World::new().await;
    std::os::unix::fs::symlink("README.md", world.path("repo/link")).unwrap();
    world.commit_files(&[(".github/workflows/ci.yml", "on: push")]);
    let delete = |path: &str, result| ("delete_file", json!({ "path": path }), result);
    let rename =
        |path: &str, to: &str, result| ("move_file", json!({ "path": path, "to": to }), result);
    let protected = "Error: .github/workflows/ci.yml is protected";
    let cases = [
        delete("link", "Deleted link (1 file)."),
        delete("link", "Error: there is no file or folder link"),
        delete(".", "Error: name a file or a folder inside the repository"),
        delete(".github", protected),
        rename(".github", "old", protected),
        rename(
            "README.md",
            ".github/workflows/a.yml",
            "Error: .github/workflows/a.yml is protected",
        ),
        rename(
            "README.md",
            "docs",
            "Error: docs is already there; give the whole new path, or delete that first",
        ),
        rename("docs/", "guide/en", "Moved docs to guide/en (1 file)."),
        (
            "write_file",
            json!({ "path": "draft", "content": "" }),
            "Wrote 0 bytes to draft.",
        ),
        delete("draft", "Deleted draft (1 file)."),
    ];
    world.write("change.patch", check(&world, &cases).await);
    world.git("repo", &["apply", "--index", "../change.patch"]);
    assert_eq!(
        world.git("repo", &["ls-files"]).trim(),
        ".github/workflows/ci.yml\nREADME.md\nguide/en/install.md"
    );
}

#[tokio::test]
async fn deleting_is_no_way_past_a_gate_or_a_hook_on_writing() {
    let mut world = World::new().await;
    let delete = model::calls("delete_file", json!({ "path": "README.md" }));
    world.model.script([delete, says("Done.")]);
    world.agent(&format!(
        "{AGENT}[[hooks]]\non = 'before_tool'\ntools = ['write_file']\ncommand = ['false']"
    ));
    world.run_task().await;
    assert_has!(
        world.model.calls()[1].results[0],
        "unknown tool `delete_file`"
    );

    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\napprovers = ['slack:U0LEAD']\ntools = ['write_file']"
    ));
    world.start().await;
    world.send(message(1, "Go.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(question["blocks"][0]["text"], "wants to call `delete_file`");
    world.press(&question, "U0LEAD", "reject").await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}
