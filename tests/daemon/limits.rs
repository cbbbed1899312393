//! Goes past the limits of `docs/limits.md`, but for those that a subject's own tests go past.
//!
//! The binary runs under a cap on memory, and each wait has a deadline.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::mail::{PASSES, Servers};
use crate::support::model::{Answer, Fake, calls, fails_criteria, runs, says, writes};
use crate::support::site::Site;
use crate::support::slack::{message, reply, ts};
use crate::support::socket::Sockets;
use crate::support::{
    AGENT, ON_GITHUB, ON_SLACK, Output, RUBRIC, World, eventually, output, sign, text, with,
};

const MEMORY: u64 = 768 << 20;
const DEADLINE: Duration = Duration::from_secs(60);
/// Enough to overflow the stack of anything that recurses without a limit.
const DEEP: usize = 100_000;

fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

fn deep_json() -> String {
    nested(r#"{"a":"#, "0", "}", DEEP)
}

/// Each way in which Markdown nests.
fn deep_markdown(depth: usize) -> [String; 5] {
    [
        ("> ", ""),
        ("- ", ""),
        ("![", "](README.md)"),
        ("*a ", " a*"),
        ("<div>", "</div>"),
    ]
    .map(|(open, close)| nested(open, "core", close, depth))
}

/// The longest run of `letter` in `text`, which shows where a longer one was cut.
fn run_of(letter: char, text: impl ToString) -> usize {
    text.to_string()
        .split(|other| other != letter)
        .map(str::len)
        .max()
        .unwrap()
}

/// An allocation past the cap ends the daemon.
fn cap(world: &World) {
    let limit = Rlimit {
        current: Some(MEMORY),
        maximum: Some(MEMORY),
    };
    prlimit(
        Pid::from_raw(world.daemon().pid() as i32),
        Resource::Data,
        limit,
    )
    .unwrap();
}

async fn start(world: &mut World) {
    world.start().await;
    cap(world);
}

async fn capped(world: &World, arguments: &[&str]) -> Output {
    let mut shell = tokio::process::Command::new("sh");
    shell.args([
        "-c",
        &format!("ulimit -d {}; exec \"$0\" \"$@\"", MEMORY >> 10),
        env!("CARGO_BIN_EXE_ratchetd"),
    ]);
    let mut command = world.command_as("ratchetd.toml", shell, arguments);
    tokio::time::timeout(DEADLINE, output(&mut command))
        .await
        .unwrap()
}

/// A run with this script. `run` would finish it for a daemon that had died, so that is ruled out.
async fn run(world: &World, script: impl Into<Vec<Answer>>) -> Value {
    world.model.script(script);
    let done = capped(world, &["run", "docs", "Go.", "--json"]).await;
    assert_eq!(world.get("/healthz").await.0, 200);
    done.stdout.parse().unwrap_or_else(|_| panic!("{done:?}"))
}

/// The results of making these calls in one turn.
async fn results(world: &World, all: &[(&str, Value)]) -> Vec<String> {
    let turn = all
        .iter()
        .map(|(tool, arguments)| ((*tool).to_owned(), arguments.to_string()));
    run(world, [Answer::Calls(turn.collect()), says("Done.")]).await;
    world.model.agent_calls().pop().unwrap().results
}

/// Each call's result must hold its words.
async fn expect(world: &World, cases: &[(&str, Value, &str)]) {
    let all: Vec<_> = cases
        .iter()
        .map(|(tool, arguments, _)| (*tool, arguments.clone()))
        .collect();
    let results = results(world, &all).await;
    assert_eq!(results.len(), cases.len());
    for (result, (_, _, words)) in results.iter().zip(cases) {
        assert_has!(result, *words);
    }
}

#[tokio::test]
async fn requests_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.configure("webhooks.in = { header = 'X-Signature', secret = 'webhook-secret' }");
    world.use_github(
        "[[on.webhook]]\nname = 'in'\ntask = '{body.text}'\nid = ''\nthread = '/thread'\nwindow = '1s'\nto = { slack = '#team' }",
    );
    let admin = Admin::start(&mut world).await;
    cap(&world);
    let hook = async |body: String| {
        world
            .post(
                "/hooks/in",
                &[("X-Signature", sign("webhook-secret", &[body.as_bytes()]))],
                body,
            )
            .await
            .0
    };
    let submit = async |body: String| {
        let request = admin
            .request(Method::POST, "/api/runs")
            .header("content-type", "application/json");
        answer(request.body(body)).await.0
    };
    assert_eq!(hook(deep_json()).await, 400);
    let checked = format!(r#"{{"action":"completed","check_run":{}}}"#, deep_json());
    assert_eq!(world.post_github("check_run", checked).await, 400);
    // A field that is not used is skipped, at any depth.
    assert_eq!(world.post_github("issue_comment", deep_json()).await, 200);
    assert_eq!(
        world
            .post_slack(format!(
                r#"{{"type":"event_callback","event":{}}}"#,
                deep_json()
            ))
            .await
            .0,
        400
    );
    assert_eq!(submit(deep_json()).await, 422);
    assert_eq!(submit(" ".repeat((2 << 20) + 1)).await, 413);
    for path in ["/api/runs?limit=201", "/api/overview?days=367"] {
        assert_eq!(answer(admin.request(Method::GET, path)).await.0, 400);
    }

    // Whatever is admitted must survive being stored and read back, inside our own records.
    let deepest: Value = nested("[", "", "]", 126).parse().unwrap();
    let event =
        json!({ "thread": "t".repeat(101), "text": "x".repeat(50_000), "deepest": deepest });
    assert_eq!(hook(event.to_string()).await, 200);
    world.model.until_asked(1).await;
    let said = world.model.asked()[0].said.concat();
    assert_eq!(run_of('x', &said), 40_000);
    assert!(said.len() < 61_000, "{}", said.len());
    assert_eq!(
        text(&world.runs().await[0]["thread"])
            .strip_prefix("docs/webhook/in/")
            .unwrap()
            .len(),
        20
    );

    // Each adds 60 kB, so they do not all fit in one run.
    let burst = (0..5).map(|id| {
        hook(json!({ "thread": "burst", "text": id.to_string().repeat(50_000) }).to_string())
    });
    assert_eq!(futures_util::future::join_all(burst).await, [200; 5]);
    eventually("the burst's runs", async || {
        let statuses = world.statuses().await;
        let count = |status: &str| statuses.iter().filter(|it| *it == status).count();
        (count("done") + count("ignored") == 6).then(|| assert!(count("done") > 2, "{statuses:?}"))
    })
    .await;

    let log = format!("{}/slack/files/error.log", world.fakes_url);
    let files =
        vec![json!({ "name": "error.log", "mimetype": "text/plain", "url_private": log }); 11];
    world.model.script([says("Done.")]);
    world
        .send(with(
            message(1, "See these."),
            json!({ "subtype": "file_share", "files": files }),
        ))
        .await;
    world.slack.next_reply(1).await;
    let asked = world.model.asked().pop().unwrap().body.to_string();
    assert_eq!(
        [
            asked.matches("it broke").count(),
            asked.matches("too many files").count()
        ],
        [10, 1]
    );

    for (number, list) in [
        (2, "\n- It is true.".repeat(13)),
        (3, format!("\n- {}", "x".repeat(501))),
    ] {
        world.send(message(number, &format!("/rubric{list}"))).await;
        assert_has!(
            world.slack.next_reply(number).await,
            "at most 12 criteria, each of at most 500 bytes"
        );
    }

    let mut comment = crate::support::github::comment(1, "member", "/ratchet Look.");
    comment["issue"] = json!({ "number": 8, "title": "Long", "body": "x".repeat(9_000) });
    assert_eq!(world.post_github("issue_comment", comment).await, 200);
    world.github.next_comment().await;
    assert_eq!(run_of('x', &world.model.asked().pop().unwrap().body), 8_000);
}

#[tokio::test]
async fn a_socket_message_that_is_too_large_costs_only_its_socket() {
    let mut world = World::new().await;
    let sockets = Sockets::for_world(&mut world, "10m").await;
    start(&mut world).await;
    let mut first = sockets.accept().await;
    // The send may fail, since the daemon can hang up on seeing the length.
    let _sending = tokio::spawn(async move {
        first.send(json!("x".repeat(4 << 20))).await;
        first
    });
    let second = tokio::time::timeout(DEADLINE, sockets.accept()).await;
    second.unwrap().event(message(1, "Hello.")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: Hello.");
}

#[tokio::test]
async fn replies_of_a_model_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 0");
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    world.rubric(RUBRIC);
    start(&mut world).await;
    let raw = |body: String| Answer::Http {
        status: 200,
        headers: Vec::new(),
        body,
    };
    for (body, why) in [
        (deep_json(), "no chat completion"),
        (" ".repeat((64 << 20) + 1), "sent more than"),
    ] {
        let dead = run(&world, [raw(body)]).await;
        assert_eq!(dead["status"], "dead");
        assert_has!(dead["stop_reason"], why);
    }

    world
        .model
        .judges(Fake::in_order([says(deep_json()), fails_criteria(&[])]));
    let passed = run(&world, [calls("read_file", deep_json()), says("Done.")]).await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "recursion limit"
    );
    assert_eq!(
        (&passed["status"], world.model.judge_calls().len()),
        (&json!("passed"), 2)
    );

    world.model.judges(|_| says("{}"));
    world.send(message(1, "/goal Be done.")).await;
    world.slack.next_reply(1).await;
    assert_eq!(world.runs().await.pop().unwrap()["stop"], "no_goal");
    assert_eq!(world.model.judge_calls().len(), 2 + 6);

    world.model.judges(|_| fails_criteria(&[]));
    for (number, markdown) in (2..).zip(deep_markdown(DEEP / 5)) {
        world
            .model
            .script([says(format!("{markdown}\n\nThe end."))]);
        world
            .send(message(number, &format!("Nest {number}.")))
            .await;
        while !world.slack.next_reply(number).await.contains("The end.") {}
    }
}

