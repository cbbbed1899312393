//! The rules that every loop of attempts follows, whether it is a daemon's run or `ratchetd loop`.
//!
//! They build on the [`controller`](crate::controller), and are kept apart because its interface is stable.

pub use crate::controller::weighing::{Weighing, best_index};
use crate::controller::{Controller, Decision, Outcome, Policy};

/// An attempt that repeats the one before it brings a warning. More repeats than this end the loop.
pub const MAX_REPEATS: usize = 1;

/// Counts the attempts that only repeated the one before them, as `is_repeat` judges an earlier and a later one.
///
/// The count is 0 unless the last attempt is a repeat. It is always 0 for [`Policy::Fixed`], which never gives up.
pub fn count_repeats<T>(
    policy: Policy,
    attempts: &[T],
    is_repeat: impl Fn(&T, &T) -> bool,
) -> usize {
    match attempts {
        [.., previous, last] if policy != Policy::Fixed && is_repeat(previous, last) => attempts
            .windows(2)
            .filter(|pair| is_repeat(&pair[0], &pair[1]))
            .count(),
        _ => 0,
    }
}

/// Decides as `controller` would after the last of `errors`, and also stops a loop that has too many `repeats`.
///
/// It takes all the errors each time, because a later attempt can change the score of an earlier one that failed
/// without a count.
pub fn decide(controller: &Controller, errors: &[f64], repeats: usize) -> Decision {
    if errors.is_empty() {
        return Decision::Continue;
    }
    let (_, decision) = controller.assess(errors);
    if repeats > MAX_REPEATS && decision != Decision::Stop(Outcome::Converged) {
        return Decision::Stop(Outcome::Stalled);
    }
    decision
}

/// Says why a loop stopped. Each of `errors` is shown as its label, and `unit` says what they count.
pub fn explain(outcome: Outcome, errors: &[f64], labels: Vec<String>, unit: &str) -> String {
    outcome.explain_with_labels(errors, labels, Some(unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_count_only_while_the_last_attempt_is_one() {
        let count = |policy, attempts: &str| count_repeats(policy, attempts.as_bytes(), u8::eq);
        assert_eq!(count(Policy::default(), "a"), 0);
        assert_eq!(count(Policy::default(), "aab"), 0);
        assert_eq!(count(Policy::default(), "aabb"), 2);
        assert_eq!(count(Policy::Fixed, "aabb"), 0);
    }

    #[test]
    fn a_second_repeat_stops_a_loop_that_has_not_passed() {
        let controller = Controller::new(Policy::default())
            .with_max_attempts(4)
            .unwrap();
        for (errors, repeats, expected) in [
            (&[2.0, 2.0][..], 1, Decision::Continue),
            (&[2.0, 2.0, 2.0], 2, Decision::Stop(Outcome::Stalled)),
            (&[2.0, 2.0, 0.0], 2, Decision::Stop(Outcome::Converged)),
            (
                &[4.0, 3.0, 2.0, 1.0],
                0,
                Decision::Stop(Outcome::MaxIterations),
            ),
        ] {
            assert_eq!(decide(&controller, errors, repeats), expected, "{errors:?}");
        }
    }
}
