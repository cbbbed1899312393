//! Reads what the person who asked was looking at.

use std::collections::BTreeSet;
use std::time::Duration;

use chrono::Utc;
use chrono_tz::Tz;
use ratchetd_core::event::{
    Comment, Discussion, ForgeEvent, ForgeEventKind, Origin, Permission, Request, Standing,
};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::markdown::visible_text;
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::join;

use crate::ports::{Access, Forge, Publication};
use crate::runtime::worker::Worker;

const MAX_SHOWN_BYTES: usize = 32_000;
/// An engine has no tool with which to read the rest, so it is shown more.
const MAX_SHOWN_TO_ENGINE_BYTES: usize = 64_000;
/// After this many retries, the run goes on with what could be read.
const MAX_RETRIES: u32 = 2;
const FOLLOW_UP_TIMEOUT: Duration = Duration::from_secs(10);
/// Each author costs a call. Those past this limit count as outsiders.
const MAX_AUTHORS_CHECKED: usize = 30;

impl Worker {
    pub(super) async fn read_discussion(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Fault> {
        let request = &run.request;
        if let Some(fixture) = request.origin.fixture()
            && let Some(discussion) = &fixture.discussion
        {
            return Ok(Fact::DiscussionRead(discussion.clone()));
        }
        let max_shown_bytes = match run.context_limit(harness) {
            _ if harness.engine.is_some() => MAX_SHOWN_TO_ENGINE_BYTES,
            Some(tokens) => MAX_SHOWN_BYTES.min(tokens / 2),
            None => MAX_SHOWN_BYTES,
        };
        let zone = self.default_zone(request);
        let mut discussion =
            Discussion::new(describe_asker(request), zone, Utc::now(), max_shown_bytes);
        if let Err(fault) = self
            .fetch_discussion(request, run, harness, &mut discussion)
            .await
        {
            let may_retry = run.faults < MAX_RETRIES.min(self.max_retries);
            if may_retry && !matches!(fault, Fault::Permanent { .. }) {
                return Err(fault);
            }
            discussion.gaps.push(format!(
                "the earlier discussion could not be read: {}",
                fault.cause()
            ));
        }
        discussion.drop_if_known(&run.context.earlier_turns);
        discussion.limit_size();
        for comment in &mut discussion.comments {
            comment.text = self.redactor.mask(&comment.text).into_owned();
        }
        for gap in &mut discussion.gaps {
            *gap = self.redactor.redact(gap);
        }
        Ok(Fact::DiscussionRead(Box::new(discussion)))
    }

    /// Whether `follow_up` can join `run` as its bare words. It cannot if there are comments that the run has not seen,
    /// because only a run of its own would read them.
    pub(in crate::runtime::worker) async fn needs_no_new_context(
        &self,
        follow_up: &Request,
        run: &Run,
        harness: &Harness,
    ) -> bool {
        let mut current = Discussion::new(String::new(), Tz::UTC, Utc::now(), 0);
        let fetch = self.fetch_discussion(follow_up, run, harness, &mut current);
        if !matches!(
            tokio::time::timeout(FOLLOW_UP_TIMEOUT, fetch).await,
            Ok(Ok(()))
        ) {
            return false;
        }
        let seen = Vec::from_iter(
            run.context
                .discussion
                .iter()
                .flat_map(|seen| &seen.comments),
        );
        let is_known = |comment: &Comment| match comment.standing {
            Standing::Ourselves => true,
            // The asker's other messages in the conversation are requests or follow-ups themselves.
            Standing::Asker if comment.place.is_none() => true,
            Standing::Asker | Standing::Member | Standing::Outsider => seen
                .iter()
                .any(|old| old.at == comment.at && old.author == comment.author),
        };
        !current.is_aside && current.comments.iter().all(is_known)
    }

    async fn publication(&self, run: &Run, harness: &Harness) -> Result<Publication, Fault> {
        if harness.only_reads() {
            return Ok(Publication::Nobody);
        }
        Ok(match self.publishing_audience(run, harness).await? {
            Some(audience) if audience.has_outsiders => Publication::Outsiders,
            Some(_) => Publication::Team,
            None if harness.workspace_config.repo_choices.is_empty() => Publication::Nobody,
            // The repository is not chosen yet, so it may be a public one.
            None => Publication::Outsiders,
        })
    }

    /// A chat service knows the asker's own zone, which replaces this one.
    fn default_zone(&self, request: &Request) -> Tz {
        match request.origin.tick() {
            Some(tick) => tick.zone,
            None => self.harnesses.config.time_zone_of(request.agent()),
        }
    }

    async fn fetch_discussion(
        &self,
        request: &Request,
        run: &Run,
        harness: &Harness,
        discussion: &mut Discussion,
    ) -> Result<(), Fault> {
        match &request.origin {
            Origin::Chat(message) => {
                let chat = self.services.chat()?;
                if let Some(author) = &message.author {
                    chat.introduce(author, &request.text, discussion).await;
                }
                // A restricted reply is answered from the post alone.
                match self.harnesses.config.agents.get(request.agent()) {
                    Some(agent) if !request.is_restricted() => {
                        let publication = Box::pin(self.publication(run, harness));
                        chat.read_thread(request, message, &agent.on, publication, discussion)
                            .await
                    }
                    _ => Ok(()),
                }
            }
            Origin::ChatCommand { author, .. } => {
                self.services
                    .chat()?
                    .introduce(author, &request.text, discussion)
                    .await;
                Ok(())
            }
            Origin::Forge(event) => {
                let forge = self.services.forge(event.repo.forge())?;
                let result = forge.read_discussion(event, discussion).await;
                for comment in &mut discussion.comments {
                    comment.text = visible_text(&comment.text);
                    if comment.at > Some(request.received_at) {
                        let place = comment.place.iter().map(String::as_str);
                        comment.place =
                            Some(join(place.chain(["written after the request"]), ", "));
                    }
                }
                find_standings(forge, event, &mut discussion.comments).await;
                result
            }
            Origin::RedBranch(_)
            | Origin::Merge(_)
            | Origin::Mail(_)
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Trial { .. }
            | Origin::Terminal => Ok(()),
        }
    }
}

/// Marks the comments of the asker, and of those who could have asked too. If in doubt, an author stays an outsider.
async fn find_standings(forge: &dyn Forge, event: &ForgeEvent, comments: &mut [Comment]) {
    let unknown = comments
        .iter()
        .filter(|comment| comment.standing == Standing::Outsider);
    let authors: BTreeSet<String> = unknown.map(|comment| comment.author.clone()).collect();
    for author in authors.into_iter().take(MAX_AUTHORS_CHECKED) {
        // Anybody can read a public repository, so that permission makes nobody a member.
        let theirs = ForgeEvent {
            author: author.clone(),
            permission: event.permission.max(Permission::Write),
            ..event.clone()
        };
        let standing = if author.eq_ignore_ascii_case(&event.author) {
            Standing::Asker
        } else if !forge.is_bot(&author)
            && matches!(forge.authorize(&theirs).await, Ok(Access::Granted))
        {
            Standing::Member
        } else {
            continue;
        };
        for comment in comments
            .iter_mut()
            .filter(|comment| comment.author == author)
        {
            comment.standing = standing;
        }
    }
}

fn describe_asker(request: &Request) -> String {
    match &request.origin {
        Origin::Chat(message) => match &message.author {
            Some(author) => author.user.clone(),
            None => "a bot".to_owned(),
        },
        Origin::ChatCommand { author, .. } => author.user.clone(),
        Origin::Forge(event) => match event.kind {
            ForgeEventKind::Conversation | ForgeEventKind::Line { .. } | ForgeEventKind::Review => {
                event.author.clone()
            }
            ForgeEventKind::Push { .. } | ForgeEventKind::Issue { .. } => {
                format!("a trigger that {} set off", event.author)
            }
            ForgeEventKind::FailedCheck { .. } => "a failed check".to_owned(),
            ForgeEventKind::Conflict { .. } => "a conflict with the base".to_owned(),
        },
        Origin::RedBranch(_) => "a failed check".to_owned(),
        Origin::Merge(_) => "a merged pull request".to_owned(),
        Origin::Mail(reply) => reply.to.clone(),
        Origin::Schedule(_) => "a schedule".to_owned(),
        Origin::Calendar { name, .. } => format!("the calendar {name}"),
        Origin::Webhook { name, .. } => format!("the webhook {name}"),
        Origin::Trial { .. } | Origin::Terminal => "an operator".to_owned(),
    }
}
