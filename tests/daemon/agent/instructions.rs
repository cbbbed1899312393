//! What the agent is told about its checks, its sandbox and its repository, and how much of a prompt a cache can serve.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{ModelCall, calls, lenient_judge, reads, runs, says, writes};
use crate::support::{AGENT, World};

#[tokio::test]
async fn the_first_prompt_names_the_checks_the_scope_and_the_sandbox() {
    let world = World::new().await;
    world.agent(&format!(
        "{AGENT}paths = ['docs']\ncommands = {{ timeout = '2m', hosts = ['example.invalid'] }}"
    ));
    world.commit_files(&[
        (
            ".ratchetd.toml",
            "[checks.tests]\ncommand = ['test', '-e', 'README.md']",
        ),
        (".github/copilot-instructions.md", "Write short sentences."),
    ]);
    world.rubric(
        "[[criteria]]\nid = 'unit'\ncheck = 'tests'\n[[criteria]]\nid = 'lint'\ncommand = ['ls', 'docs']\n\
         [[criteria]]\nid = 'scope'\nscope = ['docs/**']\n[[criteria]]\nid = 'tone'\njudge = 'It is polite.'",
    );
    world.model.script([says("Done.")]);
    world.model.judges(lenient_judge);
    world.run_task().await;
    let first = world.model.agent_calls().remove(0);
    assert_has!(
        first.ground_rules,
        "- unit: The repository's `tests` check is run.",
        "- lint: The command `ls docs` is run.",
        "- scope: You change only docs/**.",
        "- tone: It is polite.",
        "You work only in docs",
        "You cannot change .github/workflows, .gitea/workflows, .forgejo/workflows.",
        "may take 2m",
        "reach example.invalid, and has no other network",
        "from a fork, it has no network"
    );
    assert_has!(
        first.repository,
        "- tests: `test -e README.md`",
        "Write short sentences."
    );
}

#[tokio::test]
async fn the_first_file_of_conventions_that_exists_is_the_only_one_given() {
    let world = World::new().await;
    world.model.script([says("Done.")]);
    for file in [".github/copilot-instructions.md", "CLAUDE.md", "AGENTS.md"] {
        world.commit_files(&[(file, &format!("Rule of {file}"))]);
        world.run_task().await;
        let told = world.model.agent_calls().pop().unwrap().repository;
        assert_has!(told, format!("Rule of {file}"));
        assert_eq!(told.matches("Rule of").count(), 1);
    }
}

#[tokio::test]
async fn a_folders_conventions_come_once_and_never_from_a_pull_requests_head() {
    let mut world = World::new().await;
    world.commit_files(&[
        ("AGENTS.md", "Top rule."),
        ("docs/AGENTS.md", "Docs rule."),
        ("docs/CLAUDE.md", "Displaced rule."),
        ("doc/AGENTS.md", "Unvisited rule."),
        ("src/CLAUDE.md", "Source rule."),
    ]);
    world.use_github("");
    world.push("main", "feature", "AGENTS.md", "Planted rule.");
    world.push("feature", "feature", "docs/AGENTS.md", "Planted rule.");
    world.push("feature", "feature", "new/AGENTS.md", "Planted rule.");
    world.github.open_pull("feature", 5);
    world.model.script([
        reads("docs/install.md"),
        writes("docs/a.md", "A"),
        writes("new/a.md", "A"),
        runs("echo a > src/a"),
        says("Done."),
    ]);
    world.start().await;
    world.comment(1, "maintainer", "/ratchet Go.").await;
    world.github.next_comment().await;
    let calls = world.model.agent_calls();
    let rules = calls
        .iter()
        .map(|call| call.body.to_string().matches(" rule.").count());
    assert_eq!(Vec::from_iter(rules), [1, 2, 2, 2, 3]);
    assert_has!(calls[0].repository, "Top rule.");
    assert_has!(calls[1].last_user_message(), "docs/AGENTS.md", "Docs rule.");
    assert_has!(calls[4].last_user_message(), "Source rule.");
    world.finish().await;
}

/// Writes a request in the order in which a model reads it.
fn as_read(call: &ModelCall) -> String {
    let parts = ["tools", "system", "instructions", "messages", "input"];
    parts.map(|key| call.body[key].to_string()).concat()
}

fn shared_bytes(before: &str, after: &str) -> usize {
    let pairs = before.bytes().zip(after.bytes());
    pairs.take_while(|(before, after)| before == after).count()
}

#[tokio::test]
async fn most_of_a_tasks_input_repeats_the_call_before() {
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let mut world = World::new().await;
        world.configure(&format!("models.main.api = '{api}'"));
        let page: String = (0..200)
            .map(|step| format!("Step {step} of the guide.\n"))
            .collect();
        world.commit_files(&[
            ("AGENTS.md", "Use British spelling."),
            ("docs/AGENTS.md", "Number the steps."),
            ("docs/guide.md", &page),
        ]);
        world.rubric("[[criteria]]\nid = 'index'\ncommand = ['test', '-e', 'docs/index.md']");
        let edit =
            |path, old, new| calls("edit_file", json!({ "path": path, "old": old, "new": new }));
        world.model.script([
            calls("list_files", "{}"),
            calls("search", json!({ "pattern": "instal", "context": 2 })),
            reads("README.md"),
            reads("docs/guide.md"),
            edit("README.md", "instal.md", "install.md"),
            edit("docs/guide.md", "Step 7 of", "Step seven of"),
            runs("git diff; seq 300"),
            says("Fixed."),
            writes("docs/index.md", "# Index\n"),
            says("Fixed, with an index."),
        ]);
        assert_eq!(world.run_task().await["status"], "passed");
        let inputs = Vec::from_iter(world.model.agent_calls().iter().map(as_read));
        let repeated: usize = inputs
            .windows(2)
            .map(|pair| shared_bytes(&pair[0], &pair[1]))
            .sum();
        let share = repeated as f64 / inputs.concat().len() as f64;
        println!(
            "{api}: {share:.3} of the input of {} calls repeats",
            inputs.len()
        );
        assert!(share >= 0.8, "{api}: {share}");

        // Another run differs only after the notes on the repository.
        world.model.script([says("No."), says("No."), says("No.")]);
        world.cli(&["run", "docs", "Something else."]).await;
        let next = as_read(&world.model.agent_calls()[inputs.len()]);
        assert!(shared_bytes(&inputs[0], &next) > next.find("</repository>").unwrap());
    }
}
