//! `/hooks/slack`: decides which agents a message is for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use chrono::Utc;
use secrecy::SecretString;
use tokio::sync::watch;

use super::missed::Window;
use super::webhook::{self, Refusal};
use crate::activity::Activity;
use crate::config::{Agent, Config, SlackTrigger};
use crate::event::{Origin, Request, SlackAuthor, SlackMessage, SlackRule};
use crate::fault::Fault;
use crate::id::{EventId, ThreadId};
use crate::services::Services;
use crate::services::slack::{self, Delivery, Identity, Message};
use crate::store::{self, Store};

const LARGEST_BODY: usize = 4 << 20;
/// How long an event that comes just after starting waits for the workspace to be known.
const STARTING: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub struct Hook {
    config: Arc<Config>,
    store: Store,
    activity: Arc<Activity>,
    client: Arc<slack::Client>,
    secret: SecretString,
    known: watch::Sender<Known>,
    /// A search found what no webhook brought, and no webhook has come since.
    pub is_unheard: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Live,
    /// From the channel's history.
    Late,
}

struct Known {
    workspace: Option<Arc<Workspace>>,
    problems: Vec<String>,
}

/// What has to be learnt from Slack before a message can be matched.
struct Workspace {
    us: Identity,
    /// IDs, by each channel as the configuration writes it.
    channels: HashMap<String, String>,
    /// While a channel is missing: those that are known not to be it.
    others: Option<HashSet<String>>,
}

impl Workspace {
    /// Whether `channel` could be one that is configured and not yet found, such as one just joined.
    fn may_be_missing(&self, channel: &String) -> bool {
        let is_known = |others: &HashSet<String>| {
            others.contains(channel) || self.channels.values().any(|id| id == channel)
        };
        !channel.starts_with('D') && self.others.as_ref().is_some_and(|others| !is_known(others))
    }
}

impl Hook {
    pub fn new(
        config: &Arc<Config>,
        store: &Store,
        services: &Services,
        activity: &Arc<Activity>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(settings) = &config.settings.slack else { return Ok(None) };
        Ok(Some(Self {
            config: config.clone(),
            store: store.clone(),
            activity: activity.clone(),
            client: services.slack()?.clone(),
            secret: settings.signing_secret.read()?,
            is_unheard: AtomicBool::new(false),
            known: watch::Sender::new(Known {
                workspace: None,
                problems: vec!["Slack has not answered yet".to_owned()],
            }),
        }))
    }

    pub fn problems(&self) -> Vec<String> {
        self.known.borrow().problems.clone()
    }

    /// Keeps asking until every channel is found. The others are served meanwhile.
    pub async fn learn_workspace(self: Arc<Self>) {
        let mut delay = Duration::from_millis(500);
        loop {
            let (workspace, faults) = match self.look_up().await {
                Ok((workspace, missing)) => (Some(Arc::new(workspace)), missing),
                Err(fault) => (self.known.borrow().workspace.clone(), vec![fault]),
            };
            let problems: Vec<String> = faults.iter().map(ToString::to_string).collect();
            for problem in problems.iter().filter(|problem| !self.known.borrow().problems.contains(problem)) {
                tracing::error!("{problem}");
            }
            self.known.send_replace(Known { workspace, problems });
            match faults.first() {
                None => return,
                Some(Fault::Throttled { wait, .. }) => tokio::time::sleep(delay.max(*wait)).await,
                Some(Fault::Passing { .. } | Fault::Permanent { .. }) => tokio::time::sleep(delay).await,
            }
            delay = (delay * 2).min(LONGEST_RETRY);
        }
    }

