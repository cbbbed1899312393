//! How long an operation waits for a store that is not answering.

use std::time::{Duration, Instant};

use backon::{ExponentialBuilder, Retryable};
use tokio_util::sync::CancellationToken;

use super::Error;

/// Outlasts a restart of the server or the election of a leader.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

tokio::task_local! {
    static GIVE_UP: CancellationToken;
}

/// Has every operation within `work` wait for the store however long that takes, until `give_up` is cancelled.
pub async fn retry_until<T>(give_up: CancellationToken, work: impl Future<Output = T>) -> T {
    GIVE_UP.scope(give_up, Box::pin(work)).await
}

/// Repeats `operation` while the store is unavailable.
pub(super) async fn patiently<T, F: Future<Output = Result<T, Error>>>(
    operation: impl FnMut() -> F,
) -> Result<T, Error> {
    let delays = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(20))
        .with_max_delay(Duration::from_secs(1))
        .without_max_times();
    let began = Instant::now();
    let has_patience = || {
        let must_wait = GIVE_UP.try_with(|give_up| !give_up.is_cancelled());
        must_wait.unwrap_or_else(|_| began.elapsed() < PATIENCE)
    };
    let is_worth_repeating =
        |error: &Error| matches!(error, Error::Unavailable(_)) && has_patience();
    // Boxed, or every run in flight would keep room for it.
    Box::pin(operation.retry(delays).when(is_worth_repeating)).await
}
