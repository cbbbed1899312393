//! Three daemons on three nodes, each event sent twice, and faults throughout.
//!
//! `RATCHETD_CHAOS=long` sends 2,000 events. `tests/partition.sh` cuts the network too. `RATCHETD_SEED` chooses
//! the order of faults; their timing is the machine's.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::support::cluster::{self, Node};
use crate::support::model::{Answer, fails, reads, says};
use crate::support::{Daemon, Signal, Trouble, World, http, kill, slack, text};

const TURNS: u32 = 4;
const SENDERS: usize = 8;
/// With the senders' number, about ten events a second.
const PACE: Duration = Duration::from_millis(800);
/// Longer than two leases, and than an election.
const OUTAGE: Duration = Duration::from_secs(5);
/// A sender that was frozen can delete its copy only if it lives to do so.
const TIME_TO_TIDY: Duration = Duration::from_secs(30);
const FIRST_GROUP: u32 = 61_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    KillDaemon,
    FreezeDaemon,
    KillNode,
    FreezeNode,
    CutNodeOff,
    CutDaemonOff,
}

struct Storm<'a> {
    world: &'a World,
    nodes: Vec<Node>,
    daemons: Vec<Daemon>,
    urls: &'a RefCell<Vec<String>>,
    thawed: [Option<Instant>; 3],
    has_partitions: bool,
}

