//! Limits on spending. Each of the fake model's replies is 110 tokens, and with `PRICE` one dollar.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{fails_criteria, says};
use crate::support::pager::Pager;
use crate::support::slack::message;
use crate::support::{AGENT, Daemon, ON_SLACK, RUBRIC, Signal, World, nats, with};

const PRICE: &str = "models.main.price = { input = 0, output = 100000 }";

#[tokio::test]
async fn a_run_at_its_limit_makes_no_more_calls_and_ships_its_best_attempt() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.agent(&format!("{AGENT}limits.usd = 3"));
    let refused = world.cli(&["check"]).await;
    assert_has!(
        refused.stderr,
        "agent.toml:5: limits.usd",
        "`price` under [models.main]"
    );
    world.configure(PRICE);
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "warning: docs has no daily limit"
    );

    world.model.script([says("First."), says("Second.")]);
    world.model.judges(|_| fails_criteria(&["tone"]));
    let run = world.run_task().await;
    assert_eq!(
        json!([run["status"], run["stop"], run["cost_usd"]]),
        json!(["unmet", "cost_limit", 3.0])
    );
    assert_has!(run["reply"], "limit on dollars", "First.");

    world.agent(&format!("{AGENT}limits.usd = 0.5"));
    let run = world.run_task().await;
    assert_eq!(
        json!([run["status"], run["stop"], run["cost_usd"]]),
        json!(["ungraded", "cost_limit", 1.0])
    );
    assert_has!(run["reply"], "ungraded", "limit on dollars", "First.");
}

#[tokio::test]
async fn daily_limits_hold_across_daemons_and_are_alerted_and_reported() {
    let mut world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::start_for(&mut world, "").await;
    world.configure(PRICE);
    world.rubric(RUBRIC);
    let limits = |usd| {
        format!("{AGENT}limits = {{ daily_usd = {usd}, requester_daily_tokens = 440 }}\n{ON_SLACK}")
    };
    world.agent(&limits(5));
    world.start().await;
    let ask = async |world: &World, number, user: &str| {
        world
            .send(with(
                message(number, &format!("task {number}")),
                json!({ "user": user }),
            ))
            .await;
        world.slack.next_reply(number).await
    };
    for number in [1, 2] {
        assert_eq!(
            ask(&world, number, "U0ONE").await,
            format!("Answer to: task {number}")
        );
    }
    assert_has!(
        pager.until_notified("alert", "budget/docs/80").await,
        "80% of a daily limit of $5"
    );
    pager
        .until_notified("alert", "budget/docs/slack:U0ONE/100")
        .await;
    assert!(pager.notices("alert", "budget/docs/100").is_empty());

    world.stop(Signal::TERM).await;
    world.daemon = Some(Daemon::start(world.another_daemon("second", &[])).await);
    assert_has!(
        ask(&world, 3, "U0ONE").await,
        "their daily limit of 440 tokens"
    );
    assert_has!(
        ask(&world, 4, "U0TWO").await,
        "ungraded",
        "its daily limit of $5",
        "Answer to: task 4"
    );
    assert_has!(
        ask(&world, 5, "U0TWO").await,
        "could not finish",
        "its daily limit of $5"
    );
    pager.until_notified("alert", "budget/docs/100").await;
    assert_eq!(world.model.calls().len(), 5);

    world.stop(Signal::TERM).await;
    world.agent(&limits(50));
    world.start().await;
    world.cli(&["dlq", "retry", &world.run_id(4).await]).await;
    assert_eq!(world.slack.next_reply(5).await, "Answer to: task 5");

    let amount = |calls: u32| json!({ "tokens": calls * 110, "cost_usd": (calls > 0).then_some(f64::from(calls)), "estimated": false });
    assert_eq!(
        world.json(&["spend", "--by", "model,requester"]).await[1],
        json!({
            "day": null, "agent": null, "model": "fake", "requester": "slack:U0TWO",
            "total": amount(3), "by_agent": amount(2), "by_judge": amount(1), "by_improvement": amount(0),
            "attempts_saved": 5, "attempts_saved_by_policy": 0, "estimated_savings_usd": 10.0,
        })
    );
    assert_has!(
        world.cli(&["spend"]).await.stdout,
        "docs  fake  slack:U0ONE",
        "ESTIMATED SAVINGS",
        "~$20.0000"
    );
    assert!(world.json(&["spend", "--agent", "other"]).await.is_empty());
    world.finish().await;
}
