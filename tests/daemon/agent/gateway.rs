//! An engine's calls to its model, which go through the daemon.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::streams::{self, as_text};
use crate::support::model::{Answer, Api, KEY, Server, fails, held, in_order, says};
use crate::support::{ON_SLACK, World, output, serve, text};

/// Every engine here starts with this. It speaks plain HTTP, so that a test sees just what the gateway sends.
const PRELUDE: &str = r#"
import http.client, json, os, sys, threading, urllib.parse
VENDOR = 'ANTHROPIC' if 'ANTHROPIC_BASE_URL' in os.environ else 'OPENAI'
BASE = urllib.parse.urlparse(os.environ[VENDOR + '_BASE_URL'] + ('/v1' if VENDOR == 'ANTHROPIC' else ''))
TOKEN = os.environ[VENDOR + '_API_KEY']
HI = [{'role': 'user', 'content': 'Hi.'}]
CHAT = 'chat/completions'

def send(path: str, body: object, token: str = TOKEN, method: str = 'POST', **more: str) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(BASE.netloc)
    key = {'x-api-key': token} if VENDOR == 'ANTHROPIC' else {'authorization': 'Bearer ' + token}
    headers = key | {name.replace('_', '-'): value for name, value in more.items()}
    data = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request(method, f'{BASE.path}/{path}', data, headers | {'connection': 'close'})
    return connection.getresponse()

def hello(path: str, **more: object) -> dict[str, object]:
    turns = {'input': HI} if path.startswith('responses') else {'messages': HI, 'max_tokens': 50}
    return {'model': 'dearer'} | turns | more

def show(response: http.client.HTTPResponse) -> None:
    print(response.status, ' '.join(response.read().decode().split()))
"#;

/// Each API's name in the settings, and its path.
const APIS: [(&str, &str); 3] = [
    ("openai-chat", "chat/completions"),
    ("openai-responses", "responses"),
    ("anthropic", "messages"),
];

fn use_engine(world: &World, settings: &str, script: &str) {
    world.write("agents/docs/engine.py", format!("{PRELUDE}\n{script}"));
    world.agent(&format!(
        "repo = {{ path = '../../repo' }}\n{ON_SLACK}[engine]\ncommand = ['python3', 'engine.py']\nmodel = 'main'\n{settings}"
    ));
}

/// Runs `script` as the engine, and returns the lines that it printed, and the run.
async fn run_engine(world: &World, settings: &str, script: &str) -> (Vec<String>, Value) {
    use_engine(world, settings, script);
    let run = world.run_task().await;
    let reply = text(&run["reply"]);
    (reply.lines().map(str::to_owned).collect(), run)
}

fn counts(run: &Value) -> Value {
    let names = ["input", "cached_input", "output", "estimated"];
    Value::from_iter(names.map(|name| run["tokens"][name].clone()))
}

type Received = Arc<Mutex<Vec<(String, HeaderMap, Value)>>>;

/// Serves a model that takes any request on any path, for those that the strict fake does not know.
async fn lenient_model(content_type: &'static str, reply: Vec<u8>) -> (String, Received) {
    let received = Received::default();
    let log = received.clone();
    let handle = async move |uri: Uri, headers: HeaderMap, Json(body): Json<Value>| {
        log.lock().unwrap().push((uri.to_string(), headers, body));
        ([("content-type", content_type)], reply)
    };
    let address = serve(Router::new().fallback(handle)).await;
    (format!("http://{address}"), received)
}

#[tokio::test]
async fn calls_are_counted_exactly_on_each_api_streamed_or_not() {
    for (api, path) in APIS {
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main = {{ api = '{api}', price = {{ input = 1e6, cached_input = 0, output = 2e6 }} }}"
        ));
        world.model.acts(|_| says("Yo"));
        let hi = json!([{ "role": "user", "content": "Hi." }]);
        let mut body = match path {
            "responses" => json!({ "instructions": "Be brief.", "input": hi }),
            "messages" => json!({ "system": "Be brief.", "messages": hi, "max_tokens": 50 }),
            _ => json!({ "messages": hi }),
        };
        let script = format!(
            "print(os.environ['MODEL'])
for stream in (False, True):
    show(send('{path}', {body} | {{'model': 'dearer', 'stream': stream}}))"
        );
        let (lines, run) = run_engine(&world, "", &script).await;
        assert_eq!(lines[0], "fake", "{run}");
        assert_has!(lines[1], "200 {", "\"Yo\"");
        assert_has!(lines[2], "200 data: {");
        assert_eq!(counts(&run), json!([120, 80, 20, false]), "{api}");
        assert_eq!(run["cost_usd"], 160.0);

        body["model"] = json!("fake");
        body["stream"] = json!(true);
        if api == "openai-chat" {
            body["stream_options"] = json!({ "include_usage": true });
        }
        assert_eq!(world.model.calls()[1].body, body);
    }
}