    async fn look_up(&self) -> Result<(Workspace, Vec<Fault>), Fault> {
        let us = self.client.identity().await?.clone();
        // A channel keeps its ID through a rename, so one that was found is never looked up again.
        let mut channels =
            self.known.borrow().workspace.as_ref().map(|known| known.channels.clone()).unwrap_or_default();
        let mut missing = Vec::new();
        for SlackTrigger { channel, .. } in self.config.agents.values().flat_map(|agent| &agent.on.slack) {
            if !channels.contains_key(channel) {
                match self.client.channel_id(channel).await {
                    Ok(id) => drop(channels.insert(channel.clone(), id)),
                    Err(fault @ Fault::Permanent { .. }) => missing.push(fault),
                    Err(fault) => return Err(fault),
                }
            }
        }
        let others = match missing.is_empty() {
            true => None,
            false => Some(self.client.channels().await.unwrap_or_default().values().cloned().collect()),
        };
        Ok((Workspace { us, channels, others }, missing))
    }

    pub async fn receive(&self, request: axum::extract::Request) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = slack::verify(
            &self.secret,
            &head.headers,
            webhook::read_body(body, LARGEST_BODY).await?,
            Utc::now(),
        )?;
        self.is_unheard.store(false, Ordering::Relaxed);
        let message = match Delivery::parse(&body).map_err(Refusal::Malformed)? {
            Delivery::Challenge(challenge) => {
                return Ok(axum::Json(serde_json::json!({ "challenge": challenge })).into_response());
            }
            Delivery::Other => return Ok(().into_response()),
            Delivery::Message(message) => message,
        };
        let workspace = self.workspace().await?;
        if workspace.may_be_missing(&message.channel) {
            return Err(Refusal::Unavailable("a configured channel has not been found yet".to_owned()));
        }
        if !workspace.channels.values().any(|id| *id == message.channel) {
            self.activity.pass_over("slack", &message.channel, None, "no agent listens in this channel");
        }
        for agent in self.config.agents.values() {
            webhook::in_time(self.offer(agent, &message, &workspace, Arrival::Live)).await?;
        }
        Ok(().into_response())
    }

    /// Takes what never arrived from `channel`, as the configuration writes it.
    pub async fn recover(&self, agent: &Agent, channel: &str, window: &Window) -> Result<(), Fault> {
        let workspace = self.workspace().await.map_err(|refusal| Fault::passing(refusal.to_string()))?;
        let id =
            workspace.channels.get(channel).ok_or_else(|| Fault::passing("it has not been found yet"))?;
        for message in self.client.messages_since(id, window.from, window.horizon).await? {
            let is_new = self.offer(agent, &message, &workspace, Arrival::Late).await?;
            self.is_unheard.fetch_or(is_new && window.was_listening, Ordering::Relaxed);
        }
        Ok(())
    }

    async fn workspace(&self) -> Result<Arc<Workspace>, Refusal> {
        let mut known = self.known.subscribe();
        let learnt = tokio::time::timeout(STARTING, known.wait_for(|known| known.workspace.is_some())).await;
        let workspace = learnt.ok().and_then(|known| known.ok()?.workspace.clone());
        workspace.ok_or_else(|| Refusal::Unavailable("Slack has not yet said who this app is".to_owned()))
    }

    /// Stores a request if one of the agent's triggers wants the message, or if it continues one of its threads.
    /// True if the request is new.
    async fn offer(
        &self,
        agent: &Agent,
        message: &Message,
        workspace: &Workspace,
        arrival: Arrival,
    ) -> Result<bool, store::Error> {
        let (Message { channel, ts, .. }, Workspace { us, channels, .. }) = (message, workspace);
        let listens = |trigger: &&SlackTrigger| channels.get(&trigger.channel) == Some(channel);
        let mut triggers: Vec<_> = agent.on.slack.iter().filter(listens).collect();
        let is_ours = message.user.as_ref() == Some(&us.user) || (us.bot.is_some() && message.bot == us.bot);
        let Some(place) = triggers.first().map(|trigger| &trigger.channel).filter(|_| !is_ours) else {
            return Ok(false);
        };
        let pass_over = |reason| {
            if arrival == Arrival::Live {
                self.activity.pass_over("slack", place, Some(&agent.name), reason);
            }
            Ok(false)
        };
        triggers.retain(|trigger| admits_author(trigger, message, us));
        if triggers.is_empty() {
            return pass_over("its author is not among the trigger's `users` or `bots`");
        }
        let thread_ts = message.parent.as_ref().unwrap_or(ts);
        let thread = ThreadId::new(&agent.name, "slack", format_args!("{channel}/{thread_ts}"));
        let text = slack::plain_text(&message.text, &us.user);
        let is_mention = message.is_mention || slack::mentions(&message.text, &us.user);
        let wants = |trigger: &SlackTrigger| {
            (is_mention || !trigger.mention) && has_keyword(&trigger.keywords, &text)
        };
        let mut matching: Vec<&SlackTrigger> =
            triggers.iter().copied().filter(|trigger| wants(trigger)).collect();
        if matching.is_empty()
            && message.parent.is_some()
            && self.has_thread(&thread).await?
            && (arrival == Arrival::Live || self.joined_before(&thread, ts).await?)
        {
            matching = triggers;
        }
        let Some(trigger) = matching.first() else {
            return pass_over("it lacks the mention or the keyword that the trigger asks for");
        };
        let text = match text.as_str() {
            "" if is_mention || !message.files.is_empty() => "(The message has no text.)".to_owned(),
            "" => return pass_over("it has no text"),
            _ => text,
        };
        let origin = SlackMessage {
            channel: channel.clone(),
            ts: ts.clone(),
            thread_ts: thread_ts.clone(),
            author: author(&matching, message, us),
            files: message.files.clone(),
        };
        let request = Request {
            // Not `event_id`, which differs between a message, its mention and its edits.
            event: EventId::new("slack", "message", format_args!("{channel}/{ts}")),
            thread,
            received_at: Utc::now(),
            origin: Origin::Slack(origin),
            text,
            context: None,
            intent: trigger.intent.clone(),
            is_dry: agent.is_shadow,
        };
        webhook::submit(&self.store, &request).await
    }

    /// What people said among themselves before they called the agent in is no request.
    async fn joined_before(&self, thread: &ThreadId, ts: &str) -> Result<bool, store::Error> {
        let first = self.store.next_request(&thread.key(), 0).await?.map(|first| first.value.origin);
        Ok(matches!(first, Some(Origin::Slack(first)) if first.ts.as_str() < ts))
    }

    /// A thread whose requests were all refused or ignored is not the agent's.
    async fn has_thread(&self, thread: &ThreadId) -> Result<bool, store::Error> {
        let (key, store) = (thread.key(), &self.store);
        let (newest, record) = tokio::try_join!(store.newest_request(&key), store.last_record(&key))?;
        let head = record.map(|record| record.value.head).unwrap_or_default();
        Ok(newest > head.cursor || head.current.is_some() || head.previous.is_some())
    }
}

