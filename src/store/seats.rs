//! Holds an agent to a number of runs at once, across every daemon.
//!
//! A seat belongs to an inbox message, not to a process, so whoever takes a run over has its seat too.

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::ThreadKey;
use serde::{Deserialize, Serialize};

use super::{Delivery, Error, Store};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Seat {
    thread: String,
    message: u64,
    since: Timestamp,
}

impl Store {
    /// False if all `count` are taken.
    pub async fn take_seat(&self, delivery: &Delivery, count: usize) -> Result<bool, Error> {
        let seat = Seat {
            thread: delivery.thread.hash.clone(),
            message: delivery.sequence,
            since: Utc::now(),
        };
        let is_seated = |seats: &[Seat]| seats.iter().any(|taken| taken.message == seat.message);
        let sit = |seats: Option<&Vec<Seat>>| {
            let seats = seats.map_or(&[][..], Vec::as_slice);
            (!is_seated(seats) && seats.len() < count)
                .then(|| [seats, std::slice::from_ref(&seat)].concat())
        };
        let before = self
            .update(&subject(&delivery.thread.agent), sit)
            .await?
            .unwrap_or_default();
        Ok(is_seated(&before) || before.len() < count)
    }

    pub async fn leave_seat(&self, delivery: &Delivery) -> Result<(), Error> {
        self.free_seat(&delivery.thread.agent, |seat| {
            seat.message == delivery.sequence
        })
        .await
    }

    /// Frees those whose worker died between letting its thread go and leaving its seat.
    pub async fn free_abandoned_seats(&self, agent: &str) -> Result<(), Error> {
        let seats = self.0.state.last::<Vec<Seat>>(&subject(agent)).await?;
        for seat in seats.into_iter().flat_map(|seats| seats.value) {
            let thread = ThreadKey {
                agent: agent.to_owned(),
                hash: seat.thread.clone(),
            };
            if seat.since + self.0.lease < Utc::now()
                && self
                    .last_record(&thread)
                    .await?
                    .and_then(|last| last.value.head.holder)
                    != Some(seat.message)
            {
                self.free_seat(agent, |taken| *taken == seat).await?;
            }
        }
        Ok(())
    }

    async fn free_seat(&self, agent: &str, is_meant: impl Fn(&Seat) -> bool) -> Result<(), Error> {
        let without = |seats: Option<&Vec<Seat>>| {
            let mut seats = seats?.clone();
            seats.remove(seats.iter().position(&is_meant)?);
            Some(seats)
        };
        self.update(&subject(agent), without).await.map(drop)
    }
}

fn subject(agent: &str) -> String {
    format!("state.seats.{agent}")
}
