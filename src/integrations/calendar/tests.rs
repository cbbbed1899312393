//! Reads calendars as real services export them, and as broken or hostile ones might.

use chrono_tz::Tz;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::agenda::Agenda;
use super::ics;

const BERLIN: Option<Tz> = Some(chrono_tz::Europe::Berlin);

fn agenda_of(file: &[u8], zone: Option<Tz>) -> Agenda {
    let [from, to] =
        ["2026-03-01T00:00:00Z", "2026-04-10T00:00:00Z"].map(|time| time.parse().unwrap());
    Agenda::of(&ics::parse(file).unwrap(), zone, &[], from..to)
}

/// Builds a calendar. Each event is given as its lines, with `|` between them.
fn file(before: &str, events: &[&str]) -> String {
    let events: String = events
        .iter()
        .map(|lines| format!("BEGIN:VEVENT|{lines}|END:VEVENT|"))
        .collect();
    format!("BEGIN:VCALENDAR|{before}|{events}END:VCALENDAR|").replace('|', "\r\n")
}

fn starts_in(file: &str, zone: Option<Tz>) -> Vec<String> {
    let agenda = agenda_of(file.as_bytes(), zone);
    assert!(agenda.problems.is_empty(), "{:?}", agenda.problems);
    agenda
        .events
        .into_iter()
        .map(|event| event.start[5..].replace(":00+", "+").replace(":00-", "-"))
        .collect()
}

fn starts(events: &[&str]) -> Vec<String> {
    starts_in(&file("", events), BERLIN)
}

fn problems(events: &[&str], zone: Option<Tz>) -> Vec<String> {
    agenda_of(file("", events).as_bytes(), zone)
        .problems
        .into_iter()
        .map(|problem| problem.text)
        .collect()
}

#[test]
fn a_series_keeps_its_wall_time_and_its_last_instance() {
    let weekly = "DTSTART;TZID=Europe/Berlin:20200106T090000|RRULE:FREQ=WEEKLY;INTERVAL=2;UNTIL=20260406T070000Z";
    assert_eq!(
        starts(&[weekly]),
        [
            "03-09T09:00+01:00",
            "03-23T09:00+01:00",
            "04-06T09:00+02:00"
        ]
    );
    let through_gap = "DTSTART;TZID=Europe/Berlin:20260328T023000|RRULE:FREQ=DAILY;UNTIL=20260330";
    assert_eq!(
        starts(&[through_gap]),
        [
            "03-28T02:30+01:00",
            "03-29T03:30+02:00",
            "03-30T02:30+02:00"
        ]
    );
    let all_day = "DTSTART;VALUE=DATE:20260302|RRULE:FREQ=WEEKLY;UNTIL=20260308T230000Z";
    assert_eq!(starts(&[all_day]), ["03-02", "03-09"]);
}

#[test]
fn exceptions_come_after_the_count_and_may_differ_in_zone_or_type() {
    let series = "DTSTART;TZID=Europe/Berlin:20260302T090000|RRULE:FREQ=DAILY;COUNT=4|EXDATE:20260303T080000Z|\
                  EXDATE;VALUE=DATE:20260304|RDATE;VALUE=PERIOD:20260320T100000Z/PT1H";
    assert_eq!(
        starts(&[series]),
        [
            "03-02T09:00+01:00",
            "03-05T09:00+01:00",
            "03-20T11:00+01:00"
        ]
    );
}

#[test]
fn instances_move_into_and_out_of_the_window_and_are_cancelled() {
    let events = [
        "UID:a|RECURRENCE-ID:20260223T080000Z|DTSTART:20260301T120000Z|SEQUENCE:3",
        "UID:a|RECURRENCE-ID:20260223T080000Z|DTSTART:20260301T110000Z|SEQUENCE:2",
        "UID:a|DTSTART:20260223T080000Z|RRULE:FREQ=WEEKLY;COUNT=6",
        "UID:a|RECURRENCE-ID:20260302T080000Z|DTSTART:20260601T080000Z",
        "UID:a|RECURRENCE-ID:20260309T080000Z|STATUS:CANCELLED",
        "UID:a|RECURRENCE-ID;RANGE=THISANDFUTURE:20260323T080000Z|DTSTART:20260324T150000Z",
        "UID:b|DTSTART:20260305T080000Z|RRULE:FREQ=DAILY|STATUS:CANCELLED",
        "UID:b|RECURRENCE-ID:20260306T080000Z|DTSTART:20260306T090000Z",
    ];
    assert_eq!(
        starts(&events),
        [
            "03-01T13:00+01:00",
            "03-16T09:00+01:00",
            "03-24T16:00+01:00",
            "03-31T17:00+02:00"
        ]
    );
}

