use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, says};
use crate::support::site::Site;
use crate::support::slack::message;
use crate::support::{World, text, with};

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
            world.model.asked()[1].body["messages"][2]["content"],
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
async fn a_late_briefing_says_so() {
    let mut world = World::new().await;
    let server = crate::support::nats::Server::start_for(&mut world).await;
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

#[tokio::test]
async fn github_is_read_only_where_the_agent_may() {
    let world = World::new().await;
    world.agent("model = 'main'\ngithub_repos = ['acme/docs']");
    let pull = |number: u32, more: Value| {
        with(
            json!({ "number": number, "title": "Fix", "updated_at": "2027-01-04T08:00:00Z" }),
            more,
        )
    };
    let pulls = [
        pull(
            1,
            json!({ "requested_reviewers": [{ "login": "reviewer" }] }),
        ),
        pull(
            2,
            json!({ "requested_teams": [{ "slug": "docs" }], "draft": true }),
        ),
        pull(3, json!({ "merged_at": "2027-01-02T08:00:00Z" })),
        pull(4, json!({ "merged_at": "2026-12-02T08:00:00Z" })),
    ];
    world.github.show("pulls", json!(pulls));
    world.github.show(
        "issues",
        json!([
            pull(5, json!({ "body": "A Crash" })),
            pull(6, json!({})),
            pull(7, json!({ "pull_request": {}, "body": "crash" }))
        ]),
    );
    for (arguments, number) in [
        (json!({ "what": "waiting_reviews" }), 1),
        (
            json!({ "what": "merged", "since": "2027-01-01T08:00:00+01:00" }),
            3,
        ),
        (
            json!({ "what": "open_issues", "text": "crash", "repo": "ACME/docs" }),
            5,
        ),
    ] {
        let found = world.look_up("github_search", arguments).await.0;
        assert_eq!(
            (
                &found["items"][0]["number"],
                &found["items"][1],
                &found["problems"]
            ),
            (&json!(number), &Value::Null, &json!([]))
        );
    }
    assert_eq!(
        world
            .look_up(
                "github_search",
                json!({ "what": "merged", "repo": "acme/pay" })
            )
            .await
            .0,
        "Error: you can read only acme/docs"
    );

    world.github.show("", json!({ "default_branch": "main" }));
    world
        .github
        .show("branches/main", json!({ "commit": { "sha": "abc" } }));
    world.github.show(
        "commits/abc/check-runs",
        json!({ "check_runs": [{ "name": "lint", "status": "queued" }] }),
    );
    world.github.show(
        "commits/abc/status",
        json!({ "statuses": [{ "context": "tests", "state": "error" }] }),
    );
    let build = world.look_up("github_checks", json!({})).await.0["builds"][0].take();
    assert_eq!(
        (
            &build["failed"][0]["name"],
            &build["pending"],
            &build["passed"]
        ),
        (&json!("tests"), &json!(1), &json!(0))
    );
}

#[tokio::test]
async fn slack_history_pages_to_the_end_or_says_that_it_is_cut_short() {
    let world = World::new().await;
    world.agent("model = 'main'\nslack_channels = ['#docs-plz']");
    let since = json!({ "since": "2023-01-01T00:00:00Z" });
    world
        .slack
        .state()
        .history
        .extend((1..=25).map(|number| message(number, "Hello.")));
    let found = world.look_up("slack_history", since.clone()).await.0;
    assert_eq!(
        (
            found["messages"].as_array().unwrap().len(),
            &found["messages"][0]["from"],
            &found["problems"]
        ),
        (25, &json!("u0member"), &json!([]))
    );
    world
        .slack
        .state()
        .history
        .extend((26..=100).map(|number| message(number, &"long ".repeat(500))));
    assert_has!(
        world.look_up("slack_history", since.clone()).await.0["problems"],
        "cut short",
        "of 100"
    );
    world.slack.state().is_down = true;
    assert_has!(
        world.look_up("slack_history", since).await.1,
        "Slack's #docs-plz could not be read"
    );
}

#[tokio::test]
async fn a_page_is_fetched_only_from_a_listed_host() {
    let (world, site, unlisted) = (World::new().await, Site::start().await, Site::start().await);
    world.agent(&format!("model = 'main'\nfetch_hosts = ['{}']", site.host));
    let fetch = async |url: String| world.look_up("fetch_url", json!({ "url": url })).await.0;
    let page = site.show(
        "/status",
        "text/html",
        format!(
            "<script>x</script>{}All <b>well</b>",
            "<div>".repeat(100_000)
        ),
    );
    assert_eq!(
        fetch(site.redirect("/", &page)).await["pages"][0]["text"],
        "All well"
    );
    assert_has!(
        fetch(site.show("/long", "text/plain", "a".repeat(50_000))).await["problems"],
        "go on with offset 40000"
    );
    let private = unlisted.show("/", "text/plain", "private");
    assert_has!(
        fetch(private.clone()).await,
        "Error: give an http or https URL on"
    );
    assert_has!(
        fetch(site.redirect("/away", &private)).await["problems"],
        "is not a listed host"
    );
}
