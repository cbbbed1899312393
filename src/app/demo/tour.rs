//! The demo's scenes. Each starts a run as a user or a schedule would, and prints what comes of it.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt};
use ratchetd_core::id::RunId;
use ratchetd_core::run::{OpenQuestion, Run, Status, Subject};
use ratchetd_core::text::count;

use super::fixtures::{
    self, DOCS_DISCUSSION, DOCS_REQUEST, DOCS_THREAD, GOAL, PULL_REQUEST_COMMENT, REVIEW_COMMENT,
    REVIEW_SUMMARY,
};
use super::stand_ins::{
    APPROVER, DOCS_CHANNEL, NEW_PULL_REQUEST, PULL_REQUEST, PULL_REQUEST_NUMBER, REQUESTER,
    REVIEWED_LINE, SLACK_SECRET, StandIns, TEAM_CHANNEL, name_of,
};
use super::{proven_finding, webhooks};
use crate::app::terminal::Terminal;
use crate::runtime::ops::{WatchedRun, trace};
use crate::store::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Tour<'a> {
    pub daemon_url: String,
    pub store: &'a Store,
    /// The folder that holds the stand-in GitHub's repositories.
    pub remotes: PathBuf,
    pub stand_ins: Arc<StandIns>,
    pub terminal: Terminal,
}

