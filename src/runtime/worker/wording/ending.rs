//! The reply that a requester gets when a run ends.
//!
//! A caveat comes before the answer, where nothing that the model wrote can hide it.

use ratchetd_core::event::{Origin, Timestamp};
use ratchetd_core::markdown::closed_markdown;
use ratchetd_core::run::{
    Attempt, DeadLetter, Fact, Halt, Pull, Report, Run, Status, Stop, Withheld,
};
use ratchetd_core::text::{count, fenced, join};

use super::inline;
use super::status::goal;
use crate::workspace::changed_files;

const MAX_GAPS_LISTED: usize = 12;
const MAX_PATCH_BYTES: usize = 40_000;

/// Returns `None` if the requester is to be told nothing.
pub fn reply(run: &Run, stop: &Stop, status: Status, now: Timestamp) -> Option<String> {
    let has_best_attempt = run.best_index().is_some();
    match stop {
        Stop::NotARequest { .. }
        | Stop::Refused { .. }
        | Stop::Superseded
        | Stop::Merged { .. } => None,
        Stop::NothingToReport => {
            gaps(run).map(|gaps| format!("{gaps}\n\nThe rest had nothing to report."))
        }
        Stop::Noted => Some(goal(run)),
        Stop::Rejected { explanation } => Some(format!(
            "I stopped, and published nothing, because it was {}.",
            inline(explanation).trim_end_matches('.')
        )),
        Stop::Repeat { url, .. } => Some(format!(
            "I already have this request, and my answer goes to its first thread: {url}"
        )),
        Stop::ThreadCapped { per_hour } => Some(format!(
            "This thread has reached its limit of {} an hour, which is there to stop loops between bots. Until \
             the count falls, requests here are only kept for an operator to retry. Please ask again later, or \
             in a new thread.",
            count(*per_hour as usize, "run")
        )),
        Stop::Cancelled { .. } => Some(cancelled(run).to_owned()),
        // An automatic responder would answer this reply too.
        Stop::PastLimit { .. } if matches!(run.request.origin, Origin::Mail(_)) => None,
        Stop::PastLimit { .. } | Stop::Damaged | Stop::Halted(Halt::Hook { .. }) => {
            Some(dead(run, stop))
        }
        Stop::Failed(_) | Stop::Halted(_) if status == Status::Dead && !has_best_attempt => {
            Some(dead(run, stop))
        }
        Stop::Failed(_) if run.rejection().is_some() => Some(dead(run, stop)),
        Stop::Failed(_) => {
            let mut caveat = vec![dead(run, stop)];
            caveat.extend(failures(run));
            answer(run, stop, Some(caveat.join("\n\n")), now)
        }
        Stop::Passed | Stop::Answered => answer(run, stop, None, now),
        Stop::GraderFailed { .. } | Stop::Halted(_) if !has_best_attempt => {
            let caveat = format!("**This answer is ungraded**, because {}.", inline(stop));
            answer(run, stop, Some(caveat), now)
        }
        Stop::GraderFailed { .. } | Stop::FellShort { .. } | Stop::Halted(_) => {
            let caveat = format!(
                "**This fell short.** I {}. {}",
                inline(stop.after(run.attempts.len())),
                failures(run).unwrap_or_default()
            );
            answer(run, stop, Some(caveat), now)
        }
    }
}

/// Shows the best attempt, unless it was rejected.
fn answer(run: &Run, stop: &Stop, caveat: Option<String>, now: Timestamp) -> Option<String> {
    if let Some(grade) = run.rejection() {
        return Some(format!(
            "**This fell short**, and I published nothing. I {}.\n\n- `{}`: {}\n\nAn operator can see the work with \
             `ratchetd runs show {}`.",
            inline(stop.after(run.attempts.len())),
            grade.id,
            inline(&grade.reason),
            run.id
        ));
    }
    let best = run.best()?;
    let paragraphs = [
        lateness(run, now),
        gaps(run),
        caveat,
        Some(closed_markdown(&best.answer)),
        checks(run, best),
        changes(run, best),
    ];
    Some(join(paragraphs.into_iter().flatten(), "\n\n"))
}

fn cancelled(run: &Run) -> &'static str {
    if run.may_have_pushed() {
        "This run was cancelled while its change was being published, so it may have been pushed."
    } else if has_fact(run, |fact| matches!(fact, Fact::PushedForChecks(_))) {
        "This run was cancelled. Nothing was published, but an attempt had been pushed for CI to check. \
         I am removing its branch."
    } else if has_fact(run, |fact| matches!(fact, Fact::CallBegan)) {
        "This run was cancelled. Nothing was published, but commands had already run."
    } else {
        "This run was cancelled. Nothing was changed."
    }
}

/// Whether the run or one of its sub-agents has recorded a fact that is wanted.
fn has_fact(run: &Run, is_wanted: fn(&Fact) -> bool) -> bool {
    let mut facts = run.entries.iter().map(|entry| entry.fact.innermost());
    facts.any(is_wanted)
}

fn dead(run: &Run, stop: &Stop) -> String {
    // Until the request is authorized, the requester may be anyone, and is not told the cause.
    let cause = if run.awaits_authorization() {
        String::new()
    } else {
        format!(": {}", inline(stop))
    };
    format!(
        "**I could not finish this**{cause}. The request is kept, and an operator can see what to do with \
         `ratchetd dlq show {}`.",
        DeadLetter::run_letter_id(&run.id, run.generation)
    )
}

