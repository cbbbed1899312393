//! A real Gitea for one test, and the ways in which the test takes the daemon's comments from it.
//!
//! A test that uses it is marked `#[ignore = "needs Gitea: …"]`, and starts with [`World::use_gitea`]. The daemon
//! reaches the server through a proxy, under a sub-path, and gets the server's own webhooks through a relay.

mod accounts;
mod pages;
mod people;
mod proxy;
mod server;
mod webhooks;

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use tokio::net::TcpListener;

use self::proxy::Proxy;
use self::server::Server;
use self::webhooks::Relay;
use super::{Interceptor, ON_SLACK, World, eventually, text};

/// The daemon's account. It can write to `acme/docs`, and administers nothing.
pub const BOT: &str = "docs-bot";
/// The owner of the organisation `acme`, who does not administer the site.
pub const OWNER: &str = "owner";
/// Someone who can write to every repository of `acme`, through the team `writers`.
pub const WRITER: &str = "writer";
/// A collaborator who can only read `acme/docs`.
pub const READER: &str = "reader";
/// Someone who has an account, and no part in `acme`. Its repositories are public, so they can comment.
pub const OUTSIDER: &str = "outsider";
/// The site's administrator.
pub const ADMIN: &str = "site-admin";

pub const SECRET: &str = "gitea-webhook-secret";
/// The scopes of the daemon's token.
pub const SCOPES: [&str; 4] = [
    "write:repository",
    "write:issue",
    "read:user",
    "read:organization",
];
/// An agent that can edit `acme/docs` on Gitea. It sets `progress_after` for the reason that `AGENT` does.
pub const GITEA_AGENT: &str = "model = 'main'
progress_after = '1h'
repo = { gitea = 'acme/docs' }
tools = ['read_file', 'list_files', 'search', 'write_file', 'run_cmd', 'pr_diff', 'ci_logs']
";
pub const ON_GITEA: &str = "[[on.gitea]]\nrepos = ['acme/docs']\n";

pub struct Gitea {
    /// The site as the daemon knows it, with no slash at its end.
    pub url: String,
    /// It sees the daemon's requests, and not those that the test makes as a person.
    pub interceptor: Interceptor,
    pub webhooks: Arc<Relay>,
    proxy: Arc<Proxy>,
    server: Server,
}

impl World {
    /// Starts a Gitea whose `acme/docs` is made from `repo`, and has the agent work on that, with these extra settings.
    pub async fn use_gitea(&mut self, settings: &str) -> Arc<Gitea> {
        let gitea = Arc::new(Gitea::start().await);
        gitea.create_accounts().await;
        gitea.create_repository("docs", &self.path("repo")).await;
        let token = gitea.token(BOT, &SCOPES).await;
        self.configure(&format!(
            "gitea = {{ url = '{}', token = '{token}', webhook_secret = '{SECRET}' }}",
            gitea.url
        ));
        self.agent(&format!("{GITEA_AGENT}{settings}\n{ON_SLACK}{ON_GITEA}"));
        self.gitea = Some(gitea.clone());
        gitea
    }
}

impl Gitea {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let url = format!("http://{address}{}", proxy::SUB_PATH);
        let server = Server::start(&url).await;
        let proxy = Proxy::new(&server.url);
        let interceptor = Interceptor::default();
        let routes = interceptor.wrap(proxy.routes());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self {
            url,
            interceptor,
            webhooks: Relay::start().await,
            proxy,
            server,
        }
    }

    /// The server's own bare copy of `acme/docs`, to read with `World::git`. A write would bypass the server.
    pub fn remote(&self) -> String {
        let folder = self.server.repositories().join("acme/docs.git");
        folder.display().to_string()
    }

    /// The daemon's comments and reviews that the test has not taken. Any that are left at the end fail the test.
    pub fn untaken(&self) -> Vec<Value> {
        self.proxy.untaken().iter().cloned().collect()
    }

    /// Takes the next comment or review, and returns the path that it was posted to and its body.
    ///
    /// The path is such as `repos/acme/docs/issues/1/comments`.
    pub async fn next_comment(&self) -> (String, String) {
        let comment = eventually("a comment", async || self.proxy.untaken().pop_front()).await;
        (text(&comment["path"]), text(&comment["body"]))
    }

    fn scratch(&self, name: &str) -> PathBuf {
        self.server.folder().join(name)
    }
}
