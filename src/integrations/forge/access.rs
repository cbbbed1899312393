//! The refusals that every forge gives to an event's author.

use ratchetd_core::event::ForgeEvent;

use crate::ports::Access;

/// Our own account can write, but must never start an agent.
pub fn refuse_ourselves(event: &ForgeEvent, own_login: Option<&str>) -> Option<Access> {
    let author = &event.author;
    if !own_login?.eq_ignore_ascii_case(author) {
        return None;
    }
    Some(Access::Refused(format!(
        "{author} is the account that replies are posted from"
    )))
}

pub fn lacks_permission(event: &ForgeEvent) -> Access {
    Access::Refused(format!(
        "{} does not have {} permission on {}",
        event.author, event.permission, event.repo.name
    ))
}
