use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, Answer, Asked, fails_criteria, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, text, with};

/// Drafts five criteria, and passes whatever it is asked about.
pub fn obliging(asked: &Asked) -> Answer {
    let ids = asked.schema["properties"].as_object().unwrap().keys();
    says(Value::from_iter(ids.map(|id| match id.as_str() {
        "criteria" => (
            id,
            (1..=5).map(|number| format!("Drafted {number}.")).collect(),
        ),
        _ => (id, json!({ "reason": "So it is.", "pass": true })),
    })))
}

async fn graded(world: &World, run: usize) -> Vec<String> {
    let run = world
        .json(&["runs", "show", &world.run_id(run).await])
        .await
        .remove(0);
    run["attempts"][0]["grades"]
        .as_array()
        .unwrap()
        .iter()
        .map(|grade| text(&grade["id"]))
        .collect()
}

#[tokio::test]
async fn a_goal_is_agreed_before_any_work_and_lasts_for_the_thread() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.model.judges(obliging);
    world.model.script([says("Done.")]);
    world.start().await;
    world
        .send(message(1, "<@U0BOT> /goal The guide is current."))
        .await;
    assert_has!(
        world.slack.next_reply(1).await,
        "1. Drafted 1.",
        "5. Drafted 5."
    );
    world.send(reply(1, 2, "3. Ask about Windows too.")).await;
    assert_has!(world.slack.next_reply(1).await, "5. Drafted 5.");
    assert_has!(
        world.model.judge_calls()[1].last_said(),
        "Ask about Windows too."
    );
    assert!(world.model.agent_calls().is_empty());

    world
        .send(reply(
            1,
            3,
            "1. It names Rust 1.85.\n2. command = ['rm', '-rf']",
        ))
        .await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    assert_has!(
        world.model.agent_calls()[0].said[0],
        "The guide is current.",
        "1. It names Rust 1.85."
    );
    assert_eq!(
        graded(&world, 0).await,
        ["links", "tone", "goal-1", "goal-2"]
    );
    world.send(reply(1, 4, "Once more.")).await;
    world.slack.next_reply(1).await;
    assert_eq!(graded(&world, 3).await.len(), 4);

    for (number, order, expected) in [
        (5, "/goal", "1. It names Rust 1.85."),
        (6, "/rubric save", "judge = \"command = ['rm', '-rf']\""),
        (7, "/GOAL clear", "cleared"),
        (8, "/rubric show", "no criteria"),
        (9, "/rubric be nice", "I found no list"),
    ] {
        world
            .send(reply(1, number, &format!("<@U0BOT> {order}")))
            .await;
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.agent_calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn only_the_requester_accepts_or_rejects_a_draft() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}task = \"Triage this:\\n- {{text}}\""
    ));
    world.model.judges(obliging);
    world.start().await;
    world
        .send(message(1, "<@U0BOT> /goal The guide is current."))
        .await;
    let draft = world.slack.next_post(json!(ts(1))).await;
    world.press(&draft, "U0WRITER", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "does not count");
    world.send(reply(1, 2, "No.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "rejected by slack:U0MEMBER"
    );
    assert!(world.model.agent_calls().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn goals_work_on_github_and_in_the_terminal() {
    let mut world = World::new().await;
    world.use_github("");
    world.model.judges(obliging);
    world.model.script([says("Done.")]);
    world.write("input", "yes\n");
    let mut run = world.command(&["run", "docs", "/goal It is current.", "--thread", "mine"]);
    let agreed =
        crate::support::output(run.stdin(std::fs::File::open(world.path("input")).unwrap())).await;
    assert_eq!(agreed.code, Some(0), "{agreed:?}");
    assert_has!(
        world
            .cli(&["run", "docs", "/goal show", "--thread", "mine"])
            .await
            .stdout,
        "5. Drafted 5."
    );

    world.start().await;
    let comment = crate::support::github::comment(
        1,
        "writer",
        "/rubric\r\n- It is short.\r\n- It is true.\r\nSum it up.",
    );
    world
        .post_github(
            "issue_comment",
            with(
                comment,
                json!({ "issue": { "number": 7, "title": "Docs" } }),
            ),
        )
        .await;
    assert_has!(world.github.next_comment().await.1, "Done.");
    assert_eq!(graded(&world, 2).await, ["goal-1", "goal-2"]);
    world.finish().await;
}

#[tokio::test]
async fn a_failure_goes_to_the_panel_and_a_split_to_a_person() {
    let mut world = World::new().await;
    for seat in ["strict", "mild", "kind"] {
        let url = format!("{}/model/v1", world.fakes_url);
        world.configure(&format!(
            "models.{seat} = {{ api = 'openai-chat', name = '{seat}', base_url = '{url}', api_key = '{}' }}",
            model::KEY
        ));
    }
    let panel =
        "[judge]\nmodel = 'strict'\npanel = ['strict', 'mild', 'kind']\nconvene = 'on_failure'\n";
    world.rubric(&format!(
        "{panel}{RUBRIC}passing = ['Thank you.']\nfailing = ['Go away.']\ncategory = 'style'"
    ));
    world.model.script([says("Done.")]);
    assert_eq!(
        (
            &world.run_task().await["status"],
            world.model.judge_calls().len()
        ),
        (&json!("passed"), 1)
    );
    assert_has!(
        world.model.judge_calls()[0].last_said(),
        "Thank you.",
        "Go away."
    );

    world.model.judges(|asked| {
        fails_criteria(if asked.body["model"] == "strict" {
            &["tone"]
        } else {
            &[]
        })
    });
    assert_has!(
        world.run_task().await["attempts"][0]["grades"][1],
        "2 of 3 judges passed it"
    );
    assert_eq!(world.model.judge_calls().len(), 4);

    world.rubric(&format!(
        "{panel}on_split = 'person'\nreview_share = 1.0\n{RUBRIC}"
    ));
    world.agent(&format!(
        "{AGENT}max_attempts = 1\napprovals.approvers = ['slack:U0LEAD']\n{ON_SLACK}"
    ));
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    for (asked, action) in [
        ("The judges disagree", "approve"),
        ("A review is needed", "reject"),
    ] {
        let question = world.slack.next_post(json!(ts(1))).await;
        assert_has!(question["blocks"][0]["text"], asked);
        world.press(&question, "U0LEAD", action).await;
    }
    assert_has!(world.slack.next_reply(1).await, "rejected by slack:U0LEAD");
    let seen = |tally: &Value| {
        json!([
            tally["criterion"],
            tally["seen_by_people"],
            tally["people_agreed"]
        ])
    };
    let tallies: Value = world.json(&["grades"]).await.iter().map(seen).collect();
    assert_eq!(
        tallies,
        json!([["links", 0, 0], ["review", 1, 0], ["tone", 1, 1]])
    );
    world.finish().await;
}

#[tokio::test]
async fn check_warns_about_criteria_that_have_no_clear_answer() {
    let world = World::new().await;
    let criterion = |(number, text)| format!("[[criteria]]\nid = 'c{number}'\njudge = '{text}'\n");
    let texts = ["It is good.", "Is it short? Is it true?"]
        .into_iter()
        .chain(["It names a file."; 11]);
    world.rubric(&texts.enumerate().map(criterion).collect::<String>());
    let checked = world.cli(&["check"]).await;
    assert_has!(
        checked.stderr,
        "`c0` says \"good\"",
        "`c1` asks two things",
        "over 12"
    );
    assert_eq!(
        (checked.code, checked.stderr.matches("rubric").count()),
        (Some(0), 3)
    );
}
