use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::site::Site;
use crate::support::{Signal, World, text};

fn calendar(events: &[String]) -> String {
    let events: String = events
        .iter()
        .map(|lines| format!("BEGIN:VEVENT|{lines}|END:VEVENT|"))
        .collect();
    format!("BEGIN:VCALENDAR|{events}END:VCALENDAR|").replace('|', "\r\n")
}

fn at(time: DateTime<Utc>) -> String {
    time.format("%Y%m%dT%H%M%SZ").to_string()
}

#[tokio::test]
async fn a_feed_that_is_down_is_never_an_empty_day() {
    let (mut world, site) = (World::new().await, Site::start().await);
    let url = site.redirect("/secret-address.ics", "/feed");
    world.configure(&format!(
        "calendars.team = {{ url = '{url}', timezone = 'Europe/Berlin' }}\ncalendars.other.path = 'other.ics'"
    ));
    world.agent("model = 'main'\ncalendars = ['team']");
    let day = json!({ "from": "2027-01-04T00:00:00+01:00", "to": "2027-01-05T00:00:00+01:00" });

    let (result, reply) = world.look_up("calendar_events", day.clone()).await;
    assert_has!(
        result["problems"][0],
        "the calendar team could not be read",
        "503"
    );
    assert_has!(
        reply,
        "This may be incomplete",
        "the calendar team could not be read"
    );

    site.show(
        "/feed",
        "text/calendar",
        calendar(&["SUMMARY:Plan|DTSTART:20270104T080000Z|DURATION:PT1H".to_owned()]),
    );
    let events = json!([{ "start": "2027-01-04T09:00:00+01:00", "end": "2027-01-04T10:00:00+01:00", "title": "Plan", "all_day": false, "calendar": "team" }]);
    assert_eq!(
        world.look_up("calendar_events", day.clone()).await,
        (
            json!({ "events": events, "problems": [] }),
            "Done.".to_owned()
        )
    );

    site.show("/feed", "text/html", "<html>Sign in</html>");
    let (result, reply) = world.look_up("calendar_events", day.clone()).await;
    assert_eq!(result["events"], events);
    assert_has!(reply, "stale copy", "not an iCalendar file");
    assert!(!format!("{result}{reply}").contains("secret-address"));

    let other = crate::support::with(day, json!({ "calendar": "other" }));
    assert_eq!(
        world.look_up("calendar_events", other).await,
        (json!("Error: you can read only team"), "Done.".to_owned())
    );
}

#[tokio::test]
async fn a_feed_cannot_redirect_to_another_private_address() {
    let (mut world, site, inside) = (World::new().await, Site::start().await, Site::start().await);
    let hidden = inside.show(
        "/feed",
        "text/calendar",
        calendar(&["DTSTART:20270104T080000Z".to_owned()]),
    );
    world.configure(&format!(
        "calendars.team.url = '{}'",
        site.redirect("/feed", &hidden)
    ));
    world.agent("model = 'main'\ncalendars = ['team']");
    let day = json!({ "from": "2027-01-04T00:00:00Z", "to": "2027-01-05T00:00:00Z" });
    let (result, _) = world.look_up("calendar_events", day).await;
    assert_has!(
        result["problems"][0],
        "the calendar team could not be read",
        "is not a public address"
    );
}

#[tokio::test]
async fn each_instance_fires_once_at_its_time_unless_it_is_cancelled() {
    let mut world = World::new().await;
    world.configure("calendars.team = { path = 'team.ics', refresh = '1h' }");
    world.agent("model = 'main'\n[[on.calendar]]\ncalendar = 'team'\nbefore = '1h'\nkeywords = ['review']\ntask = 'Prepare {title}.'\nto = { slack = '#team' }");
    let hour = Utc::now() + TimeDelta::hours(1);
    let [soon, later] = [10, 13].map(|seconds| hour + TimeDelta::seconds(seconds));
    let mut events = vec![
        format!(
            "UID:a|SUMMARY:Close review|DTSTART:{}",
            at(hour - TimeDelta::minutes(30))
        ),
        format!("UID:b|SUMMARY:Lunch|DTSTART:{}", at(hour)),
        format!(
            "UID:c|SUMMARY:Past review|DTSTART:{}|DURATION:PT9H",
            at(hour - TimeDelta::minutes(62))
        ),
        format!(
            "UID:d|SUMMARY:Moved review|DTSTART:{}|RRULE:FREQ=DAILY",
            at(soon)
        ),
        format!("UID:e|SUMMARY:Cancelled review|DTSTART:{}", at(soon)),
    ];
    world.write("team.ics", calendar(&events));
    world.start().await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "Prepare Close review."
    );

    events[4] += "|STATUS:CANCELLED";
    events.push(format!(
        "UID:d|RECURRENCE-ID:{}|DTSTART:{}",
        at(soon),
        at(later)
    ));
    world.write("team.ics", calendar(&events));
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "Prepare Moved review.",
        "moved_from"
    );
    let received: DateTime<Utc> = text(&world.runs().await[1]["received_at"]).parse().unwrap();
    assert!(at(received + TimeDelta::hours(1)) >= at(later));

    world.stop(Signal::TERM).await;
    events.push(format!(
        "UID:z|SUMMARY:New review|DTSTART:{}",
        at(later + TimeDelta::seconds(1))
    ));
    world.write("team.ics", calendar(&events));
    world.start().await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "Prepare New review."
    );
    world.finish().await;
}
