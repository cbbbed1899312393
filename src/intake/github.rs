//! `/hooks/github`: decides which agents a comment is for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::Utc;
use secrecy::SecretString;

use super::missed::Window;
use super::webhook::{self, Refusal};
use crate::activity::Activity;
use crate::config::{Agent, Config};
use crate::event::{CommentKind, GithubComment, Origin, RepoName, Repository, Request, Timestamp};
use crate::fault::Fault;
use crate::id::{EventId, ThreadId};
use crate::services::Services;
use crate::services::github::{self, Comment, Event};
use crate::store::{self, Store};

/// GitHub sends nothing larger.
const LARGEST_BODY: usize = 25 << 20;

pub struct Hook {
    config: Arc<Config>,
    store: Store,
    activity: Arc<Activity>,
    client: Arc<github::Client>,
    secret: SecretString,
    /// A search found what no webhook brought, and no webhook has come since.
    pub is_unheard: AtomicBool,
}

impl Hook {
    pub fn new(
        config: &Arc<Config>,
        store: &Store,
        services: &Services,
        activity: &Arc<Activity>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(secret) = config.settings.github.as_ref().and_then(|github| github.webhook_secret.as_ref())
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            config: config.clone(),
            store: store.clone(),
            activity: activity.clone(),
            client: services.github()?.clone(),
            secret: secret.read()?,
            is_unheard: AtomicBool::new(false),
        }))
    }

    /// Lets our own comments be dropped here. If it fails, the worker asks again and drops them there.
    pub async fn learn_login(self: Arc<Self>) {
        if let Err(fault) = self.client.login().await {
            tracing::warn!("{fault}");
        }
    }

    pub async fn receive(&self, request: axum::extract::Request) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        let body =
            github::verify(&self.secret, &head.headers, webhook::read_body(body, LARGEST_BODY).await?)?;
        self.is_unheard.store(false, Ordering::Relaxed);
        let event = head.headers.get("X-GitHub-Event").and_then(|event| event.to_str().ok());
        let event =
            event.ok_or_else(|| Refusal::Malformed("the header X-GitHub-Event is missing".to_owned()))?;
        let event = Event::parse(event, &body).map_err(Refusal::Malformed)?;
        webhook::in_time(self.act_on(event, self.config.agents.values().collect())).await.map(drop)
    }

    /// Takes what never arrived from `repo`. `read_to` follows along, so that a long search can be resumed.
    pub async fn recover(
        &self,
        agent: &Agent,
        repo: &RepoName,
        window: &Window,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let (client, repository) = (&self.client, Repository { name: repo.clone(), installation: None });
        let take = async |event| {
            let is_new = self.act_on(event, vec![agent]).await?;
            self.is_unheard.fetch_or(is_new && window.was_listening, Ordering::Relaxed);
            Ok::<_, store::Error>(())
        };
        if let Some(log) = client.delivery_log(&repository).await? {
            match client.failed_deliveries(&log, window.from, window.restored_at).await {
                Err(Fault::Permanent { .. }) => {}
                failed => {
                    for failed in failed? {
                        let event = client.failed_event(&log, &failed).await?;
                        // An App has one log for all its repositories, and each has a bookmark of its own.
                        if event.repo().is_some_and(|from| from.is(repo)) {
                            take(event).await?;
                        }
                        *read_to = failed.at;
                    }
                    return Ok(());
                }
            }
        }
        let has_command =
            |body: &str| agent.on.github.iter().any(|on| github::task(body, &on.command).is_some());
        for event in client.comments_since(&repository, window.from, has_command).await? {
            take(event).await?;
        }
        Ok(())
    }

    /// True if that made a new request.
    async fn act_on(&self, event: Event, agents: Vec<&Agent>) -> Result<bool, store::Error> {
        let (comment, head) = match event {
            Event::Comment(comment) => (comment, None),
            Event::Push { head, by } => (by, Some(head)),
            Event::Fate { repo, number, fate } => {
                return self.store.update_fate(&repo, number, fate).await.map(|()| false);
            }
            Event::Other => return Ok(false),
        };
        if github::is_marked(&comment.body) {
            return Ok(false);
        }
        let is_human = !comment.by_bot && !self.client.is_us(&comment.author);
        let requests: Vec<_> = agents
            .iter()
            .filter(|_| is_human)
            .filter_map(|agent| request_for(agent, &comment, head.as_deref()))
            .collect();
        if requests.is_empty() {
            let mut watched =
                self.config.agents.values().flat_map(|agent| &agent.on.github).flat_map(|on| &on.repos);
            let reason = match () {
                () if !watched.any(|repo| repo.is(&comment.repo.name)) => "no agent watches this repository",
                () if !is_human => "it is from a bot, or from the account that replies are posted from",
                () if head.is_some() => "it is a push, and no trigger has `on_push`",
                () => "no line of it starts with a trigger's command",
            };
            self.activity.pass_over("github", &comment.repo.name.to_string(), None, reason);
        }
        let mut is_new = false;
        for request in &requests {
            is_new |= webhook::submit(&self.store, request).await?;
        }
        Ok(is_new)
    }
}

/// `pushed` is the new head, if this is a push.
fn request_for(agent: &Agent, comment: &Comment, pushed: Option<&str>) -> Option<Request> {
    let (Comment { repo, repo_id, number, id, .. }, now) = (comment, Utc::now());
    let mut watching =
        agent.on.github.iter().filter(|trigger| trigger.repos.iter().any(|name| name.is(&repo.name)));
    let (trigger, text, kind) = watching.find_map(|trigger| match (pushed, &trigger.on_push) {
        (Some(head), Some(on_push)) => Some((
            trigger,
            on_push.task.clone(),
            CommentKind::Push { head: head.to_owned(), settled_at: now + on_push.settle },
        )),
        (Some(_), None) => None,
        (None, _) => Some((trigger, github::task(&comment.body, &trigger.command)?, comment.kind.clone())),
    })?;
    // Each kind of comment has its own series of IDs.
    let (series, key) = match &kind {
        CommentKind::Conversation => ("comment", id.to_string()),
        CommentKind::Line { .. } => ("line-comment", id.to_string()),
        CommentKind::Review => ("review", id.to_string()),
        CommentKind::Push { head, .. } => ("push", format!("{number}/{head}")),
    };
    Some(Request {
        event: EventId::new("github", series, format_args!("{repo_id}/{key}")),
        thread: ThreadId::new(&agent.name, "github", format_args!("{}/{number}", repo.name)),
        received_at: now,
        origin: Origin::Github(GithubComment {
            repo: repo.clone(),
            number: *number,
            on_pull_request: comment.on_pull_request,
            id: *id,
            kind,
            author: comment.author.clone(),
            permission: trigger.permission,
        }),
        text: if text.is_empty() { "(The comment has only the command.)".to_owned() } else { text },
        context: Some(comment.context.clone()),
        intent: trigger.intent.clone().filter(|_| pushed.is_none()),
        is_dry: agent.is_shadow,
    })
}
