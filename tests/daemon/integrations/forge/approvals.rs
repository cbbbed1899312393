//! A change that waits for an approver's comment.

use super::hosts::{Host, OWNER, WRITER};
use crate::assert_has;
use crate::support::World;
use crate::support::model::{says, writes};

on_each_forge!(only_an_approvers_comment_publishes_a_change);

async fn only_an_approvers_comment_publishes_a_change<H: Host>() {
    let mut world = World::new().await;
    let approver = format!("{}:{OWNER}", H::ID);
    let approvals = format!("approvals = {{ publish = true, approvers = ['{approver}'] }}");
    let forge = H::set_up(&mut world, &approvals).await;
    world.model.script([
        writes("a.md", "first\n"),
        says("One."),
        writes("a.md", "second\n"),
        says("Two."),
    ]);
    world.start().await;
    let issue = forge.open_issue().await;
    let answer_to = async |who, body| {
        forge.comment(&world, who, issue, body).await;
        forge.next_reply(issue).await
    };
    assert_has!(
        answer_to(WRITER, "/ratchet add a page").await,
        "+first",
        "/ratchet approve"
    );
    assert_has!(
        answer_to(WRITER, "/ratchet approve").await,
        "does not count"
    );
    assert_has!(
        answer_to(OWNER, "/ratchet reject say second").await,
        "+second"
    );
    assert_eq!(forge.branches(&world), ["main"]);

    assert_has!(
        answer_to(OWNER, "/ratchet approve").await,
        "Two.",
        "Pull request: "
    );
    let [pull] = forge.pulls().await.try_into().unwrap();
    let page = forge.git(&world, &["show", &format!("{}:a.md", pull.branch)]);
    assert_eq!(page, "second");
    world.finish().await;
}
