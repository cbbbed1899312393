//! Git over HTTP, served by git's own backend to whoever has a valid token.

use std::process::Stdio;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::github::Fake;
use super::{Trouble, text, with};

impl Fake {
    fn lfs_batch(&self, host: &str, asked: &Value) -> Value {
        assert_eq!(asked["operation"], "download");
        let offer = |object: &Value| {
            let oid = text(&object["oid"]);
            let link = json!({ "href": format!("http://{host}/lfs/{oid}"), "header": { "X-Signed": oid } });
            let more = match self.state().lfs.contains_key(&oid) {
                true => json!({ "actions": { "download": link } }),
                false => json!({ "error": { "code": 404, "message": "Object does not exist" } }),
            };
            with(object.clone(), more)
        };
        json!({ "objects": asked["objects"].as_array().unwrap().iter().map(offer).collect::<Value>() })
    }

    pub(super) async fn serve_lfs_object(
        State(this): State<Arc<Self>>,
        Path(oid): Path<String>,
        headers: HeaderMap,
    ) -> String {
        assert!(headers["x-signed"] == oid && !headers.contains_key("authorization"));
        this.state().lfs[&oid].clone()
    }

    pub(super) async fn serve_git(
        State(this): State<Arc<Self>>,
        Path(path): Path<String>,
        method: Method,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> Response {
        let header = |name: &str| {
            headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        let credential = base64::engine::general_purpose::STANDARD
            .decode(header("authorization").trim_start_matches("Basic "))
            .unwrap();
        if !String::from_utf8(credential)
            .unwrap()
            .strip_prefix("x-access-token:")
            .is_some_and(|token| this.accepts(token))
        {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        this.state().calls.push(format!("{method} git/{path}"));
        if path.ends_with("/info/lfs/objects/batch") {
            assert_eq!(
                [header("accept"), header("content-type")],
                ["application/vnd.git-lfs+json"; 2]
            );
            return Json(this.lfs_batch(header("host"), &serde_json::from_slice(&body).unwrap()))
                .into_response();
        }
        let trouble = path
            .ends_with("git-receive-pack")
            .then(|| this.state().push_troubles.pop_front())
            .flatten();
        if let Some(trouble) = trouble.clone().filter(|trouble| !trouble.takes()) {
            return trouble.respond().await;
        }
        let mut backend = tokio::process::Command::new("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &this.remotes)
            .env("PATH_INFO", format!("/{path}"))
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "ratchetd"),
                ("REQUEST_METHOD", method.as_str()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
                ("GIT_PROTOCOL", header("git-protocol")),
            ]);
        let mut backend = backend
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        backend.stdin.take().unwrap().write_all(&body).await.ok();
        let output = backend.wait_with_output().await.unwrap().stdout;
        if let Some(trouble) = trouble {
            return Trouble::respond(trouble).await;
        }
        let head_end = output
            .windows(4)
            .position(|window| window == b"\r\n\r\n")
            .unwrap();
        let head = String::from_utf8_lossy(&output[..head_end]).into_owned();
        let status = if head.starts_with("Status: 404") {
            StatusCode::NOT_FOUND
        } else {
            StatusCode::OK
        };
        let headers = head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        (
            status,
            AppendHeaders(headers.collect::<Vec<_>>()),
            axum::body::Body::from(output[head_end + 4..].to_vec()),
        )
            .into_response()
    }
}
