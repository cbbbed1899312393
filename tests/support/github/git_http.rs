//! Git over HTTP, served by git's own backend to any client with a valid token.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::sync::Arc;

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::FakeGitHub;
use crate::support::{text, with};

const LFS_JSON: &str = "application/vnd.git-lfs+json";
/// Refuses a commit unless it is signed by a key that belongs to its committer's address. People's pushes do not come over
/// HTTP, and are let through.
const SIGNATURE_HOOK: &str = r#"#!/bin/sh
[ -n "$REMOTE_USER" ] || exit 0
while read -r old new reference; do
    case "$reference" in refs/heads/BRANCHES) ;; *) continue ;; esac
    case "$new" in *[!0]*) ;; *) continue ;; esac
    for commit in $(git rev-list "$new" --not --all); do
        found=$(git -c gpg.ssh.allowedSignersFile=signers log -1 --format='%G? %GS' "$commit" 2>/dev/null)
        if [ "$found" != "G $(git log -1 --format=%ce "$commit")" ]; then
            echo "unverified $commit"
            exit 1
        fi
    done
done
"#;

impl FakeGitHub {
    /// Gives `acme/docs` a rule that requires signatures on `branches`, which is a pattern such as `ratchetd/*`. Each signer
    /// is an account's address and the text of its public key.
    pub fn require_signatures(&self, branches: &str, signers: &[(&str, &str)]) {
        let repository = self.remotes.join("acme/docs.git");
        let lines = signers
            .iter()
            .map(|(address, key)| format!("{address} {}\n", key.trim()));
        std::fs::write(repository.join("signers"), String::from_iter(lines)).unwrap();
        std::fs::create_dir_all(repository.join("hooks")).unwrap();
        let hook = repository.join("hooks/pre-receive");
        std::fs::write(&hook, SIGNATURE_HOOK.replace("BRANCHES", branches)).unwrap();
        std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn lfs_batch(&self, host: &str, request: &Value) -> Value {
        assert_eq!(request["operation"], "download");
        let offer = |object: &Value| {
            let oid = text(&object["oid"]);
            let link = json!({ "href": format!("http://{host}/lfs/{oid}"), "header": { "X-Signed": oid } });
            let more = if self.state().lfs.contains_key(&oid) {
                json!({ "actions": { "download": link } })
            } else {
                json!({ "error": { "code": 404, "message": "Object does not exist" } })
            };
            with(object.clone(), more)
        };
        json!({ "objects": request["objects"].as_array().unwrap().iter().map(offer).collect::<Value>() })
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
        if !this.accepts_basic(header(&headers, "authorization")) {
            return StatusCode::UNAUTHORIZED.into_response();
        }
        this.state().calls.push(format!("{method} git/{path}"));
        if path.ends_with("/info/lfs/objects/batch") {
            assert_eq!(header(&headers, "accept"), LFS_JSON);
            assert_eq!(header(&headers, "content-type"), LFS_JSON);
            let request = serde_json::from_slice(&body).unwrap();
            return Json(this.lfs_batch(header(&headers, "host"), &request)).into_response();
        }

        // Git sends a bare flush first if it wants to try its credentials.
        if path.ends_with("git-receive-pack")
            && body.len() > 4
            && let Some(reason) = this.state().push_refusals.pop_front()
        {
            return reject_push(&body, reason, "");
        }

        let mut backend = Command::new("git");
        backend
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &this.remotes)
            .envs([
                ("PATH_INFO", format!("/{path}").as_str()),
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "ratchetd"),
                ("REQUEST_METHOD", method.as_str()),
                ("QUERY_STRING", uri.query().unwrap_or_default()),
                ("CONTENT_TYPE", header(&headers, "content-type")),
                (
                    "HTTP_CONTENT_ENCODING",
                    header(&headers, "content-encoding"),
                ),
                ("GIT_PROTOCOL", header(&headers, "git-protocol")),
            ]);
        let fault = if path.ends_with("git-receive-pack") {
            this.state().push_faults.pop_front()
        } else {
            None
        };
        let Some(fault) = fault else {
            let response = run_cgi(backend, &body).await;
            if path.ends_with("git-receive-pack") {
                return in_githubs_words(&body, response).await;
            }
            return response;
        };
        if fault.applies_request() {
            run_cgi(backend, &body).await;
        }
        fault.respond().await
    }

    fn accepts_basic(&self, authorization: &str) -> bool {
        let credential = STANDARD
            .decode(authorization.trim_start_matches("Basic "))
            .unwrap();
        let credential = String::from_utf8(credential).unwrap();
        let token = credential.strip_prefix("x-access-token:");
        token.is_some_and(|token| self.accepts(token))
    }
}

/// Replaces a refusal by [`SIGNATURE_HOOK`] with GitHub's, and leaves any other response as it is.
async fn in_githubs_words(request: &[u8], response: Response) -> Response {
    let (head, body) = response.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let printed = String::from_utf8_lossy(&body).into_owned();
    let Some((_, rest)) = printed.split_once("unverified ") else {
        return Response::from_parts(head, body.into());
    };
    let reference = pushed_reference(request);
    let message = format!(
        "error: GH013: Repository rule violations found for {reference}.\n\
         Review all repository rules at https://github.test/acme/docs/rules?ref={}\n\n\
         - Commits must have verified signatures.\n  Found 1 violation:\n\n  {rest:.40}\n\n",
        reference.replace('/', "%2F")
    );
    let reason = "push declined due to repository rule violations";
    reject_push(request, reason, &message)
}

/// The request starts with the old commit, the new one and the reference.
fn pushed_reference(request: &[u8]) -> String {
    let request = String::from_utf8_lossy(request);
    request.split([' ', '\0']).nth(2).unwrap().to_owned()
}

/// Reports that the pushed reference was rejected, as GitHub does. Git's own hooks cannot choose the reason. Git shows
/// `message` on its standard error.
fn reject_push(request: &[u8], reason: &str, message: &str) -> Response {
    let packet = |content: &str| format!("{:04x}{content}", content.len() + 4);
    let reference = pushed_reference(request);
    let report = packet("unpack ok\n") + &packet(&format!("ng {reference} {reason}\n"));
    let on_first_band = packet(&format!("\u{1}{report}0000"));
    let on_second_band = packet(&format!("\u{2}{message}"));
    let content_type = [("content-type", "application/x-git-receive-pack-result")];
    (content_type, on_second_band + &on_first_band + "0000").into_response()
}

/// A missing header is empty.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers
        .get(name)
        .map_or("", |value| value.to_str().unwrap())
}

async fn run_cgi(mut program: Command, body: &[u8]) -> Response {
    let mut child = program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(body).await.ok();
    let output = child.wait_with_output().await.unwrap().stdout;
    let head_end = memchr::memmem::find(&output, b"\r\n\r\n").unwrap();
    let head = String::from_utf8_lossy(&output[..head_end]);
    let status = if head.starts_with("Status: 404") {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::OK
    };
    let headers = Vec::from_iter(head.lines().filter_map(|line| line.split_once(": ")));
    let content = Body::from(output[head_end + 4..].to_vec());
    (status, AppendHeaders(headers), content).into_response()
}
