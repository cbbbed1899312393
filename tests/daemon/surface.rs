//! The names that users' scripts, files and dashboards rely on. A line that leaves a snapshot is a break.
//!
//! Only names are kept, in order, so rewording or reordering changes nothing here.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use regex::Regex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::evaluating::{CITES, write_cases};
use crate::support::admin::{Admin, answer};
use crate::support::model::{calls, fails, runs, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, World, nats, text};

type Names = BTreeSet<String>;

fn lines(names: &Names) -> String {
    names.iter().map(|name| format!("{name}\n")).collect()
}

/// The lines of the section of `help` that has this heading.
fn section<'a>(help: &'a str, heading: &'a str) -> impl Iterator<Item = &'a str> {
    help.lines()
        .skip_while(move |line| *line != heading)
        .skip(1)
        .take_while(|line| !line.is_empty())
}

#[tokio::test]
async fn commands_and_flags() {
    let (world, mut names, mut open) = (
        World::new().await,
        Names::new(),
        vec!["ratchetd".to_owned()],
    );
    let flag = Regex::new(r"(?m)^  (?:(-\w), |    )(--[\w-]+)").unwrap();
    let choices = Regex::new(r"\[possible values: ([^\]]*)").unwrap();
    while let Some(command) = open.pop() {
        let words: Vec<_> = command.split(' ').skip(1).chain(["-h"]).collect();
        let help = world.cli(&words).await.stdout;
        let inner = section(&help, "Commands:")
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        open.extend(
            inner
                .filter(|name| !["", "help"].contains(name))
                .map(|name| format!("{command} {name}")),
        );
        let flags = flag
            .captures_iter(&help)
            .filter(|found| command == "ratchetd" || !["--config", "--help"].contains(&&found[2]));
        for found in flags {
            names.extend(
                found
                    .iter()
                    .skip(1)
                    .flatten()
                    .map(|flag| format!("{command} {}", flag.as_str())),
            );
        }
        let arguments = section(&help, "Arguments:")
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let arguments = arguments.filter(|it| !it.is_empty()).enumerate();
        names.extend(
            arguments.map(|(place, argument)| format!("{command} {}={argument}", place + 1)),
        );
        for found in choices.captures_iter(&help) {
            names.extend(
                found[1]
                    .split(',')
                    .map(|choice| format!("{command} = {}", choice.trim())),
            );
        }
        names.insert(command);
    }
    insta::assert_snapshot!(lines(&names));
}

