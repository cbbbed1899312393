//! What `init` and `check` make of Gitea, alone and beside GitHub. No server is needed.

use tempfile::TempDir;

use super::init::ratchetd;
use crate::assert_has;
use crate::support::{Output, World, output};

const GITEA: &str = "gitea = { url = 'http://127.0.0.1:1', token = 'gitea-token', poll = '30s' }";

/// A folder for `init` to write in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    async fn run(&self, line: &str) -> Output {
        output(&mut ratchetd(self.0.path(), line)).await
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Fills in the secrets first.
    async fn check(&self) -> Output {
        let filled = self
            .read("ratchetd.env")
            .replace("=\n", "=https://filled.in\n");
        std::fs::write(self.0.path().join("ratchetd.env"), filled).unwrap();
        self.run("check").await
    }
}

#[tokio::test]
async fn init_puts_every_shipped_agent_on_gitea() {
    let folder = Folder::new();
    let agents = ["docs", "pr-helper", "briefing", "loop-audit"];
    let flags = "--gitea https://git.test/forge/ --repo team/site --public-url https://bot.test";
    let done = folder
        .run(&format!("init --agents {} {flags}", agents.join(",")))
        .await;
    assert_has!(
        done.stdout,
        "https://git.test/forge/user/settings/applications",
        "write:repository, write:issue, read:organization and read:user",
        "https://bot.test/hooks/gitea",
        "Pull Request Reviewed"
    );
    assert_has!(
        folder.read("ratchetd.toml"),
        "url = \"https://git.test/forge\""
    );
    assert_has!(
        folder.read("agents/docs/agent.toml"),
        "repo = { gitea = \"team/site\" }"
    );
    assert_has!(
        folder.read("agents/pr-helper/agent.toml"),
        "repos = [\"gitea:team/site\"] # for",
        "[[on.gitea]]\nrepos = [\"team/site\"]"
    );
    assert_has!(
        folder.read("agents/briefing/agent.toml"),
        "gitea_repos = [\"team/site\"]"
    );
    assert_has!(folder.read("agents/briefing/prompt.md"), "`gitea_checks`");
    let mut written = done.stdout + &folder.read("ratchetd.toml") + &folder.read("ratchetd.env");
    for agent in agents {
        for file in folder
            .0
            .path()
            .join("agents")
            .join(agent)
            .read_dir()
            .unwrap()
        {
            written += &std::fs::read_to_string(file.unwrap().path()).unwrap();
        }
    }
    assert!(!written.to_lowercase().contains("github"), "{written}");
    assert_has!(folder.check().await.stdout, "is valid, with 4 agents");
}

