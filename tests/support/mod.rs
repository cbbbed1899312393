//! The [`World`] that each test runs in: a folder, the real binary, a real `nats-server`, real git, and strict fakes
//! of the model, Slack and GitHub. A test can add a real Gitea.
//!
//! A test fails if the daemon does something that the test did not expect. The `teardown` module says how.

pub mod acp;
pub mod admin;
mod cli;
pub mod cluster;
mod daemon;
mod faults;
mod git;
pub mod gitea;
pub mod github;
pub mod history;
pub mod index;
mod interceptor;
pub mod mail;
pub mod model;
pub mod nats;
mod net;
pub mod oversized;
pub mod pager;
mod process;
pub mod recording;
mod settings;
pub mod site;
pub mod slack;
mod teardown;
mod values;
mod violations;
mod wait;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use self::gitea::Gitea;
use self::github::FakeGitHub;
use self::model::FakeModel;
use self::slack::FakeSlack;
use self::teardown::Teardown;
use self::violations::Violations;

// Each binary that includes this module uses a different part of it.
#[allow(unused_imports)]
pub use self::{
    daemon::Daemon,
    faults::Fault,
    git::REMOTE,
    interceptor::Interceptor,
    net::{free_address, http, http_without_redirects, serve, sign},
    process::{Output, Signal, is_running, kill, output},
    settings::{AGENT, GITHUB_AGENT, ON_GITHUB, ON_SLACK, QUEUE_FOLLOW_UPS, RUBRIC, merge},
    values::{text, with},
    wait::{eventually, wait_until},
};

pub struct World {
    pub model: Arc<FakeModel>,
    pub slack: Arc<FakeSlack>,
    pub github: Arc<FakeGitHub>,
    /// A real Gitea, if the test has started one.
    gitea: Option<Arc<Gitea>>,
    /// The content of `ratchetd.toml`.
    pub settings: toml::Table,
    /// The environment variables that the binary gets, beside the test's own.
    pub variables: BTreeMap<&'static str, String>,
    pub daemon: Option<Daemon>,
    /// One server holds all three fakes.
    pub fakes_url: String,
    violations: Violations,
    teardown: Teardown,
    folder: tempfile::TempDir,
}

impl World {
    /// Makes a repository and the agent `docs`, which listens in `#docs-plz` and has no rubric. No daemon is started.
    ///
    /// The settings are the shipped defaults, apart from the addresses and secrets of the fakes.
    pub async fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let violations = Violations::default();
        let model = FakeModel::new(&violations);
        let slack = FakeSlack::new(&violations);
        let github = FakeGitHub::new(&violations, folder.path().join("remotes"));
        let routes = model
            .routes()
            .merge(slack.routes())
            .merge(github.interceptor.wrap(github.routes()))
            .layer(axum::extract::DefaultBodyLimit::disable());
        let fakes_url = format!("http://{}", serve(routes).await);
        // These addresses answer 404, so that no test reaches a real registry.
        let registries = ["PIP_INDEX_URL", "npm_config_registry", "GOPROXY"]
            .map(|name| (name, format!("{fakes_url}/no-{name}")));

        let mut world = Self {
            model,
            slack,
            github,
            gitea: None,
            settings: toml::Table::new(),
            variables: registries.into(),
            daemon: None,
            fakes_url,
            violations,
            teardown: Teardown::default(),
            folder,
        };
        world.point_at_fakes();
        world.commit_files(&[
            (
                "README.md",
                "# Widget\n\nSee [the guide](docs/instal.md).\n",
            ),
            ("docs/install.md", "# Install\n\none\ntwo\nthree\n"),
        ]);
        world.agent(&format!("{AGENT}{ON_SLACK}"));
        world.write("agents/docs/prompt.md", "You keep the docs.");
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
}
