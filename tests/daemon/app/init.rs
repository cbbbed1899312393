//! `ratchetd init`, and the getting-started guide that is built on it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::assert_has;
use crate::support::{Daemon, output};

pub(super) fn ratchetd(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    command
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .env_remove("GITHUB_TOKEN")
        .env_remove("GITEA_TOKEN")
        .kill_on_drop(true);
    // With a developer's own key, `init` would ask the real provider for its models.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.ends_with("_API_KEY") || text.starts_with("AWS_") {
            command.env_remove(&name);
        }
    }
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[tokio::test]
async fn the_guide_reaches_a_first_reply_in_an_empty_folder() {
    let folder = tempfile::tempdir().unwrap();
    let guide = include_str!("../../../docs/getting-started.md");
    let practice = guide.split("\n## ").nth(1).unwrap();
    let lines = practice
        .lines()
        .filter_map(|line| line.strip_prefix("ratchetd "));
    let ports = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [stand_ins, listen] = ports.map(|listener| listener.local_addr().unwrap());
    let mut posts = None;
    let mut running = None;
    let mut daemon = None;
    let mut last = String::new();
    for line in lines.map(|line| line.split('#').next().unwrap().trim()) {
        let free_ports =
            format!("--stand-ins {stand_ins} --listen {listen} --admin-listen 127.0.0.1:0");
        let mut command = ratchetd(folder.path(), &line.replace("--stand-ins", &free_ports));
        match line {
            "serve" => daemon = Some(Daemon::start(command).await),
            "stand-ins" => {
                let stdout = running
                    .insert(command.spawn().unwrap())
                    .stdout
                    .take()
                    .unwrap();
                posts
                    .insert(BufReader::new(stdout).lines())
                    .next_line()
                    .await
                    .unwrap()
                    .unwrap();
            }
            _ => {
                let done = output(&mut command).await;
                assert_eq!(done.code, Some(0), "{line}: {done:?}");
                last = done.stdout;
            }
        }
    }
    assert_has!(last, "/?token=");
    let reply = async {
        while !posts
            .as_mut()
            .unwrap()
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("Pull request: https://")
        {}
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), reply)
        .await
        .unwrap_or_else(|_| panic!("{}", daemon.unwrap().log()));
}

#[tokio::test]
async fn init_asks_for_no_more_rights_than_its_agents_need_and_never_overwrites() {
    let all = tempfile::tempdir().unwrap();
    let reader = tempfile::tempdir().unwrap();
    let init = async |folder: &Path, flags: &str| {
        output(&mut ratchetd(folder, &format!("init {flags}"))).await
    };
    let read = |folder: &Path, name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    for (flags, complaint) in [
        ("--agents doc", "not one of docs"),
        ("--repo site", "owner/name"),
        ("--channel ##", "channel"),
    ] {
        assert_has!(init(all.path(), flags).await.stderr, complaint);
        assert_eq!(all.path().read_dir().unwrap().count(), 0);
    }
    let done = init(
        all.path(),
        "--agents Docs,pr-helper,briefing,loop-audit --repo team/site --check a\"$b",
    )
    .await;
    assert_eq!(done.code, Some(0), "{done:?}");
    assert_eq!(
        all.path().join("ratchetd.env").metadata().unwrap().mode() & 0o777,
        0o600
    );
    assert_has!(
        read(all.path(), "agents/pr-helper/agent.toml"),
        r#"["sh", "-c", "a\"$b"]"#
    );
    assert_has!(
        output(&mut ratchetd(all.path(), "check")).await.stderr,
        "SLACK_BOT_TOKEN is not set"
    );
    let filled = read(all.path(), "ratchetd.env")
        .replace("=\n", "=https://filled.in\n")
        .replace('\n', "\r\n");
    std::fs::write(all.path().join("ratchetd.env"), format!("\u{feff}{filled}")).unwrap();
    let checked = output(&mut ratchetd(all.path(), "check")).await;
    assert_eq!(checked.code, Some(0));
    assert_eq!(checked.stderr.as_str(), "");
    assert_has!(checked.stdout, "/ratchet in team/site");
    assert_has!(
        read(all.path(), "github-app-manifest.json"),
        r#""contents": "write""#,
        "issue_comment"
    );

    init(reader.path(), "--agents briefing").await;
    let manifest = |name| read(reader.path(), name).parse::<Value>().unwrap();
    assert_eq!(
        manifest("github-app-manifest.json")["default_permissions"],
        json!({ "metadata": "read", "contents": "read", "pull_requests": "read", "issues": "read", "checks": "read", "statuses": "read", "actions": "read" })
    );
    let slack = manifest("slack-manifest.json");
    assert!(
        slack["settings"].is_object() && !slack.to_string().contains("im:"),
        "{slack}"
    );
    std::fs::remove_file(reader.path().join("ratchetd.toml")).unwrap();
    assert_has!(
        init(reader.path(), "").await.stderr,
        "nothing was written",
        "ratchetd.env"
    );
    assert!(!reader.path().join("agents/docs").exists());
}

