//! What a schedule posts, and when it stays quiet.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, says};
use crate::support::slack::message;
use crate::support::{World, nats, text, with};

const SHIPPED: &str = include_str!("../../../config/agents/briefing/agent.toml");
const YEARLY: &str =
    "[[on.schedule]]\ncron = '0 8 1 1 *'\ntimezone = 'Asia/Kolkata'\ntask = 'Brief us.'\n";

async fn fire(world: &World) {
    assert_eq!(
        world.cli(&["schedules", "fire", "docs"]).await.code,
        Some(0)
    );
}

#[tokio::test]
async fn a_reply_under_the_post_continues_with_its_agent() {
    for (to, channel) in [("#team", "C0TEAM"), ("U0MEMBER", "D0MEMBER")] {
        let mut world = World::new().await;
        world.model.echoes();
        world.agent(&format!(
            "model = 'main'\n{YEARLY}to = {{ slack = '{to}' }}"
        ));
        world.start().await;
        fire(&world).await;
        let post = world.slack.next_post(Value::Null).await;
        assert_eq!(post["channel"], channel);
        assert_has!(
            post["text"],
            "Asia/Kolkata time",
            "+05:30",
            "No earlier run"
        );
        world.settle().await;

        let under = |number, user: &str, parent: &Value| {
            with(
                message(number, "Why?"),
                json!({ "channel": channel, "user": user, "thread_ts": parent }),
            )
        };
        world
            .send(under(1, "U0MEMBER", &json!("1600000000.000001")))
            .await;
        world.send(under(2, "U0GUEST", &post["ts"])).await;
        world.send(under(3, "U0MEMBER", &post["ts"])).await;
        assert_eq!(
            world.slack.next_post(post["ts"].clone()).await["text"],
            "Answer to: Why?"
        );
        assert_eq!(
            world.model.calls()[1].body["messages"][2]["content"],
            post["blocks"][0]["text"]
        );

        fire(&world).await;
        let first_due = text(&post["text"])
            .split(['(', ')'])
            .nth(1)
            .unwrap()
            .to_owned();
        assert_has!(
            world.slack.next_post(Value::Null).await["text"],
            "It last succeeded",
            format!("({first_due}), so news is")
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn the_shipped_briefing_lets_nobody_in_its_channel_query_the_calendar() {
    let mut world = World::new().await;
    world.configure("calendars.team.path = 'team.ics'");
    world.agent(SHIPPED);
    world.model.echoes();
    world.start().await;
    fire(&world).await;
    let post = world.slack.next_post(Value::Null).await;
    world.settle().await;
    let mention = message(1, "<@U0BOT> a briefing on next month, please");
    world
        .send(with(mention, json!({ "channel": "C0TEAM" })))
        .await;
    let under_post = json!({ "channel": "C0TEAM", "thread_ts": post["ts"] });
    world
        .send(with(message(2, "And next month?"), under_post))
        .await;
    world.slack.next_post(post["ts"].clone()).await;
    let calls = world.model.agent_calls();
    let has_calendar = calls
        .iter()
        .map(|call| call.body["tools"].to_string().contains("calendar_events"));
    assert_eq!(Vec::from_iter(has_calendar), [true, false]);
    world.finish().await;
}

#[tokio::test]
async fn the_shipped_briefing_reads_a_log_for_someone_whom_it_lists() {
    let mut world = World::new().await;
    world.configure("calendars.team.path = 'team.ics'");
    let (settings, trigger) = SHIPPED.split_once("# [[on.slack]]").unwrap();
    let trigger = trigger
        .replace("\n# ", "\n")
        .replace("U012AB3CD", "U0MEMBER");
    world.agent(&format!("{settings}[[on.slack]]{trigger}").replace("acme/widget", "acme/docs"));
    world
        .github
        .set_page("branches/main", json!({ "commit": { "sha": "abc" } }));
    world.github.state().check_runs =
        vec![json!({ "id": 1, "name": "test", "status": "completed", "conclusion": "failure" })];
    world.model.acts(|call| match call.results.last() {
        Some(result) if result.contains("assertion failed") => says("An assertion fails."),
        _ if call.last_user_message() == "Why?" => {
            calls("github_checks", json!({ "branch": "main", "logs": true }))
        }
        _ => says("main is red."),
    });
    world.start().await;
    fire(&world).await;
    let post = world.slack.next_post(Value::Null).await;
    world.settle().await;
    let under_post = json!({ "channel": "C0TEAM", "user": "U0MEMBER", "thread_ts": post["ts"] });
    world.send(with(message(1, "Why?"), under_post)).await;
    assert_eq!(
        world.slack.next_post(post["ts"].clone()).await["text"],
        "An assertion fails."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_late_briefing_says_so() {
    let mut world = World::new().await;
    world.model.echoes();
    let server = nats::Server::start_for(&mut world).await;
    let due = chrono::Utc::now() - chrono::TimeDelta::minutes(40);
    let cron = due.format("%-M %-H * * *");
    world.agent(&format!("model = 'main'\n[[on.schedule]]\nname = 'daily'\ncron = '{cron}'\ntask = 'Brief us.'\nto = {{ slack = '#team' }}"));
    world.cli(&["status"]).await;
    let cursor =
        json!({ "rule": format!("{cron} UTC"), "passed": due - chrono::TimeDelta::hours(1) });
    server
        .publish(
            "state.schedule.docs.daily",
            &json!({ "v": 1, "data": cursor }),
        )
        .await;
    world.start().await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "_This is 4",
        " minutes late. It was due on",
        "late: the time is now"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_quiet_schedule_posts_only_a_report_or_a_source_that_failed() {
    let mut world = World::new().await;
    world.configure("calendars.team.path = 'missing.ics'");
    world.agent(&format!("model = 'main'\ncalendars = ['team']\n{YEARLY}quiet = true\nactive_hours = '8:00-18:00'\nto = {{ slack = '#team' }}"));
    world.start().await;
    let looks = calls(
        "calendar_events",
        json!({ "from": "2027-01-04T00:00:00Z", "to": "2027-01-05T00:00:00Z" }),
    );
    for (script, posted) in [
        (vec![says("**Nothing to report.**")], None),
        (
            vec![says("The disk is full, and otherwise NOTHING_TO_REPORT")],
            Some("The disk is full"),
        ),
        (
            vec![looks, says("NOTHING_TO_REPORT")],
            Some("the calendar team could not be read"),
        ),
    ] {
        world.model.script(script);
        fire(&world).await;
        world.settle().await;
        if let Some(words) = posted {
            assert_has!(world.slack.next_post(Value::Null).await["text"], words);
        }
    }
    assert_eq!(world.runs().await[0]["stop"], "nothing_to_report");
    world.finish().await;
}