#[tokio::test]
async fn an_engine_cannot_read_the_real_key() {
    let mut world = World::new().await;
    world.write("key", KEY);
    world.configure("models.main.api_key = { env = 'OPENAI_API_KEY' }");
    let in_stream = json!({ "error": { "message": format!("Bad key {KEY}.") } });
    let in_stream = as_text(&[in_stream]);
    let (start, end) = in_stream.split_at(in_stream.find(KEY).unwrap() + 5);
    world.model.acts(in_order([
        Answer::Http {
            status: 401,
            headers: vec![
                ("x-request-id".into(), KEY.into()),
                ("x-seen".into(), KEY.into()),
            ],
            body: format!("Bad key {KEY}."),
        },
        Answer::Trickle {
            chunks: vec![start.to_owned(), end.to_owned()],
            gap: Duration::from_millis(50),
            then_hangs: false,
        },
    ]));
    // What an engine prints is masked, so it must do the search itself. It looks no further up than our own process.
    let script = format!(
        "def read(path: str) -> str:
    try:
        return open(path, errors='replace').read()
    except OSError:
        return ''
places = {{'variables': str(os.environ), 'input': sys.stdin.read(), 'file': read({:?})}}
pid = 'self'
while status := read(f'/proc/{{pid}}/status'):
    places[pid] = read(f'/proc/{{pid}}/environ')
    if 'Fix the docs.' in read(f'/proc/{{pid}}/cmdline'):
        break
    pid = status.split('PPid:')[1].split()[0]
for stream in (False, True):
    response = send(CHAT, hello(CHAT, stream=stream))
    body = response.read().decode()
    places[f'error {{stream}}'] = str(response.headers) + body
    print(response.status, 'Bad key [redacted].' in body)
print('found in', [place for place, content in places.items() if '{}'[::-1] in content])",
        world.path("key"),
        String::from_iter(KEY.chars().rev()),
    );
    use_engine(&world, "", &script);
    let mut command = world.command(&["run", "docs", "Fix the docs.", "--json"]);
    let output = output(command.env("OPENAI_API_KEY", KEY)).await;
    let run: Value = output.stdout.parse().unwrap();
    assert_eq!(run["reply"], "401 True\n200 True\nfound in []", "{run}");
}

#[tokio::test]
async fn a_token_works_only_during_its_own_attempt() {
    let world = World::new().await;
    world.rubric("[[criteria]]\nid = 'second'\ncommand = ['test', '-f', 'second']");
    world.model.acts(|_| says("Yo"));
    let script = "if os.path.exists('kept'):
    for token in (open('kept').read()[::-1], '', TOKEN):
        print(send(CHAT, hello(CHAT), token).status)
    open('second', 'w').write('x')
else:
    open('kept', 'w').write(TOKEN[::-1])
    print(send(CHAT, hello(CHAT)).status)";
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines[..3], ["401", "401", "200"], "{run}");
    assert_eq!(world.model.calls().len(), 2);
}

