//! One `improve`: a finding, its candidates and their trials, and perhaps a proposal.

use std::cell::Cell;

use anyhow::{Context, ensure};
use chrono::Utc;
use ratchetd_core::id::digest;
use ratchetd_core::text::{count, join};
use ratchetd_core::trial::{self, Climb, Finding, Kind, Proposal, Rules, State, Tried, is_seen};
use serde::Serialize;

use super::brief::Brief;
use super::judging::{self, Verdict};
use super::proposer::Draft;
use super::search::{Search, Unseen};
use super::signals::{self, FEWEST_RUNS};
use super::{Lab, Window, cases, forge, review};
use crate::config::Agent;
use crate::runtime::worker::AgentVersions;

/// Of the candidates that earlier searches dropped.
const MOST_REMEMBERED: usize = 8;

#[derive(Default, clap::Args)]
pub struct Aim {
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

/// These fields are public.
#[derive(Default, Serialize)]
pub struct Outcome {
    /// `None` if there was nothing to work on.
    pub finding: Option<Finding>,
    pub proposal: Option<Proposal>,
    pub tried: Vec<Tried>,
    /// The URL of the issue that the finding was filed as.
    pub issue: Option<String>,
}

/// With `is_by_hand`, a finding that was tried in vain on these same files is tried again if there is no other.
pub async fn improve(lab: &Lab<'_>, aim: &Aim, is_by_hand: bool) -> anyhow::Result<Outcome> {
    let Agent {
        name,
        improve: settings,
        ..
    } = lab.agent;
    ensure!(
        lab.agent.rubric.is_some(),
        "{name} has no rubric, so nothing could show a gain; add a rubric.toml"
    );
    let mut earlier = review::list(lab.edition, lab.store).await?;
    earlier.retain(|proposal| proposal.agent == *name);
    let open: Vec<_> = earlier
        .iter()
        .filter(|it| it.state == State::Open)
        .map(|it| it.finding.name())
        .collect();
    ensure!(
        open.len() < settings.max_open.get().into(),
        "{name} has {} to review first; see `ratchetd proposals list`",
        count(open.len(), "proposal")
    );

    let (traces, verdicts) = match aim.rubric {
        true => (Vec::new(), judging::verdicts(lab).await?),
        false => (lab.traces(aim.window).await?, Vec::new()),
    };
    let mut findings = signals::findings(lab, &traces, aim.judged).await?;
    findings.extend(disagreement(&verdicts));
    if let Some(wanted) = &aim.finding {
        let names = join(findings.iter().map(Finding::name), ", ");
        findings.retain(|finding| finding.name().eq_ignore_ascii_case(wanted.trim()));
        ensure!(
            !findings.is_empty(),
            "there is no finding {wanted:?}; there are: {names}"
        );
    }
    let (against, mut choices) = (review::fingerprint(lab.agent), Vec::new());
    let in_vain = |finding: &Finding| digest(&["in vain", name, &against, &finding.name()]);
    let all_cases = cases::all(lab.store, lab.agent).await?;
    let these_cases = digest(&[&serde_json::to_string(&all_cases)?]);
    let not_shown = |finding: &Finding| digest(&[&in_vain(finding), &these_cases]);
    for finding in findings
        .into_iter()
        .filter(|finding| !open.contains(&finding.name()))
    {
        let tried: Option<Vec<Tried>> = lab
            .store
            .saved_values()
            .get(&in_vain(&finding))
            .await?
            .or(lab.store.saved_values().get(&not_shown(&finding)).await?);
        choices.extend((is_by_hand || tried.is_none()).then_some((finding, tried)));
    }
    let Some((finding, tried)) = choices.into_iter().min_by_key(|(_, tried)| tried.is_some())
    else {
        return lab.job("improve", async |_| Ok(Outcome::default())).await;
    };
    (lab.say)(format!("finding: {finding}"));

    let incumbent = lab.edition.harness(lab.agent)?;
    let cited: Vec<_> = traces
        .iter()
        .chain(verdicts.iter().map(|it| &it.trace))
        .filter(|it| finding.runs.contains(&it.run.id))
        .collect();
    let threads = cited
        .iter()
        .map(|trace| trace.run.request.thread.clone())
        .collect();
    let mut brief = Brief::new(lab, &finding, &cited, &incumbent)?;
    for (example, verdict) in brief.examples.iter_mut().zip(
        verdicts
            .iter()
            .filter(|it| it.passes != it.was_passed && is_seen(&it.trace.run.request.thread)),
    ) {
        example["a_person_passed_it"] = verdict.passes.into();
    }
    let by_people = earlier.iter().filter(|it| {
        matches!(it.state, State::Rejected | State::RolledBack)
            && it.finding.name() == finding.name()
    });
    let by_people = by_people.map(|it| Tried {
        diff: it.change.diff(),
        why: format!(
            "it was rejected or undone. {}",
            it.note.as_deref().unwrap_or_default()
        ),
    });
    let tried_before = tried.unwrap_or_default();
    brief.rejected = tried_before.iter().cloned().chain(by_people).collect();
    let mut unseen = if aim.rubric {
        Unseen::Verdicts(cases::unseen(
            verdicts,
            |it| &it.trace.run.request.thread,
            lab.agent,
            "verdicts by people",
        )?)
    } else {
        let mut cases = cases::unseen(all_cases, |case| &case.thread, lab.agent, "cases")?;
        cases::require_gradable(&cases, &incumbent)?;
        lab.pin(&mut cases, &incumbent).await?;
        Unseen::Cases(cases)
    };

    let rules = Rules {
        rounds: settings.rounds.get().into(),
        max_cost_ratio: settings.max_cost_ratio,
        is_strict: aim.rubric,
    };
    let search = async |salt: &str| {
        // Cases come and branches move, and a search that is resumed keeps those that it began with.
        if let Unseen::Cases(cases) = &mut unseen {
            let key = digest(&[salt, "cases"]);
            *cases = lab
                .store
                .saved_values()
                .get(&key)
                .await?
                .unwrap_or(std::mem::take(cases));
            lab.store.saved_values().set(&key, cases).await?;
        }
        let search = Search {
            lab,
            salt,
            incumbent: &incumbent,
            brief,
            unseen,
            rounds: Cell::new(0),
        };
        let Climb { winner, tried } = trial::climb(&search, &rules).await?;
        let Some((Draft { change, reason, .. }, trial)) = winner else {
            let (key, issue) = match tried.is_empty() {
                true => (not_shown(&finding), None),
                false => (
                    in_vain(&finding),
                    forge::file_issue(lab, &finding, &tried).await?,
                ),
            };
            let recent = &tried_before[tried_before.len().saturating_sub(MOST_REMEMBERED)..];
            lab.store
                .saved_values()
                .set(&key, &[recent, &tried].concat())
                .await?;
            return Ok(Outcome {
                finding: Some(finding.clone()),
                proposal: None,
                tried,
                issue,
            });
        };
        let today = AgentVersions::read(lab.edition.config, lab.store).await?;
        ensure!(
            review::fingerprint(today.agent(name)?) == against,
            "{name} was changed during the trial, so its result is stale; start again"
        );
        let proposal = Proposal {
            id: digest(&[salt, &finding.name()]),
            agent: name.clone(),
            made_at: Utc::now(),
            state: State::Open,
            finding: finding.clone(),
            threads,
            reason,
            change,
            trial,
            tried: tried.clone(),
            against: against.clone(),
            pull_request: None,
            decided_by: None,
            note: None,
        };
        let proposal = put_forward(lab, proposal).await?;
        Ok(Outcome {
            finding: Some(finding.clone()),
            proposal: Some(proposal),
            tried,
            issue: None,
        })
    };
    lab.job("improve", search).await
}

/// Stores it, and opens its pull request if there is to be one.
async fn put_forward(lab: &Lab<'_>, mut proposal: Proposal) -> anyhow::Result<Proposal> {
    lab.store
        .proposals()
        .update(&proposal.id, |known| {
            known.is_none().then(|| proposal.clone())
        })
        .await?;
    match forge::open_pull(lab, &proposal)
        .await
        .context("the proposal is stored, and has no pull request")
    {
        Ok(url) => proposal.pull_request = url,
        Err(error) => (lab.say)(format!("{error:#}")),
    }
    let linked = |known: Option<&Proposal>| {
        Some(Proposal {
            pull_request: Some(proposal.pull_request.clone()?),
            ..known?.clone()
        })
    };
    lab.store.proposals().update(&proposal.id, linked).await?;
    Ok(proposal)
}

fn disagreement(verdicts: &[Verdict]) -> Option<Finding> {
    let runs: Vec<_> = verdicts
        .iter()
        .filter(|it| it.passes != it.was_passed)
        .map(|it| it.trace.run.id.clone())
        .collect();
    (runs.len() >= FEWEST_RUNS).then(|| Finding {
        kind: Kind::JudgeDisagrees,
        subject: None,
        rate: runs.len() as f64 / verdicts.len() as f64,
        examined: verdicts.len(),
        runs,
        file: Agent::RUBRIC_FILE.to_owned(),
    })
}
