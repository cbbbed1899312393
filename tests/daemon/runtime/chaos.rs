//! Three daemons on three nodes, each event sent twice, and faults throughout. Some runs hand tasks to sub-agents,
//! some wait for an approval, and some open a pull request.
//!
//! `RATCHETD_CHAOS=long` sends 2,000 events. `tests/partition.sh` cuts the network too. `RATCHETD_SEED` chooses
//! the order of faults; their timing is the machine's.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::cluster::{self, Node};
use crate::support::model::{Answer, calls, fails, reads, says, writes};
use crate::support::{
    AGENT, Daemon, Fault, GITHUB_AGENT, ON_SLACK, QUEUE_FOLLOW_UPS, REMOTE, Signal, World, http,
    kill, slack, text,
};

const TURNS: u32 = 4;
const SENDERS: usize = 8;
/// With `SENDERS`, this makes about ten events a second.
const PACE: Duration = Duration::from_millis(800);
/// An outage is longer than two leases, and than an election.
const OUTAGE: Duration = Duration::from_secs(5);
/// The agent that publishes listens here.
const CODE_CHANNEL: &str = "C0TEAM";
const FIRST_GROUP: u32 = 61_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Disruption {
    KillDaemon,
    FreezeDaemon,
    FreezeAndKillDaemon,
    Reload,
    KillNode,
    FreezeNode,
    CutNodeOff,
    CutDaemonOff,
}

struct Deployment<'a> {
    world: &'a World,
    nodes: Vec<Node>,
    daemons: Vec<Daemon>,
    urls: &'a RefCell<Vec<String>>,
    has_partitions: bool,
}

impl Deployment<'_> {
    async fn start_daemon(&self, index: usize) -> Daemon {
        for _ in 0..5 {
            let mut command = self.world.another_daemon(&format!("daemon{index}"), &[]);
            if self.has_partitions {
                command.gid(FIRST_GROUP + 3 + index as u32);
            }
            match Daemon::try_start(command).await {
                Ok(daemon) => {
                    self.urls.borrow_mut()[index].clone_from(&daemon.url);
                    return daemon;
                }
                Err(log) => eprintln!("daemon {index} did not start: {log}"),
            }
        }
        panic!("daemon {index} keeps ending");
    }

    async fn kill_daemon(&mut self, victim: usize) {
        self.daemons[victim].process.kill().await.unwrap();
        let log = self.daemons[victim].log();
        assert!(!log.contains("panicked"), "{log}");
        self.daemons[victim] = self.start_daemon(victim).await;
    }

    async fn disrupt(&mut self, disruption: Disruption, victim: usize) {
        eprintln!("{disruption:?} {victim}");
        let node = &mut self.nodes[victim];
        match disruption {
            Disruption::KillDaemon => self.kill_daemon(victim).await,
            Disruption::FreezeDaemon => freeze(self.daemons[victim].pid()).await,
            // It has time to finish a post that another has made meanwhile, and none to learn of that.
            Disruption::FreezeAndKillDaemon => {
                freeze(self.daemons[victim].pid()).await;
                sleep(Duration::from_millis(30)).await;
                self.kill_daemon(victim).await;
            }
            Disruption::Reload => {
                for daemon in &self.daemons {
                    kill(daemon.pid(), Signal::HUP);
                }
            }
            Disruption::KillNode => {
                node.process.kill().await.unwrap();
                sleep(OUTAGE).await;
                node.start_again();
            }
            Disruption::FreezeNode => freeze(node.process.id().unwrap()).await,
            // Its clients still reach it, so for a while it answers them as the leader that it no longer is.
            Disruption::CutNodeOff => {
                drop_packets(&format!(
                    "meta skgid {} tcp sport != {}",
                    node.group.unwrap(),
                    node.port
                ))
                .await
            }
            Disruption::CutDaemonOff => {
                let ports: Vec<_> = self
                    .nodes
                    .iter()
                    .map(|node| node.port.to_string())
                    .collect();
                drop_packets(&format!(
                    "meta skgid {} tcp dport {{ {} }}",
                    FIRST_GROUP + 3 + victim as u32,
                    ports.join(", ")
                ))
                .await;
            }
        }
        sleep(OUTAGE / 2).await;
    }
}

