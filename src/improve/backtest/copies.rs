//! Warns of the machine's copies of the project that cannot be hidden from the agent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, Repo};
use ratchetd_core::run::Changes;
use ratchetd_core::text::join;
use ratchetd_core::trial::Case;

use crate::improve::Improver;

/// Returns a sentence for each reason why a copy stays readable when one of `harnesses` tries one of `cases`.
pub async fn warnings(
    improver: &Improver<'_>,
    repo: &Repo,
    harnesses: &[&Harness],
    cases: &[Case],
) -> anyhow::Result<Vec<String>> {
    let worker = &improver.worker;
    let unchanged = Changes::new();
    let mut needed = BTreeSet::new();
    let mut uncovered = BTreeSet::new();
    // A project's packages come and go, so every case is looked at.
    for case in cases {
        let (Some(start), Some(as_of)) = (&case.setting.commit, case.setting.as_of) else {
            continue;
        };
        for harness in harnesses {
            let config = &harness.workspace_config;
            let opening = worker.open_commit(repo, start, start, config, &unchanged);
            let (files, _) = opening.await?;
            let shell = worker.shell_in_the_past(config, harness.check_names(), as_of);
            let copies = shell.copies(&files, harness.engine.as_ref()).await;
            shell.close().await;
            // A case whose recipe cannot be read ends in a fault of its own, and the other cases can still run.
            let copies = match copies {
                Err(Fault::Permanent { .. }) => continue,
                other => other?,
            };
            needed.extend(copies.needed);
            uncovered.extend(copies.uncovered);
        }
    }
    let warnings = [
        describe(&needed, "A package manager stops working without it."),
        describe(
            &uncovered,
            "Hiding it takes namespaces, which commands do not have here.",
        ),
    ];
    Ok(warnings.into_iter().flatten().collect())
}

fn describe(copies: &BTreeSet<PathBuf>, reason: &str) -> Option<String> {
    let paths = join(copies.iter().map(|copy| copy.display()), ", ");
    (!copies.is_empty()).then(|| {
        format!(
            "The future was not hidden: commands could read a copy of the project, which may be a later release, \
             at {paths}. {reason}"
        )
    })
}