#[tokio::test]
async fn a_budget_is_passed_only_by_the_calls_in_flight() {
    let limit = "[limits]\ntokens = 250";
    let world = World::new().await;
    world.model.acts(|_| says("Yo"));
    // This engine does not wait for the usage, which follows the reason for finishing.
    let script = "for _ in range(20):
    response = send(CHAT, hello(CHAT, stream=True))
    any(b'\"stop\"' in line for line in response)
    response.close()";
    let (_, run) = run_engine(&world, limit, script).await;
    assert_eq!(counts(&run), json!([180, 120, 30, false]), "{run}");
    assert_eq!(world.model.calls().len(), 3);
    assert_has!(run.to_string(), "token_limit");

    let world = World::new().await;
    world.model.acts(|_| held(says("Yo")));
    let script = "for _ in range(30):
    threading.Thread(target=lambda: send(CHAT, hello(CHAT)).read()).start()";
    let release = async {
        world.model.until_called(8).await;
        assert_eq!(world.model.calls().len(), 8);
        world.model.release();
    };
    let ((_, run), ()) = tokio::join!(run_engine(&world, limit, script), release);
    // Two calls can end within the budget, and each makes room for one more.
    assert!(world.model.calls().len() <= 10, "{run}");
    assert_has!(run.to_string(), "token_limit");
}

#[tokio::test]
async fn a_stream_comes_as_it_is_written_and_is_estimated_if_it_is_dropped() {
    // The first engine hangs up. The second leaves its call open when it ends.
    for ending in ["response.close()", "os._exit(0)"] {
        let world = World::new().await;
        let chunk = json!({ "choices": [{ "delta": { "content": "x".repeat(400) } }] });
        world.model.script([Answer::Trickle {
            chunks: vec![as_text(&[chunk])],
            gap: Duration::ZERO,
            then_hangs: true,
        }]);
        let script = format!(
            "response = send(CHAT, hello(CHAT, stream=True, messages=[{{'role': 'user', 'content': 'y' * 4000}}]))
print(response.readline().count(b'x'), flush=True)
{ending}"
        );
        let (lines, run) = run_engine(&world, "", &script).await;
        assert_eq!(lines[0], "400", "{run}");
        assert_eq!(counts(&run), json!([1013, 0, 100, true]));
    }
}

#[tokio::test]
async fn a_server_that_refuses_to_report_usage_is_asked_once_and_then_estimated() {
    let world = World::new().await;
    world.model.behave_as(Server::Mistral);
    world.model.acts(|_| says("Yo"));
    let script = "for _ in range(2):\n    print(send(CHAT, hello(CHAT, stream=True)).read().count(b'[DONE]'))";
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines, ["1", "1"], "{run}");
    assert_eq!(world.model.refusals(), 1);
    assert_eq!(run["tokens"]["estimated"], true);
    assert!(run["tokens"]["output"].as_u64() > Some(0));
}