#[tokio::test]
async fn what_goes_into_a_prompt_is_cut() {
    let mut world = World::new().await;
    let hook = r#"printf '{"context": "%s"}' $(head -c 21000 /dev/zero | tr '\0' H)"#;
    world.agent(&format!(
        "{AGENT}subagents = ['helper']\n{ON_SLACK}[[hooks]]\non = 'after_tool'\ncommand = ['sh', '-c', {}]",
        json!(hook)
    ));
    world.write("agents/helper/agent.toml", "model = 'main'");
    world.write("agents/helper/prompt.md", "P".repeat(400));
    world.write(
        "agents/docs/skills/long/SKILL.md",
        format!("---\ndescription: {}\n---\nA.", "S".repeat(2_000)),
    );
    world.write("repo/AGENTS.md", "C".repeat(33_000));
    world.commit("repo");
    start(&mut world).await;

    world.model.acts(
        |asked| match (asked.said[0].contains("Talk."), asked.turn) {
            (true, _) => says("R".repeat(21_000)),
            (false, 0) => calls("task", json!({ "agent": "helper", "task": "Talk." })),
            (false, _) => says("Done."),
        },
    );
    world.send(message(100, "Delegate.")).await;
    world.slack.next_reply(100).await;
    let asked = world.model.asked().pop().unwrap().body;
    let lengths = ['P', 'S', 'C', 'R', 'H'].map(|letter| run_of(letter, &asked));
    assert_eq!(lengths, [300, 1_024, 32_000, 20_000, 20_000]);

    // Twenty-one short turns are too many, and eight long ones too large.
    world.model.script([says("Done.")]);
    for (thread, turns, length, kept) in [(200, 21, 10, 20), (300, 8, 9_000, 7)] {
        for number in thread..=thread + turns {
            world
                .send(reply(
                    thread,
                    number,
                    &format!("{number} {}", "Q".repeat(length)),
                ))
                .await;
            world.slack.next_post(json!(ts(thread))).await;
        }
        let said = world.model.asked().pop().unwrap().said;
        assert_eq!(said.len(), kept + 1);
        assert!(said[0].starts_with(&(thread + 1).to_string()) && run_of('Q', &said[0]) <= 8_000);
    }
}

