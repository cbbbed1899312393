use serde_json::{Value, json};

use crate::assert_has;
use crate::support::slack::{self, message};
use crate::support::socket::Sockets;
use crate::support::{Signal, World, eventually, text, with};

const COMMANDS: &str = "model = 'main'\n\
    [[on.slack]]\nchannel = '#docs-plz'\ncommand = '/docs'\ntask = '{user} asks: {text}'\n\
    [[on.slack]]\ncommand = '/ask'\nusers = ['U0MEMBER']\n\
    [[on.slack]]\ndirect = true\n";

fn command(name: &str, user: &str, trigger: &str) -> Value {
    json!({ "command": name, "text": "a &lt; b?", "user_id": user, "channel_id": slack::CHANNEL, "trigger_id": trigger })
}

async fn until_ready_says(world: &World, words: &str) {
    eventually(words, async || {
        world.get("/readyz").await.1.contains(words).then_some(())
    })
    .await;
}

#[tokio::test]
async fn an_event_is_stored_before_it_is_acknowledged_and_a_refresh_loses_none() {
    let mut world = World::new().await;
    let sockets = Sockets::for_world(&mut world, "1m").await;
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
    let sockets = Sockets::for_world(&mut world, "1s").await;
    world.start().await;
    let _silent = sockets.accept().await;
    until_ready_says(&world, "did not answer a ping").await;
    let mut next = sockets.accept().await;
    next.event(message(1, "Still there?")).await;
    next.send(json!({ "type": "disconnect", "reason": "link_disabled" }))
        .await;
    until_ready_says(&world, "Socket Mode is turned off").await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: Still there?");
}

#[tokio::test]
async fn commands_and_direct_messages_work_over_both_transports() {
    for has_socket in [false, true] {
        let mut world = World::new().await;
        world.agent(COMMANDS);
        let sockets = if has_socket {
            Some(Sockets::for_world(&mut world, "1m").await)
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
            payload.as_object().filter(|it| it.contains_key("command")),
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
        assert_eq!(
            (&post["channel"], &post["blocks"][0]["text"]),
            (
                &json!(slack::CHANNEL),
                &json!("Answer to: U0MEMBER asks: a < b?")
            )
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
