//! Receives what Slack sends, at `/hooks/slack` or through a socket, and routes it by its kind.
//!
//! A message goes from [`SlackIntake::receive`] through `handle` and `handle_message` to `offer`, once for each agent.
//! [`triggers::submit_if_matched`] then decides whether it is a request.

mod post_replies;
mod search;
mod slash_commands;
mod socket_mode;
mod thread_commands;
mod triggers;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use chrono::Utc;
use ratchetd_core::event::Service;
use ratchetd_core::fault::Fault;
use ratchetd_core::id::ThreadId;
use ratchetd_core::trial::Rating;
pub(super) use search::places;
use secrecy::SecretString;
use serde_json::{Value, json};
use triggers::{Arrival, Offer};
use workspace::{Workspace, WorkspaceLookup};

use super::client::Client;
use super::events::{self, Message, Payload, Thumb};
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{History, IntakeContext, Listener, Refusal, in_time, read_body};
use crate::store;

const SOURCE: &str = Service::SLACK.id;
const MAX_BODY_BYTES: usize = 4 << 20;

pub struct SlackIntake {
    context: IntakeContext,
    client: Arc<Client>,
    workspace: WorkspaceLookup,
    /// Whether any agent posts outside a thread. If none does, no message can be a reply to such a post.
    has_posts: bool,
    /// A search found what no webhook brought, and no webhook has come since.
    is_unheard: AtomicBool,
}

impl Listener for SlackIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        let Some(settings) = &self.context.config.settings.slack else {
            return Ok(Router::new());
        };
        let intake = self.clone();
        shutdown.spawn_until_stop(async move {
            intake
                .workspace
                .run(&intake.client, &intake.context.config)
                .await;
        });
        if let Some(socket_client) = Client::for_socket_mode(settings)? {
            shutdown.spawn_until_stop(
                self.clone()
                    .keep_socket_open(socket_client, settings.ping_interval),
            );
        }
        let Some(secret) = &settings.signing_secret else {
            return Ok(Router::new());
        };
        let secret = secret.read()?;
        let intake = self.clone();
        let receive = move |request| async move { intake.receive(&secret, request).await };
        Ok(self.context.route(SOURCE, "slack", receive))
    }

    fn history(self: Arc<Self>) -> Option<Arc<dyn History>> {
        Some(self)
    }

    fn problems(&self) -> Vec<String> {
        self.workspace.problems()
    }
}

impl SlackIntake {
    pub fn new(context: &IntakeContext) -> Result<Self, Fault> {
        Ok(Self {
            context: context.clone(),
            client: Client::from_services(&context.services)?.clone(),
            workspace: WorkspaceLookup::new(),
            has_posts: context
                .config
                .agents
                .values()
                .any(post_replies::makes_posts),
            is_unheard: AtomicBool::new(false),
        })
    }

    /// Serves `/hooks/slack`.
    async fn receive(
        &self,
        secret: &SecretString,
        request: axum::extract::Request,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let body = events::verify(secret, &head.headers, body, Utc::now())?;
        let payload = Payload::parse(&body).map_err(Refusal::Malformed)?;
        Ok(match self.handle(payload).await? {
            Some(acknowledgement) => Json(acknowledgement).into_response(),
            None => ().into_response(),
        })
    }

    /// Returns the body of the acknowledgement, if Slack expects one.
    async fn handle(&self, payload: Payload) -> Result<Option<Value>, Refusal> {
        self.is_unheard.store(false, Ordering::Relaxed);
        match payload {
            Payload::Challenge(challenge) => return Ok(Some(json!({ "challenge": challenge }))),
            Payload::SlashCommand(command) => {
                let reply =
                    slash_commands::handle(&self.context, &self.workspace, &command).await?;
                return Ok(Some(reply));
            }
            Payload::Message(message) => self.handle_message(&message).await?,
            Payload::ButtonPress(press) => {
                let workspace = self.workspace.get().await?;
                in_time(thread_commands::submit_button_press(
                    &self.context,
                    &press,
                    &workspace.app,
                ))
                .await?;
            }
            Payload::Thumb(thumb) => self.handle_thumb(&thumb).await?,
            Payload::Other => {}
        }
        Ok(None)
    }

    async fn handle_message(&self, message: &Message) -> Result<(), Refusal> {
        let workspace = self.workspace.get().await?;
        if workspace.may_be_missing(&message.channel) {
            return Err(Refusal::Unavailable(
                "a configured channel has not been found yet".to_owned(),
            ));
        }
        let post_thread = in_time(self.post_thread(message)).await?;
        if post_thread.is_none() && !self.has_listener(&workspace, message) {
            let reason = "no agent listens in this channel";
            self.context
                .activity
                .record_ignored(SOURCE, &message.channel, None, reason);
        }
        // A message in such a channel is still offered, because it may answer a question that was asked there.
        for agent in self.context.config.agents.values() {
            let offer = Offer::new(
                &self.context,
                &workspace,
                agent,
                message,
                post_thread.as_ref(),
                Arrival::Live,
            );
            in_time(Self::offer(&offer)).await?;
        }
        Ok(())
    }

    /// Offers a message to one agent. Returns true if that made a new request.
    async fn offer(offer: &Offer<'_>) -> Result<bool, store::Error> {
        if offer.is_own_message() || thread_commands::submit_if_command(offer).await? {
            return Ok(false);
        }
        match offer.post_thread {
            Some(thread) => post_replies::submit(offer, thread).await,
            None => triggers::submit_if_matched(offer).await,
        }
    }

    /// Stores every thumb on one of our messages. `ratings` decides later whose thumbs count.
    async fn handle_thumb(&self, thumb: &Thumb) -> Result<(), Refusal> {
        if thumb.message_author != self.workspace.get().await?.app.user {
            return Ok(());
        }
        let by = format!("slack:{}", thumb.user);
        let rating = thumb.is_up.map(|is_good| Rating {
            by: by.clone(),
            is_good,
            note: String::new(),
        });
        let store = &self.context.store;
        in_time(
            store
                .cases()
                .set_rating(&thumb.message_ts, &by, rating.as_ref()),
        )
        .await
    }

    /// Returns the thread that made the post which `message` replies to, if an agent made that post.
    async fn post_thread(&self, message: &Message) -> Result<Option<ThreadId>, store::Error> {
        if !self.has_posts {
            return Ok(None);
        }
        post_replies::find_post_thread(&self.context.store, message).await
    }

    fn has_listener(&self, workspace: &Workspace, message: &Message) -> bool {
        let agents = self.context.config.agents.values();
        let mut triggers = agents.flat_map(|agent| &agent.on.slack);
        workspace.is_configured(&message.channel)
            || (message.is_direct() && triggers.any(|trigger| trigger.direct))
    }
}