#[tokio::test]
async fn calls_of_tools_that_ask_for_too_much() {
    let mut world = World::new().await;
    let tools = AGENT.replace("'run_cmd'", "'run_cmd', 'todo', 'update_state'");
    let loud = "name = 'loud'\ndescription = 'Counts.'\nparameters.type = 'object'\ncommand = ['seq', '99999']";
    let hook =
        "on = 'before_tool'\ntools = ['edit_file']\ncommand = ['sh', '-c', 'printf %300000s {}']";
    world.agent(&format!(
        "{tools}memory = ['thread']\n[[custom_tools]]\n{loud}\n[[hooks]]\n{hook}"
    ));
    world.write("repo/large.txt", "x".repeat((8 << 20) + 1));
    world.write("repo/wide.txt", nested("x", "needle", "x", 1_000));
    for link in 0..41 {
        let next = if link == 40 {
            "README.md".to_owned()
        } else {
            format!("link{}", link + 1)
        };
        std::os::unix::fs::symlink(next, world.path(&format!("repo/link{link}"))).unwrap();
    }
    world.commit("repo");
    start(&mut world).await;

    let item = |text: String| json!({ "text": text, "status": "done" });
    let shell = |script: &str| json!({ "command": ["sh", "-c", script] });
    let fact = |key: String, text: String| json!({ "scope": "thread", "key": key, "text": text, "days": 9_999 });
    let cut = |length: usize| format!(" {}…", "x".repeat(length));
    expect(
        &world,
        &[
            (
                "read_file",
                json!({ "path": "a/".repeat(1_025) }),
                "not a valid path",
            ),
            (
                "read_file",
                json!({ "path": "a".repeat(256) }),
                "not a valid path",
            ),
            ("read_file", json!({ "path": "link0" }), "loop of links"),
            ("read_file", json!({ "path": "link1" }), "# Widget"),
            (
                "read_file",
                json!({ "path": "large.txt" }),
                "limit of 8 MiB",
            ),
            (
                "write_file",
                json!({ "path": "new", "content": "x".repeat((8 << 20) + 1) }),
                "8 MiB",
            ),
            (
                "search",
                json!({ "pattern": "(a{1000}){1000}" }),
                "size limit",
            ),
            (
                "search",
                json!({ "pattern": nested("(", "a", ")", DEEP) }),
                "not valid",
            ),
            (
                "search",
                json!({ "pattern": "needle", "path": "wide.txt" }),
                &format!(": {}needle", "x".repeat(200)),
            ),
            (
                "list_files",
                json!({ "glob": nested("{a,", "b", "}", DEEP) }),
                "Error",
            ),
            (
                "todo",
                json!({ "items": vec![item("Do.".into()); 31] }),
                "1 to 30 items",
            ),
            (
                "todo",
                json!({ "items": [item("x".repeat(201))] }),
                &cut(200),
            ),
            (
                "update_state",
                json!({ "content": "x".repeat(16_001) }),
                "the limit is 16000",
            ),
            (
                "remember",
                fact("key".into(), "x".repeat(501)),
                "at most 500 bytes",
            ),
            ("loud", json!({}), "...truncated 99899 lines..."),
            (
                "edit_file",
                json!({ "path": "README.md", "old": "Widget", "new": "Gadget" }),
                "hook",
            ),
            ("run_cmd", shell(&"x".repeat(100_001)), "under 100 kB"),
            (
                "run_cmd",
                shell("seq 5001 | xargs touch"),
                "over 5000 files",
            ),
            ("run_cmd", shell("truncate -s 7M 1 2 3 4 5"), "or 32 MiB"),
        ],
    )
    .await;

    let facts: Vec<_> = (0..31)
        .map(|key| {
            (
                "remember",
                fact(format!("{key:02}{}", "k".repeat(70)), "True.".into()),
            )
        })
        .collect();
    assert_has!(results(&world, &facts).await[30], "has its 30 entries");
    let entries = world.json(&["memory", "list"]).await;
    let time = |field: &str| {
        text(&entries[0][field])
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    };
    let days = (time("expires_at") - time("at")).num_days();
    assert_eq!(
        (entries.len(), run_of('k', &entries[0]["key"]), days),
        (30, 58, 730)
    );
}

