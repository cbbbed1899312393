//! Failures of things outside the daemon, classified by what the caller does next, and the delays between retries.

use std::time::Duration;

use crate::redact::Redactor;

/// A service that names a longer wait is asked again sooner, in case it was wrong.
const MAX_REQUESTED_WAIT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The service did nothing, and said when to ask again.
    #[error("{cause}")]
    Throttled { cause: String, wait: Duration },
    /// A retry may succeed. The request may or may not have taken effect.
    #[error("{cause}")]
    Transient { cause: String },
    /// Retrying will not help. A person must do what `cure` says.
    #[error("{cause}. {cure}")]
    Permanent { cause: String, cure: String },
}

/// Why something was given up, and what a person can do about it.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Diagnosis {
    pub cause: String,
    pub cure: String,
}

impl Fault {
    pub fn cause(&self) -> &str {
        let (Self::Throttled { cause, .. }
        | Self::Transient { cause }
        | Self::Permanent { cause, .. }) = self;
        cause
    }

    pub fn transient(cause: impl Into<String>) -> Self {
        Self::Transient {
            cause: cause.into(),
        }
    }

    pub fn permanent(cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::Permanent {
            cause: cause.into(),
            cure: cure.into(),
        }
    }

    /// Removes secrets from the cause, since a service's error can quote the key that it was sent.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let (Self::Throttled { cause, .. }
        | Self::Transient { cause }
        | Self::Permanent { cause, .. }) = &mut self;
        *cause = redactor.redact(cause);
        self
    }

    /// Returns the wait that the service asked for, or zero.
    pub fn requested_wait(&self) -> Duration {
        match self {
            Self::Throttled { wait, .. } => MAX_REQUESTED_WAIT.min(*wait),
            Self::Transient { .. } | Self::Permanent { .. } => Duration::ZERO,
        }
    }

    /// Returns how long to wait after `retries` earlier retries, or why not to try again. `jitter` is in `0..1`.
    pub fn retry_in(
        &self,
        retries: u32,
        max_retries: u32,
        jitter: f64,
    ) -> Result<Duration, Diagnosis> {
        let cause = match self {
            Self::Throttled { cause, .. } | Self::Transient { cause } => cause,
            Self::Permanent { cause, cure } => {
                return Err(Diagnosis {
                    cause: cause.clone(),
                    cure: cure.clone(),
                });
            }
        };
        if retries >= max_retries {
            let noun = if retries == 1 { "retry" } else { "retries" };
            return Err(Diagnosis {
                cause: format!("{cause} (given up after {retries} {noun})"),
                cure: "Check that the service is up and can be reached from this machine."
                    .to_owned(),
            });
        }
        let backoff = Backoff::DEFAULT.after(retries);
        Ok(backoff.max(self.requested_wait()) + backoff.mul_f64(jitter / 4.0))
    }
}

/// Exponential back-off: each delay is twice the one before, up to a limit.
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const DEFAULT: Self = Self {
        first: Duration::from_secs(1),
        longest: Duration::from_secs(300),
    };

    /// Returns the delay before the next try, when `retries` retries have failed already.
    pub fn after(&self, retries: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(retries))
            .min(self.longest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_cap_and_then_give_up() {
        let delay = |retries| {
            Fault::transient("down")
                .retry_in(retries, 100, 0.0)
                .map(|wait| wait.as_secs())
        };
        assert_eq!(
            [0, 1, 2, 8, 9, 99].map(delay),
            [1, 2, 4, 256, 300, 300].map(Ok)
        );
        assert_eq!(
            delay(100).unwrap_err().cause,
            "down (given up after 100 retries)"
        );
    }

    #[test]
    fn a_requested_wait_is_never_cut_short_by_jitter() {
        let throttled = |wait| Fault::Throttled {
            cause: String::new(),
            wait,
        };
        assert_eq!(
            throttled(Duration::from_secs(7)).retry_in(0, 5, 1.0),
            Ok(Duration::from_millis(7250))
        );
        assert_eq!(
            throttled(Duration::MAX).retry_in(0, 5, 0.0),
            Ok(MAX_REQUESTED_WAIT)
        );
    }
}
