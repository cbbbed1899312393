//! Takes proposals and uncured findings to the repository that the agents live in.

use anyhow::{Context, bail};
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::markdown;
use ratchetd_core::run::{BRANCH_PREFIX, Changes, File, Mode, Push};
use ratchetd_core::trial::{self, Change, Finding, Proposal, Tried};

use super::{Lab, wording};
use crate::ports::NewPull;
use crate::workspace::{Commit, Pushed, Repositories, Workspace};

fn home(lab: &Lab<'_>) -> Option<Repository> {
    lab.agent.improve.repo.as_ref().map(Repository::named)
}

/// A finding and a proposal quote runs, so they can hold whatever a run has read.
fn postable(lab: &Lab<'_>, text: &str) -> String {
    markdown::inert(&lab.redactor.mask_for_posting(text))
}

/// Returns its URL. It is safe to repeat.
pub async fn open_pull(lab: &Lab<'_>, proposal: &Proposal) -> anyhow::Result<Option<String>> {
    let (
        Some(repo),
        Change::Edit {
            file,
            before,
            after,
        },
    ) = (home(lab), &proposal.change)
    else {
        return Ok(None);
    };
    let (agent, repositories) = (
        lab.agent,
        Repositories::new(&lab.edition.config.settings.data_dir),
    );
    let folder = agent
        .improve
        .path
        .as_ref()
        .map_or(format!("agents/{}", agent.name), |path| path.0.clone());
    let (remote, path) = (
        repositories.remote(lab.services.forge(repo.forge())?, repo),
        format!("{folder}/{file}")
            .trim_start_matches('/')
            .to_owned(),
    );
    let (parent, base) = remote.tip("HEAD").await?.require("HEAD")?;
    let unchanged = Changes::new();
    let files =
        Workspace::empty(&agent.workspace_config, &unchanged).on(remote.open(&parent).await?);
    let there = files.file(&path).await?;
    let written = there.as_ref().and_then(File::text).unwrap_or_default();
    let there = &written.replace("\r\n", "\n");
    // The repository may lack an earlier promotion, which then comes along.
    let is_as_deployed = lab
        .edition
        .config
        .agent(&agent.name)?
        .texts
        .get(file)
        .map_or("", String::as_str)
        == there;
    let text = trial::merge(before, after, there).or(is_as_deployed.then(|| after.clone()));
    let text = text.with_context(|| {
        format!("{path} there differs in the same place; check `path` under [improve]")
    })?;
    let text = if written.contains("\r\n") {
        text.replace('\n', "\r\n")
    } else {
        text
    };

    let (title, author) = (
        format!("Improve {}: {}", agent.name, proposal.finding.name()),
        &agent.workspace_config.publish.author,
    );
    let changes = Changes::from([(
        path,
        Some(File {
            mode: Mode::Regular,
            content: text.into(),
        }),
    )]);
    let commit = remote
        .commit(Commit {
            parent: &parent,
            changes: &changes,
            message: &title,
            author,
            at: proposal.made_at,
        })
        .await?;
    let push = Push {
        commit,
        branch: format!("{BRANCH_PREFIX}improve/{}", proposal.id),
    };
    if let Pushed::Refused(why) = remote.push(&push).await? {
        bail!("GitHub refused the push: {}", lab.redactor.redact(&why));
    }
    let body = format!(
        "{}\n\nMerge and deploy this, or use it at once: `ratchetd proposals accept {}`",
        wording::describe(proposal),
        proposal.id
    );
    let pull = NewPull {
        branch: &push.branch,
        base: &base,
        title: postable(lab, &title),
        body: postable(lab, &body),
        is_draft: false,
    };
    Ok(Some(remote.client.propose(&remote.repo, pull).await?.url))
}

/// At most once for each finding. Returns its URL.
pub async fn file_issue(
    lab: &Lab<'_>,
    finding: &Finding,
    tried: &[Tried],
) -> anyhow::Result<Option<String>> {
    let Some(repo) = home(lab).filter(|_| lab.agent.improve.file_issues) else {
        return Ok(None);
    };
    let agent = &lab.agent.name;
    let forge = lab.services.forge(repo.forge())?;
    if lab
        .store
        .improvement()
        .mark_filed(agent, &finding.name(), true)
        .await?
    {
        return Ok(None);
    }
    match forge
        .open_issue(
            &repo,
            &postable(lab, &format!("{agent}: {finding}")),
            &postable(lab, &wording::uncured(finding, tried)),
        )
        .await
    {
        Ok(url) => Ok(Some(url)),
        Err(fault) => {
            // After a passing fault the issue may be there.
            lab.store
                .improvement()
                .mark_filed(
                    agent,
                    &finding.name(),
                    matches!(fault, Fault::Transient { .. }),
                )
                .await?;
            (lab.say)(format!("the finding could not be filed: {fault}"));
            Ok(None)
        }
    }
}
