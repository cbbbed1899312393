//! Every kind of key in STATE.
//!
//! To add a kind, add an entry here and a line to the test below. The retention sweep and the census read this list.
//! Subjects and values are part of the stored format, so those of an existing entry must not change.

use std::collections::BTreeSet;
use std::marker::PhantomData;

use chrono::NaiveDate;
use ratchetd_core::backtest::report;
use ratchetd_core::event::{self, RepoName, Timestamp, TriggerLog};
use ratchetd_core::id::{HarnessId, QuestionId, RunId, ThreadId, digest};
use ratchetd_core::run::review;
use ratchetd_core::run::{self, Day, Health, OpenQuestion, PullState};
use ratchetd_core::schedule::Cursor;
use ratchetd_core::trial::{self, Decision, Rating, Version};
use ratchetd_core::{harness, message};

use super::kind::{Key, Kind, Retention, declare_keys};
use super::values::{CensusRecord, Job, ModelUsage, Permit, Restored, Session, SweepLease};

declare_keys! {
    // The store itself

    /// Holds nothing but the format version in its envelope.
    Format {}
        subject: "state.format",
        value: (),
        retention: Permanent;

    /// A number that no other store has, nor this one after a restore.
    Identity {}
        subject: "state.identity",
        value: u64,
        retention: Permanent;

    /// The target of a test write.
    Probe {}
        subject: "state.probe",
        value: (),
        retention: Permanent;

    /// Each stream's last count, and any damage that has not been repaired.
    Census {}
        subject: "state.census",
        value: CensusRecord,
        retention: Permanent;

    /// The daemon that sweeps.
    Sweep {}
        subject: "state.sweep",
        value: SweepLease,
        retention: Permanent;

    /// The last restore, or the last loss of requests.
    LastRestore {}
        subject: "state.restored",
        value: Restored,
        retention: Permanent;

    // Operations

    /// The open incidents, and the daemons that the watchdog expects to hear from.
    Incidents {}
        subject: "state.incidents",
        value: run::Incidents,
        retention: Permanent;

    /// The browsers that are signed in to the dashboard.
    Sessions {}
        subject: "state.sessions",
        value: Vec<Session>,
        retention: Permanent;

    /// The replies that are watched for a second copy.
    Overtaken {}
        subject: "state.overtaken",
        value: Vec<message::Overtaken>,
        retention: Permanent;

    // Agents

    /// A harness, under its own hash.
    Harness<'a> { id: &'a HarnessId }
        subject: "state.harness.*" with [id],
        value: harness::Harness,
        retention: Permanent;

    /// The harnesses that an agent has had. The last is the current one.
    Versions<'a> { agent: &'a str }
        subject: "state.versions.*" with [agent],
        value: Vec<Version>,
        retention: Permanent;

    /// Whether an agent is paused, and how its latest runs ended.
    AgentHealth<'a> { agent: &'a str }
        subject: "state.health.*" with [agent],
        value: Health,
        retention: Permanent;

    /// What an agent has spent on the last day that it spent anything.
    Spending<'a> { agent: &'a str }
        subject: "state.spent.*" with [agent],
        value: Day,
        retention: Permanent;

    /// What an agent's finished runs have taught the controller.
    Experience<'a> { agent: &'a str }
        subject: "state.history.*" with [agent],
        value: run::Experience,
        retention: Permanent;

    /// The runs that count against an agent's `limits.concurrency`.
    Permits<'a> { agent: &'a str }
        subject: "state.seats.*" with [agent],
        value: Vec<Permit>,
        retention: Permanent;

    // Runs

    /// A question that is, or recently was, waiting for an answer.
    Question<'a> { id: &'a QuestionId }
        subject: "state.question.*" with [id],
        value: OpenQuestion,
        retention: Transient;

    /// What became of a pull request that a run pushed to.
    PullRequest<'a> { repo: &'a RepoName, number: u64 }
        subject: "state.pull.*.*" with [repo_token(repo), number],
        value: PullState,
        retention: Permanent;

    /// A pull request that an agent opened. Its handle removes it, some time after it is merged or closed.
    OwnPull<'a> { repo: &'a RepoName, number: u64 }
        subject: "state.own.*.*" with [repo_token(repo), number],
        value: run::OwnPull,
        retention: Permanent;

    /// What later reviews of a pull request need of one of its findings.
    ReviewFinding<'a> { repo: &'a RepoName, number: u64, id: &'a str }
        subject: "state.finding.*" with [digest(&[&repo.qualified().to_lowercase(), &number.to_string(), id])],
        value: review::KeptFinding,
        retention: Expiring;

    /// What a criterion's command showed on a commit that no run had changed.
    Baseline<'a, T> { hash: &'a str, _value: PhantomData<fn() -> T> }
        subject: "state.baseline.*" with [hash],
        value: T,
        retention: Expiring;

    /// The inbox sequence of the last request whose words have this hash.
    LastAsked<'a> { words_hash: &'a str }
        subject: "state.asked.*" with [words_hash],
        value: u64,
        retention: Expiring;

    /// Marks a command from a thread, such as `stop`, as carried out.
    CommandDone<'a> { id: &'a RunId }
        subject: "state.obeyed.*" with [id],
        value: (),
        retention: Expiring;

    /// A run that was pointed to the run `first` for its answer.
    Repeat<'a> { first: &'a RunId, repeat: &'a RunId }
        subject: "state.repeat.*.*" with [first, repeat],
        value: run::Repeat,
        retention: Expiring;

    /// The `STATE.md` of a thread or a schedule.
    Notes<'a> { agent: &'a str, owner: &'a str }
        subject: "state.file.*" with [digest(&[agent, owner])],
        value: run::Notes,
        retention: Expiring;

    /// A result or a choice that must be the same when its work is repeated.
    SavedValue<'a, T> { hash: &'a str, _value: PhantomData<fn() -> T> }
        subject: "state.memo.*" with [hash],
        value: T,
        retention: Expiring;

    // Our own posts

    /// The thread that a reply to a post continues.
    PostThread<'a> { post: &'a str }
        subject: "state.post.*" with [digest(&[post])],
        value: ThreadId,
        retention: Expiring;

    /// What the readers of a post can see.
    PostText<'a> { post: &'a str }
        subject: "state.post.*" with [digest(&[&format!("text/{post}")])],
        value: String,
        retention: Expiring;

    /// The question that a post asks.
    PostQuestion<'a> { post: &'a str }
        subject: "state.post.*" with [digest(&[&format!("question/{post}")])],
        value: (ThreadId, QuestionId),
        retention: Expiring;

    // Triggers

    /// An agent's triggers, and those that it had within the look-back.
    Triggers<'a> { agent: &'a str }
        subject: "state.triggers.*" with [agent],
        value: TriggerLog,
        retention: Permanent;

    /// How far a schedule has fired.
    ScheduleCursor<'a> { agent: &'a str, schedule: &'a str }
        subject: "state.schedule.*.*" with [agent, schedule],
        value: Cursor,
        retention: Permanent;

    /// The due time of a schedule's newest run that succeeded.
    LastSuccess<'a> { agent: &'a str, schedule: &'a str }
        subject: "state.succeeded.*.*" with [agent, schedule],
        value: Timestamp,
        retention: Permanent;

    /// How far a channel or repository has been searched for missed events.
    Bookmark<'a> { agent: &'a str, place: &'a str }
        subject: "state.bookmark.*.*" with [agent, digest(&[place])],
        value: event::Bookmark,
        retention: Permanent;

    /// How far a mail folder has been read.
    MailCursor<'a> { folder: &'a [&'a str] }
        subject: "state.mail.*" with [digest(folder)],
        value: event::MailCursor,
        retention: Permanent;

    /// The time and ID of each recent event that counts against a rate limit.
    RateLimit<'a> { counter: &'a [&'a str] }
        subject: "state.tally.*" with [digest(counter)],
        value: Vec<(Timestamp, String)>,
        retention: Expiring;

    /// When a webhook's latest burst closes.
    LatestBurst<'a> { source: &'a str }
        subject: "state.burst.*" with [digest(&[source])],
        value: Timestamp,
        retention: Permanent;

    /// When the burst that a webhook's event joined closes.
    EventBurst<'a> { source: &'a str, event: &'a str }
        subject: "state.tally.*" with [digest(&["burst", source, event])],
        value: Timestamp,
        retention: Expiring;

    // Improvement

    /// Every agent's promotions, in one value.
    Promotions {}
        subject: "state.promotions",
        value: trial::Promotions,
        retention: Permanent;

    /// A proposed change to an agent.
    Proposal<'a> { id: &'a str }
        subject: "state.proposal.*" with [id],
        value: trial::Proposal,
        retention: Permanent;

    /// The last decision on any of an agent's proposals.
    LastDecision<'a> { agent: &'a str }
        subject: "state.decision.*" with [agent],
        value: Decision,
        retention: Permanent;

    /// A request on which an agent is evaluated.
    Case<'a> { agent: &'a str, id: &'a str }
        subject: "state.case.*.*" with [agent, id],
        value: trial::Case,
        retention: Permanent;

    /// The report of one of an agent's latest backtests.
    Backtest<'a> { agent: &'a str, id: &'a str }
        subject: "state.backtest.*.*" with [agent, id],
        value: report::Report,
        retention: Permanent;

    /// The sequence of an agent's last ending that was considered as a case.
    CasesCursor<'a> { agent: &'a str }
        subject: "state.collected.*" with [agent],
        value: u64,
        retention: Permanent;

    /// People's ratings of a run or a post.
    Ratings<'a> { about: &'a str }
        subject: "state.opinion.*" with [digest(&[about])],
        value: Vec<Rating>,
        retention: Expiring;

    /// The lease on an `eval`, an `improve` or a `backtest`. The name is `<kind>.<agent>`.
    Lease<'a> { name: &'a str }
        subject: "state.job.>" with [name],
        value: Job,
        retention: Permanent;

    /// What improving an agent used of a model in one day.
    ImprovementUsage<'a> { agent: &'a str, model: &'a str, day: NaiveDate }
        subject: "state.outlay.*" with [digest(&[agent, model, &day.to_string()])],
        value: ModelUsage,
        retention: Expiring;

    /// Whether an issue has been filed for a finding.
    FindingFiled<'a> { agent: &'a str, finding: &'a str }
        subject: "state.filed.*" with [digest(&[agent, finding])],
        value: bool,
        retention: Permanent;
}

