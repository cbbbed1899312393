//! Three `nats-server` nodes that a test can kill, freeze and cut off.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::{Child, Command};

use super::{World, eventually, nats};

/// This is several times what forming a cluster and making the streams take.
const FORMING_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_TRIES: usize = 4;

pub struct Node {
    pub process: Child,
    pub port: u16,
    /// The group that it runs as, which lets a firewall tell this node's packets from the others'.
    pub group: Option<u32>,
    binary: PathBuf,
    folder: PathBuf,
}

/// Starts them, and points `world` at them. They run as the groups from `first_group` up, if it is given.
pub async fn start_for(world: &mut World, first_group: Option<u32>) -> Vec<Node> {
    let binary = nats::binary().await;
    // Now and then nats-server 2.10 forms a cluster in which one node never hears another, and which can
    // place no stream. That is decided before any daemon connects, so such a cluster is thrown away.
    let mut outcome = None;
    for _ in 0..MAX_TRIES {
        let mut nodes = start_nodes(world, &binary, first_group).await;
        outcome = tokio::time::timeout(FORMING_TIMEOUT, world.cli(&["status"]))
            .await
            .ok();
        if outcome
            .as_ref()
            .is_some_and(|status| status.code == Some(0))
        {
            return nodes;
        }
        for node in &mut nodes {
            node.process.kill().await.unwrap();
            std::fs::remove_dir_all(&node.folder).unwrap();
        }
    }
    panic!("no cluster formed in {MAX_TRIES} tries; the last status was {outcome:?}");
}

/// Starts the nodes one at a time and with one connection for each route. Both make a bad cluster rarer.
async fn start_nodes(world: &mut World, binary: &Path, first_group: Option<u32>) -> Vec<Node> {
    let ports = [(); 6].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = ports.map(|listener| listener.local_addr().unwrap().port());
    let urls = |ports: &[u16]| {
        ports
            .iter()
            .map(|port| format!("nats://127.0.0.1:{port}"))
            .collect::<Vec<_>>()
    };
    let mut nodes = Vec::new();
    for index in 0..3 {
        let config = format!(
            "server_name: node{index}\nlisten: 127.0.0.1:{}\nlog_file: log\n\
             jetstream {{ store_dir: '.', sync_interval: always }}\n\
             cluster {{ name: test, pool_size: -1, listen: 127.0.0.1:{}, routes: {:?} }}",
            ports[index],
            ports[3 + index],
            urls(&ports[3..])
        );
        world.write(&format!("node{index}/server.conf"), config);
        let folder = world.path(&format!("node{index}"));
        let group = first_group.map(|first| first + index as u32);
        let process = spawn(binary, &folder, group);
        let log = folder.join("log");
        nodes.push(Node {
            process,
            port: ports[index],
            group,
            binary: binary.to_owned(),
            folder,
        });
        let is_listening = |log: &String| log.contains("Listening for route connections");
        eventually("a node to listen", async || {
            std::fs::read_to_string(&log).ok().filter(is_listening)
        })
        .await;
    }
    world.configure(&format!(
        "nats = {{ url = '{}', replicas = 3 }}",
        urls(&ports[..3]).join(",")
    ));
    nodes
}

fn spawn(binary: &Path, folder: &Path, group: Option<u32>) -> Child {
    let mut command = Command::new(binary);
    if let Some(group) = group {
        command.gid(group);
    }
    command
        .args(["--config", "server.conf"])
        .current_dir(folder)
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

impl Node {
    pub fn start_again(&mut self) {
        self.process = spawn(&self.binary, &self.folder, self.group);
    }
}
