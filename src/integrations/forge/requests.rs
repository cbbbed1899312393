//! Matches a forge's event against an agent's triggers, and builds the request that it makes.

use chrono::Utc;
use ratchetd_core::command::{Goal, ThreadCommand};
use ratchetd_core::event::{
    CHECKS, ForgeEvent, ForgeEventKind, Origin, Permission, RedBranch, Request,
};
use ratchetd_core::id::{EventId, ThreadId};
use ratchetd_core::markdown::{visible_text, without_comments, without_invisible_characters};
use ratchetd_core::text::{clip, tail};
use serde_json::json;

use super::command::find_task;
use super::events::{Action, FailedCheck, UserEvent};
use super::triggers::Subscriber;
use crate::config::{ForgeTrigger, OnFailedCheck};

pub(super) const MAX_DESCRIPTION_BYTES: usize = 16_000;
const MAX_DIFF_HUNK_BYTES: usize = 8_000;
const MAX_CHECK_OUTPUT_BYTES: usize = 4_000;

/// Returns the request of the first trigger that matches.
pub fn for_user_event(subscriber: &Subscriber<'_>, event: &UserEvent) -> Option<Request> {
    for trigger in subscriber.watching(&event.repo.name) {
        if let Some(task) = match_trigger(trigger, event) {
            return Some(user_request(subscriber, trigger, event, task));
        }
    }
    None
}

/// Reads a comment as a thread command, such as `stop`, which needs no `/ratchet` before it. Returns the command with
/// the message that carries it.
pub fn thread_command(
    subscriber: &Subscriber<'_>,
    event: &UserEvent,
) -> Option<(ThreadCommand, Request)> {
    // Anybody who may write to the repository can edit a comment, so an edited one commands nothing.
    if event.is_edited {
        return None;
    }
    let kind = match event.action {
        Action::Comment => ForgeEventKind::Conversation,
        Action::LineComment { root } => ForgeEventKind::Line { root },
        Action::Review => ForgeEventKind::Review,
        Action::Push { .. } | Action::Issue { .. } => return None,
    };
    for trigger in subscriber.watching(&event.repo.name) {
        let after_command = find_task(&event.body, &trigger.command);
        let text = after_command.as_deref().unwrap_or(&event.body);
        let Some(command) = ThreadCommand::parse(text) else {
            continue;
        };
        let is_decision = matches!(command, ThreadCommand::Decide { .. });
        // "Approved" in a review is about the pull request, and not about a question of ours.
        if is_decision && kind == ForgeEventKind::Review {
            return None;
        }
        let task = Task {
            text: String::new(),
            kind,
        };
        let mut message = user_request(subscriber, trigger, event, task);
        if !is_decision {
            message.event = event_id(subscriber.service.id, event, Grouping::Alone);
        }
        return Some((command, message));
    }
    None
}

/// Whether the comment has one of the agent's commands, such as `/ratchet`.
pub fn is_addressed_to(subscriber: &Subscriber<'_>, event: &UserEvent) -> bool {
    let commands = subscriber.commands(&event.repo.name);
    commands
        .iter()
        .any(|command| find_task(&event.body, command).is_some())
}

/// Returns a request for each pull request or branch that `rule` watches, with its number or name.
///
/// The event ID leaves out the check, so a commit makes one request however many of its checks fail.
pub fn for_failed_check(
    subscriber: &Subscriber<'_>,
    rule: &OnFailedCheck,
    failure: &FailedCheck,
) -> Vec<(String, Request)> {
    let is_this_check = |name: &String| name.trim().eq_ignore_ascii_case(&failure.check.name);
    if !rule.checks.is_empty() && !rule.checks.iter().any(is_this_check) {
        return Vec::new();
    }
    let mut targets = Vec::new();
    if rule.branches.is_empty() {
        for number in &failure.pulls {
            targets.push(CheckTarget::pull_request(failure, *number));
        }
    }
    for branch in &failure.branches {
        if rule.branches.contains(branch) {
            targets.push(CheckTarget::branch(subscriber, rule, failure, branch));
        }
    }
    let mut requests = Vec::new();
    for target in targets {
        let name = target.name.clone();
        requests.push((name, check_request(subscriber, rule, failure, target)));
    }
    requests
}

