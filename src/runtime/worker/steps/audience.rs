//! Finds out who can read the answer to a request. A place that cannot be looked up is taken to be private.

use ratchetd_core::event::{Destination, Repository, Request};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Audience, Readers, Run};

use crate::ports::Visibility;
use crate::runtime::worker::Worker;

impl Worker {
    /// `is_from_outside` is whether the request holds an outsider's text.
    pub(super) async fn audience(
        &self,
        request: &Request,
        is_from_outside: bool,
    ) -> Result<Audience, Fault> {
        let mut audience = match request.origin.destination() {
            Some(Destination::Chat { channel, .. }) => {
                self.audience_in_chat(request, &channel).await?
            }
            Some(Destination::Forge(conversation)) => self.audience_of(&conversation.repo).await?,
            Some(Destination::Mail(envelope)) => outside(
                format!("mail:{}", envelope.to.to_lowercase()),
                sole_reader(request),
            ),
            Some(Destination::Webhook(name)) => {
                outside(format!("webhook:{name}"), Readers::Members)
            }
            Some(Destination::File(path)) => {
                inside(format!("file:{}", path.display()), Readers::Members)
            }
            Some(Destination::Nats(subject)) => inside(format!("nats:{subject}"), Readers::Members),
            // A trial's answers are shown to a proposer, whose words everyone may come to read.
            None if request.is_trial() => inside("trial".to_owned(), Readers::Team),
            Some(Destination::AlertWebhook) | None => {
                inside("operators".to_owned(), sole_reader(request))
            }
        };
        // A guest who asks reads the answer too.
        audience.has_outsiders |= is_from_outside && request.is_from_person();
        Ok(audience)
    }

    async fn audience_in_chat(&self, request: &Request, channel: &str) -> Result<Audience, Fault> {
        let unknown = || outside(format!("thread:{}", request.thread), Readers::Members);
        let Some(chat) = unless_refused(self.services.chat())? else {
            return Ok(unknown());
        };
        let Some(channel) = unless_refused(chat.channel_id(channel).await)? else {
            return Ok(unknown());
        };
        let place = format!("{}:{channel}", chat.service().id);
        let readers = match unless_refused(chat.visibility(&channel).await)? {
            Some(Visibility::Direct) => return Ok(inside(place, sole_reader(request))),
            Some(Visibility::Shared) | None => return Ok(outside(place, Readers::Members)),
            Some(Visibility::Private) => Readers::Members,
            Some(Visibility::Public) => Readers::Team,
        };
        Ok(match unless_refused(chat.has_guests(&channel).await)? {
            Some(false) => inside(place, readers),
            Some(true) | None => outside(place, readers),
        })
    }

    /// Finds out who reads the pull request that `run` may open, if it can open one.
    pub(super) async fn publishing_audience(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Option<Box<Audience>>, Fault> {
        // What a sub-agent knows reaches its parent, which may write.
        let may_write = run.role.is_subagent || !harness.only_reads();
        match self.remote(run, &harness.workspace_config)? {
            Some(remote) if may_write => Ok(Some(Box::new(self.audience_of(&remote.repo).await?))),
            _ => Ok(None),
        }
    }

    async fn audience_of(&self, repo: &Repository) -> Result<Audience, Fault> {
        let forge = self.services.forge(repo.forge())?;
        let is_public = forge.is_public(repo).await;
        let place = format!("{}:{}", repo.forge().id, repo.name).to_lowercase();
        Ok(match unless_refused(is_public)? {
            Some(true) => outside(place, Readers::Public),
            // Anyone may be able to get an account.
            Some(false) => match unless_refused(forge.is_open_to_every_account(repo).await)? {
                Some(false) => inside(place, Readers::Members),
                Some(true) | None => outside(place, Readers::Members),
            },
            None => outside(place, Readers::Members),
        })
    }
}

/// A private answer goes to the person who asked. A trigger's goes to somebody who did not.
fn sole_reader(request: &Request) -> Readers {
    if request.is_from_person() {
        Readers::Requester
    } else {
        Readers::Members
    }
}

/// Makes the audience of a place that only the team can read.
fn inside(place: String, readers: Readers) -> Audience {
    Audience {
        place,
        readers,
        has_outsiders: false,
        repository: None,
    }
}

/// Makes the audience of a place that somebody outside the team may read.
fn outside(place: String, readers: Readers) -> Audience {
    Audience {
        has_outsiders: true,
        ..inside(place, readers)
    }
}

fn unless_refused<T>(result: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match result {
        Err(fault @ Fault::Permanent { .. }) => {
            tracing::warn!(%fault, "cannot tell who reads an answer, so its memory is kept apart");
            Ok(None)
        }
        result => result.map(Some),
    }
}