async fn freeze(pid: u32) {
    kill(pid, Signal::STOP);
    sleep(OUTAGE).await;
    kill(pid, Signal::CONT);
}

async fn drop_packets(packets: &str) {
    let nft = |rules: &str| {
        assert!(
            std::process::Command::new("nft")
                .arg(rules)
                .status()
                .unwrap()
                .success()
        )
    };
    nft(&format!(
        "add table inet chaos; add chain inet chaos out {{ type filter hook output priority 0; }}; \
         add rule inet chaos out {packets} drop"
    ));
    sleep(3 * OUTAGE).await;
    nft("delete table inet chaos");
}

/// Sends `body` to any daemon until one acknowledges it, as Slack does.
async fn deliver(urls: &RefCell<Vec<String>>, body: String, random: &mut fastrand::Rng) {
    loop {
        let url = format!("{}/hooks/slack", urls.borrow()[random.usize(..3)]);
        let request = http()
            .post(url)
            .timeout(Duration::from_secs(3))
            .body(body.clone());
        let headers = slack::signed(slack::SECRET, 0, body.as_bytes());
        let request = headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        });
        if request
            .send()
            .await
            .is_ok_and(|response| response.status() == 200)
        {
            return;
        }
        sleep(PACE / 8).await;
    }
}

/// What the event with this number asks for. Every tenth thread goes to the agent that publishes.
fn task(number: u32) -> &'static str {
    match (number % (10 * TURNS), number % 8) {
        (0, _) => "publish",
        (..TURNS, _) => "read",
        (_, 1) => "delegate",
        (_, 7) => "gate",
        _ => "read",
    }
}

fn event(first: u32, number: u32) -> String {
    let mut event = slack::reply(first, number, &format!("{} {number}", task(number)));
    if task(first) == "publish" {
        event["channel"] = json!(CODE_CHANNEL);
    }
    slack::envelope(event)
}

fn set_up_agents(world: &World) {
    world.git(".", &["clone", "--bare", "repo", REMOTE]);
    let gate = "approvals = { tools = ['list_files'], approvers = ['slack:U0LEAD'] }";
    world.agent(&format!(
        "{QUEUE_FOLLOW_UPS}{AGENT}subagents = ['helper']\n{gate}\n{ON_SLACK}"
    ));
    world.write(
        "agents/helper/agent.toml",
        "model = 'main'\ntools = ['read_file']",
    );
    world.write(
        "agents/coder/agent.toml",
        format!("{QUEUE_FOLLOW_UPS}{GITHUB_AGENT}[[on.slack]]\nchannel = '#team'"),
    );
    for agent in ["helper", "coder"] {
        world.write(&format!("agents/{agent}/prompt.md"), "You help.");
    }
}

fn first_step(request: &str) -> Answer {
    let subagent_task = |task| {
        (
            "task".to_owned(),
            json!({ "agent": "helper", "task": task }).to_string(),
        )
    };
    match request.split(' ').next().unwrap() {
        "publish" => writes("new.md", request),
        "delegate" => Answer::Calls(vec![
            subagent_task("read left"),
            subagent_task("read right"),
        ]),
        "gate" => calls("list_files", json!({})),
        _ => reads("README.md"),
    }
}

