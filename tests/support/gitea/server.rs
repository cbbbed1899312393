//! The `gitea` process, with a SQLite database in a folder of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::ADMIN;
use crate::support::{eventually, free_address, http, output};

/// Every account has this password.
pub(super) const PASSWORD: &str = "test-only-password";
const MAX_STARTS: usize = 3;

/// Dropping it kills the process.
pub(super) struct Server {
    /// The server's own address, behind the proxy.
    pub(super) url: String,
    process: Child,
    folder: TempDir,
}

impl Server {
    /// `public_url` is what the server puts in its links.
    pub(super) async fn start(public_url: &str) -> Self {
        let mut log = String::new();
        // Another test can take the port between our choosing it and the server's binding it.
        for _ in 0..MAX_STARTS {
            let mut server = Self::spawn(public_url).await;
            if server.until_ready(public_url).await {
                return server;
            }
            log = server.log();
        }
        panic!("Gitea ended:\n{log}");
    }

    async fn spawn(public_url: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let address = free_address();
        fs::create_dir_all(home.join("custom/conf")).unwrap();
        let settings = settings(public_url, address.port());
        fs::write(home.join("custom/conf/app.ini"), settings).unwrap();
        run(home, "migrate").await;
        let account = format!("--username {ADMIN} --email {ADMIN}@private.test");
        let password = format!("--password {PASSWORD} --must-change-password=false");
        let create_admin = format!("admin user create --admin {account} {password}");
        run(home, &create_admin).await;

        let log = File::create(home.join("web.log")).unwrap();
        let process = command(home, "web")
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        Self {
            url: format!("http://{address}"),
            process,
            folder,
        }
    }

    /// Returns false if the process ends first.
    async fn until_ready(&mut self, public_url: &str) -> bool {
        let client = http();
        eventually("Gitea to answer", async || {
            if self.process.try_wait().unwrap().is_some() {
                return Some(false);
            }
            // The page names the public URL, which tells this server from another test's on the same port.
            let request = client.get(format!("{}/user/login", self.url));
            let page = request.send().await.ok()?.text().await.ok()?;
            page.contains(public_url).then_some(true)
        })
        .await
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn repositories(&self) -> PathBuf {
        self.folder().join("data/gitea-repositories")
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder().join("web.log")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            eprintln!("Gitea's log:\n{}", self.log());
        }
    }
}

/// Keeps the server off the network, and turns off what costs time and is not under test.
fn settings(public_url: &str, port: u16) -> String {
    format!(
        "[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {public_url}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$50
[service]
REQUIRE_SIGNIN_VIEW = true
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[oauth2]
ENABLED = false
[log]
LEVEL = Warn
"
    )
}

async fn run(home: &Path, arguments: &str) {
    let output = output(&mut command(home, arguments).into()).await;
    assert_eq!(output.code, Some(0), "gitea {arguments}: {output:?}");
}

fn command(home: &Path, arguments: &str) -> Command {
    let mut command = Command::new(binary());
    command
        .args(arguments.split(' '))
        .current_dir(home)
        .stdin(Stdio::null())
        .env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        // Gitea rewrites `~/.ssh/authorized_keys`, so it must never see the developer's home.
        .env("HOME", home)
        .env("GITEA_WORK_DIR", home)
        // CI's containers run everything as root.
        .env("GITEA_I_AM_BEING_UNSAFE_RUNNING_AS_ROOT", "true")
        // Each push starts the binary three times, as hooks, and collecting garbage is much of that time.
        .env("GOGC", "400");
    command
}

fn binary() -> PathBuf {
    let on_path = || {
        let folders = std::env::var_os("PATH")?;
        let mut candidates = std::env::split_paths(&folders).map(|folder| folder.join("gitea"));
        candidates.find(|file| file.is_file())
    };
    let named = std::env::var_os("RATCHETD_GITEA").map(PathBuf::from);
    let binary = named.or_else(on_path).expect(
        "this test needs Gitea; put `gitea` on PATH, or set RATCHETD_GITEA to the program's path",
    );
    fs::canonicalize(&binary)
        .unwrap_or_else(|error| panic!("there is no Gitea at {}: {error}", binary.display()))
}
