//! Pass rates and their differences within groups of tasks.

use std::collections::BTreeSet;

use rtin_core::metric;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::contrasts::{Pair, Pairing, difference, differences};
use crate::statistics::{Design, mean};
use crate::table::Table;

/// A name, and the group of each task that has one.
pub type Grouping<'a> = (&'a str, Vec<Option<&'a str>>);

/// These are not corrected for being many, so they suggest and do not test.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

pub(crate) fn break_down(
    table: &Table,
    design: &Design,
    pairing: &Pairing<'_>,
    of_suite: Vec<Grouping<'static>>,
) -> Vec<Breakdown> {
    let manifest = table.state().manifest();
    let means =
        |arms, name| table.metric_position(name).map(|metric| table.task_means(arms, metric)).unwrap_or_default();
    let sides = |name| [&pairing.arms, &pairing.baseline_arms].map(|arms| means(arms, name));
    let (passed, tokens) = (sides(metric::PASSED), sides(metric::TOTAL_TOKENS));
    let mut groupings: Vec<Grouping<'_>> = Vec::new();
    for by in &manifest.breakdowns {
        groupings.push((by, (0..table.task_count()).map(|task| table.label(task, by)).collect()));
    }
    groupings.extend(of_suite);
    let mut breakdowns = Vec::new();
    for (by, labels) in groupings {
        for value in labels.iter().flatten().collect::<BTreeSet<_>>() {
            let within = |values: &Vec<Option<f64>>| -> Vec<_> {
                values.iter().zip(&labels).map(|(own, label)| own.filter(|_| label.as_ref() == Some(value))).collect()
            };
            let ([of_condition, baseline], tokens) = (passed.each_ref().map(within), tokens.each_ref().map(within));
            let Some(found) = difference(design, &of_condition, &baseline, metric::Scale::GoodRate) else { continue };
            let [condition_mean, baseline_mean] =
                [of_condition, baseline].map(|values| mean(values.into_iter().flatten()));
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
                tokens: mean(differences(&tokens[0], &tokens[1]).into_iter().flatten()),
            });
        }
    }
    breakdowns
}