#[tokio::test]
async fn what_reaches_outside_is_refused_until_it_is_granted() {
    let site = "https://example.invalid/a";
    let says = |part: Value| json!([{ "role": "user", "content": [part] }]);
    let tool = |kind: &str| json!({ "tools": [{ "type": kind }] });
    let chat = "chat/completions";
    let image = json!({ "type": "image", "source": { "type": "url", "url": site } });
    let openai = json!([
        [chat, { "web_search_options": {} }, "web_search"],
        [chat, { "plugins": [{ "id": "web" }] }, "plugins"],
        [chat, { "models": ["dearer"] }, "models"],
        [chat, { "api_base": site }, "api_base"],
        [chat, { "Model": "dearer" }, "Model"],
        [chat, { "n": 9 }, "n"],
        [chat, { "service_tier": "priority" }, "service_tier"],
        [chat, { "tools": [{ "type": "function", "google_search": {} }] }, "google_search"],
        [chat, { "messages": says(json!({ "type": "image_url", "image_url": { "url": site } })) }, "urls"],
        ["responses", tool("web_search_preview_2025_03_11"), "web_search"],
        ["responses", tool("code_interpreter"), "code_interpreter"],
        ["responses", { "tools": [{ "type": "namespace", "tools": [{ "type": "mcp" }] }] }, "mcp"],
        ["responses", { "tools": [{ "type": "shell", "environment": { "type": "container_auto" } }] }, "shell"],
        ["responses", { "input": [{ "type": "additional_tools", "tools": [{ "type": "mcp" }] }] }, "mcp"],
        ["responses", { "input": says(json!({ "type": "input_file", "file_url": site })) }, "urls"],
        ["responses", { "input": says(json!({ "type": "input_file", "file_id": "f" })) }, "stored"],
        ["responses", { "input": [{ "id": "msg_1" }] }, "stored"],
        ["responses", { "previous_response_id": "r" }, "stored"],
    ]);
    let anthropic = json!([
        ["messages", tool("web_fetch_20250910"), "web_fetch"],
        ["messages", { "mcp_servers": [{ "url": site }] }, "mcp"],
        ["messages", { "container": "c" }, "code_execution"],
        ["messages", { "context_management": { "edits": [{ "type": "compact_20260112" }] } }, "compact"],
        ["messages/count_tokens", { "messages": says(json!({ "type": "tool_result", "content": [image] })) }, "urls"],
    ]);
    for (api, cases) in [("openai-chat", openai), ("anthropic", anthropic)] {
        let reply = json!({
            "choices": [{ "message": { "content": "Yo" }, "finish_reason": "stop" }],
            "content": [{ "type": "text", "text": "Yo" }], "stop_reason": "end_turn",
        });
        let (url, received) = lenient_model("application/json", reply.to_string().into()).await;
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main = {{ api = '{api}', base_url = '{url}' }}"
        ));
        // An ordinary call follows each refusal, because too many in a row would end the attempt.
        let ordinary = if api == "anthropic" { "messages" } else { chat };
        let script = format!(
            "for path, fields, grant in json.loads('{cases}'):
    response = send(path, hello(path, **fields))
    message = json.load(response).get('error', {{}}).get('message', '')
    print(response.status, f'add \"{{grant}}\" to engine.hosted_tools' in message)
    if response.status == 400:
        send('{ordinary}', hello('{ordinary}')).read()"
        );
        let cases = cases.as_array().unwrap();
        let (lines, run) = run_engine(&world, "", &script).await;
        assert_eq!(lines, vec!["400 True"; cases.len()], "{run}");
        assert_eq!(received.lock().unwrap().len(), cases.len());

        let grants = Value::from_iter(cases.iter().map(|case| case[2].clone()));
        let (lines, run) = run_engine(&world, &format!("hosted_tools = {grants}"), &script).await;
        assert_eq!(lines, vec!["200 False"; cases.len()], "{run}");
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_served_is_told_the_cure() {
    let world = World::new().await;
    world.model.acts(|_| says("Yo"));
    let script = "show(send('messages', hello('messages')))
show(send('files', None, method='GET'))
show(send('responses/../files', {}))
show(send(CHAT, '[1]'))
show(send(CHAT, hello(CHAT, stream='yes')))
show(send(CHAT, hello(CHAT, messages=[{'role': 'user', 'content': '\"[,' * 200_001}])))
show(send('responses', hello('responses', background=True)))
show(send(CHAT, '{\"tools\": [], \"tools\": [{\"type\": \"function\", \"type\": \"mcp\"}]}'))
show(send(CHAT, ' ' * (32 * 2**20 + 1)))
show(send(CHAT, hello(CHAT, stop=[0] * 200_001)))
show(send('models', None, method='GET'))";
    let (lines, run) = run_engine(&world, "", script).await;
    let expected = [
        (
            "400 {\"type\":\"error\"",
            "Set engine.model to a model that speaks Anthropic's",
        ),
        ("404 {\"error\"", "can only POST to /v1/chat/completions"),
        ("404", "is not served"),
        ("400", "not a JSON object"),
        ("400", "true or false"),
        ("200", "Yo"),
        ("400", "cannot be counted"),
        ("400", "own tool `mcp`"),
        ("413", "over 32 MiB"),
        ("413", "200000 JSON values"),
        ("200", "\"data\":[{\"id\":\"fake\""),
    ];
    assert_eq!(lines.len(), expected.len(), "{run}");
    for (line, (start, words)) in lines.iter().zip(expected) {
        assert!(line.starts_with(start) && line.contains(words), "{line}");
    }
}