/// Names a repository in a subject. Forges ignore letter case in names.
pub fn repo_token(repo: &RepoName) -> String {
    digest(&[&repo.qualified().to_lowercase()])
}

/// Returns the subject filters of the kinds that have this retention.
pub fn patterns(retention: Retention) -> BTreeSet<&'static str> {
    let kinds = KINDS.iter().filter(|kind| kind.retention == retention);
    kinds.map(|kind| kind.pattern).collect()
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::json;

    use super::*;

    fn from_text<T: DeserializeOwned>(text: &str) -> T {
        serde_json::from_value(json!(text)).unwrap()
    }

    /// Existing stores have these subjects, so none may change.
    #[test]
    #[rustfmt::skip]
    fn every_kind_keeps_its_subject() {
        let agent = "docs";
        let post = "C1/1.5";
        let day = NaiveDate::from_ymd_opt(2026, 1, 2).unwrap();
        let hashed = |prefix: &str, parts: &[&str]| format!("{prefix}.{}", digest(parts));
        let mut checked = 0;
        let mut check = |subject: String, expected: &str| {
            assert_eq!(subject, expected);
            checked += 1;
        };

        check(Format {}.subject(), "state.format");
        check(Identity {}.subject(), "state.identity");
        check(Probe {}.subject(), "state.probe");
        check(Census {}.subject(), "state.census");
        check(Sweep {}.subject(), "state.sweep");
        check(LastRestore {}.subject(), "state.restored");
        check(Incidents {}.subject(), "state.incidents");
        check(Sessions {}.subject(), "state.sessions");
        check(Overtaken {}.subject(), "state.overtaken");
        check(Harness { id: &from_text("h1") }.subject(), "state.harness.h1");
        check(Versions { agent }.subject(), "state.versions.docs");
        check(AgentHealth { agent }.subject(), "state.health.docs");
        check(Spending { agent }.subject(), "state.spent.docs");
        check(Experience { agent }.subject(), "state.history.docs");
        check(Permits { agent }.subject(), "state.seats.docs");
        check(Question { id: &from_text("q1") }.subject(), "state.question.q1");
        check(PullRequest { repo: &from_text("Acme/Docs"), number: 7 }.subject(), &(hashed("state.pull", &["acme/docs"]) + ".7"));
        check(OwnPull { repo: &from_text("gitea:Acme/Docs"), number: 7 }.subject(), &(hashed("state.own", &["gitea:acme/docs"]) + ".7"));
        check(Baseline::<()> { hash: "ab", _value: PhantomData }.subject(), "state.baseline.ab");
        check(ReviewFinding { repo: &from_text("Acme/Docs"), number: 7, id: "f" }.subject(), &hashed("state.finding", &["acme/docs", "7", "f"]));
        check(LastAsked { words_hash: "ab" }.subject(), "state.asked.ab");
        check(CommandDone { id: &from_text("r1") }.subject(), "state.obeyed.r1");
        check(Repeat { first: &from_text("r1"), repeat: &from_text("r2") }.subject(), "state.repeat.r1.r2");
        check(Notes { agent, owner: "daily" }.subject(), &hashed("state.file", &["docs", "daily"]));
        check(SavedValue::<()> { hash: "ab", _value: PhantomData }.subject(), "state.memo.ab");
        check(PostThread { post }.subject(), &hashed("state.post", &["C1/1.5"]));
        check(PostText { post }.subject(), &hashed("state.post", &["text/C1/1.5"]));
        check(PostQuestion { post }.subject(), &hashed("state.post", &["question/C1/1.5"]));
        check(Triggers { agent }.subject(), "state.triggers.docs");
        check(ScheduleCursor { agent, schedule: "daily" }.subject(), "state.schedule.docs.daily");
        check(LastSuccess { agent, schedule: "daily" }.subject(), "state.succeeded.docs.daily");
        check(Bookmark { agent, place: "C1" }.subject(), &hashed("state.bookmark.docs", &["C1"]));
        check(MailCursor { folder: &["a", "b"] }.subject(), &hashed("state.mail", &["a", "b"]));
        check(RateLimit { counter: &["a", "b"] }.subject(), &hashed("state.tally", &["a", "b"]));
        check(LatestBurst { source: "ci" }.subject(), &hashed("state.burst", &["ci"]));
        check(EventBurst { source: "ci", event: "e1" }.subject(), &hashed("state.tally", &["burst", "ci", "e1"]));
        check(Promotions {}.subject(), "state.promotions");
        check(Proposal { id: "p1" }.subject(), "state.proposal.p1");
        check(LastDecision { agent }.subject(), "state.decision.docs");
        check(Case { agent, id: "c1" }.subject(), "state.case.docs.c1");
        check(Backtest { agent, id: "b1" }.subject(), "state.backtest.docs.b1");
        check(CasesCursor { agent }.subject(), "state.collected.docs");
        check(Ratings { about: "r1" }.subject(), &hashed("state.opinion", &["r1"]));
        check(Lease { name: "eval.docs" }.subject(), "state.job.eval.docs");
        check(ImprovementUsage { agent, model: "m", day }.subject(), &hashed("state.outlay", &["docs", "m", "2026-01-02"]));
        check(FindingFiled { agent, finding: "f" }.subject(), &hashed("state.filed", &["docs", "f"]));
        assert_eq!(checked, KINDS.len(), "each kind needs a line in this test");
    }

    #[test]
    fn only_these_kinds_are_ever_removed_or_left_uncounted() {
        let expiring = BTreeSet::from([
            "state.asked.*",
            "state.baseline.*",
            "state.file.*",
            "state.finding.*",
            "state.memo.*",
            "state.obeyed.*",
            "state.opinion.*",
            "state.outlay.*",
            "state.post.*",
            "state.repeat.*.*",
            "state.tally.*",
        ]);
        assert_eq!(patterns(Retention::Expiring), expiring);
        assert_eq!(
            patterns(Retention::Transient),
            BTreeSet::from(["state.question.*"])
        );
    }

    /// The sweep goes by pattern, so it could not tell such kinds apart.
    #[test]
    fn kinds_that_share_a_pattern_share_their_retention() {
        for kind in KINDS {
            for other in KINDS.iter().filter(|other| other.pattern == kind.pattern) {
                assert_eq!(kind.retention, other.retention, "{}", kind.pattern);
            }
        }
    }

    #[test]
    fn a_prefix_leaves_the_other_wildcards_in_place() {
        assert_eq!(Case::KIND.subjects(&[]), "state.case.*.*");
        assert_eq!(Case::KIND.subjects(&["docs"]), "state.case.docs.*");
    }
}
