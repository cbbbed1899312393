//! One `improve`: a finding, its candidates and their trials, and perhaps a proposal.

use std::cell::Cell;

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use ratchetd_core::harness::Harness;
use ratchetd_core::id::{ThreadId, digest};
use ratchetd_core::text::{count, join};
use ratchetd_core::trial::{
    self, Case, Climb, Comparison, Finding, Kind, Proposal, Rules, State, Tried, is_seen,
};
use serde::Serialize;

use super::brief::Brief;
use super::history::SearchHistory;
use super::proposer::Draft;
use super::search::{Search, Unseen};
use super::signals::{self, MIN_RUNS};
use super::traces::Trace;
use super::verdicts::{self, Verdict};
use super::{Improver, Window, cases, forge, review};
use crate::config::Agent;
use crate::runtime::worker::AgentVersions;

#[derive(Default, clap::Args)]
pub struct ImproveOptions {
    /// As `signals` names it [default: the most common that has not been tried]
    #[arg(long, value_name = "NAME")]
    pub finding: Option<String>,
    /// Have a model label the traces too
    #[arg(long)]
    pub judged: bool,
    /// Improve the judged criteria's agreement with people, and not the agent
    #[arg(long, conflicts_with_all = ["finding", "judged"])]
    pub rubric: bool,
    #[command(flatten)]
    pub window: Window,
}

/// `--json` prints this, so the names of its fields must not change.
#[derive(Default, Serialize)]
pub struct Outcome {
    /// This is `None` if there was nothing to work on.
    pub finding: Option<Finding>,
    pub proposal: Option<Proposal>,
    pub tried: Vec<Tried>,
    /// The URL of the issue that the finding was filed as.
    pub issue: Option<String>,
}

/// What findings are drawn from: traces to improve the agent, or people's verdicts to improve its rubric.
#[derive(Default)]
struct Evidence {
    traces: Vec<Trace>,
    verdicts: Vec<Verdict>,
}

/// The work on one chosen finding.
struct Round<'a> {
    improver: &'a Improver<'a>,
    history: SearchHistory<'a>,
    finding: Finding,
    /// The threads of the runs that show the finding.
    threads: Vec<ThreadId>,
    /// The candidates that earlier searches dropped.
    tried_before: Vec<Tried>,
}

/// With `is_manual`, a finding whose search has failed on these same files is tried again if there is no other.
pub async fn improve(
    improver: &Improver<'_>,
    options: &ImproveOptions,
    is_manual: bool,
) -> anyhow::Result<Outcome> {
    let agent = improver.agent;
    ensure!(
        agent.rubric.is_some(),
        "{} has no rubric, so nothing could show a gain; add a rubric.toml",
        agent.name
    );
    let mut proposals = review::list(improver.versions, improver.store).await?;
    proposals.retain(|proposal| proposal.agent == agent.name);
    let open = open_findings(agent, &proposals)?;

    let evidence = Evidence::read(improver, options).await?;
    let mut findings = evidence.findings(improver, options).await?;
    findings.retain(|finding| !open.contains(&finding.name()));
    let all_cases = cases::all(improver.store, agent).await?;
    let history = SearchHistory::new(improver, &all_cases)?;
    let Some((finding, tried_before)) = choose_finding(findings, &history, is_manual).await? else {
        // The job is taken all the same, because it records when the agent was last looked at.
        return improver
            .job("improve", async |_| Ok(Outcome::default()))
            .await;
    };
    improver.report(format!("finding: {finding}"));

    let incumbent = improver.versions.harness(agent)?;
    let cited = evidence.cited_by(&finding);
    let threads = cited.iter().map(|trace| trace.run.request.thread.clone());
    let round = Round {
        improver,
        history,
        finding,
        threads: threads.collect(),
        tried_before,
    };
    let mut brief = Brief::new(improver, &round.finding, &cited, &all_cases, &incumbent)?;
    evidence.add_verdicts_to_examples(&mut brief);
    brief.rejected = round.rejected_candidates(&proposals);
    let unseen = if options.rubric {
        unseen_verdicts(agent, evidence.verdicts)?
    } else {
        unseen_cases(improver, all_cases, &incumbent).await?
    };
    let search = async |salt: &str| {
        let search = Search {
            improver,
            salt,
            incumbent: &incumbent,
            brief,
            unseen: unseen.keep_for_job(improver.store, salt).await?,
            drafts: Cell::new(0),
        };
        round.run(&search, options.rubric).await
    };
    improver.job("improve", search).await
}

