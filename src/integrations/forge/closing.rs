//! Finds the issues that a pull request's description says it closes.

use ratchetd_core::event::RepoName;
use ratchetd_core::markdown::{code_and_html, covers};
use regex::regex;

/// Returns each issue's repository and number. `own` is the pull request's repository.
pub fn closed_issues(description: &str, own: &RepoName) -> Vec<(RepoName, u64)> {
    let reference = regex!(
        r"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:(?<repo>[\w.-]+/[\w.-]+)?#|https?://\S*?/(?<linked>[\w.-]+/[\w.-]+)/issues/)(?<number>[0-9]+)\b"
    );
    // A template's example, such as `<!-- Fixes #123 -->`, closes nothing.
    let (code, html) = code_and_html(description);
    let mut issues = Vec::new();
    for found in reference.captures_iter(description) {
        let start = found.get_match().start();
        let repo = match found.name("repo").or(found.name("linked")) {
            Some(name) => RepoName::parse_on(own.forge(), name.as_str()).ok(),
            None => Some(own.clone()),
        };
        if let Some(issue) = repo.zip(found["number"].parse().ok())
            && !covers(&code, start)
            && !covers(&html, start)
            && !issues.contains(&issue)
        {
            issues.push(issue);
        }
    }
    issues
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_closing_keyword_in_prose_counts() {
        let description = "Fixes #1, closes: acme/lib#2 and resolved https://forge.test/acme/docs/issues/3.\n\n\
                           See #4, `fixes #5`, prefixes #6 <!-- Fixes #7 -->, fix #1";
        let issues = closed_issues(description, &"acme/docs".to_owned().try_into().unwrap());
        let issues: Vec<_> = issues
            .iter()
            .map(|(repo, number)| format!("{repo}#{number}"))
            .collect();
        assert_eq!(issues, ["acme/docs#1", "acme/lib#2", "acme/docs#3"]);
    }
}
