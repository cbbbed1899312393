//! Picks the parts of a review that are meant for an agent.

use async_trait::async_trait;
use ratchetd_core::command::{Goal, ThreadCommand};
use ratchetd_core::event::{
    ForgeEvent, ForgeEventKind, LeftOut, Repository, ReviewLine, ReviewPart, ReviewRequest,
};
use ratchetd_core::fault::Fault;
use ratchetd_core::markdown::without_comments;
use serde_json::Value;

use super::command::{find_task, is_dismissal, without_mention};
use super::marker;
use super::rest::discussion::{DiscussionApi, Verdict};
use super::rest::timestamp;
use crate::net::json::text;

#[async_trait]
pub trait OriginalWords: DiscussionApi {
    /// Returns what the author of a line comment or a review wrote, or `None` if an edit has made that unknown.
    async fn original_words(
        &self,
        repo: &Repository,
        item: &Value,
    ) -> Result<Option<String>, Fault>;
}

pub struct ReviewReader<'a> {
    pub api: &'a dyn OriginalWords,
    pub own_login: Option<&'a str>,
    pub event: &'a ForgeEvent,
    /// The words of the part that `event` is.
    pub words: &'a str,
    pub review: &'a ReviewRequest,
}

impl ReviewReader<'_> {
    pub async fn read(&self) -> Result<Vec<ReviewPart>, Fault> {
        let ForgeEvent { repo, number, .. } = self.event;
        let reviews = self.api.submitted_reviews(repo, *number).await?;
        let mut summaries = reviews.summaries.iter();
        let Some((summary, verdict)) = summaries.find(|(item, _)| item["id"] == self.review.id)
        else {
            return Ok(Vec::new());
        };
        let is_feedback = matches!(verdict, Verdict::RequestsChanges | Verdict::OnlyComments);
        let mut parts = Vec::from_iter(self.part(summary, None, is_feedback).await?);
        // Gitea adds a later reply to the review that it is under. Such a reply is a request of its own.
        let last_change = timestamp(&summary["updated_at"]);
        for comment in &reviews.line_comments {
            let item = &comment.item;
            let is_later = last_change.is_some() && timestamp(&item["created_at"]) > last_change;
            if item["pull_request_review_id"] != self.review.id || is_later {
                continue;
            }
            let line = ReviewLine {
                id: item["id"].as_u64().unwrap_or_default(),
                root: comment.root,
                place: comment.lines.clone(),
            };
            parts.extend(self.part(item, Some(line), true).await?);
        }
        Ok(parts)
    }

    /// `is_feedback` is false for the summary of an approval, which asks for nothing unless it has a command.
    async fn part(
        &self,
        item: &Value,
        line: Option<ReviewLine>,
        is_feedback: bool,
    ) -> Result<Option<ReviewPart>, Fault> {
        let is_summary_request = self.event.kind == ForgeEventKind::Review;
        if item["id"] == self.event.id && line.is_none() == is_summary_request {
            let words = Ok(self.words.to_owned());
            return Ok(Some(ReviewPart { line, words }));
        }
        let is_by_asker = self.api.author(item) == self.event.author;
        if !is_by_asker || self.task_in(text(&item["body"]), is_feedback).is_none() {
            return Ok(None);
        }
        let words = match self.api.original_words(&self.event.repo, item).await? {
            Some(original) => self.task_in(&original, is_feedback).map(Ok),
            None => Some(Err(LeftOut::Edited)),
        };
        Ok(words.map(|words| ReviewPart { line, words }))
    }

    /// Returns what `body` asks of the agent, if anything.
    fn task_in(&self, body: &str, is_feedback: bool) -> Option<String> {
        let review = self.review;
        let after_any = |commands: &[String]| {
            let mut commands = commands.iter();
            commands.find_map(|command| find_task(body, command))
        };
        let mention = self
            .own_login
            .and_then(|login| without_mention(body, login));
        let task = match (after_any(&review.commands), mention) {
            (Some(task), _) => task,
            _ if after_any(&review.other_commands).is_some() => return None,
            (None, Some(task)) if review.takes_mentions => task,
            _ if review.takes_plain_words && is_feedback && !is_dismissal(body) => body.to_owned(),
            _ => return None,
        };
        let is_taken_apart = Goal::parse(&task).is_some()
            || matches!(
                ThreadCommand::parse(&task),
                Some(ThreadCommand::Stop | ThreadCommand::Status)
            );
        let task = without_comments(&task);
        (!is_taken_apart && !marker::is_marked(body) && !task.trim().is_empty()).then_some(task)
    }
}
