//! The request that an event on GitHub makes of an agent, if it makes one.

use chrono::Utc;
use ratchetd_core::command::{Goal, ThreadCommand};
use ratchetd_core::event::{
    CHECKS, ForgeEvent, ForgeEventKind, Origin, Permission, RedBranch, Request,
};
use ratchetd_core::id::{EventId, ThreadId};
use ratchetd_core::text::clip;
use serde_json::json;

use crate::config::{Agent, ForgeTrigger, OnFailedCheck};
use crate::integrations::github::{self, Comment, Failure};

/// `pushed` is the new head, if this is a push.
pub fn for_comment(agent: &Agent, comment: &Comment, pushed: Option<&str>) -> Option<Request> {
    let mut watching = agent
        .on
        .github
        .iter()
        .filter(|trigger| trigger.watches(&comment.repo.name));
    let (trigger, (text, kind)) =
        watching.find_map(|trigger| Some((trigger, task(trigger, comment, pushed)?)))?;
    request(agent, trigger, comment, text, kind)
}

/// An order needs no command before it. An edited comment is none, since anybody who may write can edit it.
pub fn for_order(agent: &Agent, comment: &Comment) -> Option<(ThreadCommand, Request)> {
    let is_as_written = matches!(
        comment.kind,
        ForgeEventKind::Conversation | ForgeEventKind::Line { .. }
    ) && !comment.is_edited;
    let mut watching = agent
        .on
        .github
        .iter()
        .filter(|trigger| is_as_written && trigger.watches(&comment.repo.name));
    watching.find_map(|trigger| {
        let order = ThreadCommand::parse(
            github::task(&comment.body, &trigger.command)
                .as_ref()
                .unwrap_or(&comment.body),
        )?;
        Some((
            order,
            request(agent, trigger, comment, String::new(), comment.kind.clone())?,
        ))
    })
}

fn request(
    agent: &Agent,
    trigger: &ForgeTrigger,
    comment: &Comment,
    text: String,
    kind: ForgeEventKind,
) -> Option<Request> {
    let Comment {
        repo,
        repo_id,
        number,
        id,
        ..
    } = comment;
    // Each kind of comment has its own series of IDs.
    let (series, key, is_written) = match &kind {
        ForgeEventKind::Conversation => ("comment", id.to_string(), true),
        ForgeEventKind::Line { .. } => ("line-comment", id.to_string(), true),
        ForgeEventKind::Review => ("review", id.to_string(), true),
        ForgeEventKind::Push { head, .. } => ("push", format!("{number}/{head}"), false),
        ForgeEventKind::Issue { label: None } => ("issue", number.to_string(), false),
        ForgeEventKind::Issue { label: Some(label) } => {
            ("label", format!("{number}/{}", label.to_lowercase()), false)
        }
        ForgeEventKind::FailedCheck { .. } => return None,
    };
    let origin = ForgeEvent {
        repo: repo.clone(),
        number: *number,
        on_pull_request: comment.on_pull_request,
        id: *id,
        kind,
        author: comment.author.clone(),
        permission: trigger.permission,
        is_subject_ours: comment.is_subject_ours,
    };
    let request = Request::new(
        EventId::new("github", series, format_args!("{repo_id}/{key}")),
        ThreadId::new(
            &agent.name,
            "github",
            format_args!("{}/{number}", repo.name),
        ),
        Origin::Forge(origin),
        if text.is_empty() {
            "(The comment has only the command.)".to_owned()
        } else {
            text
        },
        agent.is_shadow,
        Utc::now(),
    );
    Some(Request {
        intent: trigger.intent.clone().filter(|_| is_written),
        ..request.with_context(comment.context.clone())
    })
}

fn task(
    trigger: &ForgeTrigger,
    comment: &Comment,
    pushed: Option<&str>,
) -> Option<(String, ForgeEventKind)> {
    let text = match (pushed, &comment.kind) {
        (Some(head), _) => {
            let on = trigger.on_push.as_ref()?;
            return Some((
                on.task.clone(),
                ForgeEventKind::Push {
                    head: head.to_owned(),
                    settled_at: Utc::now() + on.settle,
                },
            ));
        }
        (None, ForgeEventKind::Issue { label }) => {
            let on = trigger.on_issue.as_ref()?;
            let is_listed = |label: &String| {
                on.labels
                    .iter()
                    .any(|listed| listed.trim().to_lowercase() == label.to_lowercase())
            };
            label.as_ref().map_or(on.labels.is_empty(), is_listed).then(|| {
                on.task.fill(&json!({ "repo": comment.repo.name, "number": comment.number, "title": comment.title, "label": label }))
            })
        }
        (None, _) => github::task(&comment.body, &trigger.command)
            .or_else(|| Goal::parse(&comment.body).map(|_| comment.body.trim().to_owned())),
    };
    Some((text?, comment.kind.clone()))
}

/// One for each pull request or branch, which comes with it. A commit makes one, however many of its checks fail.
pub fn for_failure(agent: &Agent, on: &OnFailedCheck, failure: &Failure) -> Vec<(String, Request)> {
    let Failure {
        repo,
        repo_id,
        commit,
        check,
        pulls,
        branches,
    } = failure;
    if !on.checks.is_empty()
        && !on
            .checks
            .iter()
            .any(|name| name.trim().eq_ignore_ascii_case(&check.name))
    {
        return Vec::new();
    }
    let on_pulls = pulls
        .iter()
        .filter(|_| on.branches.is_empty())
        .map(|number| {
            let origin = ForgeEvent {
                repo: repo.clone(),
                number: *number,
                on_pull_request: true,
                id: 0,
                kind: ForgeEventKind::FailedCheck {
                    head: commit.clone(),
                },
                author: CHECKS.to_owned(),
                permission: Permission::default(),
                is_subject_ours: true,
            };
            (
                number.to_string(),
                number.to_string(),
                Origin::Forge(origin),
            )
        });
    let on_branches = branches
        .iter()
        .filter(|name| on.branches.contains(name))
        .map(|name| {
            let to = on.to.as_ref().and_then(|to| {
                to.destination(&format!("{}: {name} of {} is red", agent.name, repo.name))
            });
            let origin = RedBranch {
                repo: repo.clone(),
                name: name.clone(),
                head: commit.clone(),
                to,
            };
            (
                name.clone(),
                format!("{name}/{commit}"),
                Origin::RedBranch(origin),
            )
        });
    let request = |(place, thread, origin): (String, String, Origin)| {
        let values = json!({ "repo": repo.name, "check": check.name, "commit": commit, "number": place, "branch": place });
        let about = json!({ "check": check.name, "commit": commit, "url": check.url, "output": clip(check.output.trim(), 4_000) });
        let request = Request::new(
            EventId::new(
                "github",
                "failed-check",
                format_args!("{repo_id}/{place}/{commit}"),
            ),
            ThreadId::new(
                &agent.name,
                "github",
                format_args!("{}/{thread}", repo.name),
            ),
            origin,
            on.task.fill(&values),
            agent.is_shadow,
            Utc::now(),
        );
        (
            place,
            request.with_context(format!(
                "A check failed in {}, and others may have too: {about}",
                repo.name
            )),
        )
    };
    on_pulls.chain(on_branches).map(request).collect()
}
