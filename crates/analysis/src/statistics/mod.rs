//! Means over tasks with 95% intervals that fit the design: repeats are nested in their task, tasks in their
//! cluster, and clusters in their stratum.

pub mod agreement;
mod bootstrap;
pub mod correction;
pub mod sequential;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use rtin_core::manifest::{Corpus, Statistics};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use self::bootstrap::{Cluster, Draws, Sample};
use self::sequential::Look;

/// With fewer clusters than this, resampling understates the uncertainty badly.
pub const FEWEST_CLUSTERS: usize = 5;
/// With more, the bootstrap's answer is the normal one, at far greater cost.
const MOST_RESAMPLED_CLUSTERS: usize = 5000;
/// A percentile that rests on fewer resamples than this is too rough.
const FEWEST_RESAMPLES_IN_A_TAIL: f64 = 20.0;
const TAIL: f64 = 0.025;

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

pub fn standard_deviation(values: &[f64]) -> Option<f64> {
    let centre = mean(values.iter().copied()).filter(|_| values.len() > 1)?;
    Some((values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt())
}

/// Student's t interval over the means of groups, as though the groups were drawn at random. `groups` has each task's.
pub fn across_groups(values: &[Option<f64>], groups: &[&str]) -> Option<(f64, f64)> {
    let mut members: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
    groups.iter().zip(values).for_each(|(group, value)| members.entry(group).or_default().extend(value));
    let means: Vec<f64> = members.into_values().filter_map(|values| mean(values.into_iter())).collect();
    let (centre, count) = (mean(means.iter().copied())?, means.len() as f64);
    let reach = standard_deviation(&means)? / count.sqrt()
        * StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - TAIL);
    Some((centre - reach, centre + reach))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Bootstrap,
    Normal,
    /// Every cluster gave the same value as the rest of its stratum.
    NoVariation,
    /// A rate's interval is its whole range, and an amount has none.
    TooFewClusters,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub tasks: u32,
    pub clusters: u32,
    pub mean: f64,
    pub interval: Option<(f64, f64)>,
    pub method: Method,
}

/// The tasks of each cluster of each stratum, in an order that does not depend on the task file's.
#[derive(Clone)]
pub struct Design {
    /// The share that the intervals of all looks together leave out on each side, and that this look's does.
    overall_tail: f64,
    tail: f64,
    look: Look,
    /// Whether intervals are Student's, which is far quicker.
    is_quick: bool,
    /// Where rates rest on people's labels, the fewest that a condition has.
    labels: Option<usize>,
    strata: Vec<Vec<Vec<u32>>>,
    settings: Statistics,
    draws: Arc<Draws>,
}

impl Design {
    /// A cluster that spans strata belongs to the stratum of its first task, by id.
    pub fn new(corpus: &Corpus, settings: Statistics) -> Self {
        let mut tasks: Vec<_> = (0..).zip(&corpus.tasks).collect();
        tasks.sort_unstable_by_key(|(_, task)| &task.id);
        let mut clusters: BTreeMap<_, (&str, Vec<u32>)> = BTreeMap::new();
        for (position, task) in tasks {
            let stratum = corpus.groups[task.group as usize].stratum.as_str();
            clusters.entry(task.cluster.as_ref().ok_or(&task.id)).or_insert((stratum, Vec::new())).1.push(position);
        }
        let mut strata: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (stratum, tasks) in clusters.into_values() {
            strata.entry(stratum).or_default().push(tasks);
        }
        Self {
            draws: Arc::new(Draws::new(settings, strata.values().map(Vec::len).sum())),
            strata: strata.into_values().collect(),
            settings,
            overall_tail: TAIL,
            tail: TAIL,
            look: Look::Only,
            is_quick: false,
            labels: None,
        }
    }

    /// With the error rate divided by this number.
    pub fn shared_by(&self, tests: u64) -> Self {
        Self { overall_tail: TAIL / tests.max(1) as f64, ..self.clone() }.at(self.look)
    }

    pub fn at(self, look: Look) -> Self {
        Self { look, tail: look.tail(self.overall_tail), ..self }
    }

