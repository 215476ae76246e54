//! What a report needs of the manifest to put its figures into words.

use rtin_core::manifest::{Manifest, judge_of};
use rtin_core::metric::MetricSpec;

use crate::suite::Analysers;
use crate::table::Table;

#[derive(Clone)]
pub struct Terms {
    pub(super) metrics: Vec<MetricSpec>,
    pub(super) is_judged: bool,
    /// What each label means that is a suite's own, such as C4.
    titles: Vec<(String, String)>,
}

impl Terms {
    pub fn of(manifest: &Manifest, suites: Analysers) -> Self {
        let mut titles = Vec::new();
        for condition in manifest.conditions.iter().filter(|condition| condition.label == condition.id) {
            titles.extend(suites.describe(&condition.id).map(|solver| (condition.label.clone(), solver.title)));
        }
        Self { metrics: manifest.metrics.clone(), is_judged: judge_of(&manifest.scorer).is_some(), titles }
    }

    /// A run may have been scored again, by another scorer than its manifest's.
    pub(crate) fn of_table(table: &Table, suites: Analysers) -> Self {
        Self { is_judged: table.is_judged(), ..Self::of(table.state().manifest(), suites) }
    }

    pub(super) fn title_of(&self, label: &str) -> Option<&str> {
        self.titles.iter().find(|(listed, _)| listed == label).map(|(_, title)| title.as_str())
    }

    pub(super) fn is_rate(&self, metric: &str) -> bool {
        self.metrics.iter().any(|spec| spec.name == metric && spec.scale.is_rate())
    }
}
