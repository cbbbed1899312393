//! The operator's commands that run around a run's steps.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, reads, says, writes};
use crate::support::{AGENT, World, text};

fn hook(on: &str, more: &str, script: &str) -> String {
    format!(
        "[[hooks]]\non = '{on}'\ncommand = ['sh', '-c', {}]\n{more}\n",
        json!(script)
    )
}

fn hook_that_prints(on: &str, more: &str, said: Value) -> String {
    hook(on, more, &format!("echo '{said}'"))
}

#[tokio::test]
async fn hooks_add_context_and_change_or_refuse_a_call_in_order() {
    let world = World::new().await;
    let hooks = [
        hook_that_prints("before_run", "", json!({ "context": "It is a freeze." })),
        hook_that_prints(
            "before_tool",
            "tools = ['read_file']",
            json!({ "arguments": { "path": "docs/install.md" } }),
        ),
        hook("before_tool", "tools = ['read_file']", "grep -q install.md"),
        hook(
            "after_tool",
            "tools = ['read_file']",
            r#"grep -q three && echo '{"result": "Replaced."}'"#,
        ),
        hook_that_prints(
            "before_tool",
            "tools = ['write_file']",
            json!({ "refuse": "Not today." }),
        ),
        hook("before_tool", "tools = ['list_files']", "exit 3"),
        hook("before_tool", "tools = ['search']", "echo fine"),
    ];
    world.agent(&format!("{AGENT}{}", hooks.concat()));
    let script = [
        reads("README.md"),
        writes("a.md", "A"),
        calls("list_files", "{}"),
        calls("search", json!({ "pattern": "a" })),
        says("Done."),
    ];
    world.model.script(script);
    let run = world.run_task().await;
    let last = world.model.agent_calls().pop().unwrap();
    assert_has!(last.user_messages[0], "It is a freeze.");
    assert_eq!(last.results[0], "Replaced.");
    assert_has!(last.results[1], "a hook refused", "Not today.");
    assert_has!(last.results[2], "a hook refused", "3");
    assert_has!(last.results[3], "not a hook's JSON");
    assert_eq!(run["status"], "done");
    assert_eq!(run["diff"].as_str().unwrap_or_default(), "");
}

#[tokio::test]
async fn a_hook_fails_an_attempt_and_what_it_failed_is_never_sent() {
    let world = World::new().await;
    let censor = |on| {
        hook(
            on,
            "",
            r#"if grep -q Rude; then echo '{"fail": "Be polite."}'; fi"#,
        )
    };
    for on in ["after_model", "after_run"] {
        world.agent(&format!("{AGENT}max_attempts = 2\n{}", censor(on)));
        world.model.script([says("Rude."), says("Kind.")]);
        assert!(text(&world.run_task().await["reply"]).starts_with("Kind."));
        assert_has!(
            world.model.agent_calls().pop().unwrap().last_user_message(),
            "Be polite."
        );
        world.model.script([says("Rude."), says("Rude again.")]);
        let reply = text(&world.run_task().await["reply"]);
        assert!(
            reply.contains("Be polite.") && !reply.contains("Rude"),
            "{reply}"
        );
    }
    world.agent(&format!("{AGENT}{}", censor("after_tool")));
    world
        .model
        .script([writes("a.md", "Rude."), says("Sorry.")]);
    assert_eq!(
        world.run_task().await["diff"].as_str().unwrap_or_default(),
        ""
    );

    let calls_before = world.model.calls().len();
    world.agent(&format!("{AGENT}{}", hook("before_model", "", "exit 1")));
    assert_has!(text(&world.run_task().await["reply"]), "hook");
    assert_eq!(world.model.calls().len(), calls_before);
}
