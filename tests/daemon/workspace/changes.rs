//! What an agent sees of a repository, and which of its changes are kept.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{calls, held, reads, runs, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, Daemon, REMOTE, Signal, World, nats, text};

#[tokio::test]
async fn what_a_command_changes_is_what_gets_published() {
    let world = World::new().await;
    world.write("repo/.gitignore", "/build\n*.log\n");
    world.commit("repo");
    world.use_github("");
    let script = "rm README.md; mkdir README.md build __pycache__; printf '\\0\\377' > 'README.md/\"a\" b.bin'; chmod +x docs/install.md; \
        ln -s /etc/hostname link; touch build/x x.log __pycache__/x; mkfifo pipe; mkdir -p .github/workflows; touch .github/workflows/ci.yml";
    world.model.script([
        writes("kept.log", "by a tool"),
        runs(script),
        reads("link"),
        runs("cat kept.log; ! test -e .github"),
        says("Done."),
    ]);
    let run = world.run_task().await;
    let results = world.model.calls().pop().unwrap().results;
    assert_has!(
        results[1],
        "undone, because you may not change them: .github/workflows/ci.yml"
    );
    assert_eq!(
        results[2..],
        [
            "Error: link is outside the workspace; paths are relative to its top folder",
            "exit code 0\n--- stdout ---\nby a tool"
        ]
    );
    let tree = world.git(
        REMOTE,
        &[
            "ls-tree",
            "-r",
            "--format=%(objectmode) %(objectsize) %(path)",
            &text(&run["pushed"]["branch"]),
        ],
    );
    assert_eq!(
        tree,
        "100644 13 .gitignore\n100644 2 \"README.md/\\\"a\\\" b.bin\"\n100755 25 docs/install.md\n100644 9 kept.log\n120000 13 link\n"
    );
}

#[tokio::test]
async fn nothing_that_an_agent_plants_is_run_or_followed() {
    let world = World::new().await;
    world.use_github("");
    world.write("outside/secret", "<testsuite/>");
    let outside = world.path("outside").display().to_string();
    let ran = world.path("ran").display().to_string();
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['sh', 'test.sh']\njunit = 'report.xml'");
    let plant = format!(
        "for d in . docs; do git init -q $d; git -C $d config core.fsmonitor 'touch {ran}'; git -C $d config filter.x.clean 'touch {ran}'; \
         printf '#!/bin/sh\\ntouch {ran}' > $d/.git/hooks/pre-push; chmod +x $d/.git/hooks/*; done; echo '* filter=x' > .gitattributes; \
         mkfifo .gitignore; ln -s {outside} out; echo '<testsuite/>' > report.xml; echo 'ln -s {outside}/secret report.xml' > test.sh; chmod 0 docs"
    );
    world.model.acts(move |call| {
        if call.turn == 0 {
            runs(&plant)
        } else {
            says("Done.")
        }
    });
    let run = world.run_task().await;
    assert_has!(
        run["reply"],
        "no JUnit report in report.xml",
        "Draft pull request"
    );
    assert!(!world.path("ran").exists() && world.path("outside/secret").exists());
    let files = world.git(
        REMOTE,
        &[
            "ls-tree",
            "-r",
            "--name-only",
            &text(&run["pushed"]["branch"]),
        ],
    );
    assert_eq!(
        files,
        ".gitattributes\nREADME.md\ndocs/install.md\nout\nreport.xml\ntest.sh\n"
    );
}

#[tokio::test]
async fn five_requests_at_once_never_meet_and_share_one_fetch() {
    let mut world = World::new().await;
    world.use_github("");
    world.model.acts(|call| match call.turn {
        0 => runs(&format!("echo {} >> README.md", call.user_messages[0])),
        1 => held(runs("tail -n +4 README.md")),
        _ => says(format!(
            "I saw {}",
            call.results[1].lines().skip(2).collect::<String>()
        )),
    });
    world.start().await;
    for number in 1..=5 {
        world
            .send(message(number, &format!("request-{number}")))
            .await;
    }
    world.model.until_called(10).await;
    world.model.release();
    for number in 1..=5 {
        assert!(
            world
                .slack
                .next_reply(number)
                .await
                .starts_with(&format!("I saw request-{number}\n"))
        );
    }
    assert_eq!(world.branches().len(), 6);
    assert_eq!(world.github.state().pulls.len(), 5);
    assert_eq!(
        world
            .git("data/mirrors/acme/docs.git", &["for-each-ref"])
            .lines()
            .count(),
        1
    );
    world.finish().await;
}

