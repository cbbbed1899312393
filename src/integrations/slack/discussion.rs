//! Reads the thread that a request was made in, with what it forwards and links to, and names everyone in it.

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use ratchetd_core::event::{
    ChatAuthor, ChatFile, ChatMessage, Comment, Discussion, Quote, Request, Standing,
};
use ratchetd_core::fault::Fault;
use regex::regex;

use super::caches::Identity;
use super::client::Client;
use super::events::{Message, is_direct_channel, time_of};
use super::links::{MessageLink, find_links};
use super::{asides, markup};
use crate::config::{SlackTrigger, Triggers};
use crate::ports::{Access, Directory, Publication, Threads};

/// Each name costs a call. People past this limit keep their IDs, and count as outsiders.
const MAX_NAMES: usize = 100;
const MAX_LINKS: usize = 5;

#[async_trait]
impl Threads for Client {
    async fn introduce(&self, author: &ChatAuthor, text: &str, discussion: &mut Discussion) {
        if let Ok(member) = self.member(&author.user).await {
            discussion.asker = member.name.unwrap_or_else(|| author.user.clone());
            discussion.zone = member.zone.unwrap_or(discussion.zone);
        }
        self.look_up_names(text, discussion).await;
    }

    async fn read_thread(
        &self,
        request: &Request,
        message: &ChatMessage,
        triggers: &Triggers,
        publication: BoxFuture<'_, Result<Publication, Fault>>,
        discussion: &mut Discussion,
    ) -> Result<(), Fault> {
        let mut links = find_links(&request.text);
        if message.starts_thread() && message.quotes.is_empty() && links.is_empty() {
            return Ok(());
        }
        let mut reader = Reader {
            client: self,
            app: self.identity().await?,
            request: message,
            triggers: self.triggers_in(&message.channel, triggers).await,
            discussion,
        };
        // What the request itself carries is still shown if the thread cannot be read.
        let thread = reader.read_earlier().await;
        for earlier in thread.iter().flatten().rev() {
            links.extend(find_links(&earlier.text));
        }
        let shown = thread.iter().flatten().flat_map(|earlier| &earlier.quotes);
        for quote in shown
            .chain(&message.quotes)
            .filter(|quote| quote.is_message)
        {
            links.retain(|link| quote.id.as_ref() != Some(&link.ts));
        }
        reader.add_linked(links, publication).await;
        for quote in &message.quotes {
            reader.add_quote(quote, "with the request").await;
        }
        thread.map(drop)
    }
}

impl Client {
    /// Adds the name of each person and channel whose ID is in the plain `text`.
    async fn look_up_names(&self, text: &str, discussion: &mut Discussion) {
        let mentions = regex!(r"@([UW][A-Z0-9]{2,})\b|#([CG][A-Z0-9]{2,})\b").captures_iter(text);
        let ids: Vec<&str> = mentions.map(|found| found.extract::<1>().1[0]).collect();
        for id in ids.into_iter().take(MAX_NAMES) {
            if discussion.names.contains_key(id) || discussion.names.len() >= MAX_NAMES {
                continue;
            }
            let name = if id.starts_with(['U', 'W']) {
                self.display_name(id).await
            } else {
                self.public_channel_name(id).await
            };
            discussion
                .names
                .insert(id.to_owned(), name.unwrap_or_else(|| id.to_owned()));
        }
    }

    async fn triggers_in<'a>(
        &self,
        channel_id: &str,
        triggers: &'a Triggers,
    ) -> Vec<&'a SlackTrigger> {
        let mut listening = Vec::new();
        for trigger in &triggers.slack {
            let is_here = match &trigger.channel {
                Some(channel) => self
                    .channel_id(channel.as_str())
                    .await
                    .is_ok_and(|id| id == channel_id),
                None => is_direct_channel(channel_id) || trigger.command.is_some(),
            };
            if is_here {
                listening.push(trigger);
            }
        }
        listening
    }
}

struct Reader<'a> {
    client: &'a Client,
    app: &'a Identity,
    request: &'a ChatMessage,
    /// The agent's triggers that listen where the request was made.
    triggers: Vec<&'a SlackTrigger>,
    discussion: &'a mut Discussion,
}

