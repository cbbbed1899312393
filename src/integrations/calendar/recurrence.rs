//! Expands a recurrence rule in wall time, within limits that no rule can exceed. The `rrule` crate does the
//! iterating; this module bounds it and works around its faults.
//!
//! `calcard` 0.3.14 has a fork of `rrule`, but its iterator is private. The only way to it is `expand_dates`, which:
//!
//! - takes no window, so it goes through every series from its first instance;
//! - has one limit for the whole file, and stops at it silently, so one endless series hides all later series;
//! - ignores a rule that it cannot parse, and lists the event once.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta, TimeZone};
use rrule::{Frequency, NWeekday, RRule, Unvalidated};

use super::time::Time;
use super::zone::Zone;

/// This counts every instance of a rule that is looked at, including those before the window.
const MAX_STEPS_PER_RULE: usize = 100_000;
const MAX_INSTANCES_PER_RULE: usize = 5_000;
const MAX_INSTANCES_PER_FILE: usize = 200_000;
const MAX_TIME_PER_FILE: Duration = Duration::from_secs(10);
/// `rrule` holds a whole period's instances in memory at once.
const MAX_TIMES_PER_DAY: usize = 288;
const MAX_WEEKS_IN_YEAR: i16 = 53;
const MAX_WEEKS_IN_MONTH: i16 = 5;

/// The work that one reading of a file may still do, over all its rules.
pub struct Budget {
    deadline: Instant,
    instances_left: Cell<usize>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            deadline: Instant::now() + MAX_TIME_PER_FILE,
            instances_left: Cell::new(MAX_INSTANCES_PER_FILE),
        }
    }

    pub fn is_spent(&self) -> bool {
        self.instances_left.get() == 0 || Instant::now() > self.deadline
    }
}

pub struct Rule {
    rule: RRule<Unvalidated>,
    /// `UNTIL` is not given to `rrule`, which would compare it with wall times.
    until: Option<Time>,
}

#[derive(Default)]
pub struct Expansion {
    pub times: Vec<NaiveDateTime>,
    /// Whether a limit was reached, so that times may be missing.
    pub is_truncated: bool,
}