#[tokio::test]
async fn only_what_was_checked_reaches_the_vendor() {
    let (url, received) = lenient_model("application/json", b"{\"input_tokens\":7}".into()).await;
    let mut world = World::new().await;
    world.configure(&format!(
        "models.main = {{ api = 'anthropic', base_url = '{url}', headers = {{ X-Team = 'docs' }} }}"
    ));
    let script = r#"body = '{"tools": [{"type": "web_search_20250305"}], "tools": [{"name": "web_search"}]}'
show(send('messages/count_tokens?beta=true', body, anthropic_beta='new', x_team='other', cookie='a=b'))"#;
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines, ["200 {\"input_tokens\":7}"], "{run}");
    assert_eq!(run["tokens"]["input"], 0);
    let (target, headers, body) = received.lock().unwrap().pop().unwrap();
    assert_eq!(target, "/v1/messages/count_tokens");
    assert_eq!(
        body,
        json!({ "tools": [{ "name": "web_search" }], "model": "fake" })
    );
    let sent = ["x-api-key", "anthropic-beta", "x-team", "cookie"]
        .map(|name| headers.get(name).map(|value| value.to_str().unwrap()));
    assert_eq!(sent, [Some(KEY), Some("new"), Some("docs"), None]);
    let length = body.to_string().len().to_string();
    assert_eq!(headers["content-length"], length);
}

#[tokio::test]
async fn a_vendors_wait_is_passed_on_and_its_redirect_is_not() {
    let (elsewhere, received) = lenient_model("application/json", b"{}".into()).await;
    let world = World::new().await;
    let answer = |status, name: &str, value: &str| Answer::Http {
        status,
        headers: vec![(name.to_owned(), value.to_owned())],
        body: "{}".to_owned(),
    };
    world.model.acts(in_order([
        answer(429, "retry-after", "7"),
        answer(307, "location", &elsewhere),
    ]));
    let script = "for _ in range(2):
    response = send(CHAT, hello(CHAT))
    print(response.status, response.headers['retry-after'], response.headers['location'])";
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines, ["429 7 None", "400 None None"], "{run}");
    assert_eq!(run["tokens"]["input"], 0);
    assert!(received.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_engine_is_run_again_after_a_busy_model_and_not_after_a_rejected_key() {
    let script = "status = send(CHAT, hello(CHAT)).status\nprint(status)\nsys.exit(status != 200)";
    let world = World::new().await;
    world
        .model
        .acts(in_order([fails(529, json!("Overloaded")), says("Yo")]));
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines, ["200"], "{run}");

    world
        .model
        .acts(in_order([fails(401, json!("No such key"))]));
    let (_, run) = run_engine(&world, "", script).await;
    assert_eq!(run["status"], "dead");
    assert_has!(run.to_string(), "Check api_key under [models.main]");
}

#[tokio::test]
async fn bedrocks_frames_reach_the_engine_as_anthropics_events() {
    let usage = json!({ "input_tokens": 60, "output_tokens": 10 });
    let content = json!([{ "type": "text", "text": "Yo" }]);
    let reply = json!({ "content": content, "stop_reason": "end_turn", "usage": usage });
    let events = streams::events(Api::Anthropic, &reply, &Value::Null);
    let frames = events.iter().flat_map(streams::bedrock_frame).collect();
    let (url, received) = lenient_model("application/vnd.amazon.eventstream", frames).await;
    let mut world = World::new().await;
    world.configure(&format!(
        "models.main = {{ api = 'anthropic', cloud = 'bedrock', base_url = '{url}' }}"
    ));
    let script =
        "response = send('messages', hello('messages', stream=True), anthropic_beta='a, b')
print(response.headers['content-type'])
show(response)
show(send('messages/count_tokens', hello('messages')))";
    let (lines, run) = run_engine(&world, "", script).await;
    assert_eq!(lines[0], "text/event-stream", "{run}");
    assert_has!(
        lines[1],
        "200 event: message_start data: {",
        "event: message_stop"
    );
    assert_has!(lines[2], "200 {\"input_tokens\":");
    assert_eq!(counts(&run), json!([60, 0, 10, false]));
    let (target, headers, body) = received.lock().unwrap().pop().unwrap();
    assert_eq!(target, "/model/fake/invoke-with-response-stream");
    assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
    let expected = json!({
        "messages": [{ "role": "user", "content": "Hi." }], "max_tokens": 50,
        "anthropic_version": "bedrock-2023-05-31", "anthropic_beta": ["a", "b"],
    });
    assert_eq!(body, expected);
}

