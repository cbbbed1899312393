//! Azure, Bedrock and Vertex, further headers, and keys that expire.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::Api;
use crate::support::model::streams::{self, as_text};
use crate::support::slack::message;
use crate::support::{World, recording, serve};

struct Received {
    target: String,
    headers: HeaderMap,
    body: Value,
}

/// Serves a model that answers "Hello." on every path, and refuses any key that has expired.
async fn cloud() -> (String, Arc<Mutex<Vec<Received>>>) {
    let received = Arc::new(Mutex::new(Vec::new()));
    let log = received.clone();
    let handle = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
        let has_expired = headers
            .values()
            .any(|value| value.to_str().unwrap().contains("expired"));
        let response = if has_expired {
            (
                StatusCode::UNAUTHORIZED,
                "The token has expired: expired-0123456789",
            )
                .into_response()
        } else {
            hello(uri.path(), &body)
        };
        let target = uri.to_string();
        recording::record("model", "POST", &target, &body);
        log.lock().unwrap().push(Received {
            target,
            headers,
            body,
        });
        response
    };
    let address = serve(Router::new().fallback(handle)).await;
    (format!("http://{address}"), received)
}

fn hello(path: &str, request: &Value) -> Response {
    if path.ends_with("/chat/completions") {
        let reply = json!({ "choices": [{ "message": { "content": "Hello." } }] });
        return as_text(&streams::events(Api::ChatCompletions, &reply, request)).into_response();
    }
    let reply =
        json!({ "content": [{ "type": "text", "text": "Hello." }], "stop_reason": "end_turn" });
    let events = streams::events(Api::Anthropic, &reply, request);
    if !path.ends_with("/invoke-with-response-stream") {
        return as_text(&events).into_response();
    }
    let frames = Vec::from_iter(events.iter().flat_map(streams::bedrock_frame));
    (
        [("content-type", "application/vnd.amazon.eventstream")],
        frames,
    )
        .into_response()
}

#[tokio::test]
async fn each_cloud_is_called_at_its_own_path_with_its_own_header() {
    let (url, received) = cloud().await;
    let project = "/v1/projects/p/locations/global";
    let vertex_claude = format!("{project}/publishers/anthropic/models/m@1:streamRawPredict");
    for (cloud, api, base, key, target, header, prefix) in [
        (
            "azure",
            "openai-chat",
            "/openai/v1",
            "0123456789abcdef",
            "/openai/v1/chat/completions",
            "api-key",
            "",
        ),
        (
            "azure",
            "openai-chat",
            "/openai/deployments/d?api-version=2024-10-21",
            "eyJ0.eyJ1.signature",
            "/openai/deployments/d/chat/completions?api-version=2024-10-21",
            "authorization",
            "Bearer ",
        ),
        (
            "azure",
            "anthropic",
            "/anthropic",
            "0123456789abcdef",
            "/anthropic/v1/messages",
            "x-api-key",
            "",
        ),
        (
            "bedrock",
            "anthropic",
            "",
            "ABSK0123456789",
            "/model/m@1/invoke-with-response-stream",
            "authorization",
            "Bearer ",
        ),
        (
            "bedrock",
            "openai-chat",
            "/openai/v1",
            "ABSK0123456789",
            "/openai/v1/chat/completions",
            "authorization",
            "Bearer ",
        ),
        (
            "vertex",
            "anthropic",
            project,
            "ya29.0123456789",
            &vertex_claude,
            "authorization",
            "Bearer ",
        ),
        (
            "vertex",
            "openai-chat",
            "/openapi",
            "AIza0123456789",
            "/openapi/chat/completions",
            "x-goog-api-key",
            "",
        ),
    ] {
        let mut world = World::new().await;
        world.configure(&format!(
            "[models.main]\ncloud = '{cloud}'\napi = '{api}'\nname = 'm@1'\nbase_url = '{url}{base}'\napi_key = '{key}'
            headers = {{ X-Team = 'docs' }}"
        ));
        assert_eq!(world.run_task().await["reply"], "Hello.", "{cloud} {api}");
        let request = received.lock().unwrap().pop().unwrap();
        assert_eq!(request.target, target);
        assert_eq!(request.headers[header], format!("{prefix}{key}"));
        assert_eq!(request.headers["x-team"], "docs");
        let body = request.body;
        if api == "anthropic" && cloud != "azure" {
            assert_has!(body["anthropic_version"], cloud);
            assert!(body.get("model").is_none() && body.get("cache_control").is_none());
            assert_eq!(body["stream"] == true, cloud == "vertex");
            assert!(body["messages"][0]["content"][0]["cache_control"].is_object());
        }
    }
}

#[tokio::test]
async fn a_key_from_a_file_or_a_command_is_read_again_when_it_has_expired() {
    for secret in ["{ file = 'key' }", "{ command = ['cat', 'key'] }"] {
        let (url, received) = cloud().await;
        let mut world = World::new().await;
        world.write("key", "expired-0123456789");
        world.configure(&format!(
            "models.main = {{ base_url = '{url}', api_key = {secret} }}"
        ));
        world.start().await;
        world.send(message(1, "Hi.")).await;
        world.slack.next_reply(1).await;
        assert_has!(
            world.runs().await[0]["stop_reason"],
            "The token has expired: [redacted]"
        );

        world.write("key", "renewed-0123456789");
        world.send(message(2, "Hi again.")).await;
        assert_eq!(world.slack.next_reply(2).await, "Hello.");
        let last = received.lock().unwrap().pop().unwrap();
        assert_eq!(last.headers["authorization"], "Bearer renewed-0123456789");
        world.finish().await;
    }
}
