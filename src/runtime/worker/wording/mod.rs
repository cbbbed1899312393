//! Everything that the daemon says in a thread.
//!
//! A caveat comes before the answer, where nothing that the model wrote can hide it.

mod asking;
mod standing;

pub use asking::{
    NOTHING_TO_DECIDE, WITHDRAWN, decided, how_to_answer, not_counted, posted, question,
};
use ratchetd_core::event::{Origin, Timestamp};
use ratchetd_core::markdown::closed_markdown;
use ratchetd_core::run::{
    Attempt, DeadLetter, Fact, Halt, Pull, Report, Run, Status, Stop, Withheld,
};
use ratchetd_core::text::{count, excerpt, fenced, join};
pub use standing::{NOTHING_TO_STOP, REPEAT_GIVEN_UP, last_progress, progress, status};

use crate::workspace::changed_files;

const LONGEST_REASON: usize = 600;
const MOST_GAPS: usize = 12;
const LONGEST_PATCH: usize = 40_000;

/// What the requester is told when a run ends. `None` is silence.
pub fn reply(run: &Run, stop: &Stop, status: Status, now: Timestamp) -> Option<String> {
    let caveat = match stop {
        Stop::NotARequest { .. }
        | Stop::Refused { .. }
        | Stop::Superseded
        | Stop::Merged { .. } => {
            return None;
        }
        Stop::NothingToReport => {
            return gaps(run).map(|gaps| format!("{gaps}\n\nThe rest had nothing to report."));
        }
        Stop::Noted => return Some(standing::goal(run)),
        Stop::Rejected { explanation: story } => {
            return Some(format!(
                "I stopped, and published nothing, because it was {}.",
                plain(story).trim_end_matches('.')
            ));
        }
        Stop::Repeat { url, .. } => {
            return Some(format!(
                "I already have this request, and my answer goes to its first thread: {url}"
            ));
        }
        // A responder would answer this too.
        Stop::PastLimit { .. } if matches!(run.request.origin, Origin::Mail(_)) => return None,
        Stop::ThreadCapped { per_hour } => {
            return Some(format!(
                "This thread has reached its limit of {} an hour, which is there to stop loops between bots. Until \
                 the count falls, requests here are only kept for an operator to retry. Please ask again later, or \
                 in a new thread.",
                count(*per_hour as usize, "run")
            ));
        }
        Stop::PastLimit { .. } | Stop::Damaged => return Some(dead(run, stop)),
        Stop::Cancelled { .. }
            if has_fact(run, |fact| matches!(fact, Fact::Submitted(_))) && !run.is_publishing() =>
        {
            return Some(
                "This run was cancelled. Nothing was published, but an attempt had been pushed for CI to check. \
                 I am removing its branch."
                    .to_owned(),
            );
        }
        Stop::Cancelled { .. } if run.is_publishing() => {
            return Some(
                "This run was cancelled while its change was being published, so it may have been pushed."
                    .to_owned(),
            );
        }
        Stop::Cancelled { .. } if has_fact(run, |fact| matches!(fact, Fact::Began)) => {
            return Some(
                "This run was cancelled. Nothing was published, but commands had already run."
                    .to_owned(),
            );
        }
        Stop::Cancelled { .. } => {
            return Some("This run was cancelled. Nothing was changed.".to_owned());
        }
        Stop::Failed(_) | Stop::Halted(_)
            if status == Status::Dead && run.best_index().is_none() =>
        {
            return Some(dead(run, stop));
        }
        Stop::Halted(Halt::Hook { .. }) => return Some(dead(run, stop)),
        Stop::Failed(_) if run.rejection().is_some() => return Some(dead(run, stop)),
        Stop::Failed(_) => Some(join(
            [dead(run, stop)].into_iter().chain(failures(run)),
            "\n\n",
        )),
        Stop::Passed | Stop::Answered => None,
        Stop::GraderFailed { .. } | Stop::Halted(_) if run.best_index().is_none() => Some(format!(
            "**This answer is ungraded**, because {}.",
            plain(stop)
        )),
        Stop::GraderFailed { .. } | Stop::Short { .. } | Stop::Halted(_) => Some(format!(
            "**This fell short.** I {}. {}",
            plain(stop.after(run.attempts.len())),
            failures(run).unwrap_or_default()
        )),
    };
    if let Some(grade) = run.rejection() {
        return Some(format!(
            "**This fell short**, and I published nothing. I {}.\n\n- `{}`: {}\n\nAn operator can see the work with \
             `ratchetd runs show {}`.",
            plain(stop.after(run.attempts.len())),
            grade.id,
            plain(&grade.reason),
            run.id
        ));
    }
    let best = run.best()?;
    Some(join(
        lateness(run, now)
            .into_iter()
            .chain(gaps(run))
            .chain(caveat)
            .chain([closed_markdown(&best.answer)])
            .chain(checks(run, best))
            .chain(changes(run, best)),
        "\n\n",
    ))
}

/// For a person whose request waits for room under the thread's cap.
pub fn delayed(per_hour: u32, until: Timestamp) -> String {
    format!(
        "This thread has reached its limit of {} an hour. I will go on at {}, or you can ask in a new thread.",
        count(per_hour as usize, "run"),
        until.format("%H:%M UTC")
    )
}

