//! Tells the agent how its work is checked, what it may change, and what its commands can do.
//!
//! All of this follows from the harness, so it is the same for every run, and a cache can serve it.

use ratchetd_core::harness::{
    Check, Commands, Criterion, Grants, Harness, RepoPath, ToolName, When,
};
use ratchetd_core::project;
use ratchetd_core::text::{clip, join};

const MAX_SCHEMA_BYTES: usize = 4_000;

/// Returns the end of the system prompt, which is empty if there is nothing to say.
pub fn ground_rules(harness: &Harness, is_subagent: bool, is_confined: bool) -> String {
    let mut parts = Vec::from_iter(describe_criteria(harness, is_subagent));
    parts.extend(describe_scope(harness));
    if harness.has_tool(ToolName::RunCmd) {
        parts.push(describe_sandbox(
            &harness.workspace_config.commands,
            is_confined,
        ));
    }
    if parts.is_empty() {
        return String::new();
    }
    format!(
        "\n\n<ground-rules>\n{}\n</ground-rules>",
        parts.join("\n\n")
    )
}

fn describe_criteria(harness: &Harness, is_subagent: bool) -> Option<String> {
    let criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
    // A sub-agent's change is never pushed, so the forge does not check it.
    let graded =
        criteria.filter(|criterion| !(is_subagent && matches!(criterion.check, Check::Ci { .. })));
    let lines = join(graded.filter_map(describe_criterion), "\n");
    (!lines.is_empty()).then(|| format!("Your work is graded by these checks:\n{lines}"))
}

fn describe_criterion(criterion: &Criterion) -> Option<String> {
    let mut line = format!("- {}: {}", criterion.id, describe_check(criterion)?);
    if !criterion.paths.is_empty() {
        line += &format!(
            " It applies if you change {}.",
            criterion.paths.written.join(", ")
        );
    } else if criterion.when == When::Changed {
        line += " It applies if you change a file.";
    }
    if !criterion.repos.is_empty() {
        let repos = criterion.repos.iter().map(|pattern| pattern.written());
        line += &format!(" It applies only in {}.", join(repos, ", "));
    }
    Some(line)
}

/// Returns `None` for a review, which checks the judge and asks nothing of the agent.
fn describe_check(criterion: &Criterion) -> Option<String> {
    let folder = &criterion.cwd.0;
    let in_folder = match folder.as_str() {
        "" => String::new(),
        folder => format!(" in {folder}"),
    };
    let subject = |file: &Option<RepoPath>| match file {
        Some(file) => format!("The file {}{in_folder}", file.0),
        None => "Your answer".to_owned(),
    };
    let proof = |must_prove: bool| {
        if must_prove {
            " Some test must fail without your change, and pass with it."
        } else {
            ""
        }
    };
    Some(match &criterion.check {
        Check::Scope { allowed, max_lines } => {
            let mut sentences = Vec::new();
            if !allowed.is_empty() {
                sentences.push(format!(
                    "You change only {}{in_folder}.",
                    allowed.written.join(", ")
                ));
            }
            sentences.extend(max_lines.map(|lines| format!("You change at most {lines} lines.")));
            sentences.join(" ")
        }
        Check::Matches {
            pattern,
            absent,
            file,
        } => {
            let verb = if *absent { "does not match" } else { "matches" };
            format!("{} {verb} `{}`.", subject(file), pattern.0)
        }
        Check::Schema { schema, file } => format!(
            "{} is JSON that follows the schema {}.",
            subject(file),
            clip(&schema.to_string(), MAX_SCHEMA_BYTES)
        ),
        Check::Links(_) => "The links in the pages resolve.".to_owned(),
        Check::Command(command) => format!(
            "The command {} is run.{}",
            project::describe(&command.argv.0, folder),
            proof(command.prove)
        ),
        Check::Repository { name, prove, .. } => format!(
            "The repository's `{name}` check is run.{}",
            proof(*prove == Some(true))
        ),
        Check::Judge(statement) | Check::Human(statement) => statement.clone(),
        Check::Ci { .. } => "The repository's CI passes on your change.".to_owned(),
        Check::Review(_) => return None,
    })
}

fn describe_scope(harness: &Harness) -> Option<String> {
    let config = &harness.workspace_config;
    let mut sentences = Vec::new();
    if harness.works_on_files() && !config.paths.is_empty() {
        let folders = join(config.paths.iter().map(|path| &path.0), ", ");
        sentences.push(format!(
            "You work only in {folders}, and on the files at the top."
        ));
    }
    let protected = &config.publish.protected;
    if harness.works_on_files() && !harness.only_reads() && !protected.is_empty() {
        sentences.push(format!(
            "You cannot change {}.",
            protected.written.join(", ")
        ));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

fn describe_sandbox(commands: &Commands, is_confined: bool) -> String {
    let mut text = format!(
        "A command may take {} and {} MiB of memory. Its processes end when it does.",
        humantime::format_duration(commands.timeout),
        commands.memory_mib
    );
    let granted = commands.grants(false);
    if is_confined {
        let network = describe_network(&granted);
        text += &format!(" It can write only to the repository, $HOME and $TMPDIR. It {network}.");
        let for_forks = describe_network(&commands.grants(true));
        if for_forks != network {
            text += &format!(" On a pull request from a fork, it {for_forks}.");
        }
    }
    if !granted.secrets.is_empty() {
        text += &format!(
            " It has these secrets as variables: {}.",
            granted.secrets.join(", ")
        );
        if commands.grants(true).secrets.is_empty() {
            text += " A fork's code gets none.";
        }
    }
    text
}

fn describe_network(grants: &Grants) -> String {
    let hosts = join(grants.hosts.iter().cloned().map(String::from), ", ");
    if grants.direct_network {
        "can use the network".to_owned()
    } else if !hosts.is_empty() {
        format!("can download packages and reach {hosts}, and has no other network")
    } else if grants.packages {
        "can download packages, and has no other network".to_owned()
    } else {
        "has no network".to_owned()
    }
}