impl Storm<'_> {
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

    async fn strike(&mut self, fault: Fault, mut victim: usize) {
        if fault == Fault::KillDaemon {
            let may_die =
                |index: &usize| self.thawed[*index].is_none_or(|at| at.elapsed() > TIME_TO_TIDY);
            let Some(other) = (victim..victim + 3).map(|index| index % 3).find(may_die) else {
                return;
            };
            victim = other;
        }
        eprintln!("{fault:?} {victim}");
        let node = &mut self.nodes[victim];
        match fault {
            Fault::KillDaemon => {
                self.daemons[victim].process.kill().await.unwrap();
                assert!(
                    !self.daemons[victim].log().contains("panicked"),
                    "{}",
                    self.daemons[victim].log()
                );
                self.daemons[victim] = self.start_daemon(victim).await;
            }
            Fault::FreezeDaemon => {
                freeze(self.daemons[victim].pid()).await;
                self.thawed[victim] = Some(Instant::now());
            }
            Fault::KillNode => {
                node.process.kill().await.unwrap();
                sleep(OUTAGE).await;
                node.start_again();
            }
            Fault::FreezeNode => freeze(node.process.id().unwrap()).await,
            // Its clients still reach it, so for a while it answers them as the leader that it no longer is.
            Fault::CutNodeOff => {
                cut(&format!(
                    "meta skgid {} tcp sport != {}",
                    node.group.unwrap(),
                    node.port
                ))
                .await
            }
            Fault::CutDaemonOff => {
                let ports: Vec<_> = self
                    .nodes
                    .iter()
                    .map(|node| node.port.to_string())
                    .collect();
                cut(&format!(
                    "meta skgid {} tcp dport {{ {} }}",
                    FIRST_GROUP + 3 + victim as u32,
                    ports.join(", ")
                ))
                .await;
                self.thawed[victim] = Some(Instant::now());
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

async fn cut(packets: &str) {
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

/// As Slack does: to any daemon, until one acknowledges it.
async fn deliver(urls: &RefCell<Vec<String>>, event: &Value, random: &mut fastrand::Rng) {
    let body = slack::envelope(event.clone());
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes over a minute and wants the machine to itself; CI runs it"]
async fn every_acknowledged_event_has_one_ending_in_its_threads_order() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    let (form, seed) = (
        setting("RATCHETD_CHAOS"),
        setting("RATCHETD_SEED").parse().unwrap_or(1),
    );
    let (events, has_partitions) = (
        if form.is_empty() { 240 } else { 2000 },
        form == "partition",
    );
    let mut deck = vec![
        Fault::KillDaemon,
        Fault::FreezeDaemon,
        Fault::KillNode,
        Fault::FreezeNode,
    ];
    if has_partitions {
        assert_eq!(
            setting("RATCHETD_OWN_NETWORK"),
            "yes",
            "run tests/partition.sh, which makes a network namespace"
        );
        deck.extend([Fault::CutNodeOff, Fault::CutDaemonOff]);
    }
    let (mut world, mut random) = (World::new().await, fastrand::Rng::with_seed(seed));
    let nodes = cluster::start_for(&mut world, has_partitions.then_some(FIRST_GROUP)).await;
    let mut luck = random.fork();
    world
        .model
        .acts(move |asked| match (luck.u8(..100), asked.turn) {
            _ if asked.last_said().ends_with("42") => fails(400, json!("this request is poison")),
            (..5, _) => fails(503, json!("overloaded")),
            (_, 0) => Answer::Slow(
                Duration::from_millis(luck.u64(..600)),
                Box::new(reads("README.md")),
            ),
            _ => says(format!("Answer to {}.", asked.last_said())),
        });

    let urls = RefCell::new(vec![String::new(); 3]);
    let mut storm = Storm {
        world: &world,
        nodes,
        daemons: Vec::new(),
        urls: &urls,
        thawed: [None; 3],
        has_partitions,
    };
    for index in 0..3 {
        let daemon = storm.start_daemon(index).await;
        storm.daemons.push(daemon);
    }
    let (is_sent, began) = (Cell::new(false), Instant::now());
    let converse = async |first: u32| {
        let mut random = fastrand::Rng::with_seed(seed + u64::from(first));
        for number in first..first + TURNS {
            for _ in 0..2 {
                deliver(
                    &urls,
                    &slack::reply(first, number, &format!("event {number}")),
                    &mut random,
                )
                .await;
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
    let rage = async {
        while !is_sent.get() {
            random.shuffle(&mut deck);
            for fault in &deck {
                let troubles = [
                    Trouble::TakeAndFail,
                    Trouble::Refuse(503, Value::Null, None),
                    Trouble::Refuse(429, json!({}), Some(1)),
                ];
                world.slack.state().troubles.extend(troubles);
                storm.strike(*fault, random.usize(..3)).await;
            }
        }
    };
    tokio::join!(send, rage);

    let calm = Instant::now();
    while let Err(problem) = verdict(&world, events as usize).await {
        let complaints = storm.daemons.iter().flat_map(|daemon| {
            let log = daemon.log();
            log.lines()
                .rev()
                .filter(|line| !line.contains("\"INFO\""))
                .take(8)
                .map(str::to_owned)
                .collect::<Vec<_>>()
        });
        assert!(
            calm.elapsed() < Duration::from_secs(180),
            "{problem}\n{:#?}",
            complaints.collect::<Vec<_>>()
        );
        sleep(OUTAGE / 2).await;
    }
    world.settle().await;
    assert_eq!(verdict(&world, events as usize).await, Ok(()));
    assert!(
        storm
            .daemons
            .iter()
            .all(|daemon| !daemon.log().contains("panicked"))
    );
    let (calls, deleted) = (world.model.asked().len(), world.slack.state().deleted);
    eprintln!(
        "{events} events in {:.0?}: {calls} model calls, {deleted} copies deleted",
        began.elapsed()
    );
}

/// Listing folds every journal, which fails if a run has a step twice or anything after its ending.
async fn verdict(world: &World, events: usize) -> Result<(), String> {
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
        expected
            .entry(text(&run["thread"]))
            .or_default()
            .push(format!("{}-0-0", text(&run["id"])));
    }
    let ended: usize = expected.values().map(Vec::len).sum();
    if (runs.len(), ended) != (events, events) {
        return Err(format!(
            "{events} events made {} runs, of which {ended} ended. {}",
            runs.len(),
            listed.stderr
        ));
    }
    for post in &world.slack.state().posts {
        let thread = format!("docs/slack/{}/{}", slack::CHANNEL, text(&post["thread_ts"]));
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
    let (dead, letters) = (
        runs.iter().filter(|run| run["status"] == "dead").count(),
        world.cli(&["dlq", "list", "--json"]).await,
    );
    match letters.stdout.lines().count() {
        letters if letters == dead && dead > 0 => Ok(()),
        letters => Err(format!(
            "{dead} runs are dead, and there are {letters} letters"
        )),
    }
}