/// Returns the names of the findings that have an open proposal. Fails if there is no room for another.
fn open_findings(agent: &Agent, proposals: &[Proposal]) -> anyhow::Result<Vec<String>> {
    let open = proposals
        .iter()
        .filter(|proposal| proposal.state == State::Open);
    let names: Vec<_> = open.map(|proposal| proposal.finding.name()).collect();
    ensure!(
        names.len() < agent.improve.max_open.get().into(),
        "{} has {} to review first; see `ratchetd proposals list`",
        agent.name,
        count(names.len(), "proposal")
    );
    Ok(names)
}

/// Returns the first finding that has had no search, or else, if `may_retry`, the first of all. The candidates that
/// were dropped for it come with it.
async fn choose_finding(
    findings: Vec<Finding>,
    history: &SearchHistory<'_>,
    may_retry: bool,
) -> anyhow::Result<Option<(Finding, Vec<Tried>)>> {
    let mut retry = None;
    for finding in findings {
        let Some(dropped) = history.dropped(&finding).await? else {
            return Ok(Some((finding, Vec::new())));
        };
        if may_retry && retry.is_none() {
            retry = Some((finding, dropped));
        }
    }
    Ok(retry)
}

fn unseen_verdicts(agent: &Agent, all: Vec<Verdict>) -> anyhow::Result<Unseen> {
    let unseen = cases::unseen(all, Verdict::thread, agent, "verdicts by people")?;
    Ok(Unseen::Verdicts(unseen))
}

async fn unseen_cases(
    improver: &Improver<'_>,
    all: Vec<Case>,
    incumbent: &Harness,
) -> anyhow::Result<Unseen> {
    let name = &improver.agent.name;
    let has_commits = all.iter().any(|case| case.hidden.is_some());
    let mut unseen = match cases::unseen(all, |case| &case.thread, improver.agent, "cases") {
        Err(too_few) if has_commits => {
            bail!("{too_few}. `ratchetd backtest {name}` with a larger --last adds more commits")
        }
        unseen => unseen?,
    };
    cases::require_gradable(&unseen, incumbent)?;
    improver.pin_commits(&mut unseen, incumbent).await?;
    Ok(Unseen::Cases(unseen))
}

impl Evidence {
    async fn read(improver: &Improver<'_>, options: &ImproveOptions) -> anyhow::Result<Self> {
        let mut evidence = Self::default();
        if options.rubric {
            evidence.verdicts = verdicts::list(improver).await?;
        } else {
            evidence.traces = improver.traces(options.window).await?;
        }
        Ok(evidence)
    }

    async fn findings(
        &self,
        improver: &Improver<'_>,
        options: &ImproveOptions,
    ) -> anyhow::Result<Vec<Finding>> {
        let mut findings = signals::findings(improver, &self.traces, options.judged).await?;
        findings.extend(self.judge_disagreement());
        if let Some(wanted) = &options.finding {
            let names = join(findings.iter().map(Finding::name), ", ");
            findings.retain(|finding| finding.name().eq_ignore_ascii_case(wanted.trim()));
            ensure!(
                !findings.is_empty(),
                "there is no finding {wanted:?}; there are: {names}"
            );
        }
        Ok(findings)
    }

    fn disagreements(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts
            .iter()
            .filter(|verdict| verdict.ruling.person_passed != verdict.ruling.judge_passed)
    }

    fn judge_disagreement(&self) -> Option<Finding> {
        let runs: Vec<_> = self
            .disagreements()
            .map(|verdict| verdict.trace.run.id.clone())
            .collect();
        if runs.len() < MIN_RUNS {
            return None;
        }
        Some(Finding {
            kind: Kind::JudgeDisagrees,
            subject: None,
            rate: runs.len() as f64 / self.verdicts.len() as f64,
            examined: self.verdicts.len(),
            runs,
            file: Agent::RUBRIC_FILE.to_owned(),
        })
    }

    fn cited_by(&self, finding: &Finding) -> Vec<&Trace> {
        let judged = self.verdicts.iter().map(|verdict| &verdict.trace);
        let traces = self.traces.iter().chain(judged);
        traces
            .filter(|trace| finding.runs.contains(&trace.run.id))
            .collect()
    }

