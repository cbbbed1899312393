//! The ways in which forges read a pull request differently.

use ratchetd_core::event::{RepoName, Service};
use regex::regex;

pub struct Dialect {
    forge: Service,
    /// Where the repository's template may be, in any letter case. The first that exists is used.
    pub templates: &'static [&'static str],
    /// A template may start with settings between two lines of dashes, which are no part of its text.
    has_front_matter: bool,
    /// A title that starts with one of these, in any letter case, makes the pull request a draft.
    draft_prefixes: &'static [&'static str],
    /// This comes before the number of a pull request.
    pull_sign: char,
}

const GITHUB: Dialect = Dialect {
    forge: Service::GITHUB,
    templates: &[
        ".github/pull_request_template.md",
        "pull_request_template.md",
        "docs/pull_request_template.md",
    ],
    has_front_matter: false,
    draft_prefixes: &[],
    pull_sign: '#',
};

const GITEA: Dialect = Dialect {
    forge: Service::GITEA,
    // This is Forgejo's order. Gitea's is the same, without `.forgejo` and `docs`.
    templates: &[
        "pull_request_template.md",
        ".forgejo/pull_request_template.md",
        ".gitea/pull_request_template.md",
        ".github/pull_request_template.md",
        "docs/pull_request_template.md",
    ],
    has_front_matter: true,
    draft_prefixes: &["WIP:", "[WIP]"],
    // `#1` would lead to the other tracker in a repository that keeps its issues elsewhere.
    pull_sign: '!',
};

impl Dialect {
    pub fn of(forge: Service) -> &'static Self {
        match forge {
            Service::GITEA => &GITEA,
            _ => &GITHUB,
        }
    }

    pub fn template_text<'a>(&self, file: &'a str) -> &'a str {
        let front_matter = regex!(r"(?s)\A-{3,}[ \t\r]*\n[\w-]+:.*?\n-{3,}[ \t\r]*(?:\n|\z)");
        match front_matter.find(file) {
            Some(found) if self.has_front_matter => &file[found.end()..],
            Some(_) | None => file,
        }
    }

    pub fn without_draft_prefix<'a>(&self, mut title: &'a str) -> &'a str {
        let strip = |title: &'a str, prefix: &str| {
            let (start, rest) = title.split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then_some(rest)
        };
        let prefixes = self.draft_prefixes;
        while let Some(rest) = prefixes.iter().find_map(|prefix| strip(title, prefix)) {
            title = rest.trim_start();
        }
        title
    }

    pub fn sign(&self, is_pull: bool) -> char {
        if is_pull { self.pull_sign } else { '#' }
    }

    /// Names an issue or a pull request of `repo`. One on another forge is written as code, or this forge would link it
    /// to its own repository of that name.
    pub fn reference(&self, repo: &RepoName, number: u64, is_pull: bool) -> String {
        if repo.forge() == self.forge {
            format!("{repo}{}{number}", self.sign(is_pull))
        } else {
            format!("`{repo}#{number}` on {}", repo.forge().name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gitea_takes_a_title_for_a_draft() {
        let title = "wip: [WIP] Add a page";
        assert_eq!(GITEA.without_draft_prefix(title), "Add a page");
        assert_eq!(GITHUB.without_draft_prefix(title), title);
        for title in ["Wipe the cache", "Explain WIP: titles", "日本語"] {
            assert_eq!(GITEA.without_draft_prefix(title), title);
        }
    }

    #[test]
    fn a_templates_settings_are_left_out_and_its_rules_are_not() {
        let file = "---\r\nname: Change\r\nabout: Any\r\n---\r\nWhy?\n---\n";
        assert_eq!(GITEA.template_text(file), "Why?\n---\n");
        assert_eq!(GITHUB.template_text(file), file);
        let ruled = "---\n## Why?\n---\n";
        assert_eq!(GITEA.template_text(ruled), ruled);
    }

    #[test]
    fn a_reference_to_another_forge_is_no_link() {
        let on_github: RepoName = serde_json::from_str("\"acme/docs\"").unwrap();
        let on_gitea = on_github.clone().on(Service::GITEA);
        assert_eq!(GITHUB.reference(&on_github, 7, true), "acme/docs#7");
        assert_eq!(GITEA.reference(&on_gitea, 7, true), "acme/docs!7");
        assert_eq!(GITEA.reference(&on_gitea, 7, false), "acme/docs#7");
        assert_eq!(
            GITEA.reference(&on_github, 7, true),
            "`acme/docs#7` on GitHub"
        );
    }
}
