//! The names that users' scripts, files and dashboards rely on. A line that leaves a snapshot is a break.
//!
//! Only names are kept, in order, so rewording or reordering changes nothing here.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt};
use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::improve::cases::{CITES, write_cases};
use crate::support::admin::{Admin, answer};
use crate::support::model::{
    calls, fails, fails_criteria, held, in_order, reads, runs, says, writes,
};
use crate::support::slack::{message, reply};
use crate::support::{
    AGENT, ON_SLACK, REMOTE, RUBRIC, Signal, World, eventually, nats, sign, text, wait_until, with,
};

type Names = BTreeSet<String>;

fn lines(names: &Names) -> String {
    names.iter().map(|name| format!("{name}\n")).collect()
}

#[tokio::test]
async fn commands_and_flags() {
    let world = World::new().await;
    let flag = Regex::new(r"(?m)^  (?:(-\w), |    )(--[\w-]+)").unwrap();
    let choices = Regex::new(r"\[possible values: ([^\]]*)").unwrap();
    let mut names = Names::new();
    let mut unvisited = vec!["ratchetd".to_owned()];
    while let Some(command) = unvisited.pop() {
        let words: Vec<_> = command.split(' ').skip(1).chain(["-h"]).collect();
        let help = world.cli(&words).await.stdout;
        for name in listed_under(&help, "Commands:").filter(|name| *name != "help") {
            unvisited.push(format!("{command} {name}"));
        }
        for found in flag.captures_iter(&help) {
            let is_inherited = command != "ratchetd" && ["--config", "--help"].contains(&&found[2]);
            if is_inherited {
                continue;
            }
            for spelling in found.iter().skip(1).flatten() {
                names.insert(format!("{command} {}", spelling.as_str()));
            }
        }
        for (position, argument) in (1..).zip(listed_under(&help, "Arguments:")) {
            names.insert(format!("{command} {position}={argument}"));
        }
        for found in choices.captures_iter(&help) {
            for choice in found[1].split(',') {
                names.insert(format!("{command} = {}", choice.trim()));
            }
        }
        names.insert(command);
    }
    insta::assert_snapshot!(lines(&names));
}

/// The first word of each item in the section of `help` that has this heading.
fn listed_under<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    help.lines()
        .skip_while(move |line| *line != heading)
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|word| !word.is_empty())
}

#[tokio::test]
async fn configuration_keys() {
    let world = World::new().await;
    let mut names = Names::new();
    for file in ["ratchetd", "agent", "rubric", "case", "repository"] {
        let schema: Value = world.cli(&["schema", file]).await.stdout.parse().unwrap();
        describe(&schema, Some(&schema), file, &mut names);
    }
    insta::assert_snapshot!(lines(&names));
}

/// Adds each property and each fixed value that `schema` allows at `path`. With no `root`, a reference is only named.
fn describe(schema: &Value, root: Option<&Value>, path: &str, names: &mut Names) {
    if let Some(pointer) = schema["$ref"].as_str() {
        match root {
            Some(whole) => describe(whole.pointer(&pointer[1..]).unwrap(), root, path, names),
            None => {
                let (_, name) = pointer.rsplit_once('/').unwrap();
                names.insert(format!("{path}: {name}"));
            }
        }
    }
    let each = |key: &str| schema[key].as_array().into_iter().flatten();
    names.extend(
        each("enum")
            .chain(schema.get("const"))
            .map(|value| format!("{path} = {value}")),
    );
    for choice in ["oneOf", "anyOf", "allOf"].into_iter().flat_map(each) {
        describe(choice, root, path, names);
    }
    for (name, inner) in schema["properties"].as_object().into_iter().flatten() {
        names.insert(format!("{path}.{name}"));
        describe(inner, root, &format!("{path}.{name}"), names);
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if let Some(inner) = schema.get(key) {
            describe(inner, root, &format!("{path}{step}"), names);
        }
    }
}

#[tokio::test]
async fn api() {
    let mut world = World::new().await;
    let admin = Admin::start(&mut world).await;
    let document = admin.get("/api/openapi.json").await;
    let mut names = Names::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            if operation.is_object() {
                let route = format!("{path} {}", method.to_uppercase());
                describe_operation(operation, route, &mut names);
            }
        }
    }
    for (name, schema) in document["components"]["schemas"].as_object().unwrap() {
        describe(schema, None, name, &mut names);
    }
    insta::assert_snapshot!(lines(&names));

    // The document leaves out what `listen` serves.
    assert_eq!(world.get("/healthz").await.0, 200);
    assert_eq!(world.get("/hooks/slack").await.0, 405);
    assert_eq!(world.get("/hooks/github").await.0, 405);
    assert_ne!(world.get("/readyz").await.0, 404);
    world.finish().await;
}

