//! A failure of something outside the daemon, shaped by what the caller does next.

use std::time::Duration;

use crate::redact::Redactor;

/// A service that names a longer wait is asked again sooner, in case it was wrong.
const LONGEST_REQUESTED_DELAY: Duration = Duration::from_secs(3600);

/// Delays that double.
pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    pub const DEFAULT: Self = Self {
        first: Duration::from_secs(1),
        longest: Duration::from_secs(300),
    };

    /// The one that follows `earlier` faults in a row.
    pub fn after(&self, earlier: u32) -> Duration {
        self.first
            .saturating_mul(2u32.saturating_pow(earlier))
            .min(self.longest)
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    /// The service did nothing, and said when to ask again.
    #[error("{cause}")]
    Throttled { cause: String, wait: Duration },
    /// Worth trying again. The request may or may not have taken effect.
    #[error("{cause}")]
    Transient { cause: String },
    /// It stays broken until a person applies the cure.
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

    /// A service's complaint can quote the key that it was sent.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let (Self::Throttled { cause, .. }
        | Self::Transient { cause }
        | Self::Permanent { cause, .. }) = &mut self;
        *cause = redactor.redact(cause);
        self
    }

    /// Zero unless the service named one.
    pub fn requested_wait(&self) -> Duration {
        if let Self::Throttled { wait, .. } = self {
            LONGEST_REQUESTED_DELAY.min(*wait)
        } else {
            Duration::ZERO
        }
    }

    /// How long to wait after `earlier` faults in a row, or why not to try again. `jitter` is in `0..1`.
    pub fn retry_in(
        &self,
        earlier: u32,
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
        if earlier >= max_retries {
            return Err(Diagnosis {
                cause: format!(
                    "{cause} (given up after {earlier} {})",
                    if earlier == 1 { "retry" } else { "retries" }
                ),
                cure: "Check that the service is up and can be reached from this machine."
                    .to_owned(),
            });
        }
        let backoff = Backoff::DEFAULT.after(earlier);
        Ok(backoff.max(self.requested_wait()) + backoff.mul_f64(jitter / 4.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_cap_and_then_give_up() {
        let delay = |earlier| {
            Fault::transient("down")
                .retry_in(earlier, 100, 0.0)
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
            Ok(LONGEST_REQUESTED_DELAY)
        );
    }
}
