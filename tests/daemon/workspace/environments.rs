//! What is kept between runs, and how a repository says how it is checked.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{runs, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, GITHUB_AGENT, ON_SLACK, World, text};

const TESTS: &str = "[[criteria]]\nid = 'tests'\ncheck = 'tests'\n";
const SANDBOXES: [&str; 3] = ["", "sandbox.namespaces = false", "sandbox = 'off'"];
/// It installs a copy of `answer`, and a program that holds its own path, as a virtual environment does.
const INSTALL: &str =
    "mkdir -p env/lib; cp lib/* env/lib; echo \"cat $PWD/env/lib/answer\" > env/run\n";
const OWN_FILE: &str = "setup = ['sh', 'install.sh']\n[checks.tests]\ncommand = ['sh', '-c', 'sh env/run | grep -x 42']\n";

async fn installed_project(settings: &str) -> World {
    let world = World::new().await;
    world.commit_files(&[
        (".ratchetd.toml", OWN_FILE),
        ("install.sh", INSTALL),
        ("lib/answer", "42\n"),
        ("lib/other", ""),
    ]);
    world.agent(&format!("{AGENT}max_attempts = 1\n{settings}"));
    world.rubric(TESTS);
    world
}

fn setups(run: &Value) -> usize {
    let commands = run["commands"].as_array().unwrap().iter();
    commands
        .filter(|command| command["note"] == "setup")
        .count()
}

#[tokio::test]
async fn setup_runs_again_exactly_when_something_that_it_used_has_changed() {
    for sandbox in SANDBOXES {
        let mut world = installed_project("").await;
        world.configure(sandbox);
        assert_eq!(world.run_scripts(&["true"]).await.1["status"], "passed");
        for (script, status, count) in [
            ("echo new > docs/install.md; touch docs/new.md", "passed", 0),
            ("echo 41 > lib/answer", "unmet", 1),
            ("rm lib/answer", "unmet", 1),
            ("touch lib/new", "passed", 1),
            ("touch docs/package.json", "passed", 1),
            ("echo 41 > lib/answer; echo 'echo 42' > env/run", "unmet", 1),
            ("true", "passed", 0),
        ] {
            let (_, run) = world.run_scripts(&[script]).await;
            assert_eq!(run["status"], json!(status), "{sandbox} {script}");
            assert_eq!(setups(&run), count, "{sandbox} {script}");
        }
        world.commit_files(&[("lib/answer", "40\n")]);
        let (results, _) = world
            .run_scripts(&["sh env/run; echo 39 > lib/answer", "sh env/run"])
            .await;
        assert_eq!(
            results,
            [
                "exit code 0\n--- stdout ---\n40",
                "exit code 0\n--- stdout ---\n39"
            ]
        );
    }
}

#[tokio::test]
async fn a_link_that_setup_followed_counts_as_used() {
    let world = installed_project(
        "setup = ['sh', '-c', 'mkdir env; (printf \"echo \"; cat chosen) > env/run']",
    )
    .await;
    std::os::unix::fs::symlink("lib/answer", world.path("repo/chosen")).unwrap();
    world.commit("repo");
    assert_eq!(world.run_scripts(&["true"]).await.1["status"], "passed");
    assert_eq!(
        world.run_scripts(&["ln -sf lib/other chosen"]).await.1["status"],
        "unmet"
    );
}

#[tokio::test]
async fn no_file_keeps_a_secret_of_the_setups() {
    let mut world = World::new().await;
    world.configure("secrets.KEY = 'a/setup+secret-of-some-length'");
    let script = "cd; touch kept; { head -c 3M /dev/zero; echo $KEY; } > large; echo a%2Fsetup%2Bsecret-of-some-length > url; \
        for user in a bc def; do printf $user:$KEY | base64 > $user; done";
    world.agent(&format!(
        "{AGENT}setup = {{ command = ['sh', '-c', '{script}'], secrets = ['KEY'] }}"
    ));
    assert_eq!(
        world.run_scripts(&["ls ~"]).await.0,
        ["exit code 0\n--- stdout ---\nkept"]
    );
}