    pub fn quick(&self) -> Self {
        Self { is_quick: true, ..self.clone() }
    }

    pub fn with_labels(self, labels: Option<usize>) -> Self {
        Self { labels, ..self }
    }

    pub fn widened(&self) -> Self {
        Self { settings: Statistics { widened: true, ..self.settings }, ..self.clone() }
    }

    pub fn confidence(&self) -> f64 {
        1.0 - 2.0 * self.overall_tail
    }

    /// Among the first so many tasks.
    pub fn clusters(&self, tasks: u32) -> usize {
        self.strata.iter().flatten().filter(|cluster| cluster.iter().any(|task| *task < tasks)).count()
    }

    /// `values` has each task's value, where it has one. `range` bounds a rate, or a difference of rates.
    pub fn estimate(&self, values: &[Option<f64>], range: Option<(f64, f64)>) -> Option<Estimate> {
        let cluster = |tasks: &Vec<u32>| Cluster::of(tasks.iter().filter_map(|task| *values.get(*task as usize)?));
        let strata = self.strata.iter().map(|clusters| clusters.iter().filter_map(cluster).collect());
        let sample = Sample::new(pool_small(strata.collect()), self.settings.widened)?;
        let (mean, clusters) = (sample.mean, sample.clusters());
        let (method, interval) = if clusters < FEWEST_CLUSTERS {
            (Method::TooFewClusters, range)
        } else if !sample.varies() {
            (Method::NoVariation, Some((mean, mean)))
        } else if clusters > MOST_RESAMPLED_CLUSTERS {
            let reach = Normal::standard().inverse_cdf(1.0 - self.tail) * sample.standard_error();
            (Method::Normal, Some((mean - reach, mean + reach)))
        } else if self.is_quick
            || self.tail < TAIL && self.tail * f64::from(self.settings.iterations) < FEWEST_RESAMPLES_IN_A_TAIL
        {
            let freedom = clusters.saturating_sub(sample.strata()).max(1) as f64;
            let reach = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - self.tail) * sample.standard_error();
            (Method::Normal, Some((mean - reach, mean + reach)))
        } else {
            (Method::Bootstrap, Some(sample.percentiles(&self.draws, self.tail)))
        };
        // The preregistered interval is the plain percentile one.
        let range = range.filter(|_| self.settings.widened);
        let interval = interval.map(|found| {
            range.map_or(found, |range| {
                allow_for_unseen(found, mean, clusters.min(self.labels.unwrap_or(clusters)), range, self.tail)
            })
        });
        let mean = range.map_or(mean, |(least, most)| mean.clamp(least, most));
        Some(Estimate { tasks: sample.tasks, clusters: clusters as u32, mean, interval, method })
    }
}

/// The largest share of clusters that a sample of this size could have missed, but for a chance of `tail`.
pub fn unseen_share(clusters: usize, tail: f64) -> f64 {
    1.0 - tail.powf(1.0 / clusters as f64)
}

/// Resampling knows only the values that were seen. Widens a rate's interval, if need be, to allow for the largest
/// share of clusters at either end of its range that a sample of this size could have missed.
fn allow_for_unseen(
    (low, high): (f64, f64),
    mean: f64,
    clusters: usize,
    (least, most): (f64, f64),
    tail: f64,
) -> (f64, f64) {
    let unseen = unseen_share(clusters, tail);
    let towards = |end: f64| mean + unseen * (end - mean);
    (low.min(towards(least)).clamp(least, most), high.max(towards(most)).clamp(least, most))
}

/// A stratum of one cluster would resample as itself and add no uncertainty, so small strata are taken together.
fn pool_small(strata: Vec<Vec<Cluster>>) -> Vec<Vec<Cluster>> {
    let (mut large, small): (Vec<_>, Vec<_>) = strata.into_iter().partition(|stratum| stratum.len() >= FEWEST_CLUSTERS);
    let pool = small.concat();
    match large.iter_mut().min_by_key(|stratum| stratum.len()) {
        Some(smallest) if pool.len() < FEWEST_CLUSTERS => smallest.extend(pool),
        _ => large.push(pool),
    }
    large
}
