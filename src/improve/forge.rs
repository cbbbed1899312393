//! Takes proposals, and findings that no candidate fixed, to the repository that the agents live in.

use anyhow::bail;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::markdown;
use ratchetd_core::run::{BRANCH_PREFIX, Changes, File, Mode, Push};
use ratchetd_core::trial::{self, Change, Finding, Proposal, Tried};

use super::{Improver, wording};
use crate::config::Agent;
use crate::ports::NewPull;
use crate::workspace::{Base, Commit, Pushed, Repositories, Workspace};

/// Returns the pull request's URL, or `None` if the proposal is to have none. It is safe to repeat.
pub async fn open_pull(
    improver: &Improver<'_>,
    proposal: &Proposal,
) -> anyhow::Result<Option<String>> {
    let agent = improver.agent;
    let Some(repo) = repository_of(agent) else {
        return Ok(None);
    };
    let Change::Edit {
        file,
        before,
        after,
    } = &proposal.change
    else {
        return Ok(None);
    };
    let repositories = Repositories::new(&improver.versions.config.settings.data_dir);
    let remote = repositories.remote(improver.services.forge(repo.forge())?, repo);
    let (parent, base) = remote.tip("HEAD").await?.require("HEAD")?;
    let files = repositories.open_whole(&remote, &parent).await?;
    let changes = apply_edit(improver, files, file, before, after).await?;

    let title = format!("Improve {}: {}", agent.name, proposal.finding.name());
    let commit = Commit {
        parent: &parent,
        changes: &changes,
        message: &title,
        author: &agent.workspace_config.publish.author,
        at: proposal.made_at,
    };
    let push = Push {
        commit: remote.commit(commit).await?,
        branch: format!("{BRANCH_PREFIX}improve/{}", proposal.id),
    };
    if let Pushed::Refused(why) = remote.push(&push).await? {
        bail!(
            "{} refused the push: {}",
            remote.repo.forge().name,
            improver.redactor.redact(&why)
        );
    }
    let body = format!(
        "{}\n\nMerge and deploy this, or use it at once: `ratchetd proposals accept {}`",
        wording::describe(proposal),
        proposal.id
    );
    let pull = NewPull {
        branch: &push.branch,
        base: &base,
        title: safe_to_post(improver, &title),
        body: safe_to_post(improver, &body),
        is_draft: false,
    };
    Ok(Some(remote.client.propose(&remote.repo, pull).await?.url))
}

/// Applies the edit of the agent's `file` to the repository's copy in `base`, and keeps that copy's line endings.
async fn apply_edit(
    improver: &Improver<'_>,
    base: Base,
    file: &str,
    before: &str,
    after: &str,
) -> anyhow::Result<Changes> {
    let agent = improver.agent;
    let path = path_in_repository(agent, file);
    let unchanged = Changes::new();

    let workspace = Workspace::empty(&agent.workspace_config, &unchanged).on(base);
    let committed = workspace.file(&path).await?;
    let committed = committed.as_ref().and_then(File::text).unwrap_or_default();
    let normalized = committed.replace("\r\n", "\n");
    let folder = improver.versions.config.agent(&agent.name)?;
    let deployed = folder.texts.get(file).map_or("", String::as_str);
    let mut text = match trial::merge(before, after, &normalized) {
        Some(merged) => merged,
        // The repository lacks an earlier promotion, which then comes along.
        None if deployed == normalized => after.to_owned(),
        None => bail!("{path} there differs in the same place; check `path` under [improve]"),
    };
    if committed.contains("\r\n") {
        text = text.replace('\n', "\r\n");
    }
    let edited = File {
        mode: Mode::Regular,
        content: text.into(),
    };
    Ok(Changes::from([(path, Some(edited))]))
}

/// Files an issue at most once for each finding, and returns its URL.
pub async fn file_issue(
    improver: &Improver<'_>,
    finding: &Finding,
    tried: &[Tried],
) -> anyhow::Result<Option<String>> {
    if !improver.agent.improve.file_issues {
        return Ok(None);
    }
    let Some(repo) = repository_of(improver.agent) else {
        return Ok(None);
    };
    let agent = &improver.agent.name;
    let forge = improver.services.forge(repo.forge())?;
    let records = improver.store.improvement();
    let name = finding.name();
    let was_filed = records.mark_filed(agent, &name, true).await?;
    if was_filed {
        return Ok(None);
    }
    let title = safe_to_post(improver, &format!("{agent}: {finding}"));
    let body = safe_to_post(improver, &wording::issue_body(finding, tried));
    match forge.open_issue(&repo, &title, &body).await {
        Ok(url) => Ok(Some(url)),
        Err(fault) => {
            let may_be_filed = matches!(fault, Fault::Transient { .. });
            records.mark_filed(agent, &name, may_be_filed).await?;
            improver.report(format!("the finding could not be filed: {fault}"));
            Ok(None)
        }
    }
}

fn repository_of(agent: &Agent) -> Option<Repository> {
    agent.improve.repo.as_ref().map(Repository::named)
}

fn path_in_repository(agent: &Agent, file: &str) -> String {
    let path = match &agent.improve.path {
        Some(folder) => format!("{}/{file}", folder.0),
        None => format!("agents/{}/{file}", agent.name),
    };
    path.trim_start_matches('/').to_owned()
}

/// A finding and a proposal quote runs, so they can hold whatever a run has read.
fn safe_to_post(improver: &Improver<'_>, text: &str) -> String {
    markdown::inert(&improver.redactor.mask_for_posting(text))
}
