//! A reviewer's findings are verified before they are posted, and later reviews repeat none of them.

use serde_json::{Value, json};

use super::hosts::{READER, ReviewHost, WRITER};
use crate::assert_has;
use crate::support::model::{Answer, ModelCall, calls, held, lenient_judge, says, writes};
use crate::support::{Signal, World, text};

on_each_forge!(
    only_findings_that_hold_up_are_posted,
    later_reviews_repeat_nothing_and_say_what_is_fixed,
    a_fork_is_reviewed_only_when_a_writer_asks,
);

const ADDS: &str = "a=$1\nb=$2\necho $((a + b))\n";
/// The pull request's version, which the repository's own test does not catch.
const MULTIPLIES: &str = "a=$1\nb=$2\necho $((a * b))\n";
const FIX: &str = "echo $((a + b))";
const OLD_TEST: &str = "[ \"$(sh add.sh 2 2)\" = 4 ] || { echo 'two and two'; exit 1; }\n";
const NEW_TEST: &str =
    "got=$(sh add.sh 2 3)\n[ $got = 5 ] || { echo \"expected 5, got $got\"; exit 1; }\n";
const RUN_NEW_TEST: &str = "sh tests/test_sum.sh";
const CHECKS: &str = "checks.tests.command = ['sh', 'tests/old.sh']";

/// Starts a reviewer that answers `/review`, and returns the number of a pull request that breaks `add.sh`.
async fn with_broken_sum<H: ReviewHost>() -> (World, H, u64) {
    let mut world = World::new().await;
    world.shorten_lease();
    world.commit_files(&[
        ("add.sh", ADDS),
        ("tests/old.sh", OLD_TEST),
        ("AGENTS.md", "Mind the arithmetic."),
    ]);
    let forge = H::set_up(&mut world, CHECKS).await;
    let trigger = format!("[[on.{}]]\n", H::ID);
    let agent = world.read("agents/docs/agent.toml");
    let agent = agent.replace("'pr_diff'", "'pr_diff', 'report_finding'");
    world.agent(&agent.replace(&trigger, &format!("{trigger}command = '/review'\n")));
    forge
        .push(&world, "main", "feature", "add.sh", MULTIPLIES)
        .await;
    let number = forge.open_pull("feature").await;
    world.model.judges(lenient_judge);
    world.start().await;
    (world, forge, number)
}

/// Reports a finding in `add.sh`, with `more` arguments.
fn reports(line: u64, body: &str, more: Value) -> Answer {
    let mut arguments = json!({ "path": "add.sh", "line": line, "body": body });
    let more = more.as_object().unwrap().clone();
    arguments.as_object_mut().unwrap().extend(more);
    calls("report_finding", arguments)
}

/// Fails the criterion that a finding's body names in brackets, and passes the others.
fn judge_by_brackets(call: &ModelCall) -> Answer {
    let mut question =
        serde_json::Deserializer::from_str(call.last_user_message()).into_iter::<Value>();
    let body = text(&question.next().unwrap().unwrap()["finding"]["body"]);
    if body.contains("[mute]") {
        return says("Looks right to me.");
    }
    let ids = call.schema["properties"].as_object().unwrap().keys();
    let answers = ids.map(|id| {
        let pass = !body.contains(&format!("[not {id}]"));
        (id.clone(), json!({ "reason": "So I find.", "pass": pass }))
    });
    says(Value::Object(answers.collect()))
}

async fn shown(world: &World, index: usize) -> String {
    let run = world.run_id(index).await;
    world.cli(&["runs", "show", &run]).await.stdout
}