#[tokio::test]
async fn init_adds_an_agent_to_a_set_up_and_keeps_what_is_there() {
    for (first, second, secret) in [
        ("docs", "pr-helper", "GITHUB_WEBHOOK_SECRET"),
        ("pr-helper", "docs", "SLACK_BOT_TOKEN"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let run = async |line: &str| output(&mut ratchetd(folder.path(), line)).await;
        let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let write =
            |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        run(&format!("init --agents {first}")).await;
        // An older `init` gave `docs` no events from the forge.
        if first == "docs" {
            for name in ["ratchetd.toml", "ratchetd.env"] {
                let text = read(name);
                let lines = text.split_inclusive('\n');
                write(name, lines.filter(|line| !line.contains(secret)).collect());
            }
        }
        write(
            "ratchetd.toml",
            format!("{}# Mine.", read("ratchetd.toml").replace('\n', "\r\n")),
        );
        let before = [read("ratchetd.toml"), read("ratchetd.env")];

        for (flags, complaint) in [
            ("", "name one with --agents"),
            (&format!("--agents {first}"), "exists already"),
            ("--agents briefing --repo team/*", "github_repos"),
        ] {
            assert_has!(
                run(&format!("init {flags}")).await.stderr,
                "nothing was written",
                complaint
            );
            assert_eq!([read("ratchetd.toml"), read("ratchetd.env")], before);
        }
        assert!(!folder.path().join("agents/briefing").exists());

        assert_has!(
            run(&format!("init --agents {second} --repo team/*"))
                .await
                .stdout,
            secret
        );
        assert_has!(read("ratchetd.toml"), "# Mine.");
        assert_has!(read("slack-manifest.json"), "chat:write");
        assert_has!(
            read(&format!("agents/{second}/agent.toml")),
            "repos = [\"team/*\"]"
        );
        write(
            "ratchetd.env",
            read("ratchetd.env").replace("=\n", "=filled-in\n"),
        );
        assert_has!(run("check").await.stdout, "is valid, with 2 agents");
    }
}

/// A server that answers each path with its JSON, and any other with 404.
struct ModelServer {
    url: String,
    requests: Arc<Mutex<Vec<(String, HeaderMap)>>>,
}

impl ModelServer {
    async fn start(routes: Value) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        let router = Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
            seen.lock().unwrap().push((uri.to_string(), headers));
            match &routes[uri.path()] {
                Value::Null => StatusCode::NOT_FOUND.into_response(),
                Value::Number(status) => {
                    let status = status.to_string().parse::<StatusCode>().unwrap();
                    status.into_response()
                }
                body => Json(body.clone()).into_response(),
            }
        });
        tokio::spawn(async { axum::serve(listener, router).await });
        Self { url, requests }
    }

    /// Runs `init` in a new folder, and returns what it printed and what it wrote under `[models.main]`.
    /// This server is also its proxy, so that a request for a real service would end here.
    async fn init(&self, flags: &str, variables: &[(&str, &str)]) -> (String, Value) {
        let folder = tempfile::tempdir().unwrap();
        let mut command = ratchetd(folder.path(), &format!("init {flags}"));
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            command.env(name, &self.url);
        }
        command.env_remove("NO_PROXY").env_remove("no_proxy");
        let done = output(command.envs(variables.iter().copied())).await;
        let written = std::fs::read_to_string(folder.path().join("ratchetd.toml"));
        assert_eq!(done.code == Some(0), written.is_ok(), "{done:?}");
        let settings: toml::Table = written.unwrap_or_default().parse().unwrap();
        let printed = format!("{}{}", done.stdout, done.stderr);
        (printed, json!(settings)["models"]["main"].clone())
    }
}