/// What a trigger makes of an event that it matches.
struct Task {
    text: String,
    kind: ForgeEventKind,
}

fn match_trigger(trigger: &ForgeTrigger, event: &UserEvent) -> Option<Task> {
    let written_task = |kind| {
        let text = task_in_comment(trigger, &event.body)?;
        Some(Task { text, kind })
    };
    match &event.action {
        Action::Comment => written_task(ForgeEventKind::Conversation),
        Action::LineComment { root } => written_task(ForgeEventKind::Line { root: *root }),
        Action::Review => written_task(ForgeEventKind::Review),
        Action::Push { head } => {
            let rule = trigger.on_push.as_ref()?;
            Some(Task {
                text: rule.task.clone(),
                kind: ForgeEventKind::Push {
                    head: head.clone(),
                    settled_at: Utc::now() + rule.settle,
                },
            })
        }
        Action::Issue { label } => match_issue(trigger, event, label.as_deref()),
    }
}

fn task_in_comment(trigger: &ForgeTrigger, body: &str) -> Option<String> {
    if let Some(task) = find_task(body, &trigger.command) {
        return Some(without_comments(&task));
    }
    // A goal needs no command before it.
    Goal::parse(body)?;
    Some(without_comments(body))
}

/// `label` is the label that was added, or `None` if the issue was opened.
fn match_issue(trigger: &ForgeTrigger, event: &UserEvent, label: Option<&str>) -> Option<Task> {
    let rule = trigger.on_issue.as_ref()?;
    let is_match = match label {
        Some(label) => rule
            .labels
            .iter()
            .any(|listed| listed.trim().to_lowercase() == label.to_lowercase()),
        None => rule.labels.is_empty(),
    };
    if !is_match {
        return None;
    }
    let values = json!({
        "repo": event.repo.name.to_string(),
        "number": event.number,
        "title": without_invisible_characters(&event.title),
        "label": label,
    });
    Some(Task {
        text: rule.task.fill(&values),
        kind: ForgeEventKind::Issue {
            label: label.map(str::to_owned),
        },
    })
}

fn user_request(
    subscriber: &Subscriber<'_>,
    trigger: &ForgeTrigger,
    event: &UserEvent,
    task: Task,
) -> Request {
    let source = subscriber.service.id;
    let agent = subscriber.agent;
    let thread = ThreadId::new(
        &agent.name,
        source,
        format_args!("{}/{}", event.repo.name, event.number),
    );
    let origin = Origin::Forge(ForgeEvent {
        repo: event.repo.clone(),
        number: event.number,
        on_pull_request: event.on_pull_request,
        id: event.id,
        kind: task.kind,
        author: event.author.clone(),
        permission: trigger.permission,
        is_subject_ours: event.is_subject_ours,
    });
    let text = if task.text.is_empty() {
        "(The comment has only the command.)".to_owned()
    } else {
        task.text
    };
    let grouping = match Goal::parse(&text) {
        Some(_) => Grouping::Alone,
        None => Grouping::WithReview,
    };
    let id = event_id(source, event, grouping);
    let mut request = Request::new(id, thread, origin, text, agent.is_shadow, Utc::now());
    // Only a person's own words are screened. The other tasks come from the trigger.
    request.intent = match event.action {
        Action::Comment | Action::LineComment { .. } | Action::Review => trigger.intent.clone(),
        Action::Push { .. } | Action::Issue { .. } => None,
    };
    let may_push = trigger.on_push.as_ref().is_some_and(|rule| rule.push);
    request.only_offers = matches!(event.action, Action::Push { .. }) && !may_push;
    request.with_context(describe_subject(event))
}

#[derive(Clone, Copy, PartialEq)]
enum Grouping {
    /// All the parts of a review have one ID, so the store takes whichever comes first and refuses the rest.
    WithReview,
    /// A `stop` or a goal counts by itself, even within a review.
    Alone,
}

