//! Reads the review that a request stands for.

use async_trait::async_trait;
use ratchetd_core::event::{ForgeEvent, ReviewPart, ReviewRequest};
use ratchetd_core::fault::Fault;

#[async_trait]
pub trait ReviewParts {
    /// Lists the parts of `review` that are meant for the agent, in their author's own words. `event` is the part that
    /// made the request, whose `words` are known already.
    async fn review_parts(
        &self,
        event: &ForgeEvent,
        words: &str,
        review: &ReviewRequest,
    ) -> Result<Vec<ReviewPart>, Fault>;
}
