//! The verdict on each registered hypothesis. `rules` has the list of what can withhold one.

mod case;
mod cost;
mod reason;
mod rules;

use rtin_core::manifest::{Contrast, Hypothesis};
use rtin_ledger::note::{Note, runs_before, try_number};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::case::Case;
pub use self::case::verdict_by_interval;
pub use self::reason::{CostClause, MatchCost, Reason, Verdict};
use crate::contrasts::Pairing;
use crate::curves::MatchedCost;
use crate::statistics::Design;
use crate::table::Table;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judgement {
    #[serde(flatten)]
    pub hypothesis: Hypothesis,
    #[serde(flatten)]
    pub contrast: Contrast,
    pub verdict: Verdict,
    pub reason: String,
    /// [`Reason::code`].
    #[serde(default)]
    pub reason_code: String,
    /// The condition's mean use over the baseline's: of memory under that view, and otherwise in the study's unit.
    #[serde(default)]
    pub cost_ratio: Option<f64>,
    /// One more than the earlier runs with these tasks, baseline and metric. `None` where the ledger has no history.
    #[serde(default, rename = "try")]
    pub try_number: Option<u32>,
    /// Of the interval on which it was judged.
    #[serde(default)]
    pub confidence: f64,
    /// The difference that was judged.
    #[serde(default)]
    pub estimate: Option<f64>,
    /// Where a side was taken from its curve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub matched: Option<MatchedCost>,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
}

/// Holm's step-down procedure, on intervals: those still open share the error rate, and each verdict frees its share.
pub(crate) fn judge_all(table: &Table, design: &Design, pairings: &[Pairing<'_>]) -> Vec<Judgement> {
    let mut tests = table.state().manifest().hypotheses.len();
    let mut judgements: Vec<_> = (0..tests).map(|position| judge(table, design, pairings, position, tests)).collect();
    loop {
        let open: Vec<_> = (0..judgements.len()).filter(|n| judgements[*n].verdict == Verdict::Undecided).collect();
        if open.len() == tests || open.is_empty() {
            return judgements;
        }
        tests = open.len();
        for position in open {
            judgements[position] = judge(table, design, pairings, position, tests);
        }
    }
}

/// Earlier runs count, and so do a run that this one reuses and each other scorer that it was given afterwards.
fn tries_of(table: &Table, position: usize) -> Option<u32> {
    let by_history = runs_before(&table.run.notes).map(|earlier| try_number(earlier, position));
    let by_reuse = table.state().manifest().reused.as_ref().and_then(|reused| reused.tries.get(position).copied());
    let mut scorers = vec![&table.state().manifest().scorer];
    for note in &table.run.notes {
        if let Note::Rescored { scorer: Some(scorer), .. } = note
            && !scorers.contains(&&scorer.table)
        {
            scorers.push(&scorer.table);
        }
    }
    match scorers.len() as u32 - 1 {
        0 => by_history.max(by_reuse),
        others => Some(by_history.max(by_reuse).unwrap_or(1) + others),
    }
}

/// Judges one hypothesis, while it shares the error rate with others to make `tests` in all.
fn judge(table: &Table, design: &Design, pairings: &[Pairing<'_>], position: usize, tests: usize) -> Judgement {
    let manifest = table.state().manifest();
    let claim = manifest.completed(&manifest.hypotheses[position]);
    let try_number = tries_of(table, position);
    let tries = u64::from(try_number.unwrap_or(1));
    // The shares 1 / (t (t − 1)) add up to 1, so all later tries together have the error rate of the first.
    let is_corrected = tries > 1 && !manifest.corpus.is_for_tuning() && !claim.is_regression_check();
    let divisor = if is_corrected { tries * (tries - 1) } else { 1 };
    let design = design.shared_by(tests as u64 * divisor);

    let case = Case::new(table, &design, pairings, &claim);
    let (verdict, reason) = rules::decide(table, case.as_ref()).unwrap_or_else(|reason| (Verdict::Undecided, reason));
    let said_of_tries = match tries {
        1 => String::new(),
        _ if is_corrected => format!(" (try {tries} on these tasks, so judged at 0.05/{divisor})"),
        _ => format!(" (try {tries} on these tasks, not corrected)"),
    };
    let (ci_low, ci_high) = case.as_ref().and_then(|case| case.estimate?.interval).unzip();
    Judgement {
        verdict,
        contrast: case.as_ref().map(|case| case.pairing.contrast()).unwrap_or_default(),
        reason: format!("{reason}{said_of_tries}"),
        reason_code: reason.code().to_owned(),
        cost_ratio: case.as_ref().and_then(cost::ratio),
        try_number,
        confidence: design.confidence(),
        estimate: case.as_ref().and_then(|case| Some(case.estimate?.mean)),
        matched: case.as_ref().and_then(|case| Some(case.matching.as_ref()?.found.clone())),
        ci_low,
        ci_high,
        hypothesis: claim.clone(),
    }
}