fn lateness(run: &Run, now: Timestamp) -> Option<String> {
    let tick = run.request.origin.tick()?;
    Some(format!(
        "_This is {} late. It was due on {}, {} time._",
        tick.lateness(now)?,
        tick.local(tick.due),
        tick.zone
    ))
}

/// Lists what the run could not read. The model is asked to say so too, but cannot be relied on to.
fn gaps(run: &Run) -> Option<String> {
    let gaps = run.gaps();
    if gaps.is_empty() {
        return None;
    }
    let listed = gaps.iter().take(MAX_GAPS_LISTED);
    let mut lines: Vec<_> = listed.map(|gap| format!("- {}", inline(gap))).collect();
    if gaps.len() > MAX_GAPS_LISTED {
        lines.push(format!("- and {} more", gaps.len() - MAX_GAPS_LISTED));
    }
    let lines = lines.join("\n");
    Some(format!(
        "**This may be incomplete.** I could not read everything:\n\n{lines}\n\n---"
    ))
}

fn failures(run: &Run) -> Option<String> {
    let failed = run.best()?.failed();
    let lines = failed.map(|grade| format!("- `{}`: {}", grade.id, inline(&grade.reason)));
    let lines = join(lines, "\n");
    if lines.is_empty() {
        return None;
    }
    Some(format!(
        "The best attempt is below, and it does not meet these criteria:\n\n{lines}\n\n---"
    ))
}

/// Says what was checked of a change. Our own pull request has that in its body, so the reply then keeps to the warnings.
fn checks(run: &Run, attempt: &Attempt) -> Option<String> {
    let report = Report::of(run)?;
    let mut paragraphs = Vec::new();
    let already_red = attempt.grades.iter().filter(|grade| grade.base_was_red);
    let already_red = join(already_red.map(|grade| format!("`{}`", grade.id)), ", ");
    if !already_red.is_empty() {
        paragraphs.push(format!(
            "The base was already red on {already_red}, so only new failures counted."
        ));
    }
    let is_in_body = run.publishing.proposed.as_ref().is_some_and(Pull::is_ours);
    let has_table = !report.by_code.is_empty() || !report.opinions.is_empty();
    if has_table && !is_in_body && !attempt.diff.is_empty() {
        paragraphs.push(report.markdown());
    } else {
        paragraphs.extend(report.warnings());
    }
    let text = paragraphs.join("\n\n");
    if text.is_empty() { None } else { Some(text) }
}

/// Says what became of the files that the attempt changed.
fn changes(run: &Run, attempt: &Attempt) -> Option<String> {
    let files = changed_files(&attempt.diff).count();
    if files == 0 {
        // Only a merge of the base is pushed with no diff.
        let added = pull_request(run, run.publishing.proposed.as_ref()?);
        return Some(format!(
            "{added}\n\nThe pull request no longer differs from its base, so it can be closed."
        ));
    }
    let publishing = &run.publishing;
    if let Some(pull) = &publishing.proposed {
        return Some(pull_request(run, pull));
    }
    if let Some(push) = &publishing.pushed {
        return Some(format!("The change is on the branch `{}`.", push.branch));
    }
    let show = format!("`ratchetd runs show {} --diff`", run.id);
    let Some(withheld) = &publishing.withheld else {
        return Some(format!(
            "_I changed {} in my own copy, and pushed nothing. For the diff:_ {show}",
            count(files, "file")
        ));
    };
    let reason = reason_withheld(withheld);
    let must_hide_patch = matches!(withheld, Withheld::ByPolicy | Withheld::HoldsSecret);
    if must_hide_patch || attempt.diff.len() > MAX_PATCH_BYTES {
        return Some(format!(
            "**I pushed nothing**, because {reason}. An operator can see the change with {show}."
        ));
    }
    Some(format!(
        "**I pushed nothing**, because {reason}. Here is the patch, for `git apply`:\n\n{}",
        fenced("diff", &attempt.diff)
    ))
}

fn pull_request(run: &Run, pull: &Pull) -> String {
    if let Some(push) = &run.publishing.pushed
        && let Some(before) = run.pinned_pull()
    {
        let added = format!("I added commit {:.12} to {}", push.commit, pull.url);
        if before.is_draft && !pull.is_draft {
            return format!("The draft is now ready for review. {added}");
        }
        return added;
    }
    if pull.is_draft {
        format!("Draft pull request: {}", pull.url)
    } else {
        format!("Pull request: {}", pull.url)
    }
}

fn reason_withheld(withheld: &Withheld) -> String {
    match withheld {
        Withheld::Fork => "this pull request comes from a fork, which I cannot push to".to_owned(),
        Withheld::Unasked => "nobody asked me to change this pull request".to_owned(),
        Withheld::DefaultBranch => "I never push to a default or a base branch".to_owned(),
        Withheld::Unmet | Withheld::ByPolicy => "the change did not pass its checks".to_owned(),
        Withheld::HoldsSecret => "the change holds a configured secret".to_owned(),
        Withheld::Closed => "the pull request was closed while I worked".to_owned(),
        Withheld::Conflict { path } => {
            format!(
                "the branch moved while I worked, and `{}` now conflicts",
                inline(path)
            )
        }
        Withheld::KeepsMoving => "the branch kept moving while I worked".to_owned(),
        Withheld::Refused { reason } => format!("the push was refused: {}", inline(reason)),
    }
}
