//! What an edit does to a text.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Mismatch, Replacement, nearest, replace};
use crate::redact::Redactor;

const SECRET: &str = "hunter2-hunter2";

fn edit(text: &str, old: &str, new: &str, is_for_all: bool) -> Result<String, Mismatch> {
    let hidden = Redactor::new([SECRET.into()], Vec::new()).masked_ranges(text);
    let replacement = Replacement {
        old,
        new,
        is_for_all,
    };
    replace(text, &hidden, &replacement, 1_000).map(|edited| edited.text)
}

#[test]
fn the_new_text_is_indented_as_the_file_is() {
    for (text, old, new, expected) in [
        (
            "a\n    if b:\n        c\nd\n",
            "if b:\n    c\n",
            "if b:\n    if e:\n        c\n",
            "a\n    if b:\n        if e:\n            c\nd\n",
        ),
        (
            "a {\n\tb\n}\n",
            "a {\n  b\n}",
            "a {\n  b {\n    c\n  }\n}",
            "a {\n\tb {\n\t\tc\n\t}\n}\n",
        ),
        ("\tb\n", "    b", "    b\n        c", "\tb\n\t\tc\n"),
        (
            "  a \n    b\n",
            "a\n    b",
            "c\n    d\n  e",
            "  c\n    d\n  e\n",
        ),
        (
            "a\r\n\r\nb  = 1\r\nc\r\n",
            "\na\nb = 1\n",
            "\na\nb = 2\n",
            "a\r\nb = 2\r\nc\r\n",
        ),
        ("a\n  b \nc\n", "b\n", "", "a\nc\n"),
        ("a:\n    b\n", "  b", "  c\n  d", "a:\n    c\n    d\n"),
    ] {
        assert_eq!(edit(text, old, new, false).as_deref(), Ok(expected));
    }
}

#[test]
fn a_doubtful_edit_is_not_made() {
    for (text, old, new, expected) in [
        ("aaa", "aa", "b", Mismatch::Ambiguous),
        ("  a  b\n    a   b\n", "a b", "c", Mismatch::Ambiguous),
        ("ab\n", "a b", "c", Mismatch::Missing),
        ("a\n", "  \n", "c", Mismatch::Missing),
        (
            "if a:\n    b\nc\n",
            "if a:\n  b\n  c",
            "d",
            Mismatch::Indentation,
        ),
        ("a\n", "    a", "b", Mismatch::Indentation),
    ] {
        assert_eq!(edit(text, old, new, false), Err(expected), "{text:?}");
    }
    assert_eq!(
        edit("aaaa", "a", &"b".repeat(251), true),
        Err(Mismatch::TooLarge)
    );
}

#[test]
fn a_right_guess_at_a_secret_has_the_result_of_a_wrong_one() {
    for guess in ["hunter2-h", "hunter3-h"] {
        let text = format!("key  = {SECRET}\n{guess}\n");
        for is_for_all in [false, true] {
            assert_eq!(
                edit(&text, guess, "x", is_for_all),
                Ok(format!("key  = {SECRET}\nx\n"))
            );
        }
    }
    let text = format!("key  = {SECRET}\n");
    for old in [&format!("key = {SECRET}"), "key = [redacted]", "key ="] {
        assert_eq!(edit(&text, old, "x", false), Err(Mismatch::Missing));
    }
}

#[test]
fn the_nearest_match_shows_the_first_difference() {
    let text: String = (0..99).map(|number| format!("line {number}\n")).collect();
    let old: String = (10..60).map(|number| format!("line {number}\n")).collect();
    assert_eq!(nearest(&text, &old.replace("40", "forty")), Some(37..53));
    assert_eq!(
        nearest("a\nlet total = 1;\n", "let totals = 1;"),
        Some(1..2)
    );
    assert_eq!(nearest(&text, "nothing like it"), None);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn an_edit_changes_no_word_but_those_of_old(text in "[aé \t\r\n]{0,24}", old in "[aé \t\r\n]{1,6}", new in "[x \t\n]{0,6}") {
        let count = |text: &str, letters: &str| text.chars().filter(|c| letters.contains(*c)).count();
        nearest(&text, &old);
        if let Ok(edited) = edit(&text, &old, &new, false) {
            prop_assert_eq!(count(&edited, "aé") + count(&old, "aé"), count(&text, "aé"));
            prop_assert_eq!(count(&edited, "x"), count(&new, "x"));
        }
    }
}
