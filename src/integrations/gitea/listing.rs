//! Finds events in the timelines and the reviews of the issues and pull requests that have changed.
//!
//! Any writer can edit a comment, and Gitea's API says neither who did nor what it said before. So an edited comment is
//! left out.

use chrono::SecondsFormat;
use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use serde::Deserialize;
use serde_json::Value;

use super::client::Client;
use super::events::objects::{Comment, Repo, Subject};
use super::paging::MAX_PAGES;
use crate::integrations::forge::intake::{Listing, Scope};
use crate::integrations::forge::rest::is_since;
use crate::integrations::forge::{Action, Event};
use crate::net::json::items;

pub async fn list_events(client: &Client, scope: &Scope<'_>) -> Result<Listing, Fault> {
    let mut listing = Listing::default();
    let issues = changed_issues(client, scope).await?;
    if issues.is_empty() {
        return Ok(listing);
    }
    let mut search = Search {
        client,
        scope,
        repo: read_repo(client, scope.repo).await?,
        found: Vec::new(),
        edited_commands: 0,
    };
    for issue in issues.iter().filter_map(parse) {
        match search.read_subject(issue).await {
            Ok(()) => {}
            Err(fault @ Fault::Throttled { .. }) => return Err(fault),
            // One that cannot be read must not hold up the others.
            Err(fault) => listing.fault = Some(fault),
        }
    }
    listing.edited_commands = search.edited_commands;
    search.found.sort_by_key(|found| (found.at, found.order));
    let events = search.found.into_iter();
    listing.events = events.map(|found| (found.at, found.event)).collect();
    Ok(listing)
}

pub async fn read_repo(client: &Client, repo: &Repository) -> Result<Repo, Fault> {
    Repo::deserialize(client.get(repo, &[]).await?).map_err(|error| {
        Fault::permanent(
            format!(
                "the answer about {} is not a repository: {error}",
                repo.name
            ),
            "check that gitea.url is the address of a Gitea or Forgejo site",
        )
    })
}

/// Gitea lists pull requests among the issues.
async fn changed_issues(client: &Client, scope: &Scope<'_>) -> Result<Vec<Value>, Fault> {
    if let Some(number) = scope.number {
        let path = ["issues", &number.to_string()];
        let issue = client.get_if_found(scope.repo, &path).await?;
        return Ok(issue.into_iter().collect());
    }
    let issues = client
        .changed_since(scope.repo, "issues", "all", scope.from, MAX_PAGES)
        .await?;
    Ok(issues.into_items("issues"))
}

/// A malformed item is ignored: it would have been refused as a webhook too, and it must not hold up those after it.
fn parse<'a, T: Deserialize<'a>>(item: &'a Value) -> Option<T> {
    let parsed = T::deserialize(item);
    parsed
        .inspect_err(|error| tracing::warn!(%error, "ignoring an item in a list of Gitea's"))
        .ok()
}

/// One thing that happened on an issue or a pull request.
#[derive(Deserialize)]
struct TimelineEntry {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    review_id: u64,
    label: Option<Label>,
    #[serde(flatten)]
    comment: Comment,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

struct Found {
    at: Timestamp,
    /// Times are in whole seconds, so the IDs of comments order the events of one second.
    order: u64,
    event: Event,
}

/// One search of one repository.
struct Search<'a> {
    client: &'a Client,
    scope: &'a Scope<'a>,
    repo: Repo,
    found: Vec<Found>,
    edited_commands: usize,
}