#[tokio::test]
async fn another_machine_restores_the_workspace() {
    let mut world = World::new().await;
    world.shorten_lease();
    let _server = nats::Server::start_for(&mut world).await;
    world.use_github("");
    world.model.script([
        runs("printf '\\377' > a.bin; rm README.md"),
        held(runs("ls; od -An -tx1 a.bin")),
        says("Done."),
    ]);
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_called(2).await;
    world.stop(Signal::KILL).await;
    world.push("main", "main", "later.md", "After the run was pinned.");
    world.model.release();
    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    assert_has!(world.slack.next_reply(1).await, "Pull request");
    assert_eq!(
        world.model.calls().pop().unwrap().results[1],
        "exit code 0\n--- stdout ---\na.bin\ndocs\n ff"
    );
    world.finish().await;
}

#[tokio::test]
async fn base_paths_and_read_repos_shape_what_the_agent_sees() {
    let world = World::new().await;
    world.write("repo/src/main.rs", "fn main() {}");
    world.commit("repo");
    world.write("widget/lib.rs", "const PORT: u16 = 7431;");
    world.commit("widget");
    world.use_github("base = 'next'\npaths = ['docs']\nread_repos = [{ path = '../../widget' }]");
    world.push("main", "next", "docs/next.md", "Only on next.");
    world.rubric("[[criteria]]\nid = 'links'\nlinks = ['**/*.md']");
    let script = [
        calls("list_files", "{}"),
        calls("search", json!({ "pattern": "PORT|fn main" })),
        runs("ls"),
        writes("src/new.rs", ""),
        writes("@widget/lib.rs", ""),
        writes("src", "In place of a folder that is out of view."),
        runs("echo built > src"),
        writes("docs/port.md", "See [the code](../src/main.rs)."),
        says("Done."),
    ];
    world.model.script(script);
    let run = world.run_task().await;
    let expected = [
        "@widget/lib.rs\nREADME.md\ndocs/install.md\ndocs/next.md",
        "@widget/lib.rs:1: const PORT: u16 = 7431;",
        "exit code 0\n--- stdout ---\nREADME.md\ndocs",
        "Error: src/new.rs is outside the folders that you work in",
        "Error: @widget/lib.rs is in a repository that you may only read",
    ];
    assert_eq!(
        world.model.calls().pop().unwrap().results[..5],
        expected.map(str::to_owned)[..]
    );
    assert_eq!(run["status"], "passed");
    assert_eq!(world.github.state().pulls[0]["base"]["ref"], "next");
    assert_eq!(
        world.git(
            REMOTE,
            &[
                "diff",
                "--name-status",
                "next",
                &text(&run["pushed"]["branch"])
            ]
        ),
        "A\tdocs/port.md\n"
    );
}

#[tokio::test]
async fn setup_is_cached_by_its_lock_files_and_is_no_part_of_the_change() {
    let world = World::new().await;
    world.agent(&format!("{AGENT}setup = ['sh', '-c', 'mkdir vendor; cp deps.lock vendor/; echo home > $HOME/cache; echo x >> README.md']"));
    for (file, content, runs_setup, lock) in [
        ("deps.lock", "v1", true, "v1"),
        ("other", "x", false, "v1"),
        ("deps.lock", "v2", true, "v2"),
    ] {
        world.write(&format!("repo/{file}"), content);
        world.commit("repo");
        let (results, run) = world
            .run_scripts(&[
                "cat $HOME/cache vendor/deps.lock; echo changed > vendor/deps.lock; ! grep -x x README.md",
            ])
            .await;
        assert_eq!(
            results[0],
            format!("exit code 0\n--- stdout ---\nhome\n{lock}")
        );
        assert_eq!(run["diff"], "");
        assert_eq!(run["commands"][0]["note"] == "setup", runs_setup);
    }
}

#[tokio::test]
async fn a_failed_setup_is_not_held_against_the_agent_and_causes_no_retry() {
    let world = World::new().await;
    world.model.echoes();
    world.agent(&format!(
        "{AGENT}setup = ['sh', '-c', 'echo no registry >&2; exit 7']"
    ));
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['true']");
    let run = world.run_task().await;
    assert_eq!(run["status"], "ungraded");
    assert_eq!(world.model.calls().len(), 1);
    assert_has!(
        run["reply"],
        "the setup command failed, with exit code 7: no registry"
    );
    assert_eq!(world.run_scripts(&["true"]).await.1["status"], "dead");
}

#[tokio::test]
async fn changes_too_large_to_keep_are_undone() {
    let world = World::new().await;
    let (results, run) = world
        .run_scripts(&[
            "head -c 9000000 /dev/zero > big; echo more >> README.md",
            "ls; wc -l < README.md",
        ])
        .await;
    assert_has!(
        results[0],
        "undone, because big is unreadable or larger than 8 MiB"
    );
    assert_eq!(
        results[1].as_str(),
        "exit code 0\n--- stdout ---\nREADME.md\ndocs\n3"
    );
    assert_eq!(run["diff"], "");
}