/// Presses Approve on each question, once.
async fn approve_all(world: &World, urls: &RefCell<Vec<String>>, mut random: fastrand::Rng) {
    let mut pressed = BTreeSet::new();
    loop {
        let posts = world.slack.state().posts.clone();
        for post in posts
            .iter()
            .filter(|post| post["blocks"][1]["elements"].is_array())
        {
            if pressed.insert(text(&post["ts"])) {
                deliver(urls, slack::press(post, "U0LEAD", "approve"), &mut random).await;
            }
        }
        sleep(PACE).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes over a minute and wants the machine to itself; CI runs it"]
async fn every_acknowledged_event_has_one_ending_in_its_threads_order() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    let mode = setting("RATCHETD_CHAOS");
    let seed = setting("RATCHETD_SEED").parse().unwrap_or(1);
    let events = if mode.is_empty() { 240 } else { 2000 };
    let has_partitions = mode == "partition";
    let mut disruptions = vec![
        Disruption::KillDaemon,
        Disruption::FreezeDaemon,
        Disruption::FreezeAndKillDaemon,
        Disruption::Reload,
        Disruption::KillNode,
        Disruption::FreezeNode,
    ];
    if has_partitions {
        assert_eq!(
            setting("RATCHETD_OWN_NETWORK"),
            "yes",
            "run tests/partition.sh, which makes a network namespace"
        );
        disruptions.extend([Disruption::CutNodeOff, Disruption::CutDaemonOff]);
    }
    let mut world = World::new().await;
    let mut random = fastrand::Rng::with_seed(seed);
    world.shorten_lease();
    let nodes = cluster::start_for(&mut world, has_partitions.then_some(FIRST_GROUP)).await;
    set_up_agents(&world);
    world.ignore_messages(
        "faults decide how many notes there are, and `check_outcome` checks the other posts",
    );
    let mut model_random = random.fork();
    let approver = random.fork();
    world
        .model
        .acts(move |call| match (model_random.u8(..100), call.turn) {
            _ if call.last_user_message().ends_with("42") => {
                fails(400, json!("this request is poison"))
            }
            (..5, _) => fails(503, json!("overloaded")),
            (_, 0) => Answer::Slow(
                Duration::from_millis(model_random.u64(..600)),
                Box::new(first_step(call.last_user_message())),
            ),
            _ => says(format!("Answer to {}.", call.last_user_message())),
        });

    let urls = RefCell::new(vec![String::new(); 3]);
    let mut deployment = Deployment {
        world: &world,
        nodes,
        daemons: Vec::new(),
        urls: &urls,
        has_partitions,
    };
    for index in 0..3 {
        let daemon = deployment.start_daemon(index).await;
        deployment.daemons.push(daemon);
    }
    let is_sent = Cell::new(false);
    let began = Instant::now();
    let converse = async |first: u32| {
        let mut random = fastrand::Rng::with_seed(seed + u64::from(first));
        for number in first..first + TURNS {
            for _ in 0..2 {
                deliver(&urls, event(first, number), &mut random).await;
            }
            sleep(PACE).await;
        }
    };
    let send = async {
        stream::iter((0..events).step_by(TURNS as usize))
            .for_each_concurrent(SENDERS, converse)
            .await;
        is_sent.set(true);
    };
    let disrupt_until_sent = async {
        while !is_sent.get() {
            random.shuffle(&mut disruptions);
            for disruption in &disruptions {
                let faults = [
                    Fault::ApplyAndFail,
                    Fault::Refuse(503, Value::Null, None),
                    Fault::Refuse(429, json!({}), Some(1)),
                ];
                world.slack.state().faults.extend(faults);
                deployment.disrupt(*disruption, random.usize(..3)).await;
            }
        }
    };
    let mut approving = Box::pin(approve_all(&world, &urls, approver));
    tokio::select! {
        _ = async { tokio::join!(send, disrupt_until_sent) } => {}
        () = &mut approving => {}
    }

    let disruptions_ended = Instant::now();
    while let Err(problem) = check_outcome(&world, events as usize).await {
        let log_tails = deployment.daemons.iter().flat_map(|daemon| {
            let log = daemon.log();
            log.lines()
                .rev()
                .filter(|line| !line.contains("\"INFO\""))
                .take(8)
                .map(str::to_owned)
                .collect::<Vec<_>>()
        });
        assert!(
            disruptions_ended.elapsed() < Duration::from_secs(180),
            "{problem}\n{:#?}",
            log_tails.collect::<Vec<_>>()
        );
        tokio::time::timeout(OUTAGE / 2, &mut approving).await.ok();
    }
    world.settle().await;
    assert_eq!(check_outcome(&world, events as usize).await, Ok(()));
    assert!(
        deployment
            .daemons
            .iter()
            .all(|daemon| !daemon.log().contains("panicked"))
    );
    let calls = world.model.calls().len();
    let deleted = world.slack.state().deleted;
    eprintln!(
        "{events} events in {:.0?}: {calls} model calls, {deleted} copies deleted",
        began.elapsed()
    );
    drop(approving);
    // `finish` asks the cluster for its status, so the cluster must still be running.
    let Deployment {
        nodes: _nodes,
        daemons: _daemons,
        ..
    } = deployment;
    world.finish().await;
}

/// Listing folds every journal, which fails if a run has a step twice or anything after its ending.
async fn check_outcome(world: &World, events: usize) -> Result<(), String> {
    let listed = world.cli(&["runs", "list", "--json"]).await;
    let runs: Vec<Value> = listed
        .stdout
        .lines()
        .rev()
        .map(|line| line.parse().unwrap())
        .collect();
    let (mut expected, mut posted) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for run in runs
        .iter()
        .filter(|run| run["status"] == "done" || run["status"] == "dead")
    {
        let id = text(&run["id"]);
        let keys = expected.entry(text(&run["thread"])).or_default();
        if text(&run["request"]).starts_with("gate") {
            keys.push(format!("{id}-q1-0"));
        }
        let suffix = if run["status"] == "dead" { "_dead" } else { "" };
        keys.push(format!("{id}-0{suffix}-0"));
    }
    let ended = expected
        .values()
        .flatten()
        .filter(|key| !key.ends_with("-q1-0"))
        .count();
    if (runs.len(), ended) != (events, events) {
        return Err(format!(
            "{events} events made {} runs, of which {ended} ended. {}",
            runs.len(),
            listed.stderr
        ));
    }
    for post in &world.slack.state().posts {
        let channel = text(&post["channel"]);
        let agent = if channel == CODE_CHANNEL {
            "coder"
        } else {
            "docs"
        };
        let thread = format!("{agent}/slack/{channel}/{}", text(&post["thread_ts"]));
        // A press on a second copy of a question is told that it came too late.
        if text(&post["blocks"][0]["block_id"]).contains("_note") {
            continue;
        }
        posted
            .entry(thread)
            .or_default()
            .push(text(&post["blocks"][0]["block_id"]));
    }
    if let Some((thread, keys)) = expected
        .iter()
        .find(|(thread, keys)| posted.get(*thread) != Some(keys))
    {
        return Err(format!(
            "{thread} should have {keys:?}, and has {:?}",
            posted.get(thread)
        ));
    }
    let published = (0..events as u32)
        .filter(|number| task(*number) == "publish")
        .count();
    let branches = world.branches().len() - 1;
    let pulls = world.github.state().pulls.len();
    if (branches, pulls) != (published, published) {
        return Err(format!(
            "{published} changes made {branches} branches and {pulls} pull requests"
        ));
    }
    let status = world.cli(&["status"]).await.stdout;
    assert!(!status.contains("was damaged"), "{status}");
    let dead = runs.iter().filter(|run| run["status"] == "dead").count();
    let letters = world.cli(&["dlq", "list", "--json"]).await;
    match letters.stdout.lines().count() {
        letters if letters == dead && dead > 0 => Ok(()),
        letters => Err(format!(
            "{dead} runs are dead, and there are {letters} letters"
        )),
    }
}
