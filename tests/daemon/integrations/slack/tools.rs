//! The tool that reads Slack.

use serde_json::json;

use crate::assert_has;
use crate::support::World;
use crate::support::slack::message;

#[tokio::test]
async fn slack_history_pages_to_the_end_or_says_that_it_is_cut_short() {
    let world = World::new().await;
    world.agent("model = 'main'\nslack_channels = ['#docs-plz']");
    let since = json!({ "since": "2023-01-01T00:00:00Z" });
    world
        .slack
        .state()
        .history
        .extend((1..=25).map(|number| message(number, "Hello.")));
    let found = world.call_tool("slack_history", since.clone()).await.0;
    assert_eq!(found["messages"].as_array().unwrap().len(), 25);
    assert_eq!(found["messages"][0]["from"], "u0member");
    assert_eq!(found["problems"], json!([]));
    world
        .slack
        .state()
        .history
        .extend((26..=100).map(|number| message(number, &"long ".repeat(500))));
    assert_has!(
        world.call_tool("slack_history", since.clone()).await.0["problems"],
        "cut short",
        "of 100"
    );
    world.slack.state().is_down = true;
    assert_has!(
        world.call_tool("slack_history", since).await.1,
        "Slack's #docs-plz could not be read"
    );
}
