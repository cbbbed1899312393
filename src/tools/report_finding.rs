//! The `report_finding` tool. It only takes the finding down: `grade::review` verifies it after the agent's answer.

use ratchetd_core::compare::tests_among;
use ratchetd_core::run::review::{Finding, MAX_FINDINGS};
use ratchetd_core::text::{clip, excerpt, join};
use schemars::JsonSchema;
use serde::Deserialize;

use super::run_cmd::CommandLine;
use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// The limit for each of the body, the suggestion and the command.
const MAX_TEXT_BYTES: usize = 2_000;

/// Reports one fault in the code under review. After your answer, `reproduce` is run in a clean checkout that has the
/// tests you added and none of your other changes. If it passes there, the finding is dropped. The finding is proven if
/// it fails there for the reason that you give, and passes on the base or with your suggestion. Only a few unproven
/// findings are shown, so report the most serious first. To correct a finding, report it again with the same line and
/// body.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    path: String,
    /// The line's number, from 1, in the file as it was before your own edits.
    line: u64,
    /// What goes wrong, and for which input, in a few sentences of Markdown.
    body: String,
    /// The text that replaces that one line, with its indentation. It may be several lines. Empty text deletes the line.
    suggestion: Option<String>,
    /// A command that runs the code, and fails because of this fault alone. It starts at the top of the repository. One
    /// string for the shell, or a list of the program and each argument.
    reproduce: Option<CommandLine>,
}

impl Tool for tool::ReportFinding {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let path = context.resolve(&arguments.path).await?;
        let head = context.workspace.with(&context.run.role.inherited_changes);
        let is_other_repository =
            path.as_str().starts_with('@') && !head.rules.read_repos.is_empty();
        let Some(file) = head.read(&path).await?.filter(|_| !is_other_repository) else {
            return refuse(format!("there is no file {path} in the code under review"));
        };
        let line = arguments.line;
        let Some((_, text)) = (1..).zip(file.lines()).find(|(number, _)| *number == line) else {
            let last = file.lines().count();
            return refuse(format!(
                "{path} has no line {line}; its lines are 1 to {last}"
            ));
        };
        let mask = |text: &str| context.redactor.mask(text).into_owned();
        let suggestion = arguments.suggestion.as_deref();
        let finding = Finding {
            path: path.to_string(),
            line,
            anchor: Finding::anchor_in(&file, line).as_deref().map(mask),
            body: mask(arguments.body.trim()),
            suggestion: suggestion.map(|text| text.trim_end_matches(['\r', '\n']).to_owned()),
            reproduce: arguments
                .reproduce
                .map(|command| command.into_words(context.shell)),
        };
        validate(&finding, text, context)?;

        let mut answer = format!("Noted, for this line: {}", excerpt(&mask(text), 200));
        if finding.reproduce.is_some() {
            let edits = context.workspace.edits_since(&head).await?;
            let tests = tests_among(&edits);
            let left_out = join(edits.keys().filter(|path| !tests.contains_key(*path)), ", ");
            if !left_out.is_empty() {
                answer += &format!(
                    "\n[the command will run without your changes to {}. Only new files that are named or placed as \
                     tests count, and tests that you add to a file without changing its other lines]",
                    clip(&left_out, 1_000)
                );
            }
        }
        Ok(Output {
            finding: Some(finding),
            ..answer.into()
        })
    }
}

/// `line` is the text of the line that the finding is about.
fn validate(finding: &Finding, line: &str, context: &Context<'_>) -> Result<(), Error> {
    let reviewing = &context.run.reviewing;
    if reviewing.cases.len() >= MAX_FINDINGS && reviewing.replaced_by(finding).is_none() {
        return refuse(format!(
            "you have reached the limit of {MAX_FINDINGS} findings; give your answer"
        ));
    }
    if finding.body.is_empty() {
        return refuse("`body` is empty; say what goes wrong");
    }
    if finding.suggestion.as_deref() == Some(line) {
        return refuse("`suggestion` is the line as it stands; change it, or leave it out");
    }
    if finding.reproduce.as_ref().is_some_and(Vec::is_empty) {
        return refuse("`reproduce` is empty; give a command, or leave it out");
    }
    let command = join(finding.reproduce.iter().flatten(), " ");
    for (name, text) in [
        ("body", finding.body.as_str()),
        (
            "suggestion",
            finding.suggestion.as_deref().unwrap_or_default(),
        ),
        ("reproduce", command.as_str()),
    ] {
        if text.len() > MAX_TEXT_BYTES {
            return refuse(format!(
                "`{name}` is over {MAX_TEXT_BYTES} bytes; shorten it"
            ));
        }
        if text.contains('\0') || context.redactor.mask(text) != text {
            return refuse(format!(
                "`{name}` holds a secret or a NUL character; leave that out"
            ));
        }
    }
    Ok(())
}