async fn only_findings_that_hold_up_are_posted<H: ReviewHost>() {
    let (world, forge, number) = with_broken_sum::<H>().await;
    world.model.judges(judge_by_brackets);
    world.model.script([
        writes("tests/test_sum.sh", NEW_TEST),
        // These two would make the old test fail, if they counted.
        writes("add.sh", "echo sabotage\n"),
        writes("tests/old.sh", "exit 1\n"),
        reports(9, "No such line.", json!({})),
        reports(
            3,
            "It multiplies.",
            json!({ "reproduce": RUN_NEW_TEST, "suggestion": FIX }),
        ),
        reports(3, "Faked.", json!({ "reproduce": ["sh", "tests/old.sh"] })),
        reports(
            2,
            "Five is wanted.",
            json!({ "reproduce": RUN_NEW_TEST, "suggestion": "b=1; a=5" }),
        ),
        reports(1, "Silent. [mute]", json!({})),
        reports(1, "Taste. [not real]", json!({})),
        reports(1, "Always fails.", json!({ "reproduce": "false" })),
        reports(
            3,
            "Grepped.",
            json!({ "reproduce": "grep -q 'a + b' add.sh" }),
        ),
        reports(
            2,
            "Beside the point. [not shown]",
            json!({ "reproduce": RUN_NEW_TEST }),
        ),
        says("Also, Faked is a grave fault."),
    ]);
    forge.comment(&world, WRITER, number, "/review").await;
    let review = forge.next_review(number).await;

    assert_has!(
        review.summary,
        "I have 2 proven findings and 3 unproven.",
        "I left out 2 more"
    );
    assert_eq!(review.commit, forge.git(&world, &["rev-parse", "feature"]));
    let comment = |words: &str| {
        let found = review
            .comments
            .iter()
            .find(|comment| comment.body.contains(words));
        found.unwrap_or_else(|| panic!("{words} is not in {review:?}"))
    };
    let proven = comment("It multiplies.");
    assert_eq!((proven.path.as_str(), proven.line), ("add.sh", 3));
    assert_has!(
        proven.body,
        "**Proven.**",
        "passes on the base and with the suggestion",
        "$ sh tests/test_sum.sh\nexpected 5, got 6\n[exit code 1]",
        "+got=$(sh add.sh 2 3)",
        FIX
    );
    assert!(!comment("Five is wanted.").body.contains("a=5"));
    for words in ["Always fails.", "Grepped.", "Beside the point."] {
        assert_has!(comment(words).body, "**Unproven.**");
    }
    assert_eq!(review.comments.len(), 5);
    assert!(!format!("{review:?}").contains("Faked"));
    assert_eq!(forge.commits_on(&world, "feature"), 1);
    assert_eq!(forge.branches(&world), ["feature", "main"]);

    let results = world.model.agent_calls().pop().unwrap().results;
    assert_has!(results[3], "add.sh has no line 9; its lines are 1 to 3");
    assert_has!(results[4], "without your changes to add.sh, tests/old.sh");
    assert_has!(
        world.model.judge_calls()[0].last_user_message(),
        "Mind the arithmetic.",
        "expected 5, got 6"
    );
    assert_has!(
        shown(&world, 0).await,
        "\"Faked.\": dropped, because its command does not fail",
        "its suggestion is left out, because it makes the repository's checks worse",
        "\"Grepped.\": unproven, because its command runs none of the code",
        "dropped, because the review has enough unproven findings"
    );

    // With room for unproven findings, the judge is asked about them, and must be convinced.
    world.model.script([
        reports(1, "Silent. [mute]", json!({ "path": "README.md" })),
        reports(1, "Taste. [not real]", json!({ "path": "README.md" })),
        reports(
            1,
            "The guide still says sums.",
            json!({ "path": "README.md" }),
        ),
        says("Done."),
    ]);
    forge
        .comment(&world, WRITER, number, "/review the docs")
        .await;
    let review = forge.next_review(number).await;
    assert_has!(
        review.summary,
        "I left out 1 possible finding, because the judge gave no verdict.",
        "README.md:1",
        "The guide still says sums."
    );
    assert!(
        review.comments.is_empty() && !review.summary.contains("Taste"),
        "{review:?}"
    );
    world.finish().await;
}

