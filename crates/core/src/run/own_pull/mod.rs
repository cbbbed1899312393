//! A pull request that one of our agents opened, which is looked after until it is merged or closed.
//!
//! A watcher passes what it finds on the forge to [`OwnPull::see`], which adds to the pull request's [`Chore`]s. They
//! are stored before they are done, and each has a derived ID, so none is lost or done twice.

mod checks;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

pub use self::checks::CheckResults;
use self::checks::Failure;
use super::{Pull, PullState, Run};
use crate::event::{
    CHECKS, Destination, ForgeEvent, ForgeEventKind, Origin, Permission, RepoName, Repository,
    Request, Timestamp,
};
use crate::id::{EventId, RunId, ThreadId};
use crate::text::clip;

/// The source in the event ID of every request that is made here.
const SOURCE: &str = "upkeep";
/// The base is merged in this many times at most, over the whole life of a pull request.
const MAX_MERGES: u32 = 5;
const MAX_PURPOSE_BYTES: usize = 4_000;
const LONGEST_PAUSE: TimeDelta = TimeDelta::minutes(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnPull {
    pub agent: String,
    pub repo: Repository,
    pub number: u64,
    pub url: String,
    /// What it was for. This holds only what its readers may read.
    pub purpose: String,
    /// Somebody said `stop`, so nothing more is started or reported for it.
    pub is_left_alone: bool,
    pub left_alone_by: Option<String>,

    /// The run that opened it.
    pub first_run: RunId,
    pub first_thread: ThreadId,
    /// Where that run answered, if people read that place.
    pub first_place: Option<Destination>,

    pub state: PullState,
    pub base: String,
    pub head: String,
    /// When its head, its state or its failures last changed.
    pub changed_at: Timestamp,
    pub looked_at: Timestamp,
    /// What has been decided, and is not yet known to be done.
    pub chores: Vec<Chore>,

    /// The IDs of the news that has been decided on.
    told: BTreeSet<String>,
    /// The last failure of CI, until the same checks pass.
    failure: Option<Failure>,
    fixes: u32,
    fixes_in_a_row: u32,
    merges: u32,
    /// The head whose present conflict has had its run.
    merge_tried: Option<String>,
    /// How many conflicts were given up on, before the present one.
    #[serde(default)]
    conflict_episode: u32,
}

/// What a watcher found on the forge.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub state: PullState,
    pub base: String,
    pub head: String,
    /// This is `None` if it was not worth reading, as when a run is at work on the pull request.
    pub condition: Option<Condition>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    /// It cannot be merged into its base. An agent can resolve only conflicts in text.
    Conflicts { is_resolvable: bool },
    Mergeable {
        checks: CheckResults,
        on_base: CheckResults,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chore {
    /// Start a run that fixes these checks.
    Fix {
        head: String,
        checks: Vec<String>,
    },
    /// Start a run that merges the base in. `count` says which of the pull request's merges this is.
    MergeBase {
        head: String,
        count: u32,
    },
    Tell(PullNews),
}

/// What the first thread is told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullNews {
    Merged,
    Closed,
    FailsOnBaseToo { checks: Vec<String> },
    PassedWhenRunAgain { checks: Vec<String> },
    StillFails { checks: Vec<String>, tries: u32 },
    StillConflicts,
    ConflictsAgain { episode: u32 },
}

/// What a forge's event says has changed in a repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullChange {
    /// This pull request was merged, closed or reopened.
    State(u64),
    Pushed {
        number: u64,
        head: String,
    },
    /// A check failed on this commit.
    Checks(String),
    /// This branch moved.
    Branch(String),
}

impl PullNews {
    /// News with the same ID is told only once for a pull request.
    pub fn id(&self) -> String {
        match self {
            Self::Merged => "merged".to_owned(),
            Self::Closed => "closed".to_owned(),
            Self::FailsOnBaseToo { checks } => format!("base/{}", checks.join("/")),
            Self::PassedWhenRunAgain { checks } => format!("flaky/{}", checks.join("/")),
            // The count of fixes tells one giving up from the next.
            Self::StillFails { tries, .. } => format!("fails/{tries}"),
            Self::StillConflicts => "conflicts".to_owned(),
            Self::ConflictsAgain { episode } => format!("conflicts/{episode}"),
        }
    }
}