#[tokio::test]
async fn pages_and_calendars_that_are_too_deep_or_too_large() {
    let (mut world, site) = (World::new().await, Site::start().await);
    let event =
        |lines: &str| format!("BEGIN:VEVENT\nDTSTART:20270104T000000Z\n{lines}\nEND:VEVENT\n");
    let sixty = (0..60)
        .map(|number| number.to_string())
        .collect::<Vec<_>>()
        .join(",");
    let numbered = |count: usize, lines: &str| {
        (0..count)
            .map(|uid| event(&format!("UID:{uid}\n{lines}")))
            .collect()
    };
    let feeds: [(&str, String, &str); 6] = [
        (
            "deep",
            (0..DEEP).map(|level| format!("BEGIN:X{level}\n")).collect(),
            "more than 16 deep",
        ),
        ("large", " ".repeat(32 << 20), "limit of 32 MiB"),
        (
            "many",
            numbered(50, "RRULE:FREQ=MINUTELY;COUNT=500"),
            "too much to go through",
        ),
        (
            "often",
            event(&format!(
                "RRULE:FREQ=DAILY;BYMINUTE={sixty};BYSECOND={sixty}"
            )),
            "288 times of day",
        ),
        (
            "broken",
            numbered(31, "RRULE:FREQ=NEVER"),
            "1 more problems",
        ),
        (
            "wordy",
            event(&format!("DESCRIPTION:{}", "x".repeat(1_001))),
            &format!("\"{}…", "x".repeat(1_000)),
        ),
    ];
    for (name, events, _) in &feeds {
        world.write(name, format!("BEGIN:VCALENDAR\n{events}END:VCALENDAR\n"));
        world.configure(&format!("calendars.{name}.path = '{name}'"));
    }
    let names = json!(feeds.each_ref().map(|(name, ..)| name));
    world.agent(&format!(
        "model = 'main'\ncalendars = {names}\nfetch_hosts = ['{}']",
        site.host
    ));
    start(&mut world).await;

    let day = json!({ "from": "2027-01-04T00:00:00Z", "to": "2027-01-05T00:00:00Z" });
    let reading = feeds.each_ref().map(|(name, _, words)| {
        (
            "calendar_events",
            with(day.clone(), json!({ "calendar": name })),
            *words,
        )
    });
    expect(&world, &reading).await;

    let hops: Vec<_> = (0..6)
        .map(|hop| site.redirect(&format!("/{hop}"), &format!("/{}", hop + 1)))
        .collect();
    site.show(
        "/6",
        "text/html",
        nested("<table><a href=a>", "", "", DEEP / 10) + "Arrived.",
    );
    let large = site.show("/large", "text/plain", "x ".repeat(3 << 20));
    expect(
        &world,
        &[
            (
                "fetch_url",
                json!({ "url": hops[0] }),
                "redirects too often",
            ),
            ("fetch_url", json!({ "url": hops[1] }), "Arrived."),
            (
                "fetch_url",
                json!({ "url": large, "offset": 6 << 20 }),
                "only the first 4 MiB",
            ),
        ],
    )
    .await;
}

