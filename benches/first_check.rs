//! The time from a Slack event to the first check, cold and warm, for a small project in each language.
//!
//! It needs Python, npm, Cargo, Go, make, and the wheels that `.ci/run` downloads.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use chrono::{DateTime, Utc};
use support::index::Index;
use support::model::{says, writes};
use support::slack::message;
use support::{REMOTE, World, text};

const WARM_RUNS: u32 = 7;

struct Project {
    name: &'static str,
    /// The agent adds a line to the first.
    files: &'static [(&'static str, &'static str)],
    more_files: usize,
}

const PROJECTS: [Project; 5] = [
    Project {
        name: "Python",
        files: &[
            ("calc.py", "from tens import TEN\n"),
            (
                "test_calc.py",
                "import calc\ndef test_ten(): assert calc.TEN == 10\n",
            ),
            (
                "pyproject.toml",
                "[project]\nname = 'calc'\nversion = '1'\ndependencies = ['tens']\n[tool.setuptools]\npy-modules = ['calc']",
            ),
        ],
        more_files: 0,
    },
    Project {
        name: "Node",
        files: &[
            ("calc.js", "module.exports = require('tens')\n"),
            (
                "calc.test.js",
                "require('assert').equal(require('./calc'), 10)",
            ),
            (
                "package.json",
                r#"{ "scripts": { "test": "node --test" }, "dependencies": { "tens": "1" } }"#,
            ),
        ],
        more_files: 0,
    },
    Project {
        name: "Rust",
        files: &[
            (
                "src/lib.rs",
                "#[test]\nfn ten() { assert_eq!(tens::TEN, 10) }\n",
            ),
            (
                "Cargo.toml",
                "[package]\nname = 'calc'\nedition = '2021'\n[dependencies]\ntens = '1'",
            ),
        ],
        more_files: 0,
    },
    Project {
        name: "Go",
        files: &[
            ("calc.go", "package calc\nconst Ten = 10\n"),
            (
                "calc_test.go",
                "package calc\nimport \"testing\"\nfunc TestTen(t *testing.T) { if Ten != 10 { t.Fail() } }",
            ),
            ("go.mod", "module calc\n"),
        ],
        more_files: 0,
    },
    Project {
        name: "50,000 files",
        files: &[
            ("calc.txt", "10\n"),
            ("Makefile", "test:\n\tgrep 10 calc.txt\n"),
        ],
        more_files: 50_000,
    },
];

/// Each time is in seconds.
struct Times {
    to_check: f64,
    /// The part of `to_check` that was not spent in the set-up's own commands.
    daemons_share: f64,
    /// The time from the event to the reply, less every command of the project's.
    daemons_share_of_run: f64,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Project | Cold | The daemon's share | Warm | The daemon's share | Its share of the whole warm run |"
    );
    for project in PROJECTS {
        let world = start(&project).await;
        let (path, content) = project.files[0];
        world
            .model
            .script([writes(path, &format!("{content}\n")), says("Done.")]);
        let cold = measure(&world, 0).await;
        let mut warm = Vec::new();
        for thread in 1..=WARM_RUNS {
            warm.push(measure(&world, thread).await);
        }
        let median = |part: fn(&Times) -> f64| {
            let mut times: Vec<f64> = warm.iter().map(part).collect();
            times.sort_by(f64::total_cmp);
            times[times.len() / 2]
        };
        println!(
            "| {} | {:.1} s | {:.2} s | {:.2} s | {:.2} s | {:.2} s |",
            project.name,
            cold.to_check,
            cold.daemons_share,
            median(|times| times.to_check),
            median(|times| times.daemons_share),
            median(|times| times.daemons_share_of_run)
        );
        world.finish().await;
    }
}

async fn start(project: &Project) -> World {
    let mut world = World::new().await;
    let index = Index::start(&mut world).await;
    index.add_python_tools();
    index.add_python("tens", "TEN = 10");
    index.add_npm("tens", "module.exports = 10");
    index.add_crate("tens", "pub const TEN: u8 = 10;");
    for number in 0..project.more_files {
        let page = format!("Page {number}.\n").repeat(80);
        world.write(&format!("repo/pages/{}/{number}.md", number / 100), page);
    }
    world.commit_files(project.files);
    world.use_github("");
    world.git(REMOTE, &["gc", "--quiet"]);
    world.rubric("[[criteria]]\nid = 'tests'\ncheck = 'tests'");
    world.start().await;
    world
}

async fn measure(world: &World, thread: u32) -> Times {
    let began = Utc::now();
    world.send(message(thread, "Go.")).await;
    world.slack.next_reply(thread).await;
    let whole = (Utc::now() - began).as_seconds_f64();
    world.settle().await;
    let id = world.run_id(thread as usize).await;
    let run = world.json(&["runs", "show", &id]).await.remove(0);
    assert_eq!(run["status"], "passed", "{run:#}");
    let commands = run["commands"].as_array().unwrap();
    let first_check = commands
        .iter()
        .position(|command| command["note"] == "criterion tests")
        .unwrap();
    let setup = &commands[..first_check];
    let check = &commands[first_check];
    let seconds = |command: &serde_json::Value| command["duration_ms"].as_f64().unwrap() / 1000.0;
    let in_setup: f64 = setup.iter().map(seconds).sum();
    let started: DateTime<Utc> = text(&check["started_at"]).parse().unwrap();
    let to_check = (started - began).as_seconds_f64();
    Times {
        to_check,
        daemons_share: to_check - in_setup,
        daemons_share_of_run: whole - commands.iter().map(seconds).sum::<f64>(),
    }
}