/// Each property and each fixed value that `schema` allows at `path`. With no `root`, a reference is only named.
fn describe(schema: &Value, root: Option<&Value>, path: &str, names: &mut Names) {
    if let Some(pointer) = schema["$ref"].as_str() {
        match root {
            Some(whole) => describe(whole.pointer(&pointer[1..]).unwrap(), root, path, names),
            None => drop(names.insert(format!("{path}: {}", pointer.rsplit('/').next().unwrap()))),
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
        schema
            .get(key)
            .into_iter()
            .for_each(|inner| describe(inner, root, &format!("{path}{step}"), names));
    }
}

#[tokio::test]
async fn configuration_keys() {
    let (world, mut names) = (World::new().await, Names::new());
    for file in ["ratchetd", "agent", "rubric", "case", "repository"] {
        let schema: Value = world.cli(&["schema", file]).await.stdout.parse().unwrap();
        describe(&schema, Some(&schema), file, &mut names);
    }
    insta::assert_snapshot!(lines(&names));
}

#[tokio::test]
async fn routes_metrics_and_streams() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;

    let (document, mut names) = (admin.get("/api/openapi.json").await, Names::new());
    let entries = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let body = |holder: &Value| holder["content"]["application/json"]["schema"].clone();
    for (path, methods) in entries(&document["paths"]) {
        for (method, operation) in entries(&methods)
            .into_iter()
            .filter(|(_, it)| it.is_object())
        {
            let route = format!("{path} {}", method.to_uppercase());
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            names.extend(
                parameters.map(|it| format!("{route} {} {}", text(&it["in"]), text(&it["name"]))),
            );
            describe(
                &body(&operation["requestBody"]),
                None,
                &format!("{route} body"),
                &mut names,
            );
            for (status, response) in entries(&operation["responses"]) {
                describe(
                    &body(&response),
                    None,
                    &format!("{route} {status}"),
                    &mut names,
                );
            }
            names.insert(route);
        }
    }
    for (name, schema) in entries(&document["components"]["schemas"]) {
        describe(&schema, None, &name, &mut names);
    }
    insta::assert_snapshot!("api", lines(&names));
    // The document leaves out what `listen` serves.
    assert_eq!(
        [
            world.get("/healthz").await.0,
            world.get("/hooks/slack").await.0
        ],
        [200, 405]
    );
    assert_eq!(world.get("/hooks/github").await.0, 405);
    assert_ne!(world.get("/readyz").await.0, 404);

    let page = text(&answer(admin.request(Method::GET, "/metrics")).await.1);
    let values = Regex::new(r#"="[^"]*"| [^ ]+$"#).unwrap();
    let series = |line: &str| match line.strip_prefix("# ") {
        Some(comment) => comment.strip_prefix("TYPE ").map(str::to_owned),
        None => Some(values.replace_all(line, "").into_owned()),
    };
    insta::assert_snapshot!("metrics", lines(&page.lines().filter_map(series).collect()));

    let streams: Vec<_> = server.jetstream.streams().try_collect().await.unwrap();
    // A replica's answer could be stale.
    assert!(
        streams
            .iter()
            .all(|stream| !stream.config.allow_direct || stream.config.name.starts_with("OBJ_"))
    );
    let subjects = streams.iter().flat_map(|stream| {
        stream
            .config
            .subjects
            .iter()
            .map(|subject| format!("{} {subject}", stream.config.name))
    });
    insta::assert_snapshot!("streams", lines(&subjects.collect()));
}

fn fields(value: &Value, path: &str, names: &mut Names) {
    for item in value.as_array().into_iter().flatten() {
        fields(item, &format!("{path}[]"), names);
    }
    for (name, inner) in value.as_object().into_iter().flatten() {
        names.insert(format!("{path}.{name}"));
        fields(inner, &format!("{path}.{name}"), names);
    }
}

#[tokio::test]
async fn json_output() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}max_attempts = 1\nmemory = ['thread']\n{ON_SLACK}\
         [[on.schedule]]\nname = 'yearly'\ncron = '0 0 29 2 *'\ntask = 'Report.'\n\
         [approvals]\ncommands = ['gated']\n[improve]\nmin_cases = 10\nconcurrency = 8"
    ));
    world.rubric(CITES);
    write_cases(&world, 24);
    world.model.acts(
        |asked| match (asked.said[0].lines().next().unwrap(), asked.turn) {
            ("Work.", 0) => calls(
                "remember",
                json!({ "scope": "thread", "key": "drink", "text": "Tea." }),
            ),
            ("Work.", 1) => runs("echo gated >> README.md"),
            ("Die.", _) => fails(401, json!("no")),
            _ => says(if asked.system.contains("Cite.") {
                "TICKET"
            } else {
                "No."
            }),
        },
    );
    world.model.judges(|_| {
        says(json!({ "reason": "Why not.", "target": "prompt.md", "old": "", "new": "Cite." }))
    });
    world.start().await;

    let mut names = Names::new();
    let mut show = async |command: &str, arguments: &[&str]| {
        let printed = world
            .json(&[&command.split(' ').collect::<Vec<_>>(), arguments].concat())
            .await;
        printed
            .iter()
            .for_each(|line| fields(line, &format!("{command} "), &mut names));
        printed
            .into_iter()
            .next()
            .unwrap_or_else(|| panic!("{command} printed nothing"))
    };
    world.send(message(1, "Work.")).await;
    world.slack.next_post(json!(ts(1))).await;
    world.until_statuses(&["waiting"]).await;
    let question = show("approvals list", &[]).await;
    show("approvals show", &[&text(&question["id"])]).await;
    world
        .cli(&["approvals", "approve", &text(&question["id"])])
        .await;
    for number in 2..12 {
        world
            .send(message(number, &format!("Question {number}.")))
            .await;
    }
    world.send(message(12, "Die.")).await;
    world
        .until_statuses(&[["unmet"; 11].as_slice(), &["dead"]].concat())
        .await;
    world.settle().await;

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
    fields(
        &doctor.lines().next().unwrap().parse().unwrap(),
        "doctor ",
        &mut names,
    );
    insta::assert_snapshot!(lines(&names));
}