impl Tour<'_> {
    pub async fn show(&self) -> anyhow::Result<()> {
        self.show_slack_message().await?;
        self.show_pull_request_comment().await?;
        self.show_briefing().await?;
        self.show_goal().await?;
        self.show_review().await?;
        self.show_proven_finding().await?;
        let runs = self.store.inbox().newest_first().await?.count().await;
        self.terminal
            .print(format!("\nAll this made {}.", count(runs, "run")));
        self.terminal
            .print("To run it for your team, start with `ratchetd init`.");
        Ok(())
    }

    async fn show_slack_message(&self) -> anyhow::Result<()> {
        self.terminal
            .print("\n== 1. A signed message in the middle of a thread in #docs-plz");
        for (user, words) in DOCS_DISCUSSION
            .into_iter()
            .chain([(REQUESTER, DOCS_REQUEST)])
        {
            self.terminal.print(format!("{}: {words}", name_of(user)));
        }
        let ts = "1700000000.000100";
        for delivery in ["delivered", "delivered again, as Slack does"] {
            let status = webhooks::slack_message(
                &self.daemon_url,
                SLACK_SECRET,
                Some(DOCS_THREAD),
                ts,
                DOCS_REQUEST,
            )
            .await?;
            self.terminal.print(format!("{delivery}: {status}"));
        }
        self.follow("docs", DOCS_REQUEST, DOCS_CHANNEL).await
    }

    async fn show_pull_request_comment(&self) -> anyhow::Result<()> {
        self.terminal.print(format!(
            "\n== 2. A signed comment on a pull request: {PULL_REQUEST_COMMENT:?}"
        ));
        let status =
            webhooks::github_comment(&self.daemon_url, PULL_REQUEST_NUMBER, PULL_REQUEST_COMMENT)
                .await?;
        self.terminal.print(format!("delivered: {status}"));
        self.follow("pr-helper", "", PULL_REQUEST).await
    }

    async fn show_briefing(&self) -> anyhow::Result<()> {
        self.terminal.print("\n== 3. A cron tick, for the morning briefing: from an .ics file and the GitHub stand-in");
        self.follow("briefing", "", TEAM_CHANNEL).await
    }

    async fn show_goal(&self) -> anyhow::Result<()> {
        let goal = format!("/goal {GOAL}");
        self.terminal.print(format!(
            "\n== 4. A goal in #docs-plz, whose criteria are agreed first: \"@ratchetd {goal}\""
        ));
        let ts = "1700000000.000200";
        let mention = format!("<@U0BOT> {goal}");
        webhooks::slack_message(&self.daemon_url, SLACK_SECRET, None, ts, &mention).await?;
        self.follow("docs", &goal, DOCS_CHANNEL).await
    }

    async fn show_review(&self) -> anyhow::Result<()> {
        let pull = self.stand_ins.opened_pull();
        // A real model may have answered the first message without a change.
        if pull.is_null() {
            return Ok(());
        }
        self.terminal.print(format!(
            "\n== 5. A review of the first scene's pull request, with no command: {REVIEW_COMMENT:?}"
        ));
        let status = webhooks::github_review(&self.daemon_url, &pull).await?;
        self.terminal.print(format!("delivered: {status}"));
        self.follow("docs", REVIEW_SUMMARY, REVIEWED_LINE).await
    }

    async fn show_proven_finding(&self) -> anyhow::Result<()> {
        let widget = self.remotes.join("acme/widget.git");
        let head = fixtures::git(&widget, &["rev-parse", proven_finding::BRANCH]).await?;
        let reviewed_head = &self.stand_ins.reviewed_head;
        reviewed_head.get_or_init(|| head.trim().to_owned());
        let comment = format!("/review {}", proven_finding::TASK);
        self.terminal.print(format!(
            "\n== 6. A pull request whose tests pass, and a reviewer that must prove its claims: {comment:?}"
        ));
        let status =
            webhooks::github_comment(&self.daemon_url, proven_finding::NUMBER, &comment).await?;
        self.terminal.print(format!("delivered: {status}"));
        self.follow("reviewer", "", proven_finding::PLACE).await
    }

    /// Shows `agent`'s run for `text` as it goes, and then what the stand-in received at `place`.
    async fn follow(&self, agent: &str, text: &str, place: &str) -> anyhow::Result<()> {
        let terminal = &self.terminal;
        let id = self.wait_for_request(agent, text).await?;
        let mut watched = WatchedRun::find(self.store, id.as_str()).await?;
        tokio::select! {
            followed = watched.follow(self.store, &terminal.redactor, |line| terminal.print(line)) => followed?,
            Err(error) = self.approve_all() => return Err(error),
        }
        self.show_published(&watched.run).await?;
        if !watched.messages.is_empty() {
            let reply = self.stand_ins.take_post(place).await?;
            self.print_block(&format!("reply in {place}:"), &reply);
        }
        ensure!(
            watched.run.status() != Status::Dead,
            "the {agent} run could not finish; the cause and the fix are above"
        );
        Ok(())
    }

    async fn wait_for_request(&self, agent: &str, text: &str) -> anyhow::Result<RunId> {
        loop {
            let newest_first = self.store.inbox().newest_first().await?;
            let requests: Vec<_> = newest_first.try_collect().await?;
            for stored in requests {
                let request = stored.value;
                if request.agent() == agent && request.text.contains(text) {
                    return Ok(request.run_id());
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Shows the commit that `run` pushed and the pull request that it opened, if there are any.
    async fn show_published(&self, run: &Run) -> anyhow::Result<()> {
        let (Some(pull), Some(push)) = (&run.publishing.proposed, &run.publishing.pushed) else {
            return Ok(());
        };
        let remote = self.remotes.join(format!("{}.git", pull.repo));
        let arguments = ["show", "--format=%s", "--unified=0", &push.branch];
        let commit = fixtures::git(&remote, &arguments).await?;
        let heading = format!("the commit on {} of {}:", push.branch, pull.repo);
        self.print_block(&heading, &commit);
        if run.pinned_pull().is_none() {
            let description = self.stand_ins.take_post(NEW_PULL_REQUEST).await?;
            self.print_block("the pull request:", &description);
        }
        Ok(())
    }

    /// Answers questions as people would: the requester accepts a goal's criteria, and the approver allows publishing.
    async fn approve_all(&self) -> anyhow::Result<Infallible> {
        loop {
            for OpenQuestion { question, .. } in self.store.questions().list_open().await? {
                let user = if question.subject == Subject::Goal {
                    REQUESTER
                } else {
                    APPROVER
                };
                webhooks::press_approve(&self.daemon_url, user, &question.id).await?;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn print_block(&self, heading: &str, text: &str) {
        self.terminal.print(trace::block(heading, text).join("\n"));
    }
}
