//! Takes what Slack sends, to `/hooks/slack` or through a socket.

mod offer;
mod orders;
mod posts;
mod search;
mod socket;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use chrono::Utc;
use ratchetd_core::command::ThreadCommand;
use ratchetd_core::fault::Fault;
use ratchetd_core::trial::Opinion;
pub(super) use search::places;
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::sync::watch;
use workspace::Known;

use super::{Command, Delivery, Message};
use crate::config::{Agent, SlackTrigger};
use crate::integrations::slack;
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};

const LARGEST_BODY: usize = 4 << 20;

pub struct SlackIntake {
    context: IntakeContext,
    client: Arc<slack::Client>,
    known: watch::Sender<Known>,
    /// Whether any agent posts outside a thread.
    has_posts: bool,
    /// A search found what no webhook brought, and no webhook has come since.
    is_unheard: AtomicBool,
}

#[derive(Clone, Copy)]
enum Arrival<'a> {
    Live,
    /// From the channel's history. If the agent's triggers have been edited since it was written, this has those
    /// that listened there at the time.
    Late(Option<&'a [&'a SlackTrigger]>),
}

impl<'a> Arrival<'a> {
    fn is_live(self) -> bool {
        matches!(self, Self::Live)
    }

    fn past_triggers(self) -> Option<&'a [&'a SlackTrigger]> {
        match self {
            Self::Live => None,
            Self::Late(past) => past,
        }
    }
}

impl Listener for SlackIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        let Some(settings) = &self.context.config.settings.slack else {
            return Ok(Router::new());
        };
        shutdown.spawn_until_stop(self.clone().learn_workspace());
        if let Some(opener) = slack::Client::for_sockets(settings)? {
            shutdown.spawn_until_stop(self.clone().keep_socket(opener, settings.ping_interval));
        }
        let Some(secret) = &settings.signing_secret else {
            return Ok(Router::new());
        };
        let (hook, secret) = (self.clone(), secret.read()?);
        Ok(self
            .context
            .route("slack", "slack", move |request| async move {
                hook.receive(&secret, request).await
            }))
    }

    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        Some(self)
    }

    fn problems(&self) -> Vec<String> {
        self.known.borrow().problems.clone()
    }
}

impl SlackIntake {
    pub fn new(context: &IntakeContext) -> Result<Self, Fault> {
        let posts = |agent: &Agent| {
            agent.on.recipients().any(|to| to.slack().is_some())
                || agent.on.slack.iter().any(|on| on.command.is_some())
        };
        Ok(Self {
            context: context.clone(),
            client: slack::client(&context.services)?.clone(),
            known: watch::Sender::default(),
            has_posts: context.config.agents.values().any(posts),
            is_unheard: AtomicBool::new(false),
        })
    }

    async fn receive(
        &self,
        secret: &SecretString,
        request: axum::extract::Request,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = slack::verify(
            secret,
            &head.headers,
            read_body(body, LARGEST_BODY).await?,
            Utc::now(),
        )?;
        let answer = self
            .take(Delivery::parse(&body).map_err(Refusal::Malformed)?)
            .await?;
        Ok(answer.map_or(().into_response(), |answer| Json(answer).into_response()))
    }

    /// Returns what to acknowledge it with.
    async fn take(&self, delivery: Delivery) -> Result<Option<Value>, Refusal> {
        self.is_unheard.store(false, Ordering::Relaxed);
        match delivery {
            Delivery::Challenge(challenge) => Ok(Some(json!({ "challenge": challenge }))),
            Delivery::Message(message) => self.take_message(&message).await.map(|()| None),
            Delivery::Command(command) => self.take_command(&command).await.map(Some),
            Delivery::Press(press) => in_time(self.take_press(&press, &*self.workspace().await?))
                .await
                .map(|()| None),
            Delivery::Thumb(thumb) if thumb.author == self.workspace().await?.us.user => {
                let by = format!("slack:{}", thumb.user);
                let opinion = thumb.is_up.map(|is_good| Opinion {
                    by: by.clone(),
                    is_good,
                    note: String::new(),
                });
                in_time(
                    self.context
                        .store
                        .set_opinion(&thumb.ts, &by, opinion.as_ref()),
                )
                .await
                .map(|()| None)
            }
            Delivery::Thumb(_) | Delivery::Other => Ok(None),
        }
    }

    async fn take_message(&self, message: &Message) -> Result<(), Refusal> {
        let (workspace, agents) = (self.workspace().await?, || {
            self.context.config.agents.values()
        });
        if workspace.may_be_missing(&message.channel) {
            return Err(Refusal::Unavailable(
                "a configured channel has not been found yet".to_owned(),
            ));
        }
        let posted = in_time(self.thread_of_parent(message)).await?;
        let is_direct = message.is_direct()
            && agents()
                .flat_map(|agent| &agent.on.slack)
                .any(|on| on.direct);
        if !workspace.is_listened_in(&message.channel) && !is_direct && posted.is_none() {
            self.context.activity.pass_over(
                "slack",
                &message.channel,
                None,
                "no agent listens in this channel",
            );
        }
        for agent in agents() {
            in_time(self.offer(agent, message, posted.as_ref(), &workspace, Arrival::Live)).await?;
        }
        Ok(())
    }

    async fn take_command(&self, command: &Command) -> Result<Value, Refusal> {
        if let Some(ThreadCommand::Stop | ThreadCommand::Status) =
            ThreadCommand::parse(&command.message.text)
        {
            return Ok(
                json!({ "text": "A slash command names no thread. Write that word as a reply in the run's thread." }),
            );
        }
        let (workspace, mut places) = (self.workspace().await?, Vec::new());
        for agent in self.context.config.agents.values() {
            places.extend(in_time(self.offer_command(agent, command, &workspace)).await?);
        }
        Ok(match places.as_slice() {
            [] => {
                let reason = "no agent takes this command from this person in this channel";
                self.context
                    .activity
                    .pass_over("slack", &command.name, None, reason);
                json!({ "text": "No agent answers this command from you here." })
            }
            // This shows the command to the channel, which would otherwise see an answer to nothing.
            _ if places.contains(&command.message.channel) => {
                json!({ "response_type": "in_channel" })
            }
            _ => json!({ "text": "I have your request, and will answer in a direct message." }),
        })
    }
}