#[test]
fn every_way_to_name_a_zone_has_summer_time() {
    let custom = "BEGIN:VTIMEZONE|TZID:Ours\\, custom|\
        BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10|END:STANDARD|\
        BEGIN:DAYLIGHT|DTSTART:16010101T020000|TZOFFSETFROM:+0100|TZOFFSETTO:+0200|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|\
        END:VTIMEZONE";
    let offsets = |zone: &str| {
        let series = format!("DTSTART;TZID={zone}:20260302T090000|RRULE:FREQ=MONTHLY");
        starts_in(&file(custom, &[&series]), None)
            .iter()
            .map(|start| start[11..].to_owned())
            .collect::<Vec<_>>()
    };
    for zone in [
        "europe/berlin",
        "W. Europe Standard Time",
        "Romance Standard Time",
        "\"(UTC+01:00) Amsterdam, Berlin, Bern, Rome, Stockholm, Vienna\"",
        "\"(UTC+01:00) Belgrade, Bratislava, Budapest, Ljubljana, Prague\"",
        "/mozilla.org/20050126_1/Europe/Berlin",
        "\"Ours, custom\"",
    ] {
        assert_eq!(offsets(zone), ["+01:00", "+02:00"], "{zone}");
    }
    assert_eq!(
        offsets("\"(UTC+00:00) Dublin, Edinburgh, Lisbon, London\""),
        ["+00:00", "+01:00"]
    );
    assert_eq!(offsets("GMT+05:30"), ["+05:30"; 2]);
}

#[test]
fn a_private_event_and_its_moves_are_only_busy() {
    let events = [
        "UID:a|CLASS:PRIVATE|SUMMARY:Doctor|LOCATION:Clinic|DTSTART:20260302T080000Z|DURATION:PT1H|RRULE:FREQ=DAILY;COUNT=1",
        "UID:a|SUMMARY:Doctor|DESCRIPTION:Knee|RECURRENCE-ID:20260302T080000Z|DTSTART:20260303T080000Z|DTEND:20260303T083000Z",
    ];
    let expected = json!([{
        "start": "2026-03-03T09:00:00+01:00", "end": "2026-03-03T09:30:00+01:00", "title": "busy", "all_day": false,
        "moved_from": "2026-03-02T09:00:00+01:00",
    }]);
    assert_eq!(
        json!(agenda_of(file("", &events).as_bytes(), BERLIN).events),
        expected
    );
    assert!(
        !problems(&["CLASS:CONFIDENTIAL|SUMMARY:Doctor|DTSTART:soon"], BERLIN)[0]
            .contains("Doctor")
    );
}

#[test]
fn what_cannot_be_read_is_a_problem_and_affects_nothing_else() {
    for (event, why) in [
        (
            "DTSTART;TZID=Mars/Olympus:20260302T090000",
            "its time zone \"Mars/Olympus\" is unknown",
        ),
        (
            "DTSTART;TZID=\"(UTC+01:00) Atlantis\":20260302T090000",
            "is unknown",
        ),
        ("DTSTART:20260302T090000", "set the calendar's `timezone`"),
        ("DTSTART:20260230T090000Z", "is not a date or a time"),
        ("SUMMARY:When?", "it has no DTSTART"),
        ("DTSTART:20260302T090000Z|RRULE:FREQ=OFTEN", "its rule"),
        (
            "DTSTART:20260302T090000Z|RRULE:FREQ=WEEKLY;BYDAY=\u{20ac}",
            "its rule is not ASCII",
        ),
        (
            "DTSTART:20260302T090000Z|RRULE:FREQ=DAILY;INTERVAL=0",
            "interval of 0",
        ),
        (
            "DTSTART:20260302T090000Z|DTEND:20260301T090000Z",
            "ends before it starts",
        ),
        (
            "DTSTART:20260302T090000Z|BEGIN:VEVENT|DTSTART:20200101T000000Z",
            "no END:VEVENT",
        ),
    ] {
        let Agenda { events, problems } = agenda_of(
            file("", &[event, "DTSTART:20260305T090000Z"]).as_bytes(),
            None,
        );
        assert!(
            matches!(&problems[..], [only] if only.text.contains(why) && only.may_hide_events),
            "{problems:?}"
        );
        assert_eq!(events.len(), 1, "{event}");
    }
    for broken in [
        "<html>Sign in</html>",
        "",
        "BEGIN:VCALENDAR\nBEGIN:VEVENT\nEND:VEVENT\n",
    ] {
        assert!(ics::parse(broken.as_bytes()).is_err(), "{broken}");
    }
}

