//! Git, submodules, LFS and line ends, as commands and tools meet them.

use sha2::{Digest, Sha256};

use crate::assert_has;
use crate::support::model::{reads, runs, says, writes};
use crate::support::{REMOTE, World, text};

fn pointer(content: &str) -> String {
    let oid = hex::encode(Sha256::digest(content));
    format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {}\n",
        content.len()
    )
}

fn pushed(world: &World, run: &serde_json::Value, path: &str) -> String {
    world.git(
        REMOTE,
        &[
            "show",
            &format!("{}:{path}", text(&run["pushed"]["commit"])),
        ],
    )
}

#[tokio::test]
async fn commands_have_history_and_tags_and_only_their_files_count() {
    let world = World::new().await;
    world.git("repo", &["tag", "-am", "First", "v1"]);
    world.commit_files(&[("docs/install.md", "Changed.\n")]);
    world.use_github("");
    world.push("main", "other", "unmerged.md", "Another run's.");
    let other = world.git(REMOTE, &["rev-parse", "other"]);
    world.git(REMOTE, &["tag", "unmerged", "other"]);
    world.rubric("[[criteria]]\nid = 'clean'\ncommand = ['sh', '-ec', 'test -z \"$(git status -s)\"; git ls-files | grep guide']");
    let (results, run) = world
        .run_scripts(&[
            "git status -s; git log --oneline | wc -l; git describe --abbrev=0; git blame -s README.md | wc -l",
            "git mv docs/install.md docs/guide.md; git status -s; git commit -qm 'By the agent'; git tag v2",
            &format!("git cat-file -e {other}"),
        ])
        .await;
    assert_eq!(results[0], "exit code 0\n--- stdout ---\n2\nv1\n3");
    assert_has!(
        results[1],
        "exit code 0",
        "R  docs/install.md -> docs/guide.md"
    );
    assert_has!(results[2], "exit code 1");
    assert_eq!(run["status"], "passed");
    let range = format!("main..{}", text(&run["pushed"]["commit"]));
    assert_eq!(
        world.git(REMOTE, &["log", "--format=%s", &range]),
        "Update docs/guide.md, docs/install.md\n"
    );
    assert_eq!(world.git(REMOTE, &["tag"]), "unmerged\nv1\n");
}

#[tokio::test]
async fn history_shows_nothing_outside_the_agents_paths() {
    let world = World::new().await;
    world.commit_files(&[("src/private.rs", "hidden")]);
    world.use_github("paths = ['docs']");
    let (results, _) = world.run_scripts(&["git status -s; git ls-files; ! git cat-file --batch --batch-all-objects | grep -a hidden"]).await;
    assert_eq!(
        results[0],
        "exit code 0\n--- stdout ---\nREADME.md\ndocs/install.md"
    );
}

/// Pins `path` to the head of `acme/lib`, and lists it under `url`.
fn add_submodule(world: &World, path: &str, url: &str) {
    let commit = world.git("lib", &["rev-parse", "HEAD"]);
    std::fs::create_dir_all(world.path(&format!("repo/{path}"))).unwrap();
    let entry = format!("160000,{},{path}", commit.trim());
    world.git("repo", &["update-index", "--add", "--cacheinfo", &entry]);
    for (key, value) in [("path", path), ("url", url)] {
        world.git(
            "repo",
            &[
                "config",
                "-f",
                ".gitmodules",
                &format!("submodule.{path}.{key}"),
                value,
            ],
        );
    }
    world.commit("repo");
}

async fn with_library() -> World {
    let world = World::new().await;
    world.write("lib/lib.sh", "answer=42\n");
    world.commit("lib");
    world.git(".", &["clone", "--bare", "lib", "remotes/acme/lib.git"]);
    world
}

#[tokio::test]
async fn submodules_are_there_and_a_missing_one_is_named() {
    let world = with_library().await;
    add_submodule(&world, "vendor/lib", "../lib.git");
    add_submodule(&world, "vendor/gone", "../gone.git");
    world.use_github("max_attempts = 1");
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['sh', '-c', '. vendor/lib/lib.sh; test $answer = 42']");
    world.model.script([
        reads("vendor/lib/lib.sh"),
        runs("git status -s; git submodule -q update --init; echo answer=0 > vendor/lib/lib.sh; touch new"),
        says("Done."),
    ]);
    let run = world.run_task().await;
    let results = world.model.calls().pop().unwrap().results;
    assert_has!(results[0], "answer=42");
    assert_has!(
        results[1],
        "exit code 0\n",
        "you may not change them: vendor/lib/lib.sh"
    );
    assert!(!results[1].contains("stdout"), "{}", results[1]);
    assert_eq!(run["status"], "passed");

    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['cat', 'vendor/gone/lib.sh']");
    assert_has!(
        world.run_task().await["reply"],
        "the submodule vendor/gone is missing, because"
    );
}

