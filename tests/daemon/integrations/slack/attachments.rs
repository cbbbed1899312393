//! The files of a Slack message.

use serde_json::json;

use crate::assert_has;
use crate::support::slack::message;
use crate::support::{World, with};

#[tokio::test]
async fn snippets_and_screenshots_reach_the_agent_and_the_rest_is_mentioned() {
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (model, image) in [
        (
            "api = 'anthropic'",
            r#""media_type":"image/png","data":"iVBORw0K""#,
        ),
        (
            "api = 'openai-responses'",
            r#""type":"input_image","image_url":"data:image/png;base64,iVBORw0K""#,
        ),
        (
            "images = true",
            r#""image_url":{"url":"data:image/png;base64,iVBORw0K"}"#,
        ),
        ("images = false", "this model is not given images"),
    ] {
        let mut world = World::new().await;
        world.model.echoes();
        world.configure(&format!("models.main = {{ {model} }}"));
        world.start().await;
        let file = |name: &str, kind: &str, host: &str| json!({ "name": name, "mimetype": kind, "size": 9, "url_private": format!("{host}/slack/files/{name}") });
        let files = [
            file("error.log", "text/plain", &world.fakes_url),
            file("shot.png", "image/png", &world.fakes_url),
            file("huge.txt", "text/plain", &world.fakes_url),
            file("locked.txt", "text/plain", &world.fakes_url),
            file(
                "foreign.txt",
                "text/plain",
                &format!("http://{}", elsewhere.local_addr().unwrap()),
            ),
        ];
        world
            .send(with(
                message(1, "See these."),
                json!({ "subtype": "file_share", "files": files }),
            ))
            .await;
        assert_eq!(world.slack.next_reply(1).await, "Answer to: See these.");
        assert_has!(
            world.model.calls()[0].body,
            "it broke; password=[redacted]",
            image,
            "more than 100 kB",
            "files:read",
            "it is not kept on Slack"
        );
        world.finish().await;
    }
    elsewhere.set_nonblocking(true).unwrap();
    assert!(elsewhere.accept().is_err());
}
