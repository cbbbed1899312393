//! Reads the times that people type. A day, or a time with no offset, is in the time zone of whoever typed it.

use std::ops::RangeInclusive;

use chrono::{Datelike, Local, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use ratchetd_core::event::Timestamp;

const HOW_TO_WRITE: &str = "write today, yesterday, an age such as 2h, a date such as 2027-01-31, \
    a time such as \"2027-01-31 14:00\", or an RFC 3339 time";
const TIME_FORMATS: [&str; 4] = ["%F %T", "%F %R", "%FT%T", "%FT%R"];
/// Clocks are put forward by a multiple of this, and by a day at most.
const CLOCK_STEP_MINUTES: i64 = 15;
const MINUTES_PER_DAY: i64 = 24 * 60;
/// The rules of a zone are not asked about a year beyond these, for which their sums could overflow.
const YEARS: RangeInclusive<i32> = 0..=10_000;

/// Reads the start of a period on the command line.
pub fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    parse_since(text, &Local)
}

/// Reads the start of a period. A day means its first moment.
pub fn parse_since(text: &str, zone: &impl TimeZone) -> Result<Timestamp, &'static str> {
    let time = match parse_day(text, zone) {
        Some(day) => start_of_day(day, zone),
        None => parse_moment(text, zone),
    };
    time.ok_or(HOW_TO_WRITE)
}

/// Reads the first moment after a period. A day is included whole.
pub fn parse_until(text: &str, zone: &impl TimeZone) -> Result<Timestamp, &'static str> {
    let time = match parse_day(text, zone) {
        Some(day) => day.succ_opt().and_then(|next| start_of_day(next, zone)),
        None => parse_moment(text, zone),
    };
    time.ok_or(HOW_TO_WRITE)
}

pub fn parse_zone(text: &str) -> Result<Tz, &'static str> {
    Tz::from_str_insensitive(text).map_err(|_| "write an IANA name, such as Europe/Paris")
}

pub fn start_of_day(day: NaiveDate, zone: &impl TimeZone) -> Option<Timestamp> {
    first_moment_at(day.and_time(NaiveTime::MIN), zone)
}

fn parse_day(text: &str, zone: &impl TimeZone) -> Option<NaiveDate> {
    let today = Utc::now().with_timezone(zone).date_naive();
    match text.trim().to_ascii_lowercase().as_str() {
        "today" => Some(today),
        "yesterday" => today.pred_opt(),
        date => date.parse().ok(),
    }
}

fn parse_moment(text: &str, zone: &impl TimeZone) -> Option<Timestamp> {
    let text = text.trim();
    if let Some(time) = text.strip_suffix(" UTC").and_then(parse_clock_time) {
        return Some(time.and_utc());
    }
    if let Some(time) = parse_clock_time(text) {
        return first_moment_at(time, zone);
    }
    if let Ok(time) = text.parse() {
        return Some(time);
    }
    let age = humantime::parse_duration(text).ok()?;
    Utc::now().checked_sub_signed(TimeDelta::from_std(age).ok()?)
}

fn parse_clock_time(text: &str) -> Option<NaiveDateTime> {
    let parse = |format| NaiveDateTime::parse_from_str(text, format).ok();
    TIME_FORMATS.into_iter().find_map(parse)
}

/// Returns when the zone's clocks first show `time`. If they skip it, this is a moment just after they have.
fn first_moment_at(time: NaiveDateTime, zone: &impl TimeZone) -> Option<Timestamp> {
    if !YEARS.contains(&time.year()) {
        return None;
    }
    (0..=MINUTES_PER_DAY / CLOCK_STEP_MINUTES).find_map(|steps| {
        let later = time.checked_add_signed(TimeDelta::minutes(steps * CLOCK_STEP_MINUTES))?;
        Some(zone.from_local_datetime(&later).earliest()?.to_utc())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_whole_in_its_zone_even_when_the_clocks_change() {
        for (zone, day, since, until) in [
            ("UTC", "2027-01-31", "2027-01-31 00:00", "2027-02-01 00:00"),
            (
                "europe/paris",
                "2024-10-27",
                "2024-10-26 22:00",
                "2024-10-27 23:00",
            ),
            // This day had no midnight.
            (
                "America/Sao_Paulo",
                "2018-11-04",
                "2018-11-04 03:00",
                "2018-11-05 02:00",
            ),
        ] {
            let zone = parse_zone(zone).unwrap();
            let in_utc = |time: &str| parse_since(&format!("{time} UTC"), &zone).unwrap();
            assert_eq!(parse_since(day, &zone), Ok(in_utc(since)));
            assert_eq!(parse_until(day, &zone), Ok(in_utc(until)));
        }
    }

    #[test]
    fn only_a_time_with_no_offset_is_in_the_viewers_zone() {
        let noon = "2027-01-31T12:00:00Z";
        for text in [noon, "2027-01-31 21:00", "2027-01-31 12:00:00 UTC"] {
            assert_eq!(parse_until(text, &Tz::Japan).ok(), noon.parse().ok());
        }
    }

    #[test]
    fn what_is_no_time_is_refused() {
        for text in ["", "soon", "2027-02-30", "+262142-12-31", "99999999999y"] {
            assert_eq!(parse_until(text, &Tz::Japan), Err(HOW_TO_WRITE), "{text}");
        }
    }
}
