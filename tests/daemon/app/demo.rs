//! `ratchetd demo`, which needs no configuration.

use crate::assert_has;
use crate::support::model::{lenient_judge, says};
use crate::support::{World, output};

#[tokio::test]
async fn the_demo_shows_its_runs_from_an_empty_folder() {
    let world = World::new().await;
    std::fs::remove_file(world.path("ratchetd.toml")).unwrap();
    let demo = world.cli(&["demo"]).await;
    assert_eq!(demo.code, Some(0), "{demo:?}");
    assert_has!(
        demo.stdout,
        "local stand-ins",
        "FAIL  links",
        "feedback to the agent",
        "attempt 2",
        "made 6 runs",
        "On total.sh:2:",
        "**Proven.**",
        "total -2 5 gave 7, not 3",
        "dropped, because its command does not fail",
        "+    cargo install --locked widget",
        "The command has `--locked` now.",
        "is this what done means?",
        "approved by slack:U0LEAD"
    );
    assert_has!(
        demo.stdout,
        "reply in #docs-plz",
        "reply in acme/widget#42",
        "reply in #team"
    );
    assert_has!(
        demo.stdout,
        "Pull request: https://github.example/acme/docs/pull/1",
        "+echo $(($1 + $2))",
        "check.sh passes only as rewritten",
        "| ↳ fixed | `the whole command` |"
    );
    assert_eq!(demo.stdout.matches("stopped as passed").count(), 5);
}

#[tokio::test]
async fn the_demo_uses_the_model_that_it_is_given() {
    let world = World::new().await;
    world.model.script([says("From the given model.")]);
    world.model.judges(lenient_judge);
    let url = format!("{}/model/v1", world.fakes_url);
    let mut command = world.command(&[
        "demo",
        "--model-url",
        &url,
        "--model",
        "given",
        "--api",
        "anthropic",
    ]);
    let demo = output(command.env("MODEL_API_KEY", crate::support::model::KEY)).await;
    assert_eq!(demo.code, Some(0), "{demo:?}");
    assert_has!(
        demo.stdout,
        "reply in acme/widget#42:\n",
        "| From the given model."
    );
}

#[tokio::test]
async fn the_demo_shows_the_whole_improvement_loop() {
    let demo = World::new().await.cli(&["demo", "--improve"]).await;
    assert_eq!(demo.code, Some(0), "{demo:?}");
    assert_has!(
        demo.stdout,
        "not a real model's gain",
        "fails on the first attempt",
        "quotes the examples",
        "+End the line",
        "is undone"
    );
}