fn describe_operation(operation: &Value, route: String, names: &mut Names) {
    for parameter in operation["parameters"].as_array().into_iter().flatten() {
        names.insert(format!(
            "{route} {} {}",
            text(&parameter["in"]),
            text(&parameter["name"])
        ));
    }
    let mut describe_body = |message: &Value, label: &str| {
        let schema = &message["content"]["application/json"]["schema"];
        describe(schema, None, &format!("{route} {label}"), names);
    };
    describe_body(&operation["requestBody"], "body");
    for (status, response) in operation["responses"].as_object().into_iter().flatten() {
        describe_body(response, status);
    }
    names.insert(route);
}

#[tokio::test]
async fn metrics() {
    let mut world = World::new().await;
    let admin = Admin::start(&mut world).await;
    let page = text(&answer(admin.request(Method::GET, "/metrics")).await.1);
    let values = Regex::new(r#"="[^"]*"| [^ ]+$"#).unwrap();
    let series = |line: &str| match line.strip_prefix("# ") {
        Some(comment) => comment.strip_prefix("TYPE ").map(str::to_owned),
        None => Some(values.replace_all(line, "").into_owned()),
    };
    insta::assert_snapshot!(lines(&page.lines().filter_map(series).collect()));
    world.finish().await;
}

#[tokio::test]
async fn streams() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.start().await;
    let streams: Vec<_> = server.jetstream.streams().try_collect().await.unwrap();
    let mut names = Names::new();
    for config in streams.into_iter().map(|stream| stream.config) {
        // On a shared server, a direct read could come from a replica that is stale.
        assert!(!config.allow_direct || config.name.starts_with("OBJ_"));
        for subject in &config.subjects {
            names.insert(format!("{} {subject}", config.name));
        }
    }
    insta::assert_snapshot!(lines(&names));
    world.finish().await;
}

#[tokio::test]
async fn json_output() {
    let mut world = World::new().await;
    set_up_improvable_agent(&world, "");
    world.start().await;

    let mut names = Names::new();
    let mut show = async |command: &str, arguments: &[&str]| {
        let words = Vec::from_iter(command.split(' '));
        let mut printed = world.json(&[&words, arguments].concat()).await;
        assert!(!printed.is_empty(), "{command} printed nothing");
        for line in &printed {
            fields(line, &format!("{command} "), &mut names);
        }
        printed.remove(0)
    };
    raise_a_question(&world).await;
    let question = show("approvals list", &[]).await;
    show("approvals show", &[&text(&question["id"])]).await;
    approve_and_add_runs(&world).await;

    show("runs show", &[&text(&question["run"])]).await;
    for command in [
        "status",
        "runs list",
        "grades",
        "schedules list",
        "agents list",
        "spend",
    ] {
        show(command, &[]).await;
    }
    for command in ["signals", "cases list", "eval", "improve", "harness log"] {
        show(command, &["docs"]).await;
    }
    for noun in ["dlq", "memory", "proposals"] {
        let first = show(&format!("{noun} list"), &[]).await;
        show(&format!("{noun} show"), &[&text(&first["id"])]).await;
    }
    show("controller replay", &["--agent", "docs"]).await;
    let doctor = world.cli(&["doctor", "--json"]).await.stdout;
    let first_check = doctor.lines().next().unwrap().parse().unwrap();
    fields(&first_check, "doctor ", &mut names);
    insta::assert_snapshot!(lines(&names));
    world.finish().await;
}

/// Adds the path of every field in `value`.
fn fields(value: &Value, path: &str, names: &mut Names) {
    for item in value.as_array().into_iter().flatten() {
        fields(item, &format!("{path}[]"), names);
    }
    for (name, inner) in value.as_object().into_iter().flatten() {
        names.insert(format!("{path}.{name}"));
        fields(inner, &format!("{path}.{name}"), names);
    }
}

/// The agent fails its rubric until its prompt tells it to cite, which is what the proposer suggests.
fn set_up_improvable_agent(world: &World, settings: &str) {
    world.agent(&format!(
        "{AGENT}{settings}max_attempts = 1\nmemory = ['thread']\n{ON_SLACK}\
         [[on.schedule]]\nname = 'yearly'\ncron = '0 0 29 2 *'\ntask = 'Report.'\n\
         [approvals]\ncommands = ['gated']\n[improve]\nmin_cases = 10\nconcurrency = 8"
    ));
    world.rubric(CITES);
    write_cases(world, 24);
    world.model.acts(|call| {
        let request = call.user_messages[0].lines().next().unwrap();
        match (request, call.turn) {
            ("Work.", 0) => calls(
                "remember",
                json!({ "scope": "thread", "key": "drink", "text": "Tea." }),
            ),
            ("Work.", 1) => runs("echo gated >> README.md"),
            ("Die.", _) => fails(401, json!("no")),
            _ if call.system.contains("Cite.") => says("TICKET"),
            _ => says("No."),
        }
    });
    let proposal =
        json!({ "reason": "Why not.", "target": "prompt.md", "old": "", "new": "Cite." });
    world.model.judges(move |_| says(&proposal));
}