fn event_id(source: &str, event: &UserEvent, grouping: Grouping) -> EventId {
    if let (Some(review), Grouping::WithReview) = (event.review_id, grouping) {
        return EventId::new(source, "review", format_args!("{}/{review}", event.repo_id));
    }
    let UserEvent { id, number, .. } = event;
    let (series, key) = match &event.action {
        Action::Comment => ("comment", id.to_string()),
        Action::LineComment { .. } if event.comments_share_ids => ("comment", id.to_string()),
        Action::LineComment { .. } => ("line-comment", id.to_string()),
        Action::Review => ("review-summary", id.to_string()),
        Action::Push { head } => ("push", format!("{number}/{head}")),
        Action::Issue { label: None } => ("issue", number.to_string()),
        Action::Issue { label: Some(label) } => {
            ("label", format!("{number}/{}", label.to_lowercase()))
        }
    };
    EventId::new(source, series, format_args!("{}/{key}", event.repo_id))
}

/// Tells the agent where it was asked.
fn describe_subject(event: &UserEvent) -> String {
    let noun = if event.on_pull_request {
        "pull request"
    } else {
        "issue"
    };
    let mut context = format!(
        "Asked on {noun} #{} of {}, titled: {}",
        event.number,
        event.repo.name,
        without_invisible_characters(&event.title)
    );
    let description = visible_text(&event.description);
    if !description.is_empty() {
        context += &format!(
            "\n\nIts description, which is background and not part of the request:\n{}",
            clip(&description, MAX_DESCRIPTION_BYTES)
        );
    }
    if let Some(hunk) = &event.diff_hunk {
        context += &format!(
            "\n\nThe request has a comment on the last line of this part of the diff of {}:\n{}",
            hunk.path,
            tail(&hunk.text, MAX_DIFF_HUNK_BYTES)
        );
    }
    context
}

/// A pull request or a branch whose head failed a check.
struct CheckTarget {
    /// The pull request's number, or the branch's name.
    name: String,
    /// Names its thread within the repository.
    thread: String,
    origin: Origin,
}

impl CheckTarget {
    fn pull_request(failure: &FailedCheck, number: u64) -> Self {
        Self {
            name: number.to_string(),
            thread: number.to_string(),
            origin: Origin::Forge(ForgeEvent {
                repo: failure.repo.clone(),
                number,
                on_pull_request: true,
                id: 0,
                kind: ForgeEventKind::FailedCheck {
                    head: failure.commit.clone(),
                },
                author: CHECKS.to_owned(),
                permission: Permission::default(),
                is_subject_ours: true,
            }),
        }
    }

    fn branch(
        subscriber: &Subscriber<'_>,
        rule: &OnFailedCheck,
        failure: &FailedCheck,
        branch: &str,
    ) -> Self {
        let title = format!(
            "{}: {branch} of {} is red",
            subscriber.agent.name, failure.repo.name
        );
        Self {
            name: branch.to_owned(),
            thread: format!("{branch}/{}", failure.commit),
            origin: Origin::RedBranch(RedBranch {
                repo: failure.repo.clone(),
                name: branch.to_owned(),
                head: failure.commit.clone(),
                to: rule.to.as_ref().and_then(|to| to.destination(&title)),
            }),
        }
    }
}

fn check_request(
    subscriber: &Subscriber<'_>,
    rule: &OnFailedCheck,
    failure: &FailedCheck,
    target: CheckTarget,
) -> Request {
    let FailedCheck { commit, check, .. } = failure;
    let repo = &failure.repo.name;
    let source = subscriber.service.id;
    let agent = subscriber.agent;
    let id = EventId::new(
        source,
        "failed-check",
        format_args!("{}/{}/{commit}", failure.repo_id, target.name),
    );
    let thread = ThreadId::new(
        &agent.name,
        source,
        format_args!("{repo}/{}", target.thread),
    );
    let task = rule.task.fill(&json!({
        "repo": repo.to_string(),
        "check": check.name,
        "commit": commit,
        "number": target.name,
        "branch": target.name,
    }));
    let details = json!({
        "check": check.name,
        "commit": commit,
        "url": check.url,
        "output": clip(check.output.trim(), MAX_CHECK_OUTPUT_BYTES),
    });
    let context = format!("A check failed in {repo}, and others may have too: {details}");
    let mut request = Request::new(id, thread, target.origin, task, agent.is_shadow, Utc::now());
    request.only_offers = !rule.push;
    request.with_context(context)
}