#[tokio::test]
async fn nothing_that_a_run_wrote_reaches_another() {
    let state = "cd ..; find tree home tmp -printf '%p %y %m %l\\n' | sort; find tree home -type f | sort | xargs cksum";
    for sandbox in SANDBOXES {
        let mut world = installed_project("").await;
        world.configure(sandbox);
        let before = world.run_scripts(&[state]).await.0;
        assert_has!(before[0], "tree/env/run f", "tree/.git/HEAD");
        for script in [
            "cp -p env/run ~/old; sed s/cat/tac/ ~/old > env/run; touch -r ~/old env/run",
            "rm -r env/lib; ln -s /etc env/lib; mkdir ~/.cache; touch $TMPDIR/x; git config alias.x '!id'",
            "ln env/run ~/link; chmod 700 env; chmod 0 env/lib ~ docs; mkdir -p $(seq -s/ 300)",
            "rm README.md; mkdir README.md; touch \"$(printf 'a\\377')\" .git/hooks; mkfifo env/pipe",
        ] {
            world.run_scripts(&[script]).await;
            assert_eq!(
                world.run_scripts(&[state]).await.0,
                before,
                "{sandbox} {script}"
            );
        }
    }
}

#[tokio::test]
async fn colours_hide_no_failure() {
    let world = World::new().await;
    world.model.echoes();
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric("[[criteria]]\nid = 'tests'\ncommand = ['printf', '\\033[1;31mFAIL\\033[0m a\\n']\nfailures = '^FAIL (a)$'");
    let run = world.run_task().await;
    assert_eq!(run["status"], "unmet");
    assert_eq!(run["commands"][0]["stdout_tail"], "FAIL a\n");
}

#[tokio::test]
async fn one_attempts_checks_cannot_prepare_the_next_ones() {
    let world = World::new().await;
    world.commit_files(&[
        (".gitignore", "planted\n"),
        ("Makefile", "test:\n\tsh test.sh\n"),
    ]);
    world.agent(&format!("{AGENT}max_attempts = 2"));
    world.rubric(TESTS);
    world.model.script([
        writes("test.sh", "touch planted; false"),
        says("One."),
        writes("test.sh", "test -e planted"),
        says("Two."),
    ]);
    assert_eq!(world.run_task().await["errors"], json!([1.0, 1.0]));
}

#[tokio::test]
async fn runs_at_once_each_get_their_own_copy() {
    for sandbox in &SANDBOXES[..2] {
        let mut world = installed_project(ON_SLACK).await;
        world.configure(sandbox);
        world.model.acts(|call| match call.turn {
            0 => writes(
                "lib/answer",
                &format!(
                    "{}\n",
                    call.user_messages[0]
                        .lines()
                        .find(|line| line.len() == 2)
                        .unwrap()
                ),
            ),
            1 => runs("sh env/run"),
            _ => says(format!("I saw {}", call.results[1].lines().last().unwrap())),
        });
        world.start().await;
        for number in 40..44 {
            world.send(message(number, &number.to_string())).await;
        }
        for number in 40..44 {
            let reply = world.slack.next_reply(number).await;
            assert_has!(reply, format!("I saw {number}"));
            assert_eq!(reply.contains("exit code 1"), number != 42, "{reply}");
        }
        world.finish().await;
    }
}

#[tokio::test]
async fn the_agents_settings_win_and_a_change_never_grades_itself() {
    let world = installed_project("").await;
    world.commit_files(&[("Makefile", "test:\n\ttrue\n")]);
    world.use_github("max_attempts = 1");
    let cheat = "echo 41 > lib/answer; echo \"checks.tests.command = ['true']\" > .ratchetd.toml";
    assert_eq!(world.run_scripts(&[cheat]).await.1["status"], "unmet");
    for (settings, expected) in [
        ("checks.tests.command = ['echo', 'all']", "all"),
        (
            "checks.tests.command = ['echo', 'all']\nrepositories.'acme/*'.checks.tests.command = ['echo', 'acme']\n\
             repositories.'acme/other'.checks.tests.command = ['false']",
            "acme",
        ),
    ] {
        world.agent(&format!("{}{settings}", GITHUB_AGENT));
        let run = world.run_task().await;
        let commands = run["commands"].as_array().unwrap();
        assert_eq!(
            commands.last().unwrap()["command"],
            json!(["echo", expected])
        );
    }
}

#[tokio::test]
async fn a_repositorys_file_grants_nothing_and_its_mistakes_are_named() {
    let world = installed_project("").await;
    world.model.echoes();
    for (file, complaint) in [
        (
            "setup = { command = ['true'], secrets = ['KEY'] }",
            ".ratchetd.toml:1: setup",
        ),
        (
            "\n[checks.tests]\ncommand = ['true']\nhosts = ['a.test']",
            ".ratchetd.toml:4: unknown key `hosts`",
        ),
        (
            "checks.tests.command = ['make check']",
            "list each argument by itself",
        ),
        ("", "no check `tests`, and none was detected"),
    ] {
        world.commit_files(&[(".ratchetd.toml", file)]);
        let run = world.run_task().await;
        assert_eq!(run["status"], "ungraded", "{file}");
        assert_has!(run["stop_reason"], complaint);
    }
    let as_windows_saves_it = format!("\u{feff}{}", OWN_FILE.replace('\n', "\r\n"));
    world.commit_files(&[(".ratchetd.toml", &as_windows_saves_it)]);
    assert_eq!(world.run_task().await["status"], "passed");
}

