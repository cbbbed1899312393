//! Finds out who can read the answer to a request. A place that cannot be looked up is taken to be private.

use ratchetd_core::event::{Origin, Repository, Request};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::message::Destination;
use ratchetd_core::run::{Audience, Readers, Run};

use super::Worker;
use crate::ports::Visibility;

impl Worker {
    /// `is_from_outside` is whether the request holds an outsider's text.
    pub(super) async fn audience(
        &self,
        request: &Request,
        is_from_outside: bool,
    ) -> Result<Audience, Fault> {
        let is_from_person = request.is_from_person();
        let one_reader = match is_from_person {
            true => Readers::Requester,
            false => Readers::Members,
        };
        let (place, readers, has_outsiders) = match Destination::of(&request.origin) {
            Some(Destination::Chat { channel, .. }) => {
                let Some(chat) = unless_refused(self.services.chat())? else {
                    return Ok(unknown(request));
                };
                let channel = chat.channel_id(&channel).await;
                let Some(channel) = unless_refused(channel)? else {
                    return Ok(unknown(request));
                };
                let visibility = unless_refused(chat.visibility(&channel).await)?;
                let (readers, has_outsiders) = match visibility {
                    Some(Visibility::Direct) => (one_reader, false),
                    Some(Visibility::Private) => (Readers::Members, false),
                    Some(Visibility::Public) => (Readers::Team, false),
                    Some(Visibility::Shared) | None => (Readers::Members, true),
                };
                let has_outsiders = has_outsiders
                    || (visibility != Some(Visibility::Direct)
                        && unless_refused(chat.has_guests(&channel).await)? != Some(false));
                (
                    format!("{}:{channel}", chat.service().id),
                    readers,
                    has_outsiders,
                )
            }
            Some(Destination::Forge(conversation)) => {
                let audience = self.audience_of(&conversation.repo).await?;
                (audience.place, audience.readers, audience.has_outsiders)
            }
            Some(Destination::Mail(envelope)) => (
                format!("mail:{}", envelope.to.to_lowercase()),
                one_reader,
                true,
            ),
            Some(Destination::Webhook(name)) => (format!("webhook:{name}"), Readers::Members, true),
            Some(Destination::File(path)) => {
                (format!("file:{}", path.display()), Readers::Members, false)
            }
            Some(Destination::Nats(subject)) => {
                (format!("nats:{subject}"), Readers::Members, false)
            }
            // A trial's answers are shown to a proposer, whose words everyone may come to read.
            None if matches!(request.origin, Origin::Trial { .. }) => {
                ("trial".to_owned(), Readers::Team, false)
            }
            Some(Destination::AlertWebhook) | None => ("operators".to_owned(), one_reader, false),
        };
        Ok(Audience {
            place,
            readers,
            // A guest who asks reads the answer too.
            has_outsiders: has_outsiders || (is_from_person && is_from_outside),
            repository: None,
        })
    }

    /// Who reads the pull request that `run` may open. `None` if it can open none.
    pub(super) async fn publishing_audience(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Option<Box<Audience>>, Fault> {
        // What a sub-agent knows reaches its parent, which may write.
        let may_write = run.is_subagent || !harness.only_reads();
        match self.remote(run, &harness.workplace)?.filter(|_| may_write) {
            Some(remote) => Ok(Some(Box::new(self.audience_of(&remote.repo).await?))),
            None => Ok(None),
        }
    }

    async fn audience_of(&self, repo: &Repository) -> Result<Audience, Fault> {
        let is_public = self.services.forge(repo.forge())?.is_public(repo).await;
        let (readers, has_outsiders) = match unless_refused(is_public)? {
            Some(true) => (Readers::Public, true),
            Some(false) => (Readers::Members, false),
            None => (Readers::Members, true),
        };
        Ok(Audience {
            place: format!(
                "{}:{}",
                repo.forge().id,
                repo.name.to_string().to_lowercase()
            ),
            readers,
            has_outsiders,
            repository: None,
        })
    }
}

fn unknown(request: &Request) -> Audience {
    Audience {
        place: format!("thread:{}", request.thread),
        readers: Readers::Members,
        has_outsiders: true,
        repository: None,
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
