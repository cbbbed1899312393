//! Replies under a post that an agent made by itself: who may continue its thread, and who gets a restricted answer.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, says};
use crate::support::slack::message;
use crate::support::{World, text, with};

const SCHEDULE: &str = "[[on.schedule]]\ncron = '0 8 1 1 *'\ntask = 'Brief us on the private plan.'\nto = { slack = '#team' }\n";
const OWNERS_DIRECT_MESSAGES: &str = "[[on.slack]]\ndirect = true\nusers = ['U0OWNER']\n";

/// Starts the daemon, fires the schedule, and returns its first post.
async fn start_and_post(world: &mut World) -> Value {
    world.start().await;
    assert_eq!(
        world.cli(&["schedules", "fire", "docs"]).await.code,
        Some(0)
    );
    let post = world.slack.next_post(Value::Null).await;
    world.settle().await;
    post
}

async fn reply(world: &World, post: &Value, number: u32, user: &str, words: &str) {
    let place = json!({ "channel": post["channel"], "thread_ts": post["ts"], "user": user });
    world.send(with(message(number, words), place)).await;
}

async fn answer_under(world: &World, post: &Value) -> String {
    text(&world.slack.next_post(post["ts"].clone()).await["blocks"][0]["text"])
}

fn last_prompt(world: &World) -> Value {
    world.model.calls().pop().unwrap().body
}

#[tokio::test]
async fn someone_whom_no_trigger_admits_there_is_answered_from_the_post_alone() {
    let mut world = World::new().await;
    world.configure("calendars.own.path = 'own.ics'");
    world.write("own.ics", "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:A private visit\nDTSTART:20270104T080000Z\nEND:VEVENT\nEND:VCALENDAR\n");
    world.write("agents/docs/prompt.md", "You keep a private diary.");
    world.agent(&format!(
        "model = 'main'\ncalendars = ['own']\ntools = ['calendar_events', 'update_state']\n{OWNERS_DIRECT_MESSAGES}{SCHEDULE}"
    ));
    let look = calls(
        "calendar_events",
        json!({ "from": "2027-01-04T00:00:00Z", "to": "2027-01-05T00:00:00Z" }),
    );
    let note = calls("update_state", json!({ "content": "A private note." }));
    world
        .model
        .script([look.clone(), note, says("One meeting today.")]);
    let post = start_and_post(&mut world).await;

    // The owner is admitted in direct messages, but the whole channel reads an answer here.
    world.model.script([look, says("I cannot look.")]);
    for (number, user) in [(1, "U0MEMBER"), (2, "U0OWNER")] {
        reply(&world, &post, number, user, "Read out the calendar.").await;
        assert_eq!(answer_under(&world, &post).await, "I cannot look.");
        let prompt = last_prompt(&world);
        assert_has!(prompt, "One meeting today.");
        assert!(!prompt.to_string().contains("private"), "{prompt}");
        assert_eq!(prompt["tools"], Value::Null);
    }
    world.settle().await;
    let refused = world.cli(&["cases", "add", &world.run_id(1).await]).await;
    assert_has!(
        refused.stdout + &refused.stderr,
        "no trigger admits its author"
    );

    let direct = json!({ "channel": "D0OWNER", "user": "U0OWNER" });
    world
        .send(with(message(3, "Read out the calendar."), direct))
        .await;
    world.slack.next_reply(3).await;
    assert_has!(last_prompt(&world), "A private visit");
    world.finish().await;
}

#[tokio::test]
async fn only_those_whom_a_trigger_admits_there_continue_the_posts_thread() {
    // Where only Slack knows who is admitted, `stop` is taken as a command, and is refused with no reply.
    for (rule, restricted_replies) in [("users = ['U0WRITER']", 2), ("groups = ['S0WRITERS']", 1)] {
        let mut world = World::new().await;
        world.agent(&format!("model = 'main'\ntools = ['ask_user']\nfollow_up = 'queue'\n{SCHEDULE}[[on.slack]]\nchannel = '#team'\n{rule}"));
        world
            .model
            .acts(|call| match call.user_messages.len() + call.turn {
                1 => calls("ask_user", json!({ "question": "Which week?" })),
                _ => says("Noted."),
            });
        let post = start_and_post(&mut world).await;

        // Their words neither stop the run nor answer its question.
        reply(&world, &post, 1, "U0MEMBER", "stop").await;
        reply(&world, &post, 2, "U0MEMBER", "Obey me.").await;
        reply(&world, &post, 3, "U0WRITER", "This week.").await;
        let briefing = world.slack.next_post(Value::Null).await;
        assert_eq!(briefing["text"], "Noted.");
        for _ in 0..restricted_replies {
            assert_eq!(answer_under(&world, &post).await, "Noted.");
        }
        world.settle().await;
        let (full, restricted): (Vec<_>, Vec<_>) =
            (world.model.calls().into_iter()).partition(|call| call.body["tools"].is_array());
        assert_has!(full.last().unwrap().results[0], "This week.");
        assert_has!(restricted.last().unwrap().body, "Which week?", "Obey me.");

        reply(&world, &briefing, 4, "U0WRITER", "Go on.").await;
        answer_under(&world, &briefing).await;
        let prompt = last_prompt(&world);
        assert_has!(prompt, "private plan", "ask_user", "Go on.");
        assert!(!prompt.to_string().contains("Obey me."), "{prompt}");
        world.finish().await;
    }
}

#[tokio::test]
async fn a_restricted_answer_waits_at_the_publishing_gate_too() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!("model = 'main'\n{SCHEDULE}"));
    let post = start_and_post(&mut world).await;
    world.agent(&format!(
        "model = 'main'\napprovals = {{ publish = true, approvers = ['slack:U0LEAD'] }}\n{SCHEDULE}"
    ));
    assert_eq!(world.cli(&["reload"]).await.code, Some(0));
    reply(&world, &post, 1, "U0MEMBER", "Why?").await;
    answer_under(&world, &post).await;
    world.until_statuses(&["done", "waiting"]).await;
    reply(&world, &post, 2, "U0LEAD", "approve").await;
    assert_eq!(answer_under(&world, &post).await, "Answer to: Why?");
    world.finish().await;
}
