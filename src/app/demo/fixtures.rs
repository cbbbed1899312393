//! The demo's sample data: its requests, two small repositories and a calendar.

use std::path::Path;

use chrono::{TimeDelta, Utc};
use tokio::process::Command;

use super::proven_finding;
use crate::os::process;

pub const PULL_REQUEST_BRANCH: &str = "add-total";
pub const DOCS_THREAD: &str = "1700000000.000010";
/// Who said what in that thread, before anybody asked the agent.
pub const DOCS_DISCUSSION: [(&str, &str); 2] = [
    (
        "U0WRITER",
        "The install page is out of date: we need Rust 1.85 now.",
    ),
    ("U0LEAD", "It should link to the upgrade guide too."),
];
pub const DOCS_REQUEST: &str = "Please change the page as they describe above.";
pub const GOAL: &str =
    "I know which page tells readers how to upgrade, and which command it gives.";
pub const PULL_REQUEST_COMMENT: &str = "/ratchet fix the failing test";

pub const REVIEW_SUMMARY: &str = "Nearly there.";
pub const REVIEW_COMMENT: &str = "Please add `--locked` to this command.";

const DOCS: [(&str, &str); 4] = [
    (
        ".ratchetd.toml",
        "checks.docs.command = [\"sh\", \"check.sh\"]\n",
    ),
    (
        "docs/install.md",
        "# Install\n\nYou need Rust 1.70 or later.\n\n    cargo install widget\n",
    ),
    (
        "docs/upgrading.md",
        "# Upgrading\n\nRun `rustup update`, and then install widget again.\n",
    ),
    (
        "check.sh",
        "for page in docs/*.md; do grep -q '^# ' \"$page\" || { echo \"$page has no title\"; exit 1; }; done\n",
    ),
];
/// The widget's test runs the installed program, and not the source. It needs only a shell, which every machine has.
const WIDGET: [(&str, &str); 5] = [
    ("README.md", "# Widget\n"),
    (
        ".ratchetd.toml",
        "setup = [\"sh\", \"install.sh\"]\nchecks.tests.command = [\"sh\", \"check.sh\"]\n",
    ),
    (
        "install.sh",
        "install -D -m 755 total.sh \"$HOME/bin/total\"\n",
    ),
    ("total.sh", "#!/bin/sh\necho $(($1 + $2))\n"),
    (
        "check.sh",
        "sum=$(\"$HOME/bin/total\" 2 3)\n[ \"$sum\" = 5 ] || { echo \"total 2 3 gave $sum, not 5\"; exit 1; }\n",
    ),
];
const WIDGET_PULL_REQUEST: [(&str, &str); 1] = [(
    "total.sh",
    "#!/bin/sh\n# Prints the total of two numbers.\necho $(($1 - $2))\n",
)];

/// Creates the repositories of the stand-in for GitHub.
pub async fn create_repositories(folder: &Path) -> anyhow::Result<()> {
    let widget = folder.join("acme/widget.git");
    commit(&folder.join("acme/docs.git"), &DOCS).await?;
    commit(&widget, &WIDGET).await?;
    git(&widget, &["switch", "--create", PULL_REQUEST_BRANCH]).await?;
    commit(&widget, &WIDGET_PULL_REQUEST).await?;
    git(
        &widget,
        &["switch", "--create", proven_finding::BRANCH, "main"],
    )
    .await?;
    commit(&widget, &proven_finding::CHANGE).await?;
    git(&widget, &["switch", "main"]).await?;
    Ok(())
}

/// Returns a calendar with a daily stand-up that was moved today, a private event, and one that was cancelled.
pub fn calendar() -> String {
    let today = Utc::now().format("%Y%m%d");
    let long_ago = (Utc::now() - TimeDelta::days(30)).format("%Y%m%d");
    let events = [
        format!(
            "UID:stand-up\nSUMMARY:Stand-up\nDTSTART:{long_ago}T090000Z\nDURATION:PT15M\nRRULE:FREQ=DAILY"
        ),
        format!(
            "UID:stand-up\nRECURRENCE-ID:{today}T090000Z\nDTSTART:{today}T103000Z\nDURATION:PT15M"
        ),
        format!(
            "UID:dentist\nSUMMARY:Dentist\nCLASS:PRIVATE\nDTSTART:{today}T130000Z\nDURATION:PT1H"
        ),
        format!("UID:retro\nSUMMARY:Retrospective\nSTATUS:CANCELLED\nDTSTART:{today}T150000Z"),
    ];
    let events = events
        .map(|event| format!("BEGIN:VEVENT\n{event}\nEND:VEVENT\n"))
        .concat();
    format!("BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n").replace('\n', "\r\n")
}

pub fn write_files(folder: &Path, files: &[(impl AsRef<Path>, &str)]) -> std::io::Result<()> {
    for (name, content) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, content)?;
    }
    Ok(())
}

async fn commit(repository: &Path, files: &[(&str, &str)]) -> anyhow::Result<()> {
    write_files(repository, files)?;
    git(repository, &["init", "--initial-branch", "main"]).await?;
    git(repository, &["add", "."]).await?;
    let commit = [
        "-c",
        "user.name=demo",
        "-c",
        "user.email=demo@example.invalid",
        "commit",
        "--message",
        "Add files",
    ];
    git(repository, &commit).await?;
    Ok(())
}

/// Runs git without the user's own settings, which may sign commits or run hooks.
pub async fn git(repository: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let mut git = Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("GIT_CONFIG_NOSYSTEM", "1");
    Ok(process::run(git.args(arguments).current_dir(repository)).await?)
}