/// Whether the author can be a requester, as far as is known without asking Slack.
fn admits_author(trigger: &SlackTrigger, message: &Message, us: &Identity) -> bool {
    const SLACKBOT: &str = "USLACKBOT";
    match (&message.bot, &message.user) {
        (_, Some(user)) if *user == us.user || user == SLACKBOT => false,
        (Some(bot), _) => trigger.bots.contains(bot) && Some(bot) != us.bot.as_ref(),
        (None, Some(user)) => {
            trigger.users.is_empty() || trigger.users.contains(user) || !trigger.groups.is_empty()
        }
        (None, None) => false,
    }
}

fn author(triggers: &[&SlackTrigger], message: &Message, us: &Identity) -> Option<SlackAuthor> {
    let user = message.user.clone().filter(|_| message.bot.is_none())?;
    let rule = |trigger: &&SlackTrigger| SlackRule {
        allow_guests: trigger.allow_guests,
        allow_external: trigger.allow_external,
        groups: if trigger.users.contains(&user) { Vec::new() } else { trigger.groups.clone() },
    };
    let team = &message.author_team;
    let foreign = team.is_some() && *team != message.our_team && *team != us.team;
    Some(SlackAuthor { foreign, rules: triggers.iter().map(rule).collect(), user })
}

/// Any one of them, in any letter case. With none listed, every text will do.
fn has_keyword(keywords: &[String], text: &str) -> bool {
    let text = text.to_lowercase();
    keywords.is_empty() || keywords.iter().any(|keyword| text.contains(&keyword.trim().to_lowercase()))
}
