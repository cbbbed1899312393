//! Reads the thumbs on an answer. No webhook tells of them.

use ratchetd_core::event::{Destination, ForgeEvent, Origin};
use ratchetd_core::fault::Fault;
use ratchetd_core::trial::Rating;

use super::ForgeKind;
use crate::integrations::PostedAnswer;
use crate::ports::Access;

/// Counts the thumbs of the people who may start the agent, and returns the more common one as a single rating.
pub async fn majority_thumb(
    kind: ForgeKind,
    answer: &PostedAnswer<'_>,
) -> Result<Option<Rating>, Fault> {
    let Destination::Forge(conversation) = answer.to else {
        return Ok(None);
    };
    let Origin::Forge(request) = answer.origin else {
        return Ok(None);
    };
    let Some(permission) = kind.min_permission(&answer.agent.on, &conversation.repo.name) else {
        return Ok(None);
    };
    let forge = answer.services.forge(kind.service)?;
    let mut balance = 0;
    for thumb in forge.thumbs(conversation, answer.id).await? {
        let as_request = ForgeEvent {
            author: thumb.login,
            permission,
            ..request.clone()
        };
        if forge.authorize(&as_request).await? == Access::Granted {
            balance += if thumb.is_up { 1 } else { -1 };
        }
    }
    if balance == 0 {
        return Ok(None);
    }
    Ok(Some(Rating {
        by: kind.service.id.to_owned(),
        is_good: balance > 0,
        note: String::new(),
    }))
}
