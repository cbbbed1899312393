//! Retries an operation while the store is not answering.

use std::time::{Duration, Instant};

use ratchetd_core::fault::Backoff;
use tokio_util::sync::CancellationToken;

use crate::store::Error;

/// This is long enough for the server to restart, or for a cluster to elect a leader.
pub const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(20),
    longest: Duration::from_secs(1),
};

tokio::task_local! {
    static GIVE_UP: CancellationToken;
}

/// Repeats `operation` while it fails with [`Error::Unavailable`], for up to [`RETRY_TIMEOUT`].
pub async fn with_retry<T, F: Future<Output = Result<T, Error>>>(
    mut operation: impl FnMut() -> F,
) -> Result<T, Error> {
    let started = Instant::now();
    // The loop is boxed, or the future of every run in flight would reserve room for it.
    Box::pin(async move {
        let mut failures = 0;
        loop {
            match operation().await {
                Err(Error::Unavailable(_)) if may_retry(started) => {}
                result => return result,
            }
            tokio::time::sleep(BACKOFF.after(failures)).await;
            failures = failures.saturating_add(1);
        }
    })
    .await
}

/// Makes every operation within `work` wait for the store with no time limit, until `give_up` is cancelled.
pub async fn retry_until<T>(give_up: CancellationToken, work: impl Future<Output = T>) -> T {
    GIVE_UP.scope(give_up, Box::pin(work)).await
}

fn may_retry(started: Instant) -> bool {
    match GIVE_UP.try_with(CancellationToken::is_cancelled) {
        Ok(has_given_up) => !has_given_up,
        Err(_) => started.elapsed() < RETRY_TIMEOUT,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fails as unavailable twice and then with a conflict. Returns the final error and the number of tries.
    async fn flaky_operation() -> (Error, u32) {
        let mut tries = 0;
        let result = with_retry(|| {
            tries += 1;
            let error = match tries {
                1 | 2 => Error::unavailable("down"),
                _ => Error::Conflict,
            };
            std::future::ready(Err::<(), _>(error))
        })
        .await;
        (result.unwrap_err(), tries)
    }

    #[tokio::test]
    async fn only_an_unavailable_store_is_retried() {
        assert!(matches!(flaky_operation().await, (Error::Conflict, 3)));
    }

    #[tokio::test]
    async fn nothing_is_retried_once_the_caller_has_given_up() {
        let give_up = CancellationToken::new();
        give_up.cancel();
        let outcome = retry_until(give_up, flaky_operation()).await;
        assert!(matches!(outcome, (Error::Unavailable(_), 1)));
    }
}