async fn raise_a_question(world: &World) {
    world.send(message(1, "Work.")).await;
    world.slack.expect_replies([1], "echo gated").await;
    world.until_statuses(&["waiting"]).await;
}

/// Afterwards there are eleven runs that fell short, which is enough for a finding, and one that is dead.
async fn approve_and_add_runs(world: &World) {
    let question = world.json(&["approvals", "list"]).await.remove(0);
    world
        .cli(&["approvals", "approve", &text(&question["id"])])
        .await;
    for number in 2..12 {
        world
            .send(message(number, &format!("Question {number}.")))
            .await;
    }
    world.send(message(12, "Die.")).await;
    world.slack.expect_replies(1..12, "No.").await;
    world.slack.expect_replies([12], "could not finish").await;
    world
        .until_statuses(&[["unmet"; 11].as_slice(), &["dead"]].concat())
        .await;
    world.settle().await;
}

/// The run here calls tools, runs a command, waits for an approval, is steered, and passes at its second attempt.
#[tokio::test]
async fn runs_export() {
    let mut world = World::new().await;
    world.use_github("approvals.commands = ['gated']");
    world.rubric(&format!(
        "{RUBRIC}[[criteria]]\nid = 'tests'\ncommand = ['true']"
    ));
    world.model.script([
        held(reads("README.md")),
        runs("echo gated >> README.md"),
        says("First."),
        says("Second."),
    ]);
    world
        .model
        .judges(in_order([fails_criteria(&["tone"]), fails_criteria(&[])]));
    world.start().await;
    world.send(message(1, "Work.")).await;
    world.model.until_called(1).await;
    world.send(reply(1, 2, "Be brief.")).await;
    world.model.release();
    world.slack.expect_replies([1], "echo gated").await;
    let question = eventually("the question", async || {
        world.json(&["approvals", "list"]).await.pop()
    })
    .await;
    world
        .cli(&["approvals", "approve", &text(&question["id"])])
        .await;
    world.slack.expect_replies([1], "Second.").await;
    world.until_statuses(&["passed", "ignored"]).await;
    world.settle().await;

    let mut names = Names::new();
    for format in ["trace", "chat"] {
        let exported = world.cli(&["runs", "export", "--format", format]).await;
        for line in exported.stdout.lines() {
            fields(&line.parse().unwrap(), &format!("{format} "), &mut names);
        }
    }
    // The names under these come from a tool's schema, the rubric, the model's vendor and the repository.
    let free_form = [".parameters.", "chat .grades.", ".raw[].", ".changes."];
    names.retain(|name| !free_form.iter().any(|parent| name.contains(parent)));
    insta::assert_snapshot!(lines(&names));
    world.finish().await;
}

/// Listens to everything that is published while a daemon uses each feature that has a subject of its own.
///
/// Three kinds of `state.` key are not reached: `mail` needs a mail server, `overtaken` a frozen sender, and `filed` a
/// search that fails.
#[tokio::test]
async fn subjects() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    let published = listen_to_everything(&server).await;
    world.configure("watchdog.interval = '200ms'\nwebhooks.in = { header = 'X-Signature', secret = 'webhook-secret' }");
    set_up_improvable_agent(
        &world,
        "limits = { concurrency = 16, daily_tokens = 1000000 }\n",
    );
    let agent = world.read("agents/docs/agent.toml");
    world.agent(&format!("{agent}\nadd_cases = 'failures'"));
    set_up_coder(&world);
    let admin = Admin::start(&mut world).await;

    admin.sign_in().await;
    admin.get("/api/ignored").await;
    raise_a_question(&world).await;
    approve_and_add_runs(&world).await;
    world
        .cli(&["runs", "rate", &world.run_id(0).await, "bad"])
        .await;
    world.cli(&["agents", "pause", "docs"]).await;
    world.cli(&["agents", "resume", "docs"]).await;
    let outcome = world.json(&["improve", "docs"]).await.remove(0);
    world
        .cli(&["proposals", "accept", &text(&outcome["proposal"]["id"])])
        .await;
    use_coder(&world).await;
    world.cli(&["reload"]).await;

    let until_published = async |prefix: &str| {
        let is_published = || {
            published
                .lock()
                .unwrap()
                .iter()
                .any(|subject| subject.starts_with(prefix))
        };
        wait_until(prefix, async || is_published()).await;
    };
    // These are written in the background.
    for kind in [
        "bookmark",
        "case",
        "census",
        "collected",
        "incidents",
        "probe",
        "schedule",
    ] {
        until_published(&format!("state.{kind}")).await;
    }
    world.settle().await;
    world.stop(Signal::TERM).await;

    let backup = world.path("backup").display().to_string();
    world.cli(&["backup", &backup]).await;
    for name in server.names("").await {
        server.jetstream.delete_stream(name).await.unwrap();
    }
    world.cli(&["restore", &backup]).await;
    until_published("state.restored").await;

    let patterns = published
        .lock()
        .unwrap()
        .iter()
        .map(|subject| pattern_of(subject))
        .collect();
    insta::assert_snapshot!(lines(&patterns));
}

