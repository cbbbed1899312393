//! The three-way merge of texts, for rebasing an attempt and for applying a promotion.

use similar::{MergeResolution, TextMerge};

/// Combines the changes that `ours` and `theirs` each made to `base`.
///
/// Returns `None` for a conflict, which is when they change the same or adjacent lines in different ways, or when
/// the result is ambiguous. Lines are copied byte for byte, so line endings and a missing final newline are kept.
pub fn three_way(base: &str, ours: &str, theirs: &str) -> Option<String> {
    let mut texts = [base, ours, theirs].map(lines);
    let forward = merge_lines(&texts)?;
    // Among repeated lines, a diff has to guess which one was added or removed, and a wrong guess can drop, double or
    // move a line. Read from the end, it tends to guess the other way, so a different result shows the doubt.
    for text in &mut texts {
        text.reverse();
    }
    match merge_lines(&texts) {
        Some(backward) if !backward.iter().rev().eq(&forward) => None,
        // A conflict from the end proves nothing: a blank line between two changes may just have changed sides.
        _ => Some(forward.concat()),
    }
}

fn merge_lines<'a>([base, ours, theirs]: &[Vec<&'a str>; 3]) -> Option<Vec<&'a str>> {
    let merge = TextMerge::from_lines(encode(base), encode(ours), encode(theirs));
    let mut merged = Vec::new();
    for region in merge.regions() {
        let lines = match region.resolution() {
            MergeResolution::Unchanged => base.get(region.base_range())?,
            MergeResolution::Ours | MergeResolution::Both => ours.get(region.ours_range())?,
            MergeResolution::Theirs => theirs.get(region.theirs_range())?,
            _ => return None,
        };
        merged.extend(lines);
    }
    Some(merged)
}

/// Splits `text` as git does: only `\n` ends a line.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Writes each line in hexadecimal, because `TextMerge` would also end a line at a lone `\r`.
fn encode(lines: &[&str]) -> String {
    lines.iter().map(|line| hex::encode(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn different_changes_to_the_same_or_adjacent_lines_conflict() {
        assert_eq!(three_way("a\n", "b\n", "c\n"), None);
        assert_eq!(three_way("a\nb\n", "A\nb\n", "a\nB\n"), None);
        assert_eq!(three_way("a\n", "b\n", "b\n").as_deref(), Some("b\n"));
    }

    #[test]
    fn a_lone_carriage_return_does_not_end_a_line() {
        assert_eq!(three_way("a\rb\rc\n", "A\rb\rc\n", "a\rb\rC\n"), None);
    }

    /// The `a` that `ours` added may stand before or after the `b` that `theirs` added.
    #[test]
    fn an_ambiguous_change_among_repeated_lines_conflicts() {
        assert_eq!(three_way("a\na\n", "a\na\na\n", "a\nb\na\n"), None);
    }

    #[test]
    fn a_paragraph_can_be_added_or_removed_beside_one_that_was_edited() {
        let added = three_way("a\n\nb\n", "a\n\nn\n\nb\n", "A\n\nb\n");
        assert_eq!(added.as_deref(), Some("A\n\nn\n\nb\n"));
        let removed = three_way("T\n\n1\n\n2\n", "T\n\n2\n", "U\n\n1\n\n2\n");
        assert_eq!(removed.as_deref(), Some("U\n\n2\n"));
    }

    /// A few lines that often repeat, which makes their diff ambiguous.
    fn block() -> impl Strategy<Value = String> {
        "((a|b|a\rb|)(\n|\r\n)){0,5}"
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn changes_that_are_far_apart_are_both_kept_exactly(
            [top, new_top, bottom, new_bottom] in [block(), block(), block(), block()],
            last_line in "(end\r?)?",
        ) {
            let middle: String = (0..12).map(|number| format!("{number}\n")).collect();
            let text = |top: &str, bottom: &str| format!("{top}{middle}{bottom}{last_line}");
            let base = text(&top, &bottom);
            let ours = text(&new_top, &bottom);
            let theirs = text(&top, &new_bottom);
            let expected = Some(text(&new_top, &new_bottom));
            prop_assert_eq!(&three_way(&base, &ours, &theirs), &expected);
            prop_assert_eq!(&three_way(&base, &theirs, &ours), &expected);
        }
    }
}