impl Reader<'_> {
    /// Adds the thread's messages up to the request, and returns them. Later ones are requests of their own.
    async fn read_earlier(&mut self) -> Result<Vec<Message>, Fault> {
        let request = self.request;
        if request.starts_thread() {
            return Ok(Vec::new());
        }
        let mut earlier = self
            .client
            .thread(&request.channel, &request.thread)
            .await?;
        earlier.retain(|message| message.ts < request.id);
        if let Some(author) = &request.author
            && request.is_unaddressed
        {
            self.discussion.is_aside =
                asides::continues_aside(&earlier, &author.user, &self.app.user);
        }
        for message in &earlier {
            self.add_message(message, None).await;
        }

        Ok(earlier)
    }

    async fn add_linked(
        &mut self,
        links: Vec<MessageLink>,
        publication: BoxFuture<'_, Result<Publication, Fault>>,
    ) {
        let request = self.request;
        let mut wanted: Vec<MessageLink> = Vec::new();
        for link in links {
            let is_in_thread = link.channel == request.channel && link.thread_ts == request.thread;
            if !is_in_thread && !wanted.contains(&link) {
                wanted.push(link);
            }
        }
        if wanted.len() > MAX_LINKS {
            self.discussion.gaps.push(format!(
                "only the newest {MAX_LINKS} links to other messages were followed"
            ));
        }
        wanted.truncate(MAX_LINKS);
        // A link within the channel is followed for any audience, so it costs no call to a forge.
        let leaves_channel = wanted.iter().any(|link| link.channel != request.channel);
        let publication = if leaves_channel {
            publication.await
        } else {
            Ok(Publication::Outsiders)
        };
        for link in &wanted {
            let address = format!("archives/{}/p{}", link.channel, link.ts.replace('.', ""));
            match self.fetch_linked(link, &publication).await {
                Ok(message) => {
                    self.add_message(&message, Some(format!("linked as {address}")))
                        .await
                }
                Err(why) => self
                    .discussion
                    .gaps
                    .push(format!("the linked message {address} was not read: {why}")),
            }
        }
    }

    /// A refusal does not say whether the channel or the message exists.
    async fn fetch_linked(
        &self,
        link: &MessageLink,
        publication: &Result<Publication, Fault>,
    ) -> Result<Message, String> {
        let publication = match publication {
            Ok(publication) => *publication,
            Err(fault) if link.channel != self.request.channel => {
                return Err(format!(
                    "who can read this agent's pull requests is not known: {}",
                    fault.cause()
                ));
            }
            Err(_) => Publication::Outsiders,
        };
        match self
            .client
            .may_quote_from(&link.channel, self.request, publication)
            .await
        {
            Ok(true) => {}
            Ok(false) if publication == Publication::Outsiders => {
                return Err(
                    "it is in another channel, and this agent's work may go to a public repository"
                        .to_owned(),
                );
            }
            Ok(false) | Err(Fault::Permanent { .. }) => {
                return Err("not everyone here is known to have access to it".to_owned());
            }
            Err(fault) => return Err(fault.cause().to_owned()),
        }
        let thread = self.client.thread(&link.channel, &link.thread_ts).await;
        let mut messages = thread
            .map_err(|fault| fault.cause().to_owned())?
            .into_iter();
        messages
            .find(|message| message.ts == link.ts)
            .ok_or_else(|| "it has been deleted".to_owned())
    }

    async fn add_message(&mut self, message: &Message, place: Option<String>) {
        let mut text = self.plain_text(&message.text).await;
        let is_ours = message.user.as_ref() == Some(&self.app.user);
        let (author, standing) = match &message.user {
            Some(_) if is_ours => ("The agent".to_owned(), Standing::Ourselves),
            Some(user) if message.bot.is_none() => self.identify(user).await,
            _ => (
                format!(
                    "The bot {}",
                    message.bot_name.as_deref().unwrap_or("with no name")
                ),
                Standing::Outsider,
            ),
        };
        for file in &message.files {
            // An attachment is not quoted as a comment is, so an outsider's could pass for the asker's words.
            if standing == Standing::Outsider {
                text += &format!("\n[the file {}, which you are not shown]", file.name);
                continue;
            }
            text += &format!("\n[the file {}]", file.name);
            let name = format!(
                "{}, from comment {}",
                file.name,
                self.discussion.comments.len() + 1
            );
            self.discussion.files.insert(
                0,
                ChatFile {
                    name,
                    ..file.clone()
                },
            );
        }
        self.discussion.comments.push(Comment {
            author,
            standing,
            at: message.written_at(),
            place,
            text,
        });
        for quote in &message.quotes {
            self.add_quote(quote, "with the comment before").await;
        }
    }

    async fn add_quote(&mut self, quote: &Quote, with: &str) {
        let (author, standing) = match &quote.author_id {
            Some(user) if quote.is_message && user.starts_with(['U', 'W']) => {
                self.identify(user).await
            }
            _ => (quote.author_name.clone(), Standing::Outsider),
        };
        let place = match &quote.url {
            _ if quote.is_message => format!("forwarded {with}"),
            Some(url) => format!("a preview of {url} {with}"),
            None => format!("a link's preview {with}"),
        };
        let text = self.plain_text(&quote.text).await;
        let at = quote.id.as_deref().and_then(time_of);
        self.discussion.comments.push(Comment {
            author,
            standing,
            at,
            place: Some(place),
            text,
        });
    }

    async fn plain_text(&mut self, marked_up: &str) -> String {
        let text = markup::plain_text(marked_up, &self.app.user);
        self.client.look_up_names(&text, self.discussion).await;
        self.discussion.with_names(&text)
    }

    /// Returns a person's name and standing.
    async fn identify(&mut self, user: &str) -> (String, Standing) {
        self.client
            .look_up_names(&format!("@{user}"), self.discussion)
            .await;
        let Some(name) = self.discussion.names.get(user).cloned() else {
            return (user.to_owned(), Standing::Outsider);
        };
        let is_asker = self
            .request
            .author
            .as_ref()
            .is_some_and(|author| author.user == user);
        let standing = if is_asker {
            Standing::Asker
        } else if self.is_admitted(user).await.unwrap_or(false) {
            Standing::Member
        } else {
            Standing::Outsider
        };
        (name, standing)
    }

    /// A guest whom a trigger admits may ask, but their words are still outside text.
    async fn is_admitted(&self, user: &str) -> Result<bool, Fault> {
        if self.client.member(user).await?.is_bot {
            return Ok(false);
        }
        let admitting = self
            .triggers
            .iter()
            .filter(|trigger| trigger.may_admit(user));
        let author = ChatAuthor {
            user: user.to_owned(),
            foreign: false,
            rules: admitting.map(|trigger| trigger.rule_for(user)).collect(),
        };
        Ok(self.client.is_full_member(&author).await?
            && self.client.authorize(&author).await? == Access::Granted)
    }
}