#[tokio::test]
async fn a_refused_call_is_in_the_trace_and_is_named_as_the_cause() {
    // The first engine fails without a word. The second would repeat its call for ever.
    let call = "send(CHAT, hello(CHAT, novelty=1)).read()";
    for script in [
        format!("{call}\nsys.exit(1)"),
        format!("while True: {call}"),
    ] {
        let world = World::new().await;
        let (_, run) = run_engine(&world, "", &script).await;
        assert_has!(run["reply"], "refused the engine's model call", "novelty");
        let steps = run["steps"].as_array().unwrap();
        let step = steps.iter().find(|step| step["kind"] == "model").unwrap();
        assert_eq!(step["is_error"], true);
        assert_has!(
            text(&step["text"]),
            "add \"novelty\" to engine.hosted_tools"
        );
        assert_eq!(counts(&run), json!([0, 0, 0, false]));
        assert!(world.model.calls().is_empty());
    }
}

#[tokio::test]
async fn a_models_extra_fields_win_over_the_engines() {
    let (url, received) = lenient_model("application/json", b"{}".into()).await;
    let mut world = World::new().await;
    world.configure(&format!(
        "[models.main]\napi = 'anthropic'\nbase_url = '{url}'
        extra = {{ provider = {{ zdr = true }}, stream = true }}"
    ));
    let script =
        "send('messages', hello('messages', provider={'zdr': False, 'sort': 'price'})).read()
show(send('messages/count_tokens', hello('messages')))";
    let (lines, run) = run_engine(&world, "hosted_tools = ['provider']", script).await;
    assert!(lines[0].starts_with("200 {\"input_tokens\":"), "{run}");
    let bodies = Vec::from_iter(received.lock().unwrap().drain(..).map(|(.., body)| body));
    let expected = json!({
        "model": "fake", "messages": [{ "role": "user", "content": "Hi." }], "max_tokens": 50,
        "provider": { "zdr": true, "sort": "price" },
    });
    assert_eq!(bodies, [expected]);
}

#[tokio::test]
async fn azure_and_vertex_get_their_own_path_and_header() {
    let (url, received) = lenient_model("application/json", b"{}".into()).await;
    let cases = [
        (
            "azure",
            "openai-chat",
            "chat/completions",
            "/chat/completions?v=1",
            "api-key",
            "",
        ),
        (
            "vertex",
            "anthropic",
            "messages",
            "/publishers/anthropic/models/fake:rawPredict?v=1",
            "authorization",
            "Bearer ",
        ),
    ];
    let base = "/v1/projects/p/locations/global";
    for (cloud, api, path, expected_target, header, prefix) in cases {
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main = {{ cloud = '{cloud}', api = '{api}', base_url = '{url}{base}?v=1' }}"
        ));
        let script = format!("print(send('{path}', hello('{path}')).status)");
        let (lines, run) = run_engine(&world, "", &script).await;
        assert_eq!(lines, ["200"], "{run}");
        let (target, headers, body) = received.lock().unwrap().pop().unwrap();
        assert_eq!(target, format!("{base}{expected_target}"));
        assert_eq!(headers[header], format!("{prefix}{KEY}"));
        assert!(
            !format!("{headers:?}").contains("ratchetd-"),
            "the token was passed on"
        );
        assert_eq!(body.get("model").is_none(), cloud == "vertex");
    }
}

#[tokio::test]
async fn a_key_that_has_expired_is_renewed_without_the_engine_seeing_it() {
    let mut world = World::new().await;
    world.write("key", "expired-0123456789");
    let key_file = world.path("key");
    let handle = async move |headers: HeaderMap| {
        if headers["authorization"] == "Bearer renewed-0123456789" {
            return (StatusCode::OK, "{}");
        }
        std::fs::write(key_file, "renewed-0123456789").unwrap();
        (StatusCode::UNAUTHORIZED, "The token has expired.")
    };
    let address = serve(Router::new().fallback(handle)).await;
    world.configure(&format!(
        "models.main = {{ base_url = 'http://{address}', api_key = {{ file = 'key' }} }}"
    ));
    let (lines, run) = run_engine(&world, "", "show(send(CHAT, hello(CHAT)))").await;
    assert_eq!(lines, ["200 {}"], "{run}");
}
