//! Tells from git's report why a push was refused.
//!
//! A forge's reason can quote the name of a file, which can be anything. So a reason is known by how it starts, and
//! never by words that are merely in it.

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

#[cfg(test)]
mod tests {
    use super::*;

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
