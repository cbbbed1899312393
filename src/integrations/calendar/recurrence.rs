//! Expands a rule in wall time, within bounds that no rule can pass.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use rrule::{Frequency, NWeekday, RRule, Unvalidated};

use super::time::Time;
use super::zone::Zone;

/// Instances that are looked at, those before the window too.
const MOST_STEPS: usize = 100_000;
pub const MOST_INSTANCES: usize = 5_000;
/// The library holds a whole period's instances at once.
const MOST_TIMES_A_DAY: usize = 288;
const WEEKS_OF_YEAR: i16 = 53;
const WEEKS_OF_MONTH: i16 = 5;

/// What is left for one reading of a file, over all its rules.
pub struct Budget {
    until: Instant,
    instances: Cell<usize>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            until: Instant::now() + Duration::from_secs(10),
            instances: Cell::new(200_000),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.instances.get() == 0 || Instant::now() > self.until
    }
}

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
        let (until, parts): (Vec<_>, Vec<_>) = text
            .split(';')
            .filter(|part| !says_nothing(part))
            .partition(|part| part.starts_with("UNTIL="));
        // The library panics on a day that ends inside a character.
        ensure!(
            parts.iter().all(|part| part.is_ascii()),
            "its rule is not ASCII"
        );
        let rule: RRule<Unvalidated> = parts.join(";").parse().map_err(refused)?;
        let lists = [
            rule.get_by_hour(),
            rule.get_by_minute(),
            rule.get_by_second(),
        ];
        let times = lists.iter().fold(1usize, |times, list| {
            times.saturating_mul(list.len().max(1))
        });
        ensure!(
            times <= MOST_TIMES_A_DAY,
            "its rule lists more than {MOST_TIMES_A_DAY} times of day"
        );
        ensure!(rule.get_interval() > 0, "its rule has an interval of 0");
        let until = until
            .first()
            .map(|part| Time::bare(&part["UNTIL=".len()..]))
            .transpose();
        Ok(Self {
            rule: with_numbered_days(rule),
            until: until.context("its rule's UNTIL")?,
        })
    }

    /// The instances in `window` of a series that begins at `first`, by the clock of `zone`.
    pub fn expand(
        &self,
        first: NaiveDateTime,
        zone: &Zone,
        window: Range<NaiveDateTime>,
        budget: &Budget,
    ) -> anyhow::Result<Expansion> {
        if budget.is_spent() {
            return Ok(Expansion {
                times: Vec::new(),
                is_cut_short: true,
            });
        }
        let is_over = |wall: NaiveDateTime| match &self.until {
            Some(until) if until.is_date => wall.date() > until.wall.date(),
            Some(until) => zone.instant(wall) > until.instant(zone),
            None => false,
        };
        let start = rrule::Tz::UTC.from_utc_datetime(&self.skip_towards(first, window.start));
        let series = self.widened().build(start).map_err(refused)?.limit();
        let (mut times, mut to_come) = (Vec::new(), self.rule.get_count().unwrap_or(u32::MAX));
        for (steps, wall) in series.into_iter().map(|time| time.naive_utc()).enumerate() {
            if to_come == 0 || wall >= window.end || is_over(wall) {
                break;
            } else if steps >= MOST_STEPS || times.len() >= MOST_INSTANCES || budget.is_spent() {
                return Ok(Expansion {
                    times,
                    is_cut_short: true,
                });
            } else if !self.has_day(wall.date()) {
                continue;
            }
            to_come -= 1;
            if wall >= window.start {
                budget.instances.update(|left| left - 1);
                times.push(wall);
            }
        }
        Ok(Expansion {
            times,
            is_cut_short: false,
        })
    }

    /// The library refuses `-5MO` in a month, and `-53MO` in a year. Such a day can only be the first Monday, so the
    /// library is asked for those. `has_day` drops the ones too many, and the counting is ours.
    fn widened(&self) -> RRule<Unvalidated> {
        let days = self.rule.get_by_weekday().iter().map(|day| match *day {
            NWeekday::Nth(_, weekday) if self.is_widened(day) => NWeekday::Nth(1, weekday),
            other => other,
        });
        self.rule.clone().by_weekday(days.collect()).count(u32::MAX)
    }

    /// Never with `BYSETPOS`, where a day too many would shift the positions.
    fn is_widened(&self, day: &NWeekday) -> bool {
        self.rule.get_by_set_pos().is_empty()
            && matches!(day, NWeekday::Nth(number, _) if most_weeks(&self.rule).is_some_and(|most| *number == -most))
    }

    fn has_day(&self, date: NaiveDate) -> bool {
        let days = self.rule.get_by_weekday();
        if !days.iter().any(|day| self.is_widened(day)) {
            return true;
        }
        let (number, length) = match most_weeks(&self.rule) {
            Some(WEEKS_OF_YEAR) => (date.ordinal(), 365 + u32::from(date.leap_year())),
            _ => (date.day(), u32::from(date.num_days_in_month())),
        };
        let [from_start, from_end] = [number - 1, length - number].map(|days| days as i16 / 7 + 1);
        [from_start, -from_end]
            .into_iter()
            .any(|week| days.contains(&NWeekday::Nth(week, date.weekday())))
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

/// The library's errors repeat their cause.
fn refused(error: rrule::RRuleError) -> anyhow::Error {
    anyhow!("its rule: {error}")
}

/// Parts that real exports have, and that change no instance.
fn says_nothing(part: &str) -> bool {
    matches!(part, "" | "RSCALE=GREGORIAN" | "SKIP=OMIT" | "COUNT=-1") || part.starts_with("X-")
}

/// How often a weekday can occur in the period that `rule` numbers it in.
fn most_weeks(rule: &RRule<Unvalidated>) -> Option<i16> {
    match rule.get_freq() {
        Frequency::Yearly if rule.get_by_month().is_empty() => Some(WEEKS_OF_YEAR),
        Frequency::Yearly | Frequency::Monthly => Some(WEEKS_OF_MONTH),
        _ => None,
    }
}

/// Given `MO,1FR`, the library keeps only the days that are both. `1MO,…,5MO,1FR` means the same, and it reads that well.
fn with_numbered_days(rule: RRule<Unvalidated>) -> RRule<Unvalidated> {
    let has_numbers = rule
        .get_by_weekday()
        .iter()
        .any(|day| matches!(day, NWeekday::Nth(..)));
    let Some(weeks) = most_weeks(&rule).filter(|_| has_numbers) else {
        return rule;
    };
    let days = rule.get_by_weekday().iter().flat_map(|day| match *day {
        NWeekday::Every(day) => (1..=weeks).map(|week| NWeekday::Nth(week, day)).collect(),
        numbered => vec![numbered],
    });
    let days = days.collect();
    rule.by_weekday(days)
}
