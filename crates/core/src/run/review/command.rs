//! Reads a finding's command, without running it.

use crate::project::name_of;
use crate::text::shell_line;
use regex::regex;

/// These programs and shell words run none of the repository's code.
const TEXT_ONLY: &str = ": [ [[ cat cd cmp cut diff echo egrep exit false fgrep git grep head ls md5sum printf \
                         return rg sed set sha1sum sha256sum sort stat tail test tr true uniq wc";
/// These words come before a program's name, or stand alone.
const PREFIXES: &str = "! { } command do done elif else env exec fi if then time";

/// Whether `command` can only look at text. It may then fail on one commit and pass on another, and show no fault.
///
/// This catches the plain cases. The judge is asked about any other.
pub(super) fn only_reads_text(command: &[String]) -> bool {
    let Some(script) = script_of(command) else {
        return program_of(command.iter().map(String::as_str)).is_none_or(is_text_only);
    };
    // Quoted text is a pattern or a message, unless a command is substituted into it.
    let quoted = regex!(r#"'[^']*'|"(?:\\.|[^"\\])*""#);
    let unquoted = quoted.replace_all(script, |found: &regex::Captures<'_>| {
        let text = &found[0];
        let runs_command = text.starts_with('"') && (text.contains("$(") || text.contains('`'));
        if runs_command { text } else { "_" }.to_owned()
    });
    let plain = regex!(r"\d?>&\d").replace_all(&unquoted, "");
    let parts = regex!(r"[;&|\n(`]").split(&plain);
    let mut programs = parts.filter_map(|part| program_of(part.split_whitespace()));
    programs.all(is_text_only)
}

/// Writes `command` as a person would type it.
pub(super) fn as_typed(command: &[String]) -> String {
    if let Some(script) = script_of(command) {
        return script.to_owned();
    }
    shell_line(command)
}

fn script_of(command: &[String]) -> Option<&str> {
    match command {
        [shell, flag, script] if matches!(name_of(shell), "sh" | "bash") && flag == "-c" => {
            Some(script)
        }
        _ => None,
    }
}

fn program_of<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let is_prefix = |word: &str| PREFIXES.split(' ').any(|prefix| prefix == word);
    words.find(|word| !is_prefix(word) && !regex!(r"^\w+=").is_match(word))
}

fn is_text_only(program: &str) -> bool {
    let name = regex!("^(?:/usr)?/bin/").replace(program, "");
    TEXT_ONLY.split_whitespace().any(|known| known == name)
}
