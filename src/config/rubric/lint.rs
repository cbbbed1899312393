//! Warns of criteria that a judge will find hard to answer with yes or no.

use std::sync::LazyLock;

use ratchetd_core::harness::{Check, Criterion};
use regex::Regex;

use super::Rubric;

const MAX_ADVISED_CRITERIA: usize = 12;

static VAGUE_WORD: LazyLock<Regex> = LazyLock::new(|| {
    let words = "good|nice|great|high[- ]quality|appropriate(ly)?|reasonable|adequate|proper(ly)?|well[- ]written|tr(y|ies) to|if possible|as needed|etc";
    Regex::new(&format!(r"(?i-u)\b({words})\b")).expect("the pattern is valid")
});

/// Matches two question marks, or a second clause with a subject and a verb of its own.
static TWO_QUESTIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)\?.*\?|\band (also|is it|does it|are they|do they|it (is|has|does)|they (are|have)|the [a-z]+ (is|are|has|have|pass|passes))\b")
        .expect("the pattern is valid")
});

impl Rubric {
    /// Returns a warning for each weakness. None of them stops the rubric from loading.
    pub fn weaknesses(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for Criterion { id, check, .. } in &self.criteria {
            let Some(statement) = check.statement() else {
                continue;
            };
            if let Some(word) = VAGUE_WORD.find(statement) {
                let word = word.as_str();
                warnings.push(format!(
                    "`{id}` says {word:?}, which is vague; say what can be seen"
                ));
            }
            if TWO_QUESTIONS.is_match(statement) {
                warnings.push(format!("`{id}` asks two things; make each a criterion"));
            }
        }
        let is_written_by_operator =
            |criterion: &&Criterion| !matches!(criterion.check, Check::Review(_));
        if self.criteria.iter().filter(is_written_by_operator).count() > MAX_ADVISED_CRITERIA {
            warnings.push(format!(
                "it has over {MAX_ADVISED_CRITERIA} criteria, and judges grow careless; keep those that matter"
            ));
        }
        warnings
    }
}