#[tokio::test]
async fn init_knows_each_providers_api_url_and_key_and_asks_none_without_a_key() {
    let proxy = ModelServer::start(json!({})).await;
    let vertex = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5";
    let bedrock = "https://bedrock-runtime.eu-west-1.amazonaws.com";
    let variable = |name: &str| json!({ "env": name });
    let gcloud = json!({ "command": ["gcloud", "auth", "print-access-token"] });
    for (flags, api, url, key) in [
        (
            "--provider anthropic",
            "anthropic",
            "https://api.anthropic.com/v1",
            variable("ANTHROPIC_API_KEY"),
        ),
        (
            "--provider OpenAI",
            "openai-responses",
            "https://api.openai.com/v1",
            variable("OPENAI_API_KEY"),
        ),
        (
            "--provider groq",
            "openai-chat",
            "https://api.groq.com/openai/v1",
            variable("GROQ_API_KEY"),
        ),
        (
            "--api anthropic",
            "anthropic",
            "https://api.anthropic.com/v1",
            variable("MODEL_API_KEY"),
        ),
        (
            "--provider azure --model-url https://acme.openai.azure.com/",
            "openai-responses",
            "https://acme.openai.azure.com/openai/v1",
            variable("AZURE_OPENAI_API_KEY"),
        ),
        (
            &format!("--provider bedrock --api openai-chat --model-url {bedrock}"),
            "openai-chat",
            &format!("{bedrock}/openai/v1"),
            variable("AWS_BEARER_TOKEN_BEDROCK"),
        ),
        (
            &format!("--provider vertex --model-url {vertex}"),
            "anthropic",
            vertex,
            gcloud.clone(),
        ),
        (
            &format!("--provider vertex --api openai-chat --model-url {vertex}"),
            "openai-chat",
            &format!("{vertex}/endpoints/openapi"),
            gcloud,
        ),
    ] {
        let someones_key = [("MODEL_API_KEY", "a-key-for-another-service")];
        let (printed, model) = proxy.init(flags, &someones_key).await;
        assert_eq!(
            model,
            json!({ "api": api, "name": "your-model", "base_url": url, "api_key": key }),
            "{printed}"
        );
        assert_has!(printed, "Going on without a list", "Set the model's `name`");
    }
    let behind_proxy = format!("--provider bedrock --model-url {}", proxy.url);
    assert_eq!(proxy.init(&behind_proxy, &[]).await.1["cloud"], "bedrock");

    for (flags, complaint) in [
        ("--provider antropic", "is not one of anthropic, openai"),
        (
            "--provider azure",
            "--model-url: write your own values for the capitals in https://NAME.",
        ),
        ("--context-tokens 0", "--context-tokens"),
    ] {
        let (printed, model) = proxy.init(flags, &[]).await;
        assert_has!(printed, complaint);
        assert_eq!(model, Value::Null);
    }
    assert_eq!(*proxy.requests.lock().unwrap(), []);
}

