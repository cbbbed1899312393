//! Reads the thumbs on an answer. No webhook tells of them.

use ratchetd_core::event::{Destination, ForgeEvent, Origin};
use ratchetd_core::fault::Fault;
use ratchetd_core::trial::Rating;

use super::client;
use crate::integrations::PostedAnswer;
use crate::ports::{Access, Repositories};

/// The more common thumb counts as one rating.
pub(super) async fn of(answer: &PostedAnswer<'_>) -> Result<Option<Rating>, Fault> {
    let (Destination::Forge(conversation), Origin::Forge(request)) = (answer.to, answer.origin)
    else {
        return Ok(None);
    };
    let triggers = answer.agent.on.github.iter();
    let watching = triggers.filter(|trigger| trigger.watches(&conversation.repo.name));
    let Some(permission) = watching.map(|trigger| trigger.permission).min() else {
        return Ok(None);
    };
    let github = client(answer.services)?;
    let mut balance = 0;
    for (author, is_up) in github.thumbs(conversation, answer.id).await? {
        let as_request = ForgeEvent {
            author,
            permission,
            ..request.clone()
        };
        if github.authorize(&as_request).await? == Access::Granted {
            balance += if is_up { 1 } else { -1 };
        }
    }
    Ok((balance != 0).then(|| Rating {
        by: "github".to_owned(),
        is_good: balance > 0,
        note: String::new(),
    }))
}
