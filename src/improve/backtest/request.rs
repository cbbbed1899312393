//! Finds what a commit was asked to do: its issue, or else its pull request's description, or else its message.

use ratchetd_core::backtest::RequestSource;
use ratchetd_core::backtest::request::{Leads, clean, join_messages, pull_number};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::join;

use crate::improve::Improver;
use crate::ports::Background;
use crate::workspace::{LoggedCommit, Source};

/// Returns `None` if none of them has any words.
pub(super) async fn read_request(
    improver: &Improver<'_>,
    source: &Source<'_>,
    commit: &LoggedCommit,
) -> Result<Option<(String, RequestSource)>, Fault> {
    let merged = source.merged_by(commit).await?;
    let merged_messages = Vec::from_iter(merged.iter().map(|commit| commit.message.as_str()));
    let messages = join_messages(&commit.message, &merged_messages);
    let commits = merged.iter().chain([commit]);
    let leads = Leads {
        commits: commits.map(|commit| commit.id.as_str()).collect(),
        pull: pull_number(&commit.message),
    };

    let mut background = Background::default();
    if let Source::Forge(remote) = source {
        let reading = remote
            .client
            .read_background(&remote.repo, leads.pull, &messages);
        match reading.await {
            Ok(read) => background = read,
            Err(fault) => improver.report(format!(
                "the request of commit {:.12} is its message, because its issue or pull request cannot be read: {}",
                commit.id,
                improver.redactor.redact(fault.cause())
            )),
        }
    }
    let candidates = [
        (join(&background.issues, "\n\n"), RequestSource::Issue),
        (
            background.pull.unwrap_or_default(),
            RequestSource::PullRequest,
        ),
        (messages, RequestSource::Message),
    ];
    Ok(candidates.into_iter().find_map(|(text, from)| {
        let request = clean(&improver.redactor.mask(&text), &leads)?;
        Some((request, from))
    }))
}
