//! Lets a burst of requests be stored before the workers start on them.
//!
//! A sender waits for its acknowledgement, and gives up after a few seconds. A run can wait, and it needs about a dozen
//! synced appends for the acknowledgement's one. So while many requests are being stored at once, this process starts
//! no new run. Runs that are under way go on.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// A burst begins when this many requests are being stored at once, and ends when none is.
const BURST_SIZE: usize = 16;
/// However long a burst lasts, the workers are held back for no longer than this.
const LONGEST_HOLD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Bursts(watch::Sender<Arrivals>);

/// Counts as one request that is being stored, until it is dropped.
pub struct Arrival<'a>(&'a Bursts);

#[derive(Default)]
struct Arrivals {
    being_stored: usize,
    burst_began: Option<Instant>,
    /// After a hold the workers get as much time again, so that a stream of bursts cannot starve them.
    next_hold_from: Option<Instant>,
}

impl Bursts {
    pub fn arrival(&self) -> Arrival<'_> {
        self.0.send_if_modified(|arrivals| {
            arrivals.begin(Instant::now());
            // Only the end of a burst wakes those who wait.
            false
        });
        Arrival(self)
    }

    /// Returns at once, unless a burst is being stored.
    pub async fn give_way(&self) {
        let Some(deadline) = self.0.borrow().hold_until(Instant::now()) else {
            return;
        };
        let mut arrivals = self.0.subscribe();
        let ended = arrivals.wait_for(|arrivals| arrivals.burst_began.is_none());
        tokio::time::timeout_at(deadline.into(), ended).await.ok();
    }
}

impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        let Bursts(arrivals) = self.0;
        arrivals.send_if_modified(|arrivals| arrivals.finish(Instant::now()));
    }
}

impl Arrivals {
    fn begin(&mut self, now: Instant) {
        self.being_stored += 1;
        let may_hold = self.next_hold_from.is_none_or(|from| now >= from);
        if self.being_stored >= BURST_SIZE && may_hold {
            self.burst_began.get_or_insert(now);
        }
    }

    /// Returns whether this ends a burst.
    fn finish(&mut self, now: Instant) -> bool {
        self.being_stored -= 1;
        if self.being_stored > 0 {
            return false;
        }
        let Some(began) = self.burst_began.take() else {
            return false;
        };
        let held = now.duration_since(began).min(LONGEST_HOLD);
        self.next_hold_from = Some(began + 2 * held);
        true
    }

    fn hold_until(&self, now: Instant) -> Option<Instant> {
        let deadline = self.burst_began? + LONGEST_HOLD;
        (now < deadline).then_some(deadline)
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    fn begin_burst(arrivals: &mut Arrivals, now: Instant) {
        (0..BURST_SIZE).for_each(|_| arrivals.begin(now));
    }

    #[tokio::test]
    async fn workers_wait_from_the_size_of_a_burst_until_its_last_request_is_stored() {
        let bursts = Bursts::default();
        let mut arrivals: Vec<_> = (1..BURST_SIZE).map(|_| bursts.arrival()).collect();
        assert_eq!(bursts.give_way().now_or_never(), Some(()));

        arrivals.push(bursts.arrival());
        let mut worker = pin!(bursts.give_way());
        assert_eq!(worker.as_mut().now_or_never(), None);
        arrivals.truncate(1);
        assert_eq!(worker.as_mut().now_or_never(), None);
        arrivals.clear();
        assert_eq!(worker.now_or_never(), Some(()));
    }

    #[test]
    fn a_burst_that_never_ends_holds_the_workers_only_once() {
        let start = Instant::now();
        let deadline = start + LONGEST_HOLD;
        let mut arrivals = Arrivals::default();
        begin_burst(&mut arrivals, start);
        assert_eq!(arrivals.hold_until(start), Some(deadline));
        begin_burst(&mut arrivals, deadline);
        assert_eq!(arrivals.hold_until(deadline), None);
    }

    #[test]
    fn between_bursts_the_workers_get_as_long_as_they_were_held() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let mut arrivals = Arrivals::default();
        begin_burst(&mut arrivals, start);
        for _ in 0..BURST_SIZE {
            arrivals.finish(at(100));
        }
        begin_burst(&mut arrivals, at(199));
        assert_eq!(arrivals.hold_until(at(199)), None);
        arrivals.begin(at(200));
        assert_eq!(arrivals.hold_until(at(200)), Some(at(200) + LONGEST_HOLD));
    }
}
