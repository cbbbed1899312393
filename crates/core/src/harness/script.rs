//! What approvals and hooks see of a command that is given as a script for the shell.

use regex::regex;
use serde_json::{Value, json};

/// A command is compared from each of its words, up to this many. The whole command is compared too.
const MAX_WORDS: usize = 64;

/// Rewrites a `run_cmd` call's `command` as a list, if it is one string.
pub fn command_as_list(arguments: &mut Value) {
    if let Some(command) = arguments.get_mut("command")
        && command.is_string()
    {
        *command = json!(["sh", "-c", command.take()]);
    }
}

/// Whether `is_match` holds for `script`, or for any command in it.
///
/// This is no parser, and errs towards a match. Any word may start a command, as after `sudo`, `then` or `A=1`.
pub(super) fn has_command(script: &str, is_match: impl Fn(&str) -> bool) -> bool {
    let unquoted = script.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    let redirection = regex!(r"(?:\b\d)?[<>]+&?[ \t]*[^\s;&|()`]*");
    let without_redirections = redirection.replace_all(&unquoted, " ");
    let separators = [';', '&', '|', '(', ')', '`', '\n', '#'];
    let is_in_command = |command: &str| {
        let words = Vec::from_iter(command.split_whitespace());
        let is_match_from = |start: usize| {
            let line = words[start..words.len().min(start + MAX_WORDS)].join(" ");
            let program_start = words[start].rfind('/').map_or(0, |slash| slash + 1);
            is_match(&line) || is_match(&line[program_start..])
        };
        is_match(&words.join(" ")) || (0..words.len()).any(is_match_from)
    };
    is_match(script) || without_redirections.split(separators).any(is_in_command)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::conversation::ToolCall;
    use crate::harness::Approvals;

    fn is_gated(command: Value) -> bool {
        let approvals: Approvals =
            serde_json::from_value(json!({ "commands": ["^git push$"] })).unwrap();
        approvals.gate(&ToolCall {
            id: None,
            name: "run_cmd".into(),
            arguments: json!({ "command": command }).to_string(),
        })
    }

    #[test]
    fn an_anchored_pattern_finds_its_command_anywhere_in_a_script() {
        for script in [
            "git push",
            "cd x && git push",
            "true;git\t push|cat",
            "if true; then A=1 /usr/bin/git 'push' 2>&1; fi",
            "echo $(git \\\n push) # Done.",
            "sh -c \"git push > log\"",
        ] {
            assert!(is_gated(json!(script)), "{script}");
            assert!(is_gated(json!(["bash", "-lc", script])), "{script}");
        }
        assert!(is_gated(json!(["git", "push"])));
        assert!(!is_gated(json!("git status && echo push")));
        assert!(!is_gated(json!(["echo", "git", "push"])));
    }
}
