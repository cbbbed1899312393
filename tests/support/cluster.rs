//! Three `nats-server` nodes that a test can kill, freeze and cut off.

use std::path::{Path, PathBuf};

use tokio::process::{Child, Command};

use super::{World, eventually, nats};

pub struct Node {
    pub process: Child,
    pub port: u16,
    /// Lets a firewall tell this node's packets from the others'.
    pub group: Option<u32>,
    binary: PathBuf,
    folder: PathBuf,
}

/// Starts them, and points `world` at them. They run as the groups from `first_group` up, if it is given.
pub async fn start_for(world: &mut World, first_group: Option<u32>) -> Vec<Node> {
    let binary = nats::binary().await;
    let ports = [(); 6].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let ports = ports.map(|listener| listener.local_addr().unwrap().port());
    let urls =
        |ports: &[u16]| ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect::<Vec<_>>();
    let node = |index: usize| {
        let config = format!(
            "server_name: node{index}\nlisten: 127.0.0.1:{}\nlog_file: log\n\
             jetstream {{ store_dir: '.', sync_interval: always }}\n\
             cluster {{ name: test, listen: 127.0.0.1:{}, routes: {:?} }}",
            ports[index],
            ports[3 + index],
            urls(&ports[3..])
        );
        world.write(&format!("node{index}/server.conf"), config);
        let (folder, group) =
            (world.path(&format!("node{index}")), first_group.map(|first| first + index as u32));
        Node {
            process: spawn(&binary, &folder, group),
            port: ports[index],
            group,
            binary: binary.clone(),
            folder,
        }
    };
    let nodes = (0..3).map(node).collect();
    world.configure(&format!("nats = {{ url = '{}', replicas = 3 }}", urls(&ports[..3]).join(",")));
    eventually("the cluster", async || (world.cli(&["status"]).await.code == Some(0)).then_some(())).await;
    nodes
}

fn spawn(binary: &Path, folder: &Path, group: Option<u32>) -> Child {
    let mut command = Command::new(binary);
    if let Some(group) = group {
        command.gid(group);
    }
    command.args(["--config", "server.conf"]).current_dir(folder).kill_on_drop(true).spawn().unwrap()
}

impl Node {
    pub fn start_again(&mut self) {
        self.process = spawn(&self.binary, &self.folder, self.group);
    }
}
