//! Takes what GitHub sends to `/hooks/github`, and what is found by asking it.

mod requests;
mod search;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use chrono::TimeDelta;
use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::ForgeEventKind;
use ratchetd_core::fault::Fault;
pub(super) use search::places;
use secrecy::SecretString;

use super::{Comment, Event, Failure};
use crate::config::Agent;
use crate::integrations::github;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};
use crate::store::Error;

/// GitHub sends nothing larger.
const LARGEST_BODY: usize = 25 << 20;

pub struct GithubIntake {
    context: IntakeContext,
    client: Arc<github::Client>,
    poll_interval: Option<Duration>,
    /// A search found what no webhook brought, and no webhook has come since.
    is_unheard: AtomicBool,
}

impl Listener for GithubIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        // Lets our own comments be dropped here. If it fails, the worker asks again and drops them there.
        let client = self.client.clone();
        shutdown.spawn_until_stop(async move {
            if let Err(fault) = client.login().await {
                tracing::warn!("{fault}");
            }
        });
        let secret = self
            .context
            .config
            .settings
            .github
            .as_ref()
            .and_then(|github| github.webhook_secret.as_ref());
        let Some(secret) = secret else {
            return Ok(Router::new());
        };
        let (hook, secret) = (self.clone(), secret.read()?);
        Ok(self
            .context
            .route("github", "github", move |request| async move {
                hook.receive(&secret, request).await
            }))
    }

    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        Some(self)
    }
}

impl GithubIntake {
    pub fn new(context: &IntakeContext, poll_interval: Option<Duration>) -> Result<Self, Fault> {
        Ok(Self {
            context: context.clone(),
            client: github::client(&context.services)?.clone(),
            poll_interval,
            is_unheard: AtomicBool::new(false),
        })
    }

    async fn receive(
        &self,
        secret: &SecretString,
        request: axum::extract::Request,
    ) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let body = github::verify(secret, &head.headers, read_body(body, LARGEST_BODY).await?)?;
        self.is_unheard.store(false, Ordering::Relaxed);
        let event = head
            .headers
            .get("X-GitHub-Event")
            .and_then(|event| event.to_str().ok());
        let event = event
            .ok_or_else(|| Refusal::Malformed("the header X-GitHub-Event is missing".to_owned()))?;
        let event = Event::parse(event, &body).map_err(Refusal::Malformed)?;
        in_time(self.act_on(
            event,
            &self.context.config.agents.values().collect::<Vec<_>>(),
        ))
        .await
        .map(drop)
    }

    /// True if that made a new request.
    async fn act_on(&self, event: Event, agents: &[&Agent]) -> Result<bool, Error> {
        match event {
            Event::Comment(comment) => self.take_comment(&comment, None, agents).await,
            Event::Push { head, by } => self.take_comment(&by, Some(&head), agents).await,
            Event::Failure(failure) => self.take_failure(&failure, agents).await,
            Event::PullState { repo, number, fate } => self
                .context
                .store
                .pull_requests()
                .set_state(&repo, number, fate)
                .await
                .map(|()| false),
            Event::Other => Ok(false),
        }
    }

    /// `pushed` is the new head, if this is a push.
    async fn take_comment(
        &self,
        comment: &Comment,
        pushed: Option<&str>,
        agents: &[&Agent],
    ) -> Result<bool, Error> {
        if github::is_marked(&comment.body) {
            return Ok(false);
        }
        let is_human = !comment.by_bot && !self.client.is_us(&comment.author);
        let (mut requests, mut is_order) = (Vec::new(), false);
        for agent in agents.iter().filter(|_| is_human) {
            match requests::for_order(agent, comment) {
                Some((order, message))
                    if self
                        .context
                        .take_order(order.clone(), &message, comment.written_at)
                        .await? =>
                {
                    is_order = true
                }
                // With no thread there is nothing to order about, and still no work to do.
                Some((ThreadCommand::Stop | ThreadCommand::Status, _)) => is_order = true,
                _ => requests.extend(requests::for_comment(agent, comment, pushed)),
            }
        }
        if requests.is_empty() && !is_order {
            let mut triggers = self
                .context
                .config
                .agents
                .values()
                .flat_map(|agent| &agent.on.github);
            let reason = match () {
                () if !triggers.any(|trigger| trigger.watches(&comment.repo.name)) => {
                    "no agent watches this repository"
                }
                () if !is_human => {
                    "it is from a bot, or from the account that replies are posted from"
                }
                () if pushed.is_some() => "it is a push, and no trigger has `on_push`",
                () if matches!(comment.kind, ForgeEventKind::Issue { .. }) => {
                    "no trigger's `on_issue` fits it"
                }
                () => "no line of it starts with a trigger's command",
            };
            self.context
                .activity
                .pass_over("github", &comment.repo.name.to_string(), None, reason);
        }
        let mut is_new = false;
        for request in &requests {
            is_new |= self.context.submit(request).await?;
        }
        Ok(is_new)
    }

    async fn take_failure(&self, failure: &Failure, agents: &[&Agent]) -> Result<bool, Error> {
        let (repo, mut is_new) = (&failure.repo.name, false);
        for agent in agents {
            let triggers = agent
                .on
                .github
                .iter()
                .filter(|trigger| trigger.watches(repo));
            for on in triggers.flat_map(|trigger| &trigger.on_failed_check) {
                for (place, mut request) in requests::for_failure(agent, on, failure) {
                    let tally = ["checks", &agent.name, &failure.repo_id.to_string(), &place];
                    let (store, most) = (&self.context.store, on.runs_per_day);
                    if !store
                        .triggers()
                        .admit(&tally, &failure.commit, most, TimeDelta::days(1))
                        .await?
                    {
                        request.past_limit = Some(format!("`runs_per_day`, which is {most}"));
                    }
                    is_new |= self.context.submit(&request).await?;
                }
            }
        }
        Ok(is_new)
    }
}
