//! Checks that no file can make the parser or the agenda panic.

use ratchetd_fuzzing::fuzz;

use super::agenda::Agenda;
use super::ics;

#[test]
fn calendars() {
    let zone = "BEGIN:VTIMEZONE|TZID:Ours|BEGIN:STANDARD|DTSTART:20201025T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100|\
        RRULE:FREQ=YEARLY;BYMONTH=10;BYDAY=-1SU|END:STANDARD|END:VTIMEZONE";
    let events = [
        "UID:a|SUMMARY:a\\, b| c|DTSTART;TZID=Ours:20260105T090000|DURATION:P1DT2H|RRULE:FREQ=WEEKLY;INTERVAL=2;COUNT=9",
        "UID:a|DTSTART;VALUE=DATE:20260302|DTEND;VALUE=DATE:20260304|RRULE:FREQ=MONTHLY;BYDAY=1MO;UNTIL=20270101|CLASS:PRIVATE",
        "UID:a|DTSTART:20260301T090000Z|RRULE:FREQ=DAILY|EXDATE:20260302T090000Z|RDATE;VALUE=PERIOD:20260303T120000Z/PT1H|\
         END:VEVENT|BEGIN:VEVENT|UID:a|RECURRENCE-ID;RANGE=THISANDFUTURE:20260304T090000Z|\
         DTSTART;TZID=\"W. Europe Standard Time\":20260304T110000|STATUS:CANCELLED",
    ];
    let file =
        |event| format!("BEGIN:VCALENDAR|{zone}|BEGIN:VEVENT|{event}|END:VEVENT|END:VCALENDAR|");
    fuzz(
        &events.map(|event| file(event).replace('|', "\r\n")),
        |input| {
            let Ok(calendars) = ics::parse(input) else {
                return;
            };
            let [from, to] =
                ["2026-03-01T00:00:00Z", "2026-03-08T00:00:00Z"].map(|time| time.parse().unwrap());
            let agenda = Agenda::of(&calendars, Some(chrono_tz::Europe::Berlin), &[], from..to);
            assert!(
                agenda
                    .problems
                    .iter()
                    .all(|problem| !problem.text.is_empty())
            );
            assert!(agenda.events.iter().all(|event| !event.start.is_empty()));
        },
    );
}
