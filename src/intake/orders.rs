//! Tells an order from a request. A message stays whichever it was first stored as, however often it comes.

use super::Desk;
use crate::chat::{Order, Ordered};
use crate::event::{Request, Timestamp};
use crate::store::Error;

impl Desk {
    /// True if `message` is an order, and is stored. `written_at` is given if it may have been held up.
    pub(super) async fn take_order(
        &self,
        mut order: Order,
        message: &Request,
        written_at: Option<Timestamp>,
    ) -> Result<bool, Error> {
        let (store, thread) = (&self.store, message.thread.key());
        let newest = store.newest_request(&thread).await?;
        if store.is_order(message).await? {
            return Ok(true);
        } else if newest == 0 || store.request_in(&thread, &message.run_id()).await?.is_some() {
            return Ok(false);
        }
        if let Order::Decide { question: question @ None, note, .. } = &mut order {
            let awaited = store.last_record(&thread).await?.and_then(|last| last.value.head.awaited);
            match awaited {
                Some(awaited) if !awaited.is_decision => return Ok(false),
                // What was written before the question was asked is not about it.
                Some(awaited) if written_at.is_none_or(|at| at.timestamp() >= awaited.since.timestamp()) => {
                    *question = Some(awaited.id)
                }
                None if !note.is_empty() => return Ok(false),
                _ => {}
            }
        }
        store.order(&Ordered { order, message: message.clone(), newest }).await.map(|_| true)
    }
}
