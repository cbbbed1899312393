//! The first step of a run for a person's review: it reads all the parts that the run is to answer.

use ratchetd_core::event::{ForgeEvent, ForgeEventKind, LeftOut, ReviewPart, ReviewRequest};
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Fact, PullState, Run, Stop};

use super::interruption::Interruption;
use crate::runtime::worker::Worker;

/// The parts that come after this much text are left out, and their replies say so.
const MAX_REVIEW_BYTES: usize = 100_000;

impl Worker {
    pub(super) async fn authorize_review(
        &self,
        run: &Run,
        event: &ForgeEvent,
        review: &ReviewRequest,
    ) -> Result<Fact, Interruption> {
        let authorized = self.check_author(&run.request).await?;
        if review.is_unasked && !self.is_looked_after(event).await? {
            return Err(Interruption::Stop(Stop::Superseded));
        }
        let forge = self.services.forge(event.repo.forge())?;
        let mut parts = forge.review_parts(event, &run.request.text, review).await?;
        // A review of one part, such as a reply under a line, is an ordinary request.
        if parts.iter().all(|part| is_the_event(part, event)) {
            return Ok(authorized);
        }
        let mut size = 0;
        for part in &mut parts {
            if size > MAX_REVIEW_BYTES {
                part.words = Err(LeftOut::NoRoom);
            }
            size += part.words.as_ref().map_or(0, String::len);
        }
        Ok(Fact::AuthorizedForReview { parts })
    }

    /// The pull request may have been closed, or somebody may have said `stop`, since the request was stored.
    async fn is_looked_after(&self, event: &ForgeEvent) -> Result<bool, Fault> {
        let ForgeEvent { repo, number, .. } = event;
        let own = self.store.own_pulls().get(&repo.name, *number).await?;
        if own.is_none_or(|own| own.is_left_alone) {
            return Ok(false);
        }
        let forge = self.services.forge(repo.forge())?;
        Ok(forge.pull(repo, *number).await?.state == PullState::Open)
    }
}

fn is_the_event(part: &ReviewPart, event: &ForgeEvent) -> bool {
    match &part.line {
        Some(line) => event.kind != ForgeEventKind::Review && line.id == event.id,
        None => event.kind == ForgeEventKind::Review,
    }
}
