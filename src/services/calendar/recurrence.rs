//! Expands a rule in wall time, within bounds that no rule can pass.

use std::ops::Range;

use anyhow::{Context, ensure};
use chrono::{NaiveDateTime, TimeDelta, TimeZone};
use rrule::{Frequency, RRule, Unvalidated};

use super::time::Time;
use super::zone::Zone;

/// Instances that are looked at, those before the window too.
const MOST_STEPS: usize = 100_000;
pub const MOST_INSTANCES: usize = 5_000;
/// The library holds a whole period's instances at once.
const MOST_TIMES_A_DAY: usize = 288;

pub struct Rule {
    rule: RRule<Unvalidated>,
    /// Kept from the library, which would compare it with wall times.
    until: Option<Time>,
}

pub struct Expansion {
    pub times: Vec<NaiveDateTime>,
    pub is_cut_short: bool,
}

impl Rule {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.to_uppercase().replace(' ', "");
        let (until, parts): (Vec<_>, Vec<_>) =
            text.split(';').filter(|part| !part.is_empty()).partition(|part| part.starts_with("UNTIL="));
        let rule: RRule<Unvalidated> = parts.join(";").parse().context("its rule")?;
        let lists = [rule.get_by_hour(), rule.get_by_minute(), rule.get_by_second()];
        let times = lists.iter().fold(1usize, |times, list| times.saturating_mul(list.len().max(1)));
        ensure!(times <= MOST_TIMES_A_DAY, "its rule lists more than {MOST_TIMES_A_DAY} times of day");
        ensure!(rule.get_interval() > 0, "its rule has an interval of 0");
        let until = until.first().map(|part| Time::bare(&part["UNTIL=".len()..])).transpose();
        Ok(Self { rule, until: until.context("its rule's UNTIL")? })
    }

    /// The instances in `window` of a series that begins at `first`, by the clock of `zone`.
    pub fn expand(
        &self,
        first: NaiveDateTime,
        zone: &Zone,
        window: Range<NaiveDateTime>,
    ) -> anyhow::Result<Expansion> {
        let is_over = |wall: NaiveDateTime| match &self.until {
            Some(until) if until.is_date => wall.date() > until.wall.date(),
            Some(until) => zone.instant(wall) > until.instant(zone),
            None => false,
        };
        let start = rrule::Tz::UTC.from_utc_datetime(&self.skip_towards(first, window.start));
        let series = self.rule.clone().build(start).context("its rule")?.limit();
        let mut times = Vec::new();
        for (steps, wall) in series.into_iter().map(|time| time.naive_utc()).enumerate() {
            if wall >= window.end || is_over(wall) {
                break;
            } else if steps >= MOST_STEPS || times.len() >= MOST_INSTANCES {
                return Ok(Expansion { times, is_cut_short: true });
            }
            times.extend((wall >= window.start).then_some(wall));
        }
        Ok(Expansion { times, is_cut_short: false })
    }

    /// A later beginning that gives the same instances from `wanted` on, if the rule's periods have one length.
    fn skip_towards(&self, first: NaiveDateTime, wanted: NaiveDateTime) -> NaiveDateTime {
        let unit = match self.rule.get_freq() {
            _ if self.rule.get_count().is_some() => return first,
            Frequency::Yearly | Frequency::Monthly => return first,
            Frequency::Weekly => 7 * 86_400,
            Frequency::Daily => 86_400,
            Frequency::Hourly => 3600,
            Frequency::Minutely => 60,
            Frequency::Secondly => 1,
        };
        let period = unit * i64::from(self.rule.get_interval());
        first + TimeDelta::seconds(((wanted - first).num_seconds() / period - 1).max(0) * period)
    }
}
