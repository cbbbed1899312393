//! Work that is too deep or too large to grade.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, runs, says, writes};
use crate::support::oversized::{DEEP, deep_markdown, longest_run, nested};
use crate::support::site::Site;
use crate::support::{AGENT, World, text};

/// The grade of one attempt by one criterion.
async fn grade(world: &World, criterion: &str, change: Answer) -> Value {
    world.rubric(&format!("[[criteria]]\nid = 'links'\n{criterion}"));
    assert_eq!(world.cli_capped(&["reload"]).await.code, Some(0));
    world.run_capped([change, says("Done.")]).await["attempts"][0]["grades"][0].take()
}

#[tokio::test]
async fn work_that_is_too_deep_or_too_large_to_grade_or_to_show() {
    let mut world = World::new().await;
    let site = Site::start().await;
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.start_capped().await;

    let page = deep_markdown(DEEP / 5).join("\n\n") + "\n\n" + &"[a](gone.md)\n".repeat(31);
    let links = grade(&world, "links = ['*.md']", writes("deep.md", &page)).await;
    assert_eq!(links["error"], json!(31.0));
    assert_eq!(text(&links["reason"]).matches("gone.md").count(), 30);

    let page: String = (0..101)
        .map(|number| format!("<http://{}/{number}>\n", site.host))
        .collect();
    let outside = format!(
        "links = ['*.md']\nexternal = true\nhosts = ['{}']",
        site.host
    );
    assert_has!(
        grade(&world, &outside, writes("a.md", &page)).await["reason"],
        "100 outside links at most"
    );

    let case = "<testcase name='core'><failure/></testcase>";
    let report = writes(
        "saved.xml",
        &nested("<testsuite>", case, "</testsuite>", DEEP),
    );
    let junit = "command = ['cp', 'saved.xml', 'report.xml']\njunit = 'report.xml'";
    assert_has!(
        grade(&world, junit, report).await["reason"],
        "1 failure: core"
    );

    let counting = "command = ['seq', '10001']\nfailures = '(\\d+)'";
    assert_eq!(
        grade(&world, counting, runs("true")).await["error"],
        10_001.0
    );
    let flood = "command = ['head', '-c', '33M', '/dev/zero']\nfailures = 'FAIL'";
    assert_has!(
        grade(&world, flood, runs("true")).await["reason"],
        "printed more than can be read"
    );
    let wordy = "command = ['sh', '-c', 'seq 20001; false']\nnew_only = true";
    assert_eq!(
        grade(&world, wordy, runs("true")).await["outcome"],
        "unverified"
    );

    world
        .model
        .judges(|_| says(json!({ "links": { "reason": "R".repeat(5_000), "pass": false } })));
    let judged = grade(
        &world,
        "judge = 'It is short.'",
        writes("long", &"D".repeat(500_000)),
    )
    .await;
    let evidence = world.model.judge_calls()[0].user_messages.concat();
    assert_has!(evidence, "too long to show whole");
    assert!(evidence.len() < 210_000, "{}", evidence.len());
    assert_eq!(longest_run('R', &judged["reason"]), 4_000);
    world
        .model
        .judges(|_| says(json!({ "links": { "reason": "Fine.", "pass": true } })));
    for (path, outcome) in [("long", "unverified"), ("uv.lock", "passed")] {
        let long = writes(path, &"D".repeat(500_000));
        assert_eq!(
            grade(&world, "judge = 'It is short.'", long).await["outcome"],
            outcome
        );
    }
    world.finish().await;
}
