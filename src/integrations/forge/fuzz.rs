//! Fuzzes the search for a command in a comment.

use ratchetd_fuzzing::fuzz;

use super::command::find_task;

#[test]
fn forge_commands() {
    let seeds = [
        "/ratchet *Stop*",
        "> it fails\n```\n/ratchet no\n```\n<!-- a -->\n /Ratchet: why?",
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        assert!(find_task(&text, "/ratchet").is_none_or(|task| task.len() < text.len()));
    });
}