/// The grade of one attempt by one criterion.
async fn grade(world: &World, criterion: &str, change: Answer) -> Value {
    world.rubric(&format!("[[criteria]]\nid = 'links'\n{criterion}"));
    assert_eq!(capped(world, &["reload"]).await.code, Some(0));
    run(world, [change, says("Done.")]).await["attempts"][0]["grades"][0].take()
}

#[tokio::test]
async fn work_that_is_too_deep_or_too_large_to_grade_or_to_show() {
    let (mut world, site) = (World::new().await, Site::start().await);
    world.agent(&format!("{AGENT}max_attempts = 1"));
    start(&mut world).await;

    let page = deep_markdown(DEEP / 5).join("\n\n") + "\n\n" + &"[a](gone.md)\n".repeat(31);
    let links = grade(&world, "links = ['*.md']", writes("deep.md", &page)).await;
    assert_eq!(
        (
            &links["error"],
            text(&links["reason"]).matches("gone.md").count()
        ),
        (&json!(31.0), 30)
    );

    let page: String = (0..101)
        .map(|number| format!("<http://{}/{number}>\n", site.host))
        .collect();
    let outside = format!(
        "links = ['*.md']\nexternal = true\nhosts = ['{}']",
        site.host
    );
    assert_has!(
        grade(&world, &outside, writes("a.md", &page)).await["reason"],
        "100 outside links at most"
    );

    let case = "<testcase name='core'><failure/></testcase>";
    let report = writes(
        "saved.xml",
        &nested("<testsuite>", case, "</testsuite>", DEEP),
    );
    let junit = "command = ['cp', 'saved.xml', 'report.xml']\njunit = 'report.xml'";
    assert_has!(
        grade(&world, junit, report).await["reason"],
        "1 failure: core"
    );

    let counting = "command = ['seq', '10001']\nfailures = '(\\d+)'";
    assert_eq!(
        grade(&world, counting, runs("true")).await["error"],
        10_001.0
    );
    let flood = "command = ['head', '-c', '33M', '/dev/zero']\nfailures = 'FAIL'";
    assert_has!(
        grade(&world, flood, runs("true")).await["reason"],
        "printed more than can be read"
    );
    let wordy = "command = ['sh', '-c', 'seq 20001; false']\nnew_only = true";
    assert_eq!(
        grade(&world, wordy, runs("true")).await["outcome"],
        "unverified"
    );

    world
        .model
        .judges(|_| says(json!({ "links": { "reason": "R".repeat(5_000), "pass": false } })));
    let judged = grade(
        &world,
        "judge = 'It is short.'",
        writes("long", &"D".repeat(500_000)),
    )
    .await;
    let evidence = world.model.judge_calls()[0].said.concat();
    assert_has!(evidence, "too long to show whole");
    assert!(evidence.len() < 210_000, "{}", evidence.len());
    assert_eq!(run_of('R', &judged["reason"]), 4_000);
    world
        .model
        .judges(|_| says(json!({ "links": { "reason": "Fine.", "pass": true } })));
    for (path, outcome) in [("long", "unverified"), ("uv.lock", "passed")] {
        let long = writes(path, &"D".repeat(500_000));
        assert_eq!(
            grade(&world, "judge = 'It is short.'", long).await["outcome"],
            outcome
        );
    }
}