#[tokio::test]
async fn init_finds_the_server_in_a_pasted_url() {
    for (flags, site) in [
        ("--repo https://git.test/team/site", "https://git.test"),
        (
            "--repo http://git.test:3000/sub/team/site.git",
            "http://git.test:3000/sub",
        ),
        (
            "--repo https://ann:hunter2@git.test/team/site/src/branch/main?x=1",
            "https://git.test",
        ),
        ("--repo git@git.test:team/site.git", "https://git.test"),
        (
            "--repo ssh://git@ssh.git.test:2222/team/site.git --gitea https://git.test/sub",
            "https://git.test/sub",
        ),
    ] {
        let folder = Folder::new();
        let done = folder
            .run(&format!("init --agents loop-audit {flags}"))
            .await;
        assert_has!(done.stdout, "read:repository, read:issue");
        assert!(!done.stdout.contains("webhook"), "{done:?}");
        assert_has!(
            folder.read("ratchetd.toml"),
            &format!("\nurl = \"{site}\"\n")
        );
        assert_has!(
            folder.read("agents/loop-audit/agent.toml"),
            "{ gitea = \"team/site\" }"
        );
    }
    let folder = Folder::new();
    for (flags, complaint) in [
        ("--gitea git.test", "starts with http"),
        ("--gitea https://git.test/api/v1", "without /api/v1"),
        ("--repo gitea:team/site", "--gitea URL"),
        ("--repo https://git.test/team", "names no repository"),
        (
            "--repo https://gitlab.com/team/site",
            "is not GitHub, Gitea or Forgejo",
        ),
        (
            "--repo https://github.com/team/site --gitea https://git.test",
            "on one forge",
        ),
        (
            "--repo https://a.test/team/site,https://b.test/team/web",
            "serves one Gitea",
        ),
    ] {
        assert_has!(folder.run(&format!("init {flags}")).await.stderr, complaint);
        assert_eq!(folder.0.path().read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn init_adds_to_the_forge_that_is_there_or_adds_the_other() {
    let folder = Folder::new();
    folder
        .run("init --agents docs --repo https://git.test/team/site")
        .await;
    let added = folder.run("init --agents pr-helper --repo team/*").await;
    assert_has!(added.stdout, "/hooks/gitea");
    assert_has!(folder.read("ratchetd.toml"), "GITEA_WEBHOOK_SECRET");
    assert_has!(
        folder.read("agents/pr-helper/agent.toml"),
        "[\"gitea:team/*\"]"
    );
    assert!(!folder.read("ratchetd.toml").contains("[github]"));

    let elsewhere = folder
        .run("init --agents briefing --gitea https://other.test")
        .await;
    assert_has!(elsewhere.stderr, "serves one Gitea");

    let added = folder
        .run("init --agents loop-audit --repo git@github.com:team/site.git")
        .await;
    assert_has!(added.stdout, "GITHUB_TOKEN");
    assert_has!(
        folder.read("agents/loop-audit/agent.toml"),
        "{ github = \"team/site\" }"
    );
    assert_has!(folder.check().await.stdout, "is valid, with 3 agents");
}

#[tokio::test]
async fn a_bare_name_is_on_the_only_forge_that_is_configured() {
    let mut world = World::new().await;
    let agent = |name: &str| format!("model = 'main'\nrepos = ['{name}']\nimprove.repo = '{name}'");
    world.agent(&agent("gitea:acme/docs"));
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "repos: needs a [gitea] table",
        "improve.repo: needs a [gitea] table"
    );

    world.settings.remove("github");
    world.configure(GITEA);
    for name in ["acme/docs", "gitea:acme/docs"] {
        world.agent(&agent(name));
        let checked = world.cli(&["check"]).await;
        assert_eq!(checked.code, Some(0), "{checked:?}");
    }
    world.agent(&agent("github:acme/docs"));
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "repos: needs a [github] table",
        "improve.repo: needs a [github] table"
    );
}

#[tokio::test]
async fn a_key_for_one_forge_takes_no_repository_of_the_other() {
    let mut world = World::new().await;
    world.configure(GITEA);
    for (toml, complaint) in [
        (
            "repo = { github = 'gitea:acme/docs' }",
            "on GitHub, not on Gitea",
        ),
        (
            "gitea_repos = ['github:acme/docs']",
            "on Gitea, not on GitHub",
        ),
        (
            "[[on.github]]\nrepos = ['gitea:acme/*']",
            "list it under [[on.gitea]]",
        ),
        (
            "[[on.gitea]]\nrepos = ['github:acme/*']",
            "list it under [[on.github]]",
        ),
        (
            "repo = { github = 'acme/docs' }\ntools = ['gitea_search']",
            "`gitea_repos`",
        ),
        ("repos = ['acme/docs']", "\"gitea:acme/docs\""),
        ("improve.repo = 'acme/docs'", "could be on either forge"),
        (
            "[repositories.'acme/docs']\nsetup = { command = ['true'], direct_network = true }",
            "could be on either forge",
        ),
        ("approvals.approvers = ['gitea:ann']", "set webhook_secret"),
        ("improve.repo = 'acme/*'", "must be one repository"),
        ("approvals.approvers = ['github:ann.lee']", "and a login"),
    ] {
        world.agent(&format!("model = 'main'\n{toml}"));
        let checked = world.cli(&["check"]).await;
        assert_eq!(checked.code, Some(2), "{toml}: {checked:?}");
        assert_has!(checked.stderr, complaint);
    }
    world.configure("gitea.webhook_secret = 'a-long-secret'");
    world.agent(
        "model = 'main'\nimprove.repo = 'acme/docs'\nrepo = { gitea = 'acme/docs' }\ntools = ['gitea_search']\napprovals.approvers = ['gitea:Ann.Lee']",
    );
    world.rubric("[[criteria]]\nid = 'ci'\ngitea_checks = true");
    let checked = world.cli(&["check"]).await;
    assert_eq!(checked.code, Some(0), "{checked:?}");
}

#[tokio::test]
async fn giteas_webhooks_need_the_search_for_missed_events() {
    let mut world = World::new().await;
    world.configure(GITEA);
    world.configure("gitea.webhook_secret = 'a-long-secret'\nmissed_events.look_back = '0s'");
    assert_has!(world.cli(&["check"]).await.stderr, "look_back above 0s");
}

#[tokio::test]
async fn a_webhook_may_be_named_gitea_until_gitea_is_configured() {
    let mut world = World::new().await;
    world.configure("webhooks.gitea = { secret = 'a-long-secret', header = 'X-Gitea-Signature' }");
    let checked = world.cli(&["check"]).await;
    assert_eq!(checked.code, Some(0), "{checked:?}");
    world.configure(GITEA);
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "webhooks.gitea",
        "rename it"
    );
}

#[tokio::test]
async fn check_names_only_the_limits_of_gitea_that_an_agent_meets() {
    let mut world = World::new().await;
    world.configure(GITEA);
    let agent = |forge: &str| {
        format!(
            "model = 'main'\ntools = ['ci_logs']\n[[on.{forge}]]\nrepos = ['acme/docs']\npermission = 'admin'"
        )
    };
    world.agent(&agent("gitea"));
    let checked = world.cli(&["check"]).await;
    assert_has!(
        checked.stdout,
        "What Gitea cannot do for docs",
        "Add a webhook",
        "admits only owners",
        "Workflow Jobs"
    );
    assert!(!checked.stdout.contains("on_failed_check"), "{checked:?}");

    world.agent(&agent("github"));
    let checked = world.cli(&["check"]).await;
    assert_has!(checked.stdout, "is valid");
    assert!(!checked.stdout.contains("Gitea"), "{checked:?}");
}