    /// The examples of a disagreement are the runs of these same verdicts, in the same order.
    fn add_verdicts_to_examples(&self, brief: &mut Brief<'_>) {
        let seen = self
            .disagreements()
            .filter(|verdict| is_seen(verdict.thread()));
        for (example, verdict) in brief.examples.iter_mut().zip(seen) {
            example["a_person_passed_it"] = verdict.ruling.person_passed.into();
        }
    }
}

impl Round<'_> {
    /// Lists the candidates for this finding that earlier searches dropped, and those that people turned down.
    fn rejected_candidates(&self, proposals: &[Proposal]) -> Vec<Tried> {
        let mut rejected = self.tried_before.clone();
        for proposal in proposals {
            let was_turned_down = matches!(proposal.state, State::Rejected | State::RolledBack);
            if was_turned_down && proposal.finding.name() == self.finding.name() {
                let note = proposal.note.as_deref().unwrap_or_default();
                rejected.push(Tried {
                    diff: proposal.change.diff(),
                    why: format!("it was rejected or undone. {note}"),
                });
            }
        }
        rejected
    }

    async fn run(&self, search: &Search<'_>, is_for_rubric: bool) -> anyhow::Result<Outcome> {
        let settings = &self.improver.agent.improve;
        let rules = Rules {
            rounds: settings.rounds.get().into(),
            max_cost_ratio: settings.max_cost_ratio,
            is_strict: is_for_rubric,
        };
        let Climb { winner, tried } = trial::climb(search, &rules).await?;
        let mut outcome = Outcome {
            finding: Some(self.finding.clone()),
            tried,
            ..Outcome::default()
        };
        match winner {
            Some((draft, trial)) => {
                let proposal = self
                    .new_proposal(search.salt, draft, trial, &outcome.tried)
                    .await?;
                outcome.proposal = Some(submit(self.improver, proposal).await?);
            }
            None => outcome.issue = self.give_up(&outcome.tried).await?,
        }
        Ok(outcome)
    }

    /// Records that no candidate won. Returns the URL of the issue, if one was filed.
    async fn give_up(&self, tried: &[Tried]) -> anyhow::Result<Option<String>> {
        let mut issue = None;
        if !tried.is_empty() {
            issue = forge::file_issue(self.improver, &self.finding, tried).await?;
        }
        self.history
            .record(&self.finding, &self.tried_before, tried)
            .await?;
        Ok(issue)
    }

    async fn new_proposal(
        &self,
        salt: &str,
        winner: Draft,
        trial: Comparison,
        tried: &[Tried],
    ) -> anyhow::Result<Proposal> {
        let improver = self.improver;
        let name = &improver.agent.name;
        let against = review::fingerprint(improver.agent);
        let latest = AgentVersions::read(improver.versions.config, improver.store).await?;
        ensure!(
            review::fingerprint(latest.agent(name)?) == against,
            "{name} was changed during the trial, so its result is stale; start again"
        );
        Ok(Proposal {
            id: digest(&[salt, &self.finding.name()]),
            agent: name.clone(),
            made_at: Utc::now(),
            state: State::Open,
            finding: self.finding.clone(),
            threads: self.threads.clone(),
            reason: winner.reason,
            change: winner.change,
            trial,
            tried: tried.to_vec(),
            against,
            pull_request: None,
            decided_by: None,
            note: None,
        })
    }
}

/// Stores the proposal, and opens its pull request if there is to be one.
async fn submit(improver: &Improver<'_>, mut proposal: Proposal) -> anyhow::Result<Proposal> {
    let proposals = improver.store.proposals();
    let unless_stored = |stored: Option<&Proposal>| stored.is_none().then(|| proposal.clone());
    proposals.update(&proposal.id, unless_stored).await?;
    let opened = forge::open_pull(improver, &proposal).await;
    match opened.context("the proposal is stored, and has no pull request") {
        Ok(url) => proposal.pull_request = url,
        Err(error) => improver.report(format!("{error:#}")),
    }
    let with_url = |stored: Option<&Proposal>| {
        let url = proposal.pull_request.clone()?;
        Some(Proposal {
            pull_request: Some(url),
            ..stored?.clone()
        })
    };
    proposals.update(&proposal.id, with_url).await?;
    Ok(proposal)
}
