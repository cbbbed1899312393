//! Words what the daemon tells the agent during a run: warnings, and the feedback on a graded attempt.

use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Fact, Grade, GradeOutcome, Notice, Run};
use serde_json::{Value, json};

const REPEAT_WARNING: &str = "Warning: this attempt has the same files and the same failures as your last. Do \
    something different. One more like it ends this run.";

/// Words `notice`, and returns the fact that adds it to the conversation.
pub fn tell(notice: &Notice, run: &Run, harness: &Harness) -> Fact {
    let text = match notice {
        Notice::Feedback => return feedback(run, harness),
        Notice::Repeating { tool } => format!(
            "Warning: you have repeated the same {tool} call three times, with the same result. Do something \
             different, or give your answer. One more repeat ends this run."
        ),
        Notice::Notes => run.hooks.notes.join("\n\n"),
        Notice::Rejected { explanation } => format!(
            "Your best attempt was shown for approval, and was {explanation}\n\nThe files are as that attempt left them. Change \
             what is asked, and give your whole answer again."
        ),
        Notice::CutOff => {
            "Your reply was cut off by the limit on its length. Give a shorter one.".to_owned()
        }
        Notice::Empty => "Your reply was empty. Call a tool, or give your answer.".to_owned(),
        Notice::Resumed => {
            "This run was stopped, and a person has started it again. Try another way.".to_owned()
        }
    };
    Fact::Told {
        conventions: Vec::new(),
        text,
        restored: None,
    }
}

/// Puts a warning before `feedback` if the attempt was a repeat, which is when `repeats` is above zero.
pub fn with_repeat_warning(feedback: String, repeats: usize) -> String {
    if repeats == 0 {
        return feedback;
    }
    format!("{REPEAT_WARNING}\n\n{feedback}")
}

/// Reports the last attempt's grades. If it was worse than the best attempt, the files go back to the best one's.
fn feedback(run: &Run, harness: &Harness) -> Fact {
    let errors = run.errors();
    let last = run.attempts.len() - 1;
    let restored = run.best_index().filter(|best| {
        errors[*best] < errors[last] && run.attempts[*best].diff != run.attempts[last].diff
    });
    let next_step = match restored {
        Some(best) => format!(
            "That was worse than attempt {0}, so the files have been restored to how they were at the end of attempt {0}, \
             which is the best so far. It was graded like this:\n\n{1:#}\n\nGo on from there, in a different way.",
            best + 1,
            grade_report(run, harness, best)
        ),
        None if run.publishing.rebases > 0 => {
            "The branch moved while you worked, and your changes now sit on its new head: read files \
            again before you edit them. Fix what failed, and keep what passed."
                .to_owned()
        }
        None => "Fix what failed, and keep what passed. Your changes so far are still in place.".to_owned(),
    };
    let text = format!(
        "Your attempt was checked, and fell short:\n\n{:#}\n\n{next_step} Then give your whole answer again: the person \
         who asked has seen neither your last answer nor this message.",
        grade_report(run, harness, last)
    );
    let text = with_repeat_warning(text, run.repeated_attempts(harness));
    Fact::Told {
        text,
        restored,
        conventions: Vec::new(),
    }
}

/// Lists what failed and what passed in the attempt at `index`.
fn grade_report(run: &Run, harness: &Harness, index: usize) -> Value {
    let grades = &run.attempts[index].grades;
    let failed = grades.iter().filter(|grade| grade.outcome.is_failure());
    let passed = grades
        .iter()
        .filter(|grade| grade.outcome == GradeOutcome::Passed);
    json!({
        "attempt": index + 1,
        "max_attempts": harness.max_attempts,
        "failed": failed.map(|grade| describe_failure(grade, harness)).collect::<Vec<_>>(),
        "passed": passed.map(|grade| &grade.id).collect::<Vec<_>>(),
    })
}

fn describe_failure(grade: &Grade, harness: &Harness) -> Value {
    let mut failure = json!({ "id": grade.id });
    let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
    if let Some(criterion) = criteria.find(|criterion| criterion.id == grade.id)
        && let Some(statement) = criterion.check.statement()
    {
        failure["criterion"] = json!(statement);
    }
    failure["reason"] = json!(grade.reason);
    if !grade.output.is_empty() {
        failure["output"] = json!(grade.output);
    }
    failure
}
