//! The cases and rated runs that several tests start from.

use serde_json::json;

use crate::support::model::says;
use crate::support::slack::{message, ts};
use crate::support::{ON_SLACK, RUBRIC, World};

pub const CITES: &str = "[[criteria]]\nid = 'cites'\nmatches = 'TICKET'\n";

pub fn write_cases(world: &World, count: usize) {
    for number in 0..count {
        world.write(
            &format!("agents/docs/cases/c{number}.toml"),
            format!("\u{feff}request = 'Case {number}.'\r\n"),
        );
    }
}

/// `count` answers that the judge passed. People failed the rude ones, which are the even ones.
pub async fn rated_by_people(count: u32) -> World {
    let mut world = World::new().await;
    world.model.passes_rubric();
    world.agent(&format!(
        "model = 'main'\nimprove = {{ min_cases = 10, concurrency = 4 }}\n{ON_SLACK}"
    ));
    world.rubric(RUBRIC);
    world.model.acts(|call| {
        says(
            if call
                .last_user_message()
                .ends_with(['0', '2', '4', '6', '8'])
            {
                "Rude."
            } else {
                "Kind."
            },
        )
    });
    world.start().await;
    for number in 1..=count {
        world.send(message(number, &format!("Task {number}"))).await;
    }
    for number in 1..=count {
        let post = world.slack.next_post(json!(ts(number))).await;
        let reaction = if number % 2 == 0 { "-1" } else { "+1" };
        world.send(json!({ "type": "reaction_added", "user": "U0LEAD", "reaction": reaction, "item_user": "U0BOT", "item": { "ts": post["ts"] } })).await;
    }
    world.settle().await;
    world
}