#[tokio::test]
async fn a_pull_request_cannot_read_another_repository_as_a_submodule() {
    for is_fork in [false, true] {
        let mut world = with_library().await;
        add_submodule(&world, "ours", "../lib.git");
        world.use_github("");
        add_submodule(&world, "added", "../lib.git");
        let target = format!("../{REMOTE}");
        world.git(
            "repo",
            &[
                "push",
                &target,
                "HEAD:refs/heads/feature",
                "HEAD:refs/pull/7/head",
            ],
        );
        world
            .github
            .open_pull("feature", if is_fork { 99 } else { 5 });
        world
            .model
            .script([runs("cat ours/lib.sh added/lib.sh"), says("Done.")]);
        world.start().await;
        world.comment(1, "maintainer", "/ratchet go").await;
        world.github.next_comment().await;
        let result = &world.model.calls()[1].results[0];
        assert_eq!(
            result.matches("answer=42").count(),
            usize::from(!is_fork),
            "{result}"
        );
        assert_has!(
            result,
            "added is missing, because .gitmodules on the default branch does not list it"
        );
        assert_eq!(result.contains("it is private"), is_fork);
        world.finish().await;
    }
}

#[tokio::test]
async fn lfs_files_have_their_content_and_no_plain_blob_is_pushed() {
    let world = World::new().await;
    world.commit_files(&[
        (
            ".gitattributes",
            "*.csv filter=lfs diff=lfs merge=lfs -text\n",
        ),
        ("data.csv", &pointer("a,b\n")),
        ("lost.csv", &pointer("lost")),
        ("wrong.csv", &pointer("right")),
    ]);
    for (content, served) in [("a,b\n", "a,b\n"), ("right", "wrong")] {
        let oid = hex::encode(Sha256::digest(content));
        world.github.state().lfs.insert(oid, served.to_owned());
    }
    world.use_github("");
    world.model.script([
        runs("cat data.csv; git status -s"),
        writes("new.csv", "c,d\n"),
        runs("git mv data.csv moved.csv; echo e,f > made.csv"),
        runs("cat moved.csv; false"),
        says("Done."),
    ]);
    let run = world.run_task().await;
    let results = world.model.calls().pop().unwrap().results;
    assert_eq!(results[0], "exit code 0\n--- stdout ---\na,b");
    assert_has!(results[1], "Error: new.csv is stored in Git LFS");
    assert_has!(results[2], "undone, because made.csv is stored in Git LFS");
    assert_has!(
        results[3],
        "a,b",
        "lost.csv is missing, because the LFS server does not have it",
        "wrong.csv is missing, because its download failed"
    );
    let commit = text(&run["pushed"]["commit"]);
    assert_eq!(
        world.git(REMOTE, &["diff", "--name-status", "-M", "main", &commit]),
        "R100\tdata.csv\tmoved.csv\n"
    );
}

#[tokio::test]
async fn a_write_keeps_the_files_line_ends_bom_and_mode() {
    let world = World::new().await;
    let crlf = "\u{feff}one\r\ntwo\r\n";
    world.commit_files(&[
        (".gitattributes", "*.bat text eol=crlf\n*.c text=auto\n"),
        ("tool.txt", crlf),
        ("same.txt", crlf),
        ("script.txt", crlf),
        ("converted.txt", "one\r\n"),
        ("run.bat", "one\n"),
        ("touched.bat", "one\n"),
    ]);
    world.git("repo", &["update-index", "--chmod=+x", "README.md"]);
    world.git("repo", &["commit", "-m", "Make it a program"]);
    world.use_github("");
    world.model.script([
        writes("tool.txt", "one\n2\n"),
        writes("same.txt", "one\ntwo\n"),
        writes("new.c", "int a;\r\n"),
        runs("od -An -c run.bat; printf 'two\\r\\n' >> run.bat; cp touched.bat x; mv x touched.bat"),
        runs("printf 'one\\n2\\n' > script.txt; sed -i 's/\\r//' converted.txt; echo new > x; mv x README.md"),
        says("Done."),
    ]);
    let run = world.run_task().await;
    assert_has!(world.model.calls().pop().unwrap().results[3], "e  \\r  \\n");
    for (path, expected) in [
        ("tool.txt", "\u{feff}one\r\n2\r\n"),
        ("script.txt", "\u{feff}one\r\n2\r\n"),
        ("same.txt", crlf),
        ("converted.txt", "one\n"),
        ("new.c", "int a;\n"),
        ("run.bat", "one\ntwo\n"),
        ("touched.bat", "one\n"),
    ] {
        assert_eq!(pushed(&world, &run, path), expected, "{path}");
    }
    let commit = text(&run["pushed"]["commit"]);
    assert_has!(
        world.git(REMOTE, &["ls-tree", &commit, "README.md"]),
        "100755"
    );
}
