//! Tells from git's report why a push was refused.
//!
//! A forge's reason can quote the name of a file, which can be anything. So a reason is known by how it starts, and
//! never by words that are merely in it.

use ratchetd_core::event::Service;
use ratchetd_core::text::{excerpt, join};
use regex::regex;

/// With this much of the forge's words, a reply still has room for the cure.
const MAX_QUOTED_BYTES: usize = 240;
/// These are whole reasons, with which git or GitHub reports a failure of its own.
const TRANSIENT_REASONS: [&str; 2] = ["failure", "failed"];
/// A lock that could not be taken is among these. If the branch did move, the next try is told so plainly.
const TRANSIENT_STARTS: [&str; 10] = [
    "unable to determine if workflow can be created or updated",
    "internal server error",
    "service unavailable",
    "fatal error in commit_refs",
    "unpacker error",
    "unable to migrate objects",
    "missing necessary objects",
    "cannot lock ref",
    "failed to lock",
    "failed to update ref",
];

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The branch has commits that ours does not.
    Behind,
    /// The same push may be taken later.
    Transient,
    Permanent,
}

/// Finds the refusal in the output of `git push --porcelain`, and returns it with git's summary of it.
pub fn find(output: &str) -> Option<(Refusal, &str)> {
    // The line has a flag, the two references and the summary, with tabs between them.
    let line = output.lines().find_map(|line| line.strip_prefix("!\t"))?;
    let (_, summary) = line.split_once('\t')?;
    let refusal = match summary.strip_prefix("[remote rejected]") {
        Some(reason) => classify(reason),
        None if summary.starts_with("[rejected]") => Refusal::Behind,
        // The server did not report, so the push may even have been taken.
        None => Refusal::Transient,
    };
    Some((refusal, summary))
}

fn classify(reason: &str) -> Refusal {
    let reason = reason.trim_matches([' ', '(', ')']).to_lowercase();
    // Only the names of references follow these words, and those hold no space.
    let is_lock = reason.starts_with("cannot lock ref");
    if is_lock && reason.contains(" exists; cannot create ") {
        // A branch such as `ratchetd` is in the way of every `ratchetd/…`.
        return Refusal::Permanent;
    }
    let has_moved = (is_lock && reason.contains(" but expected "))
        || reason == "incorrect old value provided"
        || reason == "reference already exists";
    if has_moved {
        return Refusal::Behind;
    }
    let is_transient = TRANSIENT_REASONS.contains(&reason.as_str())
        || TRANSIENT_STARTS
            .iter()
            .any(|start| reason.starts_with(start));
    if is_transient {
        Refusal::Transient
    } else {
        Refusal::Permanent
    }
}

/// Says why a push was refused for good, in the forge's own words, and adds the cure for a rule that is known.
///
/// `summary` often says only that a hook declined. The rule is named in `errors`, which is git's standard error.
pub fn explain(summary: &str, errors: &str, forge: Service, is_signed: bool) -> String {
    let lines = server_lines(errors);
    let quote = |words: &str| excerpt(words.trim_end_matches('.'), MAX_QUOTED_BYTES);
    let known = lines
        .iter()
        .filter_map(|line| Some((Rule::named_by(line)?, line)))
        .min();
    match known {
        Some((rule, line)) => format!(
            "{} ({} says \"{}\"). An operator can {}",
            rule.cause(is_signed),
            forge.name,
            quote(line),
            rule.cure(forge, is_signed)
        ),
        None if lines.is_empty() => summary.to_owned(),
        None => format!("{summary}: {}", quote(&join(lines, " "))),
    }
}

/// Returns the lines that the server sent, without their labels, and without its reports of progress.
fn server_lines(errors: &str) -> Vec<&str> {
    let label = regex!(r"^(?:(?:error|Gitea|Forgejo):\s*|- )*");
    let progress = regex!(r"^[A-Z][a-z ]+: +\d+% \(");
    let lines = errors.split(['\r', '\n']).filter_map(|line| {
        let line = line.strip_prefix("remote:")?.trim();
        Some(&line[label.find(line)?.end()..])
    });
    lines
        .filter(|line| !line.is_empty() && !progress.is_match(line))
        .collect()
}

/// A rule of a branch. If a push breaks several, the first of them here is explained.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rule {
    /// It comes first, because a signature would not help with it.
    RestrictedPushes,
    Signatures,
    ProtectedFiles,
}

