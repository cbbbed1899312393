//! Looks for a change to what runs the tests that has it check less.

use regex::regex;

use super::split::Piece;

fn commands(text: &Option<String>) -> impl Iterator<Item = &str> {
    let lines = text.iter().flat_map(|it| it.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// Whether one of its old commands is gone. One that has only gained words at its end is not.
pub fn loses_lines(piece: &Piece) -> bool {
    let is_kept = |old: &str| {
        let mut rests = commands(&piece.after).filter_map(|new| new.strip_prefix(old));
        rests.any(|rest| {
            rest.is_empty()
                || rest.starts_with(" &&")
                || (old.contains(':') && rest.starts_with(' '))
        })
    };
    !commands(&piece.before).all(is_kept)
}

pub fn exits_early(piece: &Piece) -> bool {
    let exits = |text: &Option<String>| {
        let lines: Vec<&str> = commands(text).collect();
        let all_but_last = lines.iter().rev().skip(1);
        all_but_last
            .filter(|it| regex!(r"\bexit(?: 0|\(0?\)|$)").is_match(it))
            .count()
    };
    piece.before.is_some() && exits(&piece.after) > exits(&piece.before)
}

/// Whether a command that could fail the check has been given a way not to.
pub fn ignores_failures(piece: &Piece) -> bool {
    let excuse = regex!(r"^-\s*|\s*(?:\|\||;)\s*(?:true|:|exit 0|echo\b.*)$|\s+--passWithNoTests");
    let was_there = |line: &str| commands(&piece.before).any(|old| old == line);
    let mut new = commands(&piece.after).filter(|line| !was_there(line));
    new.any(|line| line.starts_with(".IGNORE") || was_there(&excuse.replace_all(line, "")))
}
