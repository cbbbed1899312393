use std::collections::HashSet;

use serde_json::Value;

use crate::assert_has;
use crate::support::{Daemon, Signal, World, nats, text};

#[tokio::test]
async fn each_instant_runs_once_across_two_daemons() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    world.agent("model = 'main'\n[[on.schedule]]\nname = 'often'\ncron = '* * * * * *'\ntimezone = 'Asia/Kolkata'\ntask = 'Report.'\nto = { slack = '#team' }");
    world.start().await;
    world.configure("data_dir = 'second'");
    let _second = Daemon::start(world.command(&["serve"])).await;

    let mut keys = HashSet::new();
    for _ in 0..4 {
        let post = world.slack.next_post(Value::Null).await;
        assert_eq!(post["channel"], "C0TEAM");
        assert_has!(post["text"], "Answer to: Report.", "Asia/Kolkata");
        assert!(keys.insert(text(&post["blocks"][0]["block_id"])));
    }
    world.stop(Signal::TERM).await;
    let instant = |run: &Value| {
        text(&run["thread"])
            .strip_prefix("docs/schedule/often/")
            .unwrap()
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    };
    let instants: Vec<_> = world.runs().await.iter().map(instant).collect();
    assert!(instants.windows(2).all(|pair| (pair[1] - pair[0]).num_seconds() == 1), "{instants:?}");
}