impl Rule {
    /// In each pattern, GitHub's words come before those of Gitea and Forgejo.
    fn named_by(line: &str) -> Option<Self> {
        let restricted = regex!(
            r"(?ix) ^(?: changes\ must\ be\ made\ through\ (?:a\ pull\ request|the\ merge\ queue)
                       | cannot\ (?:update\ this\ protected\ ref|create\ ref\ due\ to|change\ this\ locked\ branch)
                       | you're\ not\ authorized\ to\ push
                       | not\ allowed\ to\ push\ to\ protected\ branch )"
        );
        let signatures = regex!(
            r"(?i)^(?:commits must have (?:verified|valid) signatures|branch \S+ is protected from unverified commit)"
        );
        let files =
            regex!(r"(?i)^(?:file path is restricted|branch \S+ is protected from changing file)");
        let rules = [
            (restricted, Self::RestrictedPushes),
            (signatures, Self::Signatures),
            (files, Self::ProtectedFiles),
        ];
        let found = rules.iter().find(|(words, _)| words.is_match(line));
        found.map(|(_, rule)| *rule)
    }

    fn cause(self, is_signed: bool) -> &'static str {
        match self {
            Self::RestrictedPushes => "the branch is protected",
            Self::Signatures if is_signed => {
                "the commit is signed, but its signature was not accepted"
            }
            Self::Signatures => "the branch takes only signed commits",
            Self::ProtectedFiles => "the change touches a file that the branch protects",
        }
    }

    /// Completes "An operator can …".
    fn cure(self, forge: Service, is_signed: bool) -> String {
        match self {
            Self::RestrictedPushes => {
                "let ratchetd's account push to it, or leave it out of the rule".to_owned()
            }
            Self::Signatures if is_signed => {
                let how = match forge {
                    Service::GITEA => "and verify it there, under Settings, SSH / GPG Keys",
                    _ => "as a signing key",
                };
                format!(
                    "add the public key to the account that commits, {how}. If `publish.author` is set, \
                     it must have that account's address"
                )
            }
            Self::Signatures => format!("set `signing_key` under `[{}]`", forge.id),
            Self::ProtectedFiles => {
                "change the rule, or list the file in `publish.protected` so that the agent leaves it alone".to_owned()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_is_explained_in_either_forges_words() {
        let explained = |lines: &[&str], forge, is_signed| {
            let errors = join(lines.iter().map(|line| format!("remote: {line}    \n")), "");
            let errors = errors + "error: failed to push some refs to 'a'\n";
            explain("[declined]", &errors, forge, is_signed)
        };
        let unverified = "error: branch a is protected from unverified commit 1f";
        assert_eq!(
            explained(&["error:", unverified, "error:"], Service::GITEA, false),
            "the branch takes only signed commits (Gitea says \"branch a is protected from unverified commit 1f\"). \
             An operator can set `signing_key` under `[gitea]`"
        );
        assert!(explained(&[unverified], Service::GITEA, true).contains("verify it there"));
        for (lines, start) in [
            (
                &["Forgejo: Not allowed to push to protected branch a"][..],
                "the branch is protected (",
            ),
            (
                &[
                    "- Commits must have verified signatures.",
                    "- Changes must be made through a pull request.",
                ],
                "the branch is protected (",
            ),
            (
                &[
                    "error: branch a is protected from changing file Commits must have verified signatures",
                ],
                "the change touches a file",
            ),
        ] {
            let reason = explained(lines, Service::GITHUB, false);
            assert!(reason.starts_with(start), "{reason}");
        }
        let own_hook = ["Resolving deltas: 100% (2/2), done.", "Name a ticket."];
        assert_eq!(
            explained(&own_hook, Service::GITEA, false),
            "[declined]: Name a ticket"
        );
        assert_eq!(explained(&[], Service::GITEA, false), "[declined]");
    }

    #[test]
    fn a_reason_is_known_by_its_start() {
        let refusal = |summary: &str| {
            let output = format!("To a.git\n!\tabc:refs/heads/failure\t{summary}\nDone\n");
            find(&output).unwrap().0
        };
        assert_eq!(refusal("[rejected] (fetch first)"), Refusal::Behind);
        assert_eq!(
            refusal("[remote failure] (remote failed to report status)"),
            Refusal::Transient
        );
        for (reason, expected) in [
            (
                "cannot lock ref 'refs/heads/a': is at 1 but expected 2",
                Refusal::Behind,
            ),
            (
                "cannot lock ref 'refs/heads/a/b': 'refs/heads/a' exists; cannot create 'refs/heads/a/b'",
                Refusal::Permanent,
            ),
            ("failure", Refusal::Transient),
            ("Internal Server Error", Refusal::Transient),
            ("failed a rule", Refusal::Permanent),
            ("push blocked by a rule", Refusal::Permanent),
            (
                "refusing to update `cannot lock ref but expected .yml`",
                Refusal::Permanent,
            ),
            ("refusing to update `a\t[rejected].yml`", Refusal::Permanent),
        ] {
            assert_eq!(
                refusal(&format!("[remote rejected] ({reason})")),
                expected,
                "{reason}"
            );
        }
    }
}
