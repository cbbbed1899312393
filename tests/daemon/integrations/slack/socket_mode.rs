//! Socket Mode, and the slash commands and direct messages that come by either transport.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::oversized::TIMEOUT;
use crate::support::slack::socket::SocketListener;
use crate::support::slack::{self, message};
use crate::support::{Signal, World, text, wait_until, with};

const COMMANDS: &str = "model = 'main'\n\
    [[on.slack]]\nchannel = '#docs-plz'\ncommand = '/docs'\ntask = '{user} asks: {text}'\n\
    [[on.slack]]\ncommand = '/ask'\nusers = ['U0MEMBER']\n\
    [[on.slack]]\ndirect = true\n";

fn command(name: &str, user: &str, trigger: &str) -> Value {
    json!({ "command": name, "text": "a &lt; b?", "user_id": user, "channel_id": slack::CHANNEL, "trigger_id": trigger })
}

async fn until_ready_says(world: &World, words: &str) {
    wait_until(words, async || world.get("/readyz").await.1.contains(words)).await;
}

#[tokio::test]
async fn an_event_is_stored_before_it_is_acknowledged_and_a_refresh_loses_none() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    let sockets = SocketListener::start_for(&mut world, "1m").await;
    world.start().await;
    until_ready_says(&world, "socket is not open yet").await;
    assert_eq!(world.post_slack("{}").await.0, 404);

    let mut old = sockets.accept().await;
    until_ready_says(&world, "ready").await;
    old.send(json!({ "type": "disconnect", "reason": "refresh_requested" }))
        .await;
    let mut new = sockets.accept().await;
    old.event(message(1, "On the old one.")).await;
    new.event(with(
        message(1, "On the old one."),
        json!({ "type": "app_mention" }),
    ))
    .await;
    assert_eq!(
        new.deliver("events_api", json!({ "type": "event_callback" }))
            .await,
        Value::Null
    );
    new.event(message(2, "On the new one.")).await;

    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(
        world.slack.next_reply(1).await,
        "Answer to: On the old one."
    );
    assert_eq!(
        world.slack.next_reply(2).await,
        "Answer to: On the new one."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_half_open_socket_shows_in_readiness_and_is_replaced() {
    let mut world = World::new().await;
    world.model.echoes();
    let sockets = SocketListener::start_for(&mut world, "1s").await;
    world.start().await;
    let _silent = sockets.accept().await;
    until_ready_says(&world, "did not answer a ping").await;
    let mut next = sockets.accept().await;
    next.event(message(1, "Still there?")).await;
    next.send(json!({ "type": "disconnect", "reason": "link_disabled" }))
        .await;
    until_ready_says(&world, "Socket Mode is turned off").await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: Still there?");
    world.finish().await;
}

#[tokio::test]
async fn commands_and_direct_messages_work_over_both_transports() {
    for has_socket in [false, true] {
        let mut world = World::new().await;
        world.model.echoes();
        world.agent(COMMANDS);
        let sockets = if has_socket {
            Some(SocketListener::start_for(&mut world, "1m").await)
        } else {
            None
        };
        world.start().await;
        let mut socket = if let Some(sockets) = &sockets {
            Some(sockets.accept().await)
        } else {
            None
        };
        let mut send = async |payload: Value| match (
            &mut socket,
            payload
                .as_object()
                .filter(|fields| fields.contains_key("command")),
        ) {
            (Some(socket), Some(_)) => socket.deliver("slash_commands", payload).await,
            (Some(socket), None) => {
                socket
                    .deliver("events_api", slack::envelope(payload).parse().unwrap())
                    .await
            }
            (None, Some(fields)) => {
                let mut form = url::form_urlencoded::Serializer::new(String::new());
                let form = form
                    .extend_pairs(fields.iter().map(|(key, value)| (key, text(value))))
                    .finish();
                world.post_slack(form).await.1.parse().unwrap()
            }
            (None, None) => json!(world.send(payload).await),
        };

        for _ in 0..2 {
            assert_eq!(
                send(command("/docs", "U0MEMBER", "1.1")).await,
                json!({ "response_type": "in_channel" })
            );
        }
        let post = world.slack.next_post(Value::Null).await;
        assert_eq!(post["channel"], json!(slack::CHANNEL));
        assert_eq!(
            post["blocks"][0]["text"],
            "Answer to: U0MEMBER asks: a < b?"
        );
        world.settle().await;
        send(message(1, "Only talk.")).await;
        send(with(
            message(2, "And then?"),
            json!({ "thread_ts": post["ts"] }),
        ))
        .await;
        assert_eq!(
            world.slack.next_post(post["ts"].clone()).await["text"],
            "Answer to: And then?"
        );

        assert_has!(
            send(command("/ask", "U0OTHER", "2.2")).await,
            "No agent answers"
        );
        assert_has!(
            send(command("/ask", "U0MEMBER", "3.3")).await,
            "direct message"
        );
        assert_eq!(
            world.slack.next_post(Value::Null).await["channel"],
            "D0MEMBER"
        );
        send(with(
            message(3, "In private."),
            json!({ "channel": "D0MEMBER" }),
        ))
        .await;
        assert_eq!(world.slack.next_reply(3).await, "Answer to: In private.");
        world.finish().await;
    }
}

#[tokio::test]
async fn a_socket_message_that_is_too_large_costs_only_its_socket() {
    let mut world = World::new().await;
    world.model.echoes();
    let sockets = SocketListener::start_for(&mut world, "10m").await;
    world.start_capped().await;
    let mut first = sockets.accept().await;
    // The send may fail, since the daemon can hang up on seeing the length.
    let _sending = tokio::spawn(async move {
        first.send(json!("x".repeat(4 << 20))).await;
        first
    });
    let second = tokio::time::timeout(TIMEOUT, sockets.accept()).await;
    second.unwrap().event(message(1, "Hello.")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: Hello.");
    world.finish().await;
}
