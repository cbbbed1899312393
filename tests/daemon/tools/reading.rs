//! Images, and reads that are made together.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::Barrier;

use crate::assert_has;
use crate::support::model::{Answer, reads, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, World};

fn read_all(paths: &[&str]) -> Answer {
    let read = |path| ("read_file".to_owned(), json!({ "path": path }).to_string());
    Answer::Calls(paths.iter().map(read).collect())
}

#[tokio::test]
async fn an_image_is_shown_in_the_form_of_each_api() {
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let mut world = World::new().await;
        world.configure(&format!("models.main = {{ api = '{api}', images = true }}"));
        world.write("repo/logo.png", b"\x89PNG\r\n\x1a\n\0");
        world.write(
            "repo/tall.png",
            b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\x1f\x41",
        );
        world.commit("repo");
        world.model.script([
            read_all(&["logo.png", "README.md", "tall.png"]),
            read_all(&["logo.png"; 20]),
            says("Done."),
        ]);
        assert_eq!(world.run_task().await["status"], "done");
        let calls = world.model.agent_calls();
        assert_eq!(
            calls[1].images,
            ["data:image/png;base64,iVBORw0KGgoA"],
            "{api}"
        );
        assert_eq!(calls[1].results[0], "[the image logo.png]");
        assert_has!(calls[1].results[2], "8000 pixels");
        assert_eq!(calls[2].images.len(), 20);
        assert_has!(calls[2].results[22], "no room for another image");
    }
}

#[tokio::test]
async fn reads_of_one_turn_run_together_and_their_results_keep_their_order() {
    let world = World::new().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap();
    // No page is served until all three have been asked for.
    let barrier = Arc::new(Barrier::new(3));
    let serve = async move |uri: axum::http::Uri| {
        barrier.wait().await;
        format!("Page {uri}.")
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
    world.agent(&format!("model = 'main'\nfetch_hosts = ['{host}']"));
    let fetch = |page| {
        let arguments = json!({ "url": format!("http://{host}/{page}") });
        ("fetch_url".to_owned(), arguments.to_string())
    };
    world
        .model
        .script([Answer::Calls((0..3).map(fetch).collect()), says("Done.")]);
    world.run_task().await;
    let results = world.model.agent_calls().pop().unwrap().results;
    assert_eq!(results.len(), 3);
    for (page, result) in results.iter().enumerate() {
        assert_has!(result, format!("Page /{page}."));
    }
}

#[tokio::test]
async fn each_read_of_a_turn_has_its_hooks_and_its_approval() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\napprovers = ['slack:U0LEAD']\ntools = ['search']\n\
         [[hooks]]\non = 'after_tool'\ntools = ['list_files']\ncommand = ['false']"
    ));
    let read = ("read_file", r#"{"path":"README.md"}"#);
    let all = [
        read,
        read,
        ("list_files", "{}"),
        read,
        ("search", r#"{"pattern":"a"}"#),
    ];
    let all = all.map(|(tool, arguments)| (tool.to_owned(), arguments.to_owned()));
    world
        .model
        .script([Answer::Calls(all.into()), says("Done.")]);
    world.start().await;
    world.send(message(1, "Go.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    world.press(&question, "U0LEAD", "reject").await;
    world.slack.next_reply(1).await;
    let results = world.model.calls().pop().unwrap().results;
    let expected = ["Widget", "Widget", "a hook refused", "Widget", "rejected"];
    for (result, expected) in results.iter().zip(expected) {
        assert_has!(result, expected);
    }
    world.finish().await;
}

#[tokio::test]
async fn long_results_that_were_read_together_each_have_their_own_number() {
    let mut world = World::new().await;
    world.configure("models.main.context_tokens = 32000");
    world.commit_files(&[("long.md", &"A line.\n".repeat(5_000))]);
    world
        .model
        .script([reads("README.md"), read_all(&["long.md"; 3]), says("Done.")]);
    world.run_task().await;
    let results = world.model.agent_calls().pop().unwrap().results;
    for number in 2..=4 {
        assert_has!(
            results[number - 1],
            format!("read_result, number {number},")
        );
    }
    assert!(results.concat().len() < 30_000);
}