impl OwnPull {
    /// `run` has opened `pull`, with the commit `head`.
    pub(super) fn opened_by(run: &Run, pull: &Pull, head: &str, now: Timestamp) -> Self {
        let origin = &run.request.origin;
        let repo = match origin.repository() {
            Some(repo) if repo.name.is(&pull.repo) => repo.clone(),
            _ => Repository::named(&pull.repo),
        };
        Self {
            agent: run.request.agent().to_owned(),
            repo,
            number: pull.number,
            url: pull.url.clone(),
            purpose: purpose(run, &pull.repo),
            is_left_alone: false,
            left_alone_by: None,
            first_run: run.id.clone(),
            first_thread: run.request.thread.clone(),
            first_place: origin.destination().filter(Destination::takes_answers),
            state: PullState::Open,
            base: pull.base.clone(),
            head: head.to_owned(),
            changed_at: now,
            looked_at: now,
            chores: Vec::new(),
            told: BTreeSet::new(),
            failure: None,
            fixes: 0,
            fixes_in_a_row: 0,
            merges: 0,
            merge_tried: None,
            conflict_episode: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.state == PullState::Open
    }

    pub fn leave_alone(&mut self, by: &str) {
        self.is_left_alone = true;
        self.left_alone_by.get_or_insert_with(|| by.to_owned());
        self.chores.clear();
    }

    pub fn note_head(&mut self, head: &str, at: Timestamp) {
        if self.head != head {
            head.clone_into(&mut self.head);
            self.changed_at = self.changed_at.max(at);
        }
    }

    /// When to look without being told of a change. The pause is a tenth of the time for which nothing has changed.
    pub fn next_look(&self, shortest_pause: TimeDelta) -> Option<Timestamp> {
        if !self.chores.is_empty() {
            return Some(self.looked_at + shortest_pause);
        }
        let pause = ((self.looked_at - self.changed_at) / 10).min(LONGEST_PAUSE);
        self.is_open()
            .then(|| self.looked_at + pause.max(shortest_pause))
    }

    /// Whether `change`, in its repository, is a reason to look now.
    pub fn is_affected_by(&self, change: &PullChange) -> bool {
        let is_tended = self.is_open() && !self.is_left_alone;
        match change {
            PullChange::State(number) => self.number == *number,
            PullChange::Checks(commit) => is_tended && self.head == *commit,
            PullChange::Branch(branch) => is_tended && self.base == *branch,
            // CI has only just begun.
            PullChange::Pushed { .. } => false,
        }
    }

    /// Decides what to do about what was seen. Returns the checks that the forge should be asked to run again. If it
    /// will not, call [`Self::note_rerun_refused`] and then this again.
    pub fn see(&mut self, seen: &Sighting, now: Timestamp) -> Vec<String> {
        self.looked_at = now;
        self.note_head(&seen.head, now);
        self.base.clone_from(&seen.base);
        // A merge is final, whatever a slow copy of the forge's data says.
        if self.state != seen.state && self.state != PullState::Merged {
            self.state = seen.state;
            self.changed_at = now;
        }
        if self.is_left_alone {
            return Vec::new();
        }
        match (self.state, &seen.condition) {
            (PullState::Merged, _) => self.tell(PullNews::Merged),
            (PullState::Closed, _) => self.tell(PullNews::Closed),
            (PullState::Open, None) => {}
            (PullState::Open, Some(Condition::Conflicts { is_resolvable })) => {
                self.see_conflict(*is_resolvable);
            }
            (PullState::Open, Some(Condition::Mergeable { checks, on_base })) => {
                self.merge_tried = None;
                self.end_conflict_episode();
                return self.see_checks(checks, on_base, now);
            }
        }
        Vec::new()
    }

    fn see_conflict(&mut self, is_resolvable: bool) {
        let was_tried = self.merge_tried.as_ref() == Some(&self.head);
        if was_tried || !is_resolvable || self.merges >= MAX_MERGES {
            self.tell(self.conflict_news());
            return;
        }
        self.end_conflict_episode();
        self.merges += 1;
        self.merge_tried = Some(self.head.clone());
        self.chores.push(Chore::MergeBase {
            head: self.head.clone(),
            count: self.merges,
        });
    }

    fn conflict_news(&self) -> PullNews {
        match self.conflict_episode {
            0 => PullNews::StillConflicts,
            episode => PullNews::ConflictsAgain { episode },
        }
    }

    /// Once a reported conflict is gone or gets another run, giving up is news again.
    fn end_conflict_episode(&mut self) {
        if self.told.contains(&self.conflict_news().id()) {
            self.conflict_episode += 1;
        }
    }

    fn tell(&mut self, news: PullNews) {
        if self.told.insert(news.id()) {
            self.chores.push(Chore::Tell(news));
        }
    }

    /// The thread of the pull request itself, which comments on it join too.
    pub fn thread(&self) -> ThreadId {
        let key = format_args!("{}/{}", self.repo.name, self.number);
        ThreadId::new(&self.agent, self.repo.forge().id, key)
    }

    /// Builds a request on the pull request's thread. The same `key` is the same request.
    pub fn request(
        &self,
        kind: ForgeEventKind,
        key: &str,
        task: String,
        now: Timestamp,
    ) -> Request {
        let repo = self.repo.name.qualified().to_lowercase();
        let event = EventId::new(SOURCE, "pull", format_args!("{repo}/{}/{key}", self.number));
        let origin = Origin::Forge(ForgeEvent {
            repo: self.repo.clone(),
            number: self.number,
            on_pull_request: true,
            id: 0,
            kind,
            author: CHECKS.to_owned(),
            permission: Permission::default(),
            is_subject_ours: true,
        });
        Request::new(event, self.thread(), origin, task, false, now)
    }
}

impl Request {
    /// Whether the daemon made it, to look after a pull request of our own.
    pub fn is_upkeep(&self) -> bool {
        self.event.is_from(SOURCE)
    }
}

/// The answer is in the pull request's body. The request counts only if it was made in the same repository, since any
/// other place may have fewer readers.
fn purpose(run: &Run, repo: &RepoName) -> String {
    let answer = run.best().map_or("", |best| &best.answer);
    let answer = clip(answer, MAX_PURPOSE_BYTES);
    match &run.request.origin {
        Origin::Forge(event) if event.repo.name.is(repo) => format!(
            "{answer}\n\nIt was asked for in #{}, in these words:\n{}",
            event.number,
            clip(&run.request.text, MAX_PURPOSE_BYTES)
        ),
        _ => answer.into_owned(),
    }
}
