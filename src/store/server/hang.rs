//! Notices a private server that runs and does not answer, and clears what would make the next one hang too.
//!
//! A server trusts the index of each stream, and does not read the blocks again. When it later meets a damaged block,
//! that stream locks up. With no index, it checks every block as it starts, and cuts a damaged one short.

use std::path::Path;
use std::time::Duration;

use super::data_dir::LIVE_FOLDER;
use super::endpoint::Endpoint;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const PROBE_TIMEOUT: Duration = Duration::from_secs(4);
/// Missed probes are counted rather than timed, so that a freeze of this process is not blamed on the server.
const MAX_MISSES: u32 = 3;

pub async fn until_hung(endpoint: Endpoint) {
    let mut client = None;
    let mut misses = 0;
    while misses < MAX_MISSES {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let answer = tokio::time::timeout(PROBE_TIMEOUT, probe(&endpoint, &mut client)).await;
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

/// Removes each stream's index from the `folder` of a server that is not running. Returns whether there were any.
pub fn remove_indexes(folder: &Path) -> bool {
    let Ok(streams) = std::fs::read_dir(folder.join(LIVE_FOLDER).join("$G/streams")) else {
        return false;
    };
    let mut has_removed = false;
    for stream in streams.flatten() {
        has_removed |= std::fs::remove_file(stream.path().join("msgs/index.db")).is_ok();
    }
    has_removed
}
