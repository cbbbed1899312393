//! The first step of a run for a merged pull request: it keeps private code out of public places, and reads the change.

use std::collections::BTreeSet;

use ratchetd_core::event::{MergedPull, RepoName, Repository, Service};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Repo, ToolName};
use ratchetd_core::run::{Fact, NOTHING_TO_REPORT, Run};

use crate::runtime::worker::Worker;

const MAX_DIFF_BYTES: usize = 60_000;

impl Worker {
    /// Whoever merged could write to the repository, so there is no author to ask about.
    pub(super) async fn authorize_merge(
        &self,
        run: &Run,
        harness: &Harness,
        merge: &MergedPull,
    ) -> Result<Fact, Fault> {
        self.refuse_to_leak(run, harness, merge).await?;
        let limit = match run.context_limit(harness) {
            Some(tokens) => MAX_DIFF_BYTES.min(tokens),
            None => MAX_DIFF_BYTES,
        };
        let forge = self.services.forge(merge.repo.forge())?;
        let diff = forge
            .describe_merge(merge, "", limit, &self.redactor)
            .await?;
        let mut context = format!("This is what it changed:\n{diff}\n\n");
        if harness.has_tool(ToolName::PrDiff) {
            context += "pr_diff shows any part of it that is left out here. ";
        }
        context += &format!(
            "If it calls for nothing, change no file and answer {NOTHING_TO_REPORT} and no other word. Nothing is then posted."
        );
        Ok(Fact::AuthorizedWithContext {
            context,
            merged: Vec::new(),
        })
    }

    /// Fails if the run could open a pull request where outsiders can read it, after reading a repository that is not
    /// public.
    ///
    /// Nobody asks for such a run, so nobody would weigh that before the pull request is there for all to read.
    async fn refuse_to_leak(
        &self,
        run: &Run,
        harness: &Harness,
        merge: &MergedPull,
    ) -> Result<(), Fault> {
        let Some(target) = self.remote(run, &harness.workspace_config)? else {
            return Ok(());
        };
        if harness.only_reads() {
            return Ok(());
        }
        let openness = if target.client.is_public(&target.repo).await? {
            "is public"
        } else if target.client.is_open_to_every_account(&target.repo).await? {
            "every account can read"
        } else {
            return Ok(());
        };
        let mut read = BTreeSet::from([merge.repo.name.clone()]);
        add_readable_repositories(harness, &mut read);
        // Its readers can already see what is in it.
        read.retain(|name| !name.is(&target.repo.name));
        for name in read {
            let forge = self.services.forge(name.forge())?;
            // A team's own server is often on a private network, so what is public there may not be public elsewhere.
            let is_public_elsewhere = name.forge() == Service::DEFAULT_FORGE;
            let secrecy = if !forge.is_public(&Repository::named(&name)).await? {
                "is private"
            } else if name.forge() != target.repo.forge() && !is_public_elsewhere {
                "may be public only within its own network"
            } else {
                continue;
            };
            let cause = format!(
                "the agent would read {}, which {secrecy}, and publish in {}, which {openness}",
                name.qualified(),
                target.repo.name.qualified()
            );
            let cure = "Give the agent a private `repo`, or keep the private repository out of its `on_merge` and of what it reads.";
            return Err(Fault::permanent(cause, cure));
        }
        Ok(())
    }
}

/// What a sub-agent reads reaches its parent.
fn add_readable_repositories(harness: &Harness, names: &mut BTreeSet<RepoName>) {
    let config = &harness.workspace_config;
    let repos = config.repo.iter().chain(&config.read_repos);
    names.extend(repos.filter_map(Repo::on_forge).cloned());
    names.extend(harness.sources.forge_repos());
    for subagent in harness.subagents.values() {
        add_readable_repositories(&subagent.harness, names);
    }
}