#[tokio::test]
async fn what_is_too_long_to_post_is_cut_or_held_back() {
    let mut world = World::new().await;
    world.use_github("approvals = { publish = true, approvers = ['slack:U0LEAD'] }");
    start(&mut world).await;
    let answer = format!("Added {}", "W".repeat(21_000));
    world
        .model
        .script([writes("long.md", &"a line\n".repeat(9_000)), says(answer)]);
    world.send(message(1, "Write.")).await;
    while !world.slack.next_reply(1).await.contains("approvals show") {}
    world.settle().await;
    let posted: usize = world
        .slack
        .state()
        .posts
        .iter()
        .map(|post| text(&post["blocks"][0]["text"]).len())
        .sum();
    let question = world.json(&["approvals", "list"]).await.remove(0);
    assert!(
        posted < 52_000 && text(&question["text"]).len() > 90_000,
        "{posted}"
    );

    world
        .cli(&[
            "approvals",
            "approve",
            &text(&question["id"]),
            "--note",
            &"N".repeat(21_000),
        ])
        .await;
    world.until_statuses(&["done"]).await;
    let shown = world
        .json(&["runs", "show", &text(&question["run"])])
        .await
        .remove(0);
    assert_eq!(run_of('N', &shown["answers"]), 20_000);
    assert!(run_of('W', &shown["steps"]) <= 20_000);
    let pull = world.github.state().pulls[0].clone();
    assert_eq!(
        [run_of('W', &pull["title"]), run_of('W', &pull["body"])],
        [72, 20_000].map(|all| all - 6)
    );
}