/// Collects the subject of each message from now on, except for those that NATS itself defines.
async fn listen_to_everything(server: &nats::Server) -> Arc<Mutex<Names>> {
    let client = server.jetstream.client();
    let mut messages = client.subscribe(">").await.unwrap();
    client.flush().await.unwrap();
    let subjects = Arc::new(Mutex::new(Names::new()));
    let collected = subjects.clone();
    tokio::spawn(async move {
        while let Some(message) = messages.next().await {
            if !message.subject.starts_with(['$', '_']) {
                collected
                    .lock()
                    .unwrap()
                    .insert(message.subject.to_string());
            }
        }
    });
    subjects
}

/// Replaces the parts of `subject` that vary with placeholders.
fn pattern_of(subject: &str) -> String {
    let placeholders = [
        (r"\b[0-9a-f]{12,}\b", "<id>"),
        (r"\b(docs|coder)\b", "<agent>"),
        (r"\b(yearly|weekly)\b", "<schedule>"),
        (r"\b(q?)\d+\b", "$1<number>"),
    ];
    let mut pattern = subject.to_owned();
    for (varying, placeholder) in placeholders {
        pattern = Regex::new(varying)
            .unwrap()
            .replace_all(&pattern, placeholder)
            .into_owned();
    }
    pattern
}

/// The agent `coder` has the features that `docs` lacks: pull requests, baselines, notes, webhooks and posts.
fn set_up_coder(world: &World) {
    world.git(".", &["clone", "--bare", "repo", REMOTE]);
    world.write("agents/coder/prompt.md", "You code.");
    world.write(
        "agents/coder/agent.toml",
        "model = 'main'
        progress_after = '1h'
        repo = { github = 'acme/docs' }
        tools = ['write_file', 'update_state']
        on.slack = [{ channel = '#team' }]
        on.github = [{ repos = ['acme/docs'] }]
        on.schedule = [{ name = 'weekly', cron = '0 0 29 2 *', task = 'Report.', to.slack = '#team' }]
        on.webhook = [{ name = 'in', task = 'Look.', id = '', window = '100ms' }]",
    );
    world.write(
        "agents/coder/rubric.toml",
        "[[criteria]]\nid = 'tests'\ncommand = ['sh', '-c', 'echo old failure; false']\nnew_only = true\nwhen = 'changed'",
    );
}

async fn use_coder(world: &World) {
    world.model.acts(|call| {
        let request = call.last_user_message().lines().next().unwrap();
        match (request, call.turn) {
            ("Change.", 0) => writes("a.md", "A"),
            ("Change.", 1) => calls("update_state", json!({ "content": "A note." })),
            ("Hang.", _) => held(says("Never.")),
            _ => says("Done."),
        }
    });
    let in_team = |event: Value| with(event, json!({ "channel": "C0TEAM" }));
    world.send(in_team(message(21, "Change."))).await;
    world.slack.expect_replies([21], "Pull request").await;
    let closed = json!({
        "action": "closed",
        "repository": { "id": 5, "full_name": "acme/docs" },
        "pull_request": { "number": 7, "merged": true },
    });
    assert_eq!(world.post_github("pull_request", closed).await, 200);

    // The second request repeats the first, which is then stopped.
    let calls_before = world.model.calls().len();
    world.send(in_team(message(22, "Hang."))).await;
    world.model.until_called(calls_before + 1).await;
    let repeat = with(in_team(message(23, "Hang.")), json!({ "user": "U0WRITER" }));
    world.send(repeat).await;
    world
        .slack
        .expect_replies([23], "https://slack.com/archives")
        .await;
    world.model.acts(|_| says("Done."));
    world.send(in_team(reply(22, 24, "stop"))).await;
    world.slack.expect_replies([22], "cancelled").await;
    world.slack.expect_replies([23], "Done.").await;

    world.cli(&["schedules", "fire", "coder/weekly"]).await;
    world.slack.expect_posts(1, "Done.").await;
    let headers = [("X-Signature", sign("webhook-secret", &[b"{}"]))];
    assert_eq!(world.post("/hooks/in", &headers, "{}").await.0, 200);
    wait_until("the webhook's run", async || {
        let newest = world.runs().await.pop().unwrap();
        newest["request"] == "Look." && newest["status"] == "done"
    })
    .await;
}