impl Search<'_> {
    async fn read_subject(&mut self, issue: Subject) -> Result<(), Fault> {
        let timeline = self.read_timeline(issue.number).await?;
        for entry in timeline.iter().filter(|entry| entry.kind == "comment") {
            let comment = &entry.comment;
            self.add_comment(&issue, Action::Comment, comment, comment.created_at);
        }
        if !issue.is_pull() {
            self.find_issue_events(&issue, &timeline);
            return Ok(());
        }
        let path = ["pulls", &issue.number.to_string()];
        let pull = self.client.get(self.scope.repo, &path).await?;
        let Some(pull) = parse(&pull) else {
            return Ok(());
        };
        self.find_push(&pull, &timeline);
        self.find_state(&pull);
        self.find_reviews(&pull, &timeline).await
    }

    /// It is read in one call. Gitea takes the line comments out of each page, so even an empty page may not be the last.
    async fn read_timeline(&self, number: u64) -> Result<Vec<TimelineEntry>, Fault> {
        let path = ["issues", &number.to_string(), "timeline"];
        let mut url = self.client.url(self.scope.repo, &path);
        let since = self.scope.from.to_rfc3339_opts(SecondsFormat::Secs, true);
        url.query_pairs_mut().append_pair("since", &since);
        let timeline = self.client.fetch(url).await?.into_json()?;
        Ok(items(&timeline).iter().filter_map(parse).collect())
    }

    fn find_issue_events(&mut self, issue: &Subject, timeline: &[TimelineEntry]) {
        if self.scope.interest.wants_opened_issues()
            && let Some(opener) = &issue.user
        {
            let event = self.repo.issue_event(issue, None, opener);
            self.add(issue.created_at, 0, event);
        }
        if !self.scope.interest.wants_labels() {
            return;
        }
        for entry in timeline {
            let change = &entry.comment;
            // The body is empty if the label was taken off.
            if entry.kind == "label"
                && change.body == "1"
                && let Some(label) = &entry.label
                && let Some(user) = change.author()
            {
                let event = self.repo.issue_event(issue, Some(label.name.clone()), user);
                self.add(change.created_at, change.id, event);
            }
        }
    }

    /// Finds who gave the pull request its head. Opening it is in the timeline as a push too.
    fn find_push(&mut self, pull: &Subject, timeline: &[TimelineEntry]) {
        let last_push = timeline.iter().rfind(|entry| entry.kind == "pull_push");
        // The body lists the commits. If the head is not among them, its own entry is still to come.
        if self.scope.interest.wants_pushes()
            && let Some(TimelineEntry { comment: push, .. }) = last_push
            && pull
                .head_commit()
                .is_some_and(|head| push.body.contains(head))
            && let Some(user) = push.author()
        {
            self.add(push.created_at, push.id, self.repo.push_event(pull, user));
        }
    }

    fn find_state(&mut self, pull: &Subject) {
        // A comment brings a pull request back into the list long after its merge, which is then no news.
        if is_since(pull.merged_at, self.scope.from) {
            self.add(pull.merged_at, u64::MAX, self.repo.state_event(pull));
        } else {
            self.add(pull.updated_at, u64::MAX, self.repo.bare_state_event(pull));
        }
    }

    /// Every review's line comments are read, because a reply joins the review that it is under, however old that is.
    async fn find_reviews(
        &mut self,
        pull: &Subject,
        timeline: &[TimelineEntry],
    ) -> Result<(), Fault> {
        let repo = self.scope.repo;
        let reviews = self.client.reviews(repo, pull.number).await?;
        for mut review in reviews.iter().filter_map(parse::<Comment>) {
            review.part_of = Some(review.id);
            let Some(submission) = submission(timeline, review.id) else {
                continue;
            };
            // An edit changes the timeline's copy of a summary, and the review keeps the author's. If the two are
            // the same after an edit, this server changes both.
            if !submission.is_edited() || submission.body != review.body {
                self.add_comment(pull, Action::Review, &review, submission.created_at);
            }
        }
        let line_comments = self
            .client
            .line_comments(repo, pull.number, &reviews)
            .await?;
        for line in line_comments {
            let Some(mut comment) = parse::<Comment>(&line.item) else {
                continue;
            };
            // A line comment keeps the time of its draft, but nobody sees it until its review is submitted.
            let review_id = line.item["pull_request_review_id"].as_u64();
            let submitted_at = review_id.and_then(|id| submission(timeline, id)?.created_at);
            // The review was submitted after the timeline was read. The next search finds it whole.
            if review_id.is_some() && submitted_at.is_none() {
                continue;
            }
            // A later reply joins the review too, but is a request of its own.
            let reviewer = reviews
                .iter()
                .find(|review| review["id"].as_u64() == review_id);
            let is_by_reviewer =
                reviewer.is_some_and(|review| review["user"]["id"] == line.item["user"]["id"]);
            comment.part_of =
                review_id.filter(|_| is_by_reviewer && comment.created_at <= submitted_at);
            let action = Action::LineComment { root: line.root };
            self.add_comment(pull, action, &comment, comment.created_at.max(submitted_at));
        }
        Ok(())
    }

    /// Adds a comment that others could first see `at` some time, if it could start the agent.
    fn add_comment(
        &mut self,
        subject: &Subject,
        action: Action,
        comment: &Comment,
        at: Option<Timestamp>,
    ) {
        let interest = self.scope.interest;
        let is_wanted = match action {
            Action::Comment => interest.wants_comment(&comment.body),
            _ => interest.wants_review_part(subject.number, &comment.body),
        };
        if !is_since(at, self.scope.from) || !is_wanted {
            return;
        }
        if comment.is_edited() {
            let repo = &self.repo.name;
            tracing::info!(%repo, id = comment.id, "ignoring a comment, because Gitea does not say who edited it");
            self.edited_commands += 1;
            return;
        }
        // Reviews have IDs of their own. A summary comes after its line comments.
        let order = match action {
            Action::Review => u64::MAX,
            Action::Comment
            | Action::LineComment { .. }
            | Action::Push { .. }
            | Action::Issue { .. } => comment.id,
        };
        self.add(at, order, self.repo.comment_event(subject, action, comment));
    }

    /// Drops an event from before the search's start.
    fn add(&mut self, at: Option<Timestamp>, order: u64, event: Event) {
        if is_since(at, self.scope.from)
            && let Some(at) = at
        {
            self.found.push(Found { at, order, event });
        }
    }
}

/// Returns the timeline's entry for the submission of a review. The review's own `submitted_at` is the time of its
/// draft, which can have an earlier entry.
fn submission(timeline: &[TimelineEntry], review_id: u64) -> Option<&Comment> {
    let is_of_review =
        |entry: &&TimelineEntry| entry.kind == "review" && entry.review_id == review_id;
    timeline
        .iter()
        .rfind(is_of_review)
        .map(|entry| &entry.comment)
}