#[tokio::test]
async fn files_of_the_operators_that_are_too_deep_or_too_large() {
    let world = World::new().await;
    let (agent, skill) = ("agents/docs/agent.toml", "agents/docs/skills/one/SKILL.md");
    let front = |yaml: String| format!("---\n{yaml}\n---\nBody.");
    let aliases =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    for (file, content, complaint) in [
        (
            agent,
            format!("a = {}", nested("[", "", "]", DEEP)),
            "recursion",
        ),
        (
            agent,
            format!("a = {}", nested("{a=", "0", "}", DEEP)),
            "recursion",
        ),
        (agent, format!("{}a = 0", "a.".repeat(DEEP)), "recursion"),
        (
            skill,
            front(format!("other: {}", nested("[", "", "]", DEEP))),
            "limit of 16 kB",
        ),
        (agent, "#".repeat((1 << 20) + 1), "limit of 1 MiB"),
        (agent, format!("{AGENT}limits.time = '2y'"), "under a year"),
        (
            agent,
            format!(
                "{AGENT}publish.protected = ['{}']",
                nested("{a,", "b", "}", DEEP)
            ),
            "protected",
        ),
        (
            skill,
            front(format!("description: {}", nested("[", "", "]", DEEP / 25))),
            "expected a string",
        ),
        (
            skill,
            front(format!(
                "a0: &a0 x\n{}description: *a29",
                aliases.collect::<String>()
            )),
            "expected a string",
        ),
    ] {
        world.write(file, content);
        let checked = capped(&world, &["check"]).await;
        assert_eq!(
            checked.code,
            Some(2),
            "{complaint}: {:.300}",
            checked.stderr
        );
        assert!(
            checked.stderr.contains(complaint),
            "{complaint}: {:.300}",
            checked.stderr
        );
        world.agent(AGENT);
    }

    world.write(skill, front("description: One.".into()));
    (0..3).for_each(|part| {
        world.write(
            &format!("agents/docs/skills/one/{part}"),
            "x".repeat(1 << 20),
        )
    });
    world.write(&format!("agents/{}/agent.toml", "n".repeat(65)), AGENT);
    world.write(
        "agents/wrong/agent.toml",
        (0..60)
            .map(|key| format!("wrong{key} = 0\n"))
            .collect::<String>(),
    );
    let complaints = capped(&world, &["check"]).await.stderr;
    assert_has!(complaints, "limit of 2 MiB", "1 to 64 letters");
    assert_eq!(complaints.matches("wrong/agent.toml").count(), 50);

    let many = json!({ "errors": vec![1; 1_001] }).to_string();
    world.write("cases", [deep_json(), "x".repeat(2 << 20), many].join("\n"));
    let replayed = capped(
        &world,
        &[
            "controller",
            "replay",
            world.path("cases").to_str().unwrap(),
        ],
    )
    .await;
    assert_has!(
        replayed.stdout,
        "recursion limit",
        "limit of 1 MiB",
        "limit of 1000 errors"
    );

    world.write("backup", b"ratchetd backup\n\xff\xff\xff\xff");
    assert_has!(
        capped(&world, &["restore", world.path("backup").to_str().unwrap()])
            .await
            .stderr,
        "damaged"
    );
}

#[tokio::test]
#[ignore = "needs root, Dovecot and aiosmtpd; CI runs it"]
async fn mail_that_is_too_deep_or_too_large() {
    let mut world = World::new().await;
    let mut servers = Servers::start_for(&mut world, "password").await;
    world.agent("model = 'main'\n[[on.mail]]\nmailbox = 'desk'\nfrom = ['@acme.test']");
    world.model.script([says("Done.")]);
    start(&mut world).await;
    eventually("the mailbox", async || {
        (world.get("/readyz").await.0 == 200).then_some(())
    })
    .await;

    let from = format!("{PASSES}|From: ops@acme.test");
    let part = |level: usize| {
        format!(
            "--{level}.|Content-Type: multipart/mixed; boundary={}.||",
            level + 1
        )
    };
    let (enclosed, page) = (
        "Content-Type: message/rfc822||".repeat(DEEP),
        "<div>".repeat(DEEP),
    );
    let encoded = "message/rfc822|Content-Transfer-Encoding: base64";
    let base64 = |mail: &str| BASE64_STANDARD.encode(format!("{mail}A: b\n\nText."));
    let siblings = "--a\nContent-Type: message/rfc822\n\nA: b\n\nText.\n".repeat(DEEP / 10);
    // These need not be answered, but each is parsed before its sender is known.
    for (id, kind, body) in [
        (
            "parts",
            "multipart/mixed; boundary=0.",
            (0..DEEP / 5).map(part).collect(),
        ),
        ("enclosed", "message/rfc822", enclosed),
        ("page", "text/html", page),
        (
            "encoded-deep",
            encoded,
            base64(&"Content-Type: message/rfc822\n\n".repeat(DEEP / 5)),
        ),
        (
            "encoded-wide",
            encoded,
            base64(&format!(
                "Content-Type: multipart/mixed; boundary=a\n\n{siblings}--a--"
            )),
        ),
    ] {
        servers.receive(
            id,
            &format!("From: stranger@else.test|Content-Type: {kind}"),
            &body,
        );
    }
    let references: String = (0..30)
        .map(|number| format!(" <{number}@earlier.test>"))
        .collect();
    servers.receive(
        "large",
        &format!("{from}|References:{references}"),
        &"X".repeat(2 << 20),
    );
    assert_eq!(
        servers.next_sent().await.matches("@earlier.test").count(),
        20
    );
    assert_eq!(run_of('X', &world.model.asked()[0].body), 40_000);
}
