//! Notices a private server that runs and does not answer, and clears what would make the next one hang too.
//!
//! A server trusts the index of each stream, and does not read the blocks again. When it later meets a damaged block,
//! that stream locks up. With no index, it checks every block as it starts, and cuts a damaged one short.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Endpoint, LIVE};

const BETWEEN_PROBES: Duration = Duration::from_secs(2);
const TIME_TO_ANSWER: Duration = Duration::from_secs(4);
/// Probes are counted and not timed, so that a freeze of this process is not blamed on the server.
const MISSES: u32 = 3;

pub async fn until_hung(endpoint: Endpoint) {
    let (mut client, mut misses) = (None, 0);
    while misses < MISSES {
        tokio::time::sleep(BETWEEN_PROBES).await;
        let answer = tokio::time::timeout(TIME_TO_ANSWER, probe(&endpoint, &mut client)).await;
        misses = if answer.is_ok() { 0 } else { misses + 1 };
    }
}

/// Listing the streams takes the lock of each. Only silence counts, so an error is as good as an answer.
async fn probe(endpoint: &Endpoint, client: &mut Option<async_nats::Client>) {
    if client.is_none() {
        let options = async_nats::ConnectOptions::with_token(endpoint.token.clone());
        *client = options.connect(&endpoint.url).await.ok();
    }
    if let Some(client) = client {
        client
            .request("$JS.API.STREAM.LIST", Default::default())
            .await
            .ok();
    }
}

/// `folder` is that of a server which is not running. Returns whether it had any.
pub fn remove_indexes(folder: &Path) -> bool {
    let streams = std::fs::read_dir(folder.join(LIVE).join("$G/streams"));
    let streams = streams.into_iter().flatten().flatten();
    let indexes: Vec<PathBuf> = streams.map(|it| it.path().join("msgs/index.db")).collect();
    let removed = indexes.iter().filter(|it| std::fs::remove_file(it).is_ok());
    removed.count() > 0
}
