//! Finds the cheapest version that is not clearly worse than the best.

use std::cmp::Reverse;

use super::summary::{dollars, total_cost, total_tokens};
use super::{CaseResult, Report, VersionResults};
use crate::text::{count, join};
use crate::trial::{Comparison, Score};

/// With fewer cases, even a loss on every one of them could be chance.
const FEWEST_TO_TELL: usize = 5;
/// With fewer cases, a version can solve a sixth fewer of them and never be clearly worse.
const FEWEST_TO_TRUST: usize = 30;

/// One version's results on the cases that every version has a score for, in the same order as the others'.
struct Contender<'a> {
    label: &'a str,
    results: Vec<&'a CaseResult>,
}

impl Report {
    /// Says which version to use, and how sure that is. Returns `None` if there is only one version.
    pub fn recommendation(&self) -> Option<String> {
        if self.versions.len() < 2 {
            return None;
        }
        let contenders = on_shared_cases(&self.versions);
        let best = contenders.iter().min_by_key(|one| Reverse(one.solved()))?;
        let shared = best.results.len();
        let cases = count(shared, "case");
        if shared < FEWEST_TO_TELL {
            return Some(format!(
                "There are too few cases to tell the versions apart: all of them finished {cases}, and it takes at least {FEWEST_TO_TELL}."
            ));
        }
        if best.solved() == 0 {
            return Some("No version solved any case, so none can be recommended.".to_owned());
        }

        let (worse, good): (Vec<_>, Vec<_>) = contenders
            .iter()
            .partition(|one| one.is_clearly_worse_than(best));
        let mut sentences = vec![choose(&good, best)];
        if !worse.is_empty() {
            let labels = join(worse.iter().map(|one| one.label), ", ");
            sentences.push(format!("Clearly worse than {}: {labels}.", best.label));
        }
        if shared < FEWEST_TO_TRUST && good.len() > 1 {
            sentences.push(format!(
                "{cases} are too few to show any but a large difference; a higher --last gives more."
            ));
        }
        Some(sentences.join(" "))
    }
}

fn on_shared_cases(versions: &[VersionResults]) -> Vec<Contender<'_>> {
    let is_shared = |result: &&CaseResult| {
        let has_case =
            |version: &VersionResults| version.scored().any(|other| other.case == result.case);
        versions.iter().all(has_case)
    };
    let mut contenders = Vec::new();
    for version in versions {
        let mut results: Vec<_> = version.scored().filter(is_shared).collect();
        results.sort_by_key(|result| &result.case);
        let label = &version.label;
        contenders.push(Contender { label, results });
    }
    contenders
}

/// `good` holds the versions that are not clearly worse than `best`, which is among them.
fn choose(good: &[&Contender<'_>], best: &Contender<'_>) -> String {
    if good.len() == 1 {
        return format!(
            "{} is the only version that is not clearly worse than another.",
            best.label
        );
    }
    if let Some((cheapest, cost)) = lowest(good, total_cost) {
        return format!(
            "{} is the cheapest that is not clearly worse: {} for {}.",
            cheapest.label,
            cheapest.record_beside(best),
            dollars(cost)
        );
    }
    if let Some((cheapest, tokens)) = lowest(good, total_tokens) {
        return format!(
            "Some prices are unknown, so the cheapest cannot be named; set `price` under [models]. Of those that are not \
             clearly worse, {} used the fewest tokens: {} with {tokens:.0}.",
            cheapest.label,
            cheapest.record_beside(best),
        );
    }
    format!(
        "These are not clearly worse: {}. The cheapest cannot be named, because not all of them report a cost or tokens.",
        join(good.iter().map(|one| one.label), ", ")
    )
}

/// Returns the contender with the lowest total, unless any total is unknown. A tie goes to the one that solved more.
fn lowest<'a, 'r>(
    contenders: &[&'a Contender<'r>],
    total: fn(&[&CaseResult]) -> Option<f64>,
) -> Option<(&'a Contender<'r>, f64)> {
    let mut totals = Vec::new();
    for contender in contenders {
        totals.push((*contender, total(&contender.results)?));
    }
    totals.sort_by_key(|(contender, _)| Reverse(contender.solved()));
    totals.into_iter().min_by(|(_, a), (_, b)| a.total_cmp(b))
}

impl Contender<'_> {
    fn solved(&self) -> usize {
        self.results.iter().filter(|result| result.solved).count()
    }

    /// This is the test by which `eval` compares two versions, applied to whether each case was solved.
    fn is_clearly_worse_than(&self, other: &Self) -> bool {
        let comparison = Comparison::of(&other.scores(), &self.scores());
        comparison.passes.is_clearly_worse()
    }

    fn scores(&self) -> Vec<Option<Score>> {
        let score = |result: &&CaseResult| Score {
            passed: result.solved,
            attempts: 1,
            ..Score::default()
        };
        self.results.iter().map(score).map(Some).collect()
    }

    fn record_beside(&self, best: &Self) -> String {
        let record = format!("it solved {} of {}", self.solved(), self.results.len());
        if self.solved() < best.solved() {
            format!("{record}, against {} by {},", best.solved(), best.label)
        } else {
            record
        }
    }
}
