//! Our own reviews of pull requests.

use std::collections::HashMap;

use async_trait::async_trait;
use ratchetd_core::event::{EarlierReviews, ForgeEvent, PostedFinding, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::MessageKey;

use super::{Access, Forge};

/// Each review carries its key and its findings' IDs. Anyone can type those, so only our own account's count.
#[async_trait]
pub trait OwnReviews {
    /// Whether the forge offers to commit a fenced block in the language `suggestion`.
    fn applies_suggestions(&self) -> bool;

    /// Submits a review that neither approves nor blocks. It first clears away what an earlier try left half done.
    async fn post_review(&self, review: &NewReview<'_>, key: &MessageKey) -> Result<(), Fault>;

    /// Whether we have submitted a review that carries `key`.
    async fn has_review(
        &self,
        repo: &Repository,
        number: u64,
        key: &MessageKey,
    ) -> Result<bool, Fault>;

    async fn review_history(&self, repo: &Repository, number: u64) -> Result<ReviewHistory, Fault>;
}

/// A review whose texts are ready to post.
pub struct NewReview<'a> {
    pub repo: &'a Repository,
    pub number: u64,
    /// The commit that was reviewed.
    pub head: &'a str,
    pub summary: String,
    /// The findings that `summary` tells of.
    pub in_summary: Vec<PostedFinding>,
    pub on_lines: Vec<PostedFinding>,
}

/// Our reviews of one pull request, and what people made of them.
#[derive(Default)]
pub struct ReviewHistory {
    /// No finding here is marked as dismissed yet.
    pub posted: EarlierReviews,
    /// A finding's ID and a login, for each try at dismissing one. Anybody can try.
    pub dismissals: Vec<(String, String)>,
}

impl dyn Forge + '_ {
    /// Reads our reviews of the pull request that `request` is on. Only someone who could have made that request can
    /// dismiss a finding.
    pub async fn earlier_reviews(&self, request: &ForgeEvent) -> Result<EarlierReviews, Fault> {
        let history = self.review_history(&request.repo, request.number).await?;
        let mut earlier = history.posted;
        let mut may_ask = HashMap::new();
        for (id, login) in history.dismissals {
            let mut findings = earlier.findings.iter_mut();
            let Some(finding) = findings.find(|finding| finding.finding == id) else {
                continue;
            };
            if !may_ask.contains_key(&login) {
                let as_request = ForgeEvent {
                    author: login.clone(),
                    ..request.clone()
                };
                let access = self.authorize(&as_request).await?;
                may_ask.insert(login.clone(), access == Access::Granted);
            }
            finding.is_dismissed |= may_ask[&login];
        }
        Ok(earlier)
    }
}