/// Whether the run or one of its sub-agents has recorded such a fact.
fn has_fact(run: &Run, is_such: fn(&Fact) -> bool) -> bool {
    let mut facts = run.entries.iter().map(|entry| entry.fact.innermost());
    facts.any(is_such)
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

/// The model is asked to say so too, and cannot be relied on to.
fn gaps(run: &Run) -> Option<String> {
    let gaps = run.gaps();
    let more = gaps
        .len()
        .checked_sub(MOST_GAPS)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more"));
    let lines = join(
        gaps.iter()
            .take(MOST_GAPS)
            .map(plain)
            .chain(more)
            .map(|gap| format!("- {gap}")),
        "\n",
    );
    (!gaps.is_empty()).then(|| {
        format!("**This may be incomplete.** I could not read everything:\n\n{lines}\n\n---")
    })
}

fn failures(run: &Run) -> Option<String> {
    let failed = join(
        run.best()?
            .failed()
            .map(|grade| format!("- `{}`: {}", grade.id, plain(&grade.reason))),
        "\n",
    );
    (!failed.is_empty()).then(|| {
        format!(
            "The best attempt is below, and it does not meet these criteria:\n\n{failed}\n\n---"
        )
    })
}

fn dead(run: &Run, stop: &Stop) -> String {
    // The asker may be anyone, until that has been checked.
    let cause = if run.awaits_authorization() {
        String::new()
    } else {
        format!(": {}", plain(stop))
    };
    format!(
        "**I could not finish this**{cause}. The request is kept, and an operator can see what to do with \
         `ratchetd dlq show {}`.",
        DeadLetter::run_letter_id(&run.id, run.generation)
    )
}

/// What was checked of a change. Our own pull request has that in its body, so the reply keeps to the warnings.
fn checks(run: &Run, attempt: &Attempt) -> Option<String> {
    let report = Report::of(run)?;
    let is_in_body = run.publishing.proposed.as_ref().is_some_and(Pull::is_ours);
    let has_table = !report.by_code.is_empty() || !report.opinions.is_empty();
    let shown = match has_table && !is_in_body && !attempt.diff.is_empty() {
        true => Some(report.markdown()),
        false => report.warnings(),
    };
    let red = attempt.grades.iter().filter(|grade| grade.base_was_red);
    let red = join(red.map(|grade| format!("`{}`", grade.id)), ", ");
    let red = (!red.is_empty())
        .then(|| format!("The base was already red on {red}, so only new failures counted."));
    Some(join(red.into_iter().chain(shown), "\n\n")).filter(|it| !it.is_empty())
}

/// What became of the files that the attempt changed.
fn changes(run: &Run, attempt: &Attempt) -> Option<String> {
    let files = Some(changed_files(&attempt.diff).count()).filter(|files| *files > 0)?;
    let show = format!("`ratchetd runs show {} --diff`", run.id);
    let why = match (
        &run.publishing.pushed,
        &run.publishing.proposed,
        &run.publishing.withheld,
    ) {
        (Some(push), Some(pull), _) if run.pinned_pull().is_some() => {
            let was_draft = run.pinned_pull().is_some_and(|it| it.is_draft);
            let news = if was_draft && !pull.is_draft {
                "The draft is now ready for review. "
            } else {
                ""
            };
            return Some(format!(
                "{news}I added commit {:.12} to {}",
                push.commit, pull.url
            ));
        }
        (_, Some(pull), _) => {
            return Some(format!(
                "{}: {}",
                if pull.is_draft {
                    "Draft pull request"
                } else {
                    "Pull request"
                },
                pull.url
            ));
        }
        (Some(push), None, _) => {
            return Some(format!("The change is on the branch `{}`.", push.branch));
        }
        (None, None, None) => {
            return Some(format!(
                "_I changed {} in my own copy, and pushed nothing. For the diff:_ {show}",
                count(files, "file")
            ));
        }
        (None, None, Some(why)) => why,
    };
    let reason = match why {
        Withheld::Fork => "this pull request comes from a fork, which I cannot push to".to_owned(),
        Withheld::DefaultBranch => "I never push to a default or a base branch".to_owned(),
        Withheld::Unmet | Withheld::ByPolicy => "the change did not pass its checks".to_owned(),
        Withheld::HoldsSecret => "the change holds a configured secret".to_owned(),
        Withheld::Closed => "the pull request was closed while I worked".to_owned(),
        Withheld::Conflict { path } => {
            format!(
                "the branch moved while I worked, and `{}` now conflicts",
                plain(path)
            )
        }
        Withheld::KeepsMoving => "the branch kept moving while I worked".to_owned(),
        Withheld::Refused { reason } => format!("the push was refused: {}", plain(reason)),
    };
    if matches!(why, Withheld::ByPolicy | Withheld::HoldsSecret)
        || attempt.diff.len() > LONGEST_PATCH
    {
        return Some(format!(
            "**I pushed nothing**, because {reason}. An operator can see the change with {show}."
        ));
    }
    Some(format!(
        "**I pushed nothing**, because {reason}. Here is the patch, for `git apply`:\n\n{}",
        fenced("diff", &attempt.diff)
    ))
}

/// Someone else's words inside our sentence: on one line, and unable to open an HTML comment.
fn plain(words: impl ToString) -> String {
    excerpt(&words.to_string(), LONGEST_REASON).replace("<!--", "<! --")
}