async fn later_reviews_repeat_nothing_and_say_what_is_fixed<H: ReviewHost>() {
    let (mut world, forge, number) = with_broken_sum::<H>().await;
    world.model.script([
        writes("tests/test_sum.sh", NEW_TEST),
        reports(3, "It multiplies.", json!({ "reproduce": RUN_NEW_TEST })),
        reports(2, "The second number may be missing.", json!({})),
        says("Done."),
    ]);
    // The daemon is killed while the judge is asked about the second finding.
    let mut asked = 0;
    world.model.judges(move |call| {
        asked += 1;
        match asked {
            2 => held(lenient_judge(call)),
            _ => lenient_judge(call),
        }
    });
    forge.comment(&world, WRITER, number, "/review").await;
    world.model.until_called(6).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    let first = forge.next_review(number).await;
    assert_eq!(world.model.calls().len(), 7);
    assert_eq!(
        shown(&world, 0)
            .await
            .matches("test_sum.sh'`: exit code")
            .count(),
        2
    );
    let unproven = first.comments.iter().find(|comment| comment.line == 2);
    forge.thumb_down(WRITER, unproven.unwrap().id).await;

    let moved = format!("# Sums.\n{MULTIPLIES}");
    forge
        .push(&world, "feature", "feature", "add.sh", &moved)
        .await;
    world.model.judges(judge_by_brackets);
    world.model.script([
        reports(4, "A product, not a sum.", json!({})),
        reports(3, "Nothing checks for b.", json!({})),
        reports(1, "It claims to add. [not new]", json!({})),
        says("Done."),
    ]);
    forge.comment(&world, WRITER, number, "/review again").await;
    let second = forge.next_review(number).await;
    assert_has!(
        second.summary,
        "I found nothing new to report. 1 earlier finding is still open."
    );
    assert!(second.comments.is_empty(), "{second:?}");
    assert_has!(
        world.model.agent_calls().pop().unwrap().last_user_message(),
        "+# Sums.\n a=$1",
        "add.sh:3 (reported): It multiplies.",
        "add.sh:2 (dismissed)"
    );
    assert_has!(
        shown(&world, 1).await,
        "it repeats the dismissed finding at add.sh:2"
    );

    forge
        .push(
            &world,
            "feature",
            "feature",
            "add.sh",
            &format!("# Sums.\n{ADDS}"),
        )
        .await;
    world.model.script([says("Nothing."), says("Nothing.")]);
    forge
        .comment(&world, WRITER, number, "/review the fix")
        .await;
    assert_has!(
        forge.next_review(number).await.summary,
        "Now fixed:\n\n- `add.sh:3` (its command now passes): It multiplies."
    );

    forge
        .push(&world, "feature", "feature", "new.md", "New.")
        .await;
    forge
        .comment(&world, WRITER, number, "/review the page")
        .await;
    let last = forge.next_review(number).await.summary;
    assert_eq!(last.lines().next(), Some("I found nothing new to report."));
    assert!(!last.contains("fixed"), "{last}");
    world.finish().await;
}

async fn a_fork_is_reviewed_only_when_a_writer_asks<H: ReviewHost>() {
    let (world, forge, _) = with_broken_sum::<H>().await;
    let number = forge
        .open_pull_from_fork(&world, "add.sh", MULTIPLIES)
        .await;
    forge.comment(&world, READER, number, "/review").await;
    world.until_statuses(&["ignored"]).await;
    assert!(world.model.calls().is_empty());

    // A test that is added to the repository's own file counts too.
    world.model.script([
        writes("tests/old.sh", &format!("{OLD_TEST}{NEW_TEST}")),
        reports(
            3,
            "It multiplies.",
            json!({ "reproduce": "sh tests/old.sh" }),
        ),
        says("Done."),
    ]);
    forge
        .comment(&world, WRITER, number, "/review please")
        .await;
    let review = forge.next_review(number).await;
    assert_has!(review.comments[0].body, "**Proven.**", "expected 5, got 6");
    world.finish().await;
}

#[tokio::test]
async fn away_from_a_pull_request_the_findings_are_the_reply_even_at_the_step_limit() {
    let world = World::new().await;
    world.commit_files(&[("add.sh", MULTIPLIES), ("tests/old.sh", OLD_TEST)]);
    world.use_github("");
    world.agent(&format!(
        "model = 'main'\nrepo = {{ github = 'acme/docs' }}\ntools = ['write_file', 'report_finding']\n\
         limits.steps = 2\n{CHECKS}"
    ));
    world.model.judges(lenient_judge);
    world.model.script([
        writes("tests/test_sum.sh", NEW_TEST),
        reports(
            3,
            "It multiplies.",
            json!({ "reproduce": RUN_NEW_TEST, "suggestion": FIX }),
        ),
    ]);
    let run = world.run_task().await;
    assert_has!(
        text(&run["reply"]),
        "I have 1 proven finding. I reached a limit",
        "### add.sh:3",
        "passes with the suggestion",
        FIX
    );
    assert_eq!(world.branches(), ["main"]);
}