#[test]
fn an_endless_or_enormous_rule_is_cut_short_and_says_so() {
    let sixty = ratchetd_core::text::join(0..60, ",");
    for (rule, why) in [
        ("FREQ=SECONDLY".to_owned(), "too often"),
        ("FREQ=SECONDLY;COUNT=4000000000".to_owned(), "too often"),
        (
            format!("FREQ=YEARLY;BYDAY=MO,TU;BYMINUTE={sixty};BYSECOND={sixty}"),
            "times of day",
        ),
    ] {
        let found = problems(&[&format!("DTSTART:19700101T000000Z|RRULE:{rule}")], BERLIN);
        assert!(
            matches!(&found[..], [only] if only.contains(why)),
            "{rule}: {found:?}"
        );
    }
    assert_eq!(
        starts(&["DTSTART:19700101T000000Z|RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30"]),
        [""; 0]
    );
}

#[test]
fn line_ends_byte_order_marks_folds_and_letter_case_change_nothing() {
    let clean = file(
        "",
        &["SUMMARY:Caf\u{e9}\\, at nine|DTSTART;TZID=Europe/Berlin:20260302T090000"],
    );
    let events = |file: &[u8]| -> Value { json!(agenda_of(file, None).events) };
    let middle = clean.find('\u{e9}').unwrap() + 1;
    assert_eq!(events(clean.as_bytes())[0]["title"], "Caf\u{e9}, at nine");
    for saved in [
        clean.replace("\r\n", "\n").into_bytes(),
        clean.replace("\r\n", "\r").into_bytes(),
        format!("\u{feff}{clean}").into_bytes(),
        clean
            .replace("DTSTART;TZID", "dtstart;tzid")
            .replace("VEVENT", "vevent ")
            .into_bytes(),
        [
            &clean.as_bytes()[..middle],
            b"\r\n\t",
            &clean.as_bytes()[middle..],
        ]
        .concat(),
    ] {
        assert_eq!(events(&saved), events(clean.as_bytes()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_listed_overlaps_the_window_in_order(
        lines in prop::collection::vec(
            "(DTSTART|DTEND|EXDATE|RDATE|RECURRENCE-ID)(;TZID=(CET|\"|é:))?:(0001|2026|9999)(0302|1231)(T235960Z?)?\
             |DURATION:P[0-9]{1,5}D|UID:a|RRULE:FREQ=(YEARLY|WEEKLY);(COUNT=2|INTERVAL=65535|BYDAY=-53MO|BYWEEKNO=53|BYSETPOS=é)",
            1..6,
        ),
    ) {
        let events = agenda_of(file("", &[&lines.join("|"), &lines[1..].join("|")]).as_bytes(), BERLIN).events;
        prop_assert!(events.is_sorted_by_key(|event| event.starts_at));
        prop_assert!(events.iter().all(|event| event.start.as_str() < "2026-04-11"));
    }
}

#[test]
fn rules_as_real_exports_write_them() {
    let rule = |parts: &str| starts(&[&format!("DTSTART;VALUE=DATE:20260302|RRULE:{parts}")]);
    assert_eq!(
        rule("FREQ=MONTHLY;BYDAY=MO,1FR;COUNT=4"),
        ["03-02", "03-06", "03-09", "03-16"]
    );
    assert_eq!(
        rule("FREQ=MONTHLY;COUNT=-1;RSCALE=GREGORIAN;X-EVOLUTION-ENDDATE=20270101"),
        ["03-02", "04-02"]
    );
}

#[test]
fn a_weekday_can_be_counted_back_to_the_first_of_its_month_or_year() {
    // December and March have five Mondays. January, February and April have four.
    let monthly = |days: &str| {
        starts(&[&format!(
            "DTSTART;VALUE=DATE:20251201|RRULE:FREQ=MONTHLY;BYDAY={days}"
        )])
    };
    assert_eq!(monthly("-5MO"), ["03-02"]);
    assert_eq!(monthly("-5MO;COUNT=2"), ["03-02"]);
    assert_eq!(monthly("-5MO;COUNT=1"), [""; 0]);
    assert_eq!(monthly("-5MO,1FR"), ["03-02", "03-06", "04-03"]);
    assert_eq!(monthly("-5MO,-4MO"), ["03-02", "03-09", "04-06"]);

    let yearly = file(
        "",
        &["DTSTART;VALUE=DATE:20200102|RRULE:FREQ=YEARLY;BYDAY=-53TH"],
    );
    let [from, to] =
        ["2021-01-01T00:00:00Z", "2028-06-01T00:00:00Z"].map(|time| time.parse().unwrap());
    let events = Agenda::of(
        &ics::parse(yearly.as_bytes()).unwrap(),
        BERLIN,
        &[],
        from..to,
    )
    .events;
    assert_eq!(
        events
            .into_iter()
            .map(|event| event.start)
            .collect::<Vec<_>>(),
        ["2026-01-01"]
    );
}

#[test]
fn only_the_last_revision_of_an_instance_counts() {
    let events = [
        "UID:a|SEQUENCE:2|DTSTART;TZID=Europe/Berlin:20260302T090000|RRULE:FREQ=DAILY;COUNT=3|EXDATE:20260304T080000Z",
        "UID:a|SEQUENCE:1|RECURRENCE-ID:20260304T080000Z|DTSTART:20260304T120000Z",
        "UID:a|SEQUENCE:4|RECURRENCE-ID;TZID=Europe/Berlin:20260303T090000|DTSTART:20260303T140000Z",
        "UID:a|SEQUENCE:3|RECURRENCE-ID:20260303T080000Z|DTSTART:20260303T120000Z",
        "UID:b|DTSTAMP:20260102T000000Z|DTSTART:20260310T120000Z",
        "UID:b|DTSTAMP:20260101T000000Z|DTSTART:20260311T120000Z",
    ];
    assert_eq!(
        starts(&events),
        [
            "03-02T09:00+01:00",
            "03-03T15:00+01:00",
            "03-10T13:00+01:00"
        ]
    );
}

#[test]
fn a_broken_structure_hides_no_event_silently() {
    let event = "DTSTART:20260302T090000Z";
    assert_eq!(
        starts_in(&file("BEGIN:VTIMEZONE|BEGIN:STANDARD", &[event]), BERLIN),
        ["03-02T10:00+01:00"]
    );
    let headless = file("DTSTART:20260302T090000Z|END:VEVENT", &[]);
    let outside = file("", &[]) + "BEGIN:VEVENT\r\nEND:VEVENT\r\n";
    let latin = file("", &["SUMMARY:B?ro"])
        .bytes()
        .map(|byte| if byte == b'?' { 0xfc } else { byte })
        .collect();
    for (file, expected) in [
        (headless.into_bytes(), "left out"),
        (outside.into_bytes(), "left out"),
        (latin, "UTF-8"),
    ] {
        assert!(agenda_of(&file, BERLIN).problems[0].text.contains(expected));
    }
}

#[test]
fn many_enormous_rules_under_one_name_are_bounded() {
    let agenda = agenda_of(
        file(
            "",
            &["UID:a|DTSTART:20260302T090000Z|RRULE:FREQ=SECONDLY"; 150],
        )
        .as_bytes(),
        BERLIN,
    );
    assert!(
        agenda.events.len() <= 20_001
            && agenda
                .problems
                .iter()
                .any(|problem| problem.text.contains("too much"))
    );
}

#[test]
fn a_broken_series_that_has_ended_hides_nothing() {
    let hides = |rule: &str| {
        let event = format!("DTSTART;TZID=Nowhere:20140101T090000|RRULE:{rule}");
        agenda_of(file("", &[&event]).as_bytes(), BERLIN).problems[0].may_hide_events
    };
    assert_eq!(
        [
            hides("FREQ=DAILY;UNTIL=20150301T000000Z"),
            hides("FREQ=DAILY")
        ],
        [false, true]
    );
}