#[tokio::test]
async fn init_writes_the_window_with_which_a_server_runs_its_model() {
    let only = |name: &str| json!({ "data": [{ "id": name }] });
    for (provider, routes, window) in [
        (
            "vllm",
            json!({ "/v1/models": { "data": [{ "id": "q", "max_model_len": 40960 }] } }),
            40960,
        ),
        (
            "llama.cpp",
            json!({
                "/v1/models": { "data": [{ "id": "q", "meta": { "n_ctx_train": 131072 } }] },
                "/props": { "default_generation_settings": { "n_ctx": 8192 } },
            }),
            8192,
        ),
        (
            "lm-studio",
            json!({
                "/v1/models": only("q"),
                "/api/v0/models": { "data": [{ "id": "q", "max_context_length": 131072, "loaded_context_length": 4096 }] },
            }),
            4096,
        ),
        (
            "ollama",
            json!({ "/v1/models": only("q"), "/api/ps": { "models": [{ "name": "q", "context_length": 16384 }] } }),
            16384,
        ),
        (
            "ollama --model q",
            json!({ "/v1/models": only("q:latest"), "/api/show": { "parameters": "top_k 20\nnum_ctx    32000" } }),
            32000,
        ),
        (
            "vllm --context-tokens 9000",
            json!({ "/v1/models": { "data": [{ "id": "q", "max_model_len": 40960 }] } }),
            9000,
        ),
    ] {
        let server = ModelServer::start(routes).await;
        let flags = format!("--provider {provider} --model-url {}", server.url);
        let (printed, model) = server.init(&flags, &[]).await;
        let url = format!("{}/v1", server.url);
        assert_eq!(
            model,
            json!({ "api": "openai-chat", "name": "q", "base_url": url, "context_tokens": window }),
            "{provider}: {printed}"
        );
    }
}

#[tokio::test]
async fn init_takes_a_gateways_prices_and_says_which_models_it_has() {
    let pricing = json!({ "prompt": "0.0000003", "completion": "0.0000012", "input_cache_read": "0.00000003" });
    let server = ModelServer::start(json!({
        "/api/v1/models": { "data": [
            { "id": "acme/big", "context_length": 200000, "top_provider": { "context_length": 131072 }, "pricing": pricing },
            { "id": "openrouter/auto", "pricing": { "prompt": "-1", "completion": "-1" } },
        ] },
        "/v1/models": { "data": [{ "id": "team-model" }] },
        "/model/info": { "data": [{
            "model_name": "team-model",
            "model_info": { "max_input_tokens": 200000, "input_cost_per_token": 3e-6, "output_cost_per_token": 1.5e-5 },
        }] },
    }))
    .await;
    let init = async |flags: &str| {
        let flags = format!("--model-url {} --provider {flags}", server.url);
        server
            .init(&flags, &[("OPENROUTER_API_KEY", "router-key-0123456789")])
            .await
    };
    let (_, model) = init("openrouter --model acme/big").await;
    assert_eq!(model["context_tokens"], 131072);
    assert_eq!(
        model["price"],
        json!({ "input": 0.3, "cached_input": 0.03, "output": 1.2 })
    );
    assert_eq!(
        server.requests.lock().unwrap()[0].1["authorization"],
        "Bearer router-key-0123456789"
    );

    let (printed, model) = init("openrouter --model openrouter/auto").await;
    assert_eq!(model["price"], Value::Null);
    assert_has!(printed, "Set `context_tokens`");
    assert_has!(init("openrouter").await.0, ": acme/big, openrouter/auto.");
    assert_has!(
        init("openrouter --model acme/bgi").await.0,
        "does not list acme/bgi; it has acme/big"
    );

    let (_, model) = init("litellm").await;
    assert_eq!(model["context_tokens"], 200000);
    assert_eq!(model["price"], json!({ "input": 3.0, "output": 15.0 }));
}

#[tokio::test]
async fn init_goes_on_when_the_server_gives_no_list() {
    let server = ModelServer::start(
        json!({ "/locked/v1/models": 401, "/odd/models": { "data": [7, { "id": 7 }] } }),
    )
    .await;
    let hangs_up = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let broken_url = format!("http://{}", hangs_up.local_addr().unwrap());
    tokio::spawn(async move { while hangs_up.accept().await.is_ok() {} });
    for (flags, reason) in [
        (
            format!("{}/locked --api anthropic", server.url),
            "it wants a valid key",
        ),
        (format!("{}/odd", server.url), "it lists none"),
        (format!("{}/none", server.url), "it answered 404"),
        (broken_url, "cannot reach it"),
    ] {
        let (printed, model) = server
            .init(&format!("--model q --model-url {flags}"), &[])
            .await;
        assert_has!(printed, reason, "Set `context_tokens`");
        assert_eq!(model["name"], "q");
    }
}
