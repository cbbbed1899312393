//! Words the incident that tells operators what a damaged store has lost.

use std::collections::BTreeSet;

use ratchetd_core::id::RunId;
use ratchetd_core::run::Incident;
use ratchetd_core::text::{count, join};

use crate::runtime::worker::AffectedRuns;
use crate::store::{Damage, Error};

const MAX_RUNS_NAMED: usize = 12;

pub fn incident(damage: &Damage, repaired: &Result<AffectedRuns, Error>) -> Incident {
    let mut key = format!("damage/{}", damage.found_at.timestamp_millis());
    if repaired.is_err() {
        key += "/unrepaired";
    }
    let losses = describe_losses(damage);
    let outcome = match repaired {
        Ok(affected) => describe_repair(damage, affected),
        Err(error) => format!("A repair has failed, and is tried again: {error}."),
    };
    Incident {
        key,
        text: format!("The store was damaged, and has lost {losses}. {outcome}"),
        since: damage.found_at,
        is_over: false,
    }
}

fn describe_losses(damage: &Damage) -> String {
    let losses = damage.losses.iter().map(|(stream, lost)| {
        let messages = count(*lost as usize, "message");
        format!("at least {messages} of {stream} ({})", consequence(stream))
    });
    join(losses, "; ")
}

fn consequence(stream: &str) -> &'static str {
    match stream {
        "EVENTS" => {
            "requests, queued ones too: Slack, the forges and mail are searched for them, and any other must be sent again"
        }
        "SIGNALS" => "a stop, a retry or a decision that had not taken effect must be given again",
        "TIMERS" => "timers, which are set again",
        "OUTBOX" => {
            "replies, which are looked for and sent if they are missing; a mail or a webhook may come twice"
        }
        "DLQ" => {
            "dead letters, which are rebuilt as far as the journals have them; one that was dropped may be back"
        }
        "RUNS" => "the index of runs, which is rebuilt as far as the journals have it",
        "AUDIT" => "entries of the audit log, which cannot be rebuilt",
        "MEMORY" => "memory: what runs wrote is rebuilt, and what operators changed is not",
        "STATE" => {
            "notes and open questions are rebuilt; check pauses, promotions, cases and today's spending"
        }
        _ => "steps of runs",
    }
}

fn describe_repair(damage: &Damage, affected: &AffectedRuns) -> String {
    let mut text = String::new();
    if affected.broken_threads > 0 {
        let threads = count(affected.broken_threads, "thread");
        text += &format!("{threads} could not be repaired; see the log. ");
    }
    let has_lost_bookmarks = damage.touches("EVENTS") && damage.touches("STATE");
    if has_lost_bookmarks {
        text += "STATE says since when each place was watched, so the search may find nothing: ask people to send again \
                 what has had no answer. ";
    }
    text += &describe_runs(
        &affected.without_request,
        "lost the request, and will be listed only if it is found again",
    );
    text += &describe_runs(&affected.without_steps, "had ended, and lost the trace");
    text += &describe_runs(&affected.dead, "could not go on; see `ratchetd dlq list`");
    text + "New work is being done. Check the disk."
}

/// Returns a sentence that names `runs`, or nothing if there are none.
fn describe_runs(runs: &BTreeSet<RunId>, what_happened: &str) -> String {
    if runs.is_empty() {
        return String::new();
    }
    let mut names = join(runs.iter().take(MAX_RUNS_NAMED), ", ");
    if runs.len() > MAX_RUNS_NAMED {
        names += ", …";
    }
    format!("{} {what_happened}: {names}. ", count(runs.len(), "run"))
}