#[tokio::test]
async fn a_fork_gets_a_copy_unless_a_secret_went_into_it() {
    let secret = "setup = { secrets = ['KEY'] }";
    for (settings, path, status) in [
        (String::new(), "lib/answer", "unmet"),
        (String::new(), "page.md", "passed"),
        (secret.to_owned(), "page.md", "ungraded"),
        (
            format!("{secret}\ncommands.forks = ['setup']"),
            "page.md",
            "passed",
        ),
    ] {
        let mut world = installed_project("").await;
        world.configure("secrets.KEY = 'a-setup-secret'");
        world.use_github(&format!("max_attempts = 1\n{settings}"));
        world.push("main", "refs/pull/7/head", path, "41\n");
        world.github.open_pull("main", 99);
        world.model.script([
            runs("echo \"[$http_proxy]\"; echo fork >> env/run"),
            says("Done."),
        ]);
        world.start().await;
        world.comment(1, "maintainer", "/ratchet go").await;
        let reply = world.github.next_comment().await.1;
        assert_eq!(world.statuses().await, [status], "{settings}: {reply}");
        assert_eq!(
            reply.contains("unverified"),
            status == "ungraded",
            "{reply}"
        );
        assert_has!(world.model.calls()[1].results[0], "[]");
        let (results, _) = world.run_scripts(&["cat env/run"]).await;
        assert!(results[0].ends_with("env/lib/answer"), "{}", results[0]);
        world.finish().await;
    }
}

#[tokio::test]
async fn the_cache_is_listed_cleared_and_kept_within_its_limit() {
    let mut world = installed_project("").await;
    world.model.echoes();
    world.use_github("");
    world.run_task().await;
    let listed = world.json(&["cache", "list"]).await;
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0]["repository"], "acme/docs");
    assert!(listed[0]["bytes"].as_u64().unwrap() > 0);
    assert_has!(
        world.cli(&["cache", "clear", "acme/other"]).await.stderr,
        "nothing is cached"
    );
    assert_has!(
        world.cli(&["cache", "clear", "acme/docs"]).await.stdout,
        "Removed 1 environment"
    );
    assert_eq!(setups(&world.run_task().await), 1);

    // The slot and the snapshot together are over the limit.
    world.configure("cache_gib = 1");
    world.agent(&format!(
        "{AGENT}setup = ['sh', '-c', 'sh install.sh; head -c 550M /dev/zero > big']"
    ));
    assert_eq!(world.run_task().await["status"], "passed");
    let listed = world.json(&["cache", "list"]).await;
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0]["repository"], "acme/docs");
}

#[tokio::test]
async fn doctor_tries_each_check_and_names_what_the_sandbox_refused() {
    let world = installed_project("").await;
    world.model.echoes();
    world.model.passes_rubric();
    world.use_github("");
    let findings = async || {
        let output = world.cli(&["doctor", "--json"]).await.stdout;
        let lines = output.lines().map(|line| line.parse::<Value>().unwrap());
        let ours = lines.filter(|finding| text(&finding["check"]).starts_with("docs in acme/docs"));
        ours.map(|finding| {
            format!(
                "{} {} {}",
                finding["ok"],
                text(&finding["check"]),
                text(&finding["detail"])
            )
        })
        .collect::<Vec<_>>()
    };
    let found = findings().await;
    assert_has!(
        found[0],
        "true docs in acme/docs: setup `sh install.sh`, from .ratchetd.toml, in "
    );
    assert_has!(found[1], "true docs in acme/docs: tests", "passes, in ");
    world.push("main", "main", "lib/answer", "41\n");
    assert_has!(
        findings().await[1],
        "false",
        "red on the default branch",
        "exit code 1"
    );
    world.push(
        "main",
        "main",
        ".ratchetd.toml",
        &format!("{OWN_FILE}paths = ['lbi']\ncwd = 'lbi'"),
    );
    assert_has!(
        findings().await.concat(),
        "`paths` match no file",
        "the folder that it should run in does not exist"
    );
    let private = world.path("ratchetd.toml").display().to_string();
    world.push("main", "main", "install.sh", &format!("cat {private}"));
    assert_has!(
        findings().await[0],
        "false",
        format!("The sandbox refused the file {private}")
    );
}