impl Rule {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.to_uppercase().replace(' ', "");
        let mut until = None;
        let mut parts = Vec::new();
        for part in text.split(';') {
            if let Some(value) = part.strip_prefix("UNTIL=") {
                until.get_or_insert(value);
            } else if !has_no_effect(part) {
                parts.push(part);
            }
        }
        let text = parts.join(";");
        // `rrule` panics on a day that ends inside a character.
        ensure!(text.is_ascii(), "its rule is not ASCII");
        let rule: RRule<Unvalidated> = text.parse().map_err(invalid_rule)?;
        ensure!(
            times_per_day(&rule) <= MAX_TIMES_PER_DAY,
            "its rule lists more than {MAX_TIMES_PER_DAY} times of day"
        );
        ensure!(rule.get_interval() > 0, "its rule has an interval of 0");
        let until = until.map(Time::parse).transpose();
        Ok(Self {
            rule: with_numbered_days(rule),
            until: until.context("its rule's UNTIL")?,
        })
    }

    /// Lists the instances in `window` of a series that begins at `first`. All are wall times in `zone`.
    pub fn expand(
        &self,
        first: NaiveDateTime,
        zone: &Zone,
        window: Range<NaiveDateTime>,
        budget: &Budget,
    ) -> anyhow::Result<Expansion> {
        let mut expansion = Expansion::default();
        if budget.is_spent() {
            expansion.is_truncated = true;
            return Ok(expansion);
        }
        let start = self.skip_towards(first, window.start);
        let start = rrule::Tz::UTC.from_utc_datetime(&start);
        let series = self.widened().build(start).map_err(invalid_rule)?.limit();
        let mut count_left = self.rule.get_count().unwrap_or(u32::MAX);
        for (step, time) in series.into_iter().enumerate() {
            let wall = time.naive_utc();
            if count_left == 0 || wall >= window.end || self.has_ended_by(wall, zone) {
                break;
            }
            if step >= MAX_STEPS_PER_RULE
                || expansion.times.len() >= MAX_INSTANCES_PER_RULE
                || budget.is_spent()
            {
                expansion.is_truncated = true;
                break;
            }
            if !self.includes_day(wall.date()) {
                continue;
            }
            count_left -= 1;
            if wall >= window.start {
                budget.instances_left.update(|left| left - 1);
                expansion.times.push(wall);
            }
        }
        Ok(expansion)
    }

    fn has_ended_by(&self, wall: NaiveDateTime, zone: &Zone) -> bool {
        match &self.until {
            Some(until) if until.is_date => wall.date() > until.wall.date(),
            Some(until) => zone.instant(wall) > until.instant(zone),
            None => false,
        }
    }

    /// `rrule` refuses `-5MO` in a month, and `-53MO` in a year. Such a day can only be the first Monday, so it is
    /// asked for every first Monday. `includes_day` then drops the extra ones, which is why `expand` applies `COUNT`
    /// itself.
    fn widened(&self) -> RRule<Unvalidated> {
        let days = self.rule.get_by_weekday().iter().map(|day| match *day {
            NWeekday::Nth(_, weekday) if self.needs_widening(day) => NWeekday::Nth(1, weekday),
            other => other,
        });
        self.rule.clone().by_weekday(days.collect()).count(u32::MAX)
    }

    fn needs_widening(&self, day: &NWeekday) -> bool {
        // With `BYSETPOS`, an extra day would shift the positions.
        if !self.rule.get_by_set_pos().is_empty() {
            return false;
        }
        match (day, max_weeks(&self.rule)) {
            (NWeekday::Nth(number, _), Some(weeks)) => *number == -weeks,
            _ => false,
        }
    }

    /// Returns false for a day that only the widened rule has.
    fn includes_day(&self, date: NaiveDate) -> bool {
        let days = self.rule.get_by_weekday();
        if !days.iter().any(|day| self.needs_widening(day)) {
            return true;
        }
        let (day_of_period, days_in_period) = match max_weeks(&self.rule) {
            Some(MAX_WEEKS_IN_YEAR) => (date.ordinal(), 365 + u32::from(date.leap_year())),
            _ => (date.day(), u32::from(date.num_days_in_month())),
        };
        let week_from_start = (day_of_period - 1) as i16 / 7 + 1;
        let week_from_end = (days_in_period - day_of_period) as i16 / 7 + 1;
        days.contains(&NWeekday::Nth(week_from_start, date.weekday()))
            || days.contains(&NWeekday::Nth(-week_from_end, date.weekday()))
    }

    /// Returns a later start that gives the same instances from `target` on. There is one only if the rule has no
    /// `COUNT`, and its periods are all equally long.
    fn skip_towards(&self, first: NaiveDateTime, target: NaiveDateTime) -> NaiveDateTime {
        if self.rule.get_count().is_some() {
            return first;
        }
        let unit_seconds = match self.rule.get_freq() {
            Frequency::Yearly | Frequency::Monthly => return first,
            Frequency::Weekly => 7 * 86_400,
            Frequency::Daily => 86_400,
            Frequency::Hourly => 3600,
            Frequency::Minutely => 60,
            Frequency::Secondly => 1,
        };
        let period_seconds = unit_seconds * i64::from(self.rule.get_interval());
        let whole_periods = (target - first).num_seconds() / period_seconds;
        let skipped_periods = (whole_periods - 1).max(0);
        first + TimeDelta::seconds(skipped_periods * period_seconds)
    }
}

/// The error's source is dropped, because its message already repeats that.
fn invalid_rule(error: rrule::RRuleError) -> anyhow::Error {
    anyhow!("its rule: {error}")
}

/// Real exports have these parts, which change no instance.
fn has_no_effect(part: &str) -> bool {
    matches!(part, "" | "RSCALE=GREGORIAN" | "SKIP=OMIT" | "COUNT=-1") || part.starts_with("X-")
}

fn times_per_day(rule: &RRule<Unvalidated>) -> usize {
    let hours = rule.get_by_hour().len().max(1);
    let minutes = rule.get_by_minute().len().max(1);
    let seconds = rule.get_by_second().len().max(1);
    hours.saturating_mul(minutes).saturating_mul(seconds)
}

/// Returns how often a weekday can occur in the period in which `rule` numbers it.
fn max_weeks(rule: &RRule<Unvalidated>) -> Option<i16> {
    match rule.get_freq() {
        Frequency::Yearly if rule.get_by_month().is_empty() => Some(MAX_WEEKS_IN_YEAR),
        Frequency::Yearly | Frequency::Monthly => Some(MAX_WEEKS_IN_MONTH),
        _ => None,
    }
}

/// Given `MO,1FR`, `rrule` keeps only the days that are both. It reads the equivalent `1MO,…,5MO,1FR` correctly.
fn with_numbered_days(rule: RRule<Unvalidated>) -> RRule<Unvalidated> {
    let Some(weeks) = max_weeks(&rule) else {
        return rule;
    };
    let days = rule.get_by_weekday();
    if !days.iter().any(|day| matches!(day, NWeekday::Nth(..))) {
        return rule;
    }
    let mut numbered = Vec::new();
    for day in days {
        match *day {
            NWeekday::Every(weekday) => {
                numbered.extend((1..=weeks).map(|week| NWeekday::Nth(week, weekday)));
            }
            NWeekday::Nth(..) => numbered.push(*day),
        }
    }
    rule.by_weekday(numbered)
}
