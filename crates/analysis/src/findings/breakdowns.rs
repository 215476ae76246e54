//! Pass rates and their differences within a family, a tier or a band of recursion pressure.

use std::collections::BTreeSet;

use rtin_core::manifest::recursion::SIGNALS;
use rtin_core::metric;
use serde::{Deserialize, Serialize};

use super::comparisons::{Pair, Pairing, difference};
use crate::statistics::{Design, mean};
use crate::table::Table;

const PRESSURE: &str = SIGNALS[0];
/// Each band's upper bound. Their names sort in this order.
const BANDS: [(f64, &str); 4] =
    [(0.25, "0 to 0.25"), (0.5, "0.25 to 0.5"), (1.0, "0.5 to 1"), (f64::INFINITY, "1 or more")];

/// These are not corrected for being many, so they suggest and do not test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    #[serde(flatten)]
    pub pair: Pair,
    pub by: String,
    pub value: String,
    pub n: u32,
    pub condition_mean: Option<f64>,
    pub baseline_mean: Option<f64>,
    pub estimate: f64,
    pub ci_low: Option<f64>,
    pub ci_high: Option<f64>,
    /// The mean difference in `total_tokens`.
    pub tokens: Option<f64>,
}

pub(super) fn break_down(table: &Table, design: &Design, pairing: &Pairing<'_>) -> Vec<Breakdown> {
    let manifest = table.state().manifest();
    let means =
        |arms, name| table.metric_position(name).map(|metric| table.task_means(arms, metric)).unwrap_or_default();
    let sides = |name| [&pairing.arms, &pairing.baseline_arms].map(|arms| means(arms, name));
    let (passed, tokens) = (sides(metric::PASSED), sides(metric::TOTAL_TOKENS));
    let band =
        |pressure: Option<f64>| Some(BANDS.iter().find(|(bound, _)| pressure.is_some_and(|own| own < *bound))?.1);
    let labelled = manifest
        .breakdowns
        .iter()
        .map(|by| (by.as_str(), (0..table.task_count()).map(|task| table.label(task, by)).collect()));
    let banded: Vec<_> = means(&pairing.arms, PRESSURE).into_iter().map(band).collect();

    let mut breakdowns = Vec::new();
    for (by, labels) in labelled.chain([(PRESSURE, banded)]) {
        for value in labels.iter().flatten().collect::<BTreeSet<_>>() {
            let within = |values: &Vec<Option<f64>>| -> Vec<_> {
                values.iter().zip(&labels).map(|(own, label)| own.filter(|_| label.as_ref() == Some(value))).collect()
            };
            let ([own, baseline], tokens) = (passed.each_ref().map(within), tokens.each_ref().map(within));
            let Some(found) = difference(design, &own, &baseline, metric::Scale::GoodRate) else { continue };
            let [condition_mean, baseline_mean] = [own, baseline].map(|values| mean(values.into_iter().flatten()));
            let (ci_low, ci_high) = found.interval.unzip();
            breakdowns.push(Breakdown {
                pair: pairing.pair.clone(),
                by: by.to_owned(),
                value: (*value).to_owned(),
                n: found.tasks,
                condition_mean,
                baseline_mean,
                estimate: found.mean,
                ci_low,
                ci_high,
                tokens: mean(super::comparisons::differences(&tokens[0], &tokens[1]).into_iter().flatten()),
            });
        }
    }
    breakdowns
}
