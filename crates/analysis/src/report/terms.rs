//! What a report needs of the manifest to put its figures into words.

use rtin_core::manifest::Manifest;
use rtin_core::metric::MetricSpec;

use crate::suite::Analysers;

#[derive(Clone)]
pub struct Terms {
    pub(super) metrics: Vec<MetricSpec>,
    /// What each label means that is a suite's own, such as C4.
    titles: Vec<(String, String)>,
}

impl Terms {
    pub fn of(manifest: &Manifest, suites: Analysers) -> Self {
        let mut titles = Vec::new();
        for condition in manifest.conditions.iter().filter(|condition| condition.label == condition.id) {
            titles.extend(suites.describe(&condition.id).map(|solver| (condition.label.clone(), solver.title)));
        }
        Self { metrics: manifest.metrics.clone(), titles }
    }

    pub(super) fn title_of(&self, label: &str) -> Option<&str> {
        self.titles.iter().find(|(listed, _)| listed == label).map(|(_, title)| title.as_str())
    }

    pub(super) fn is_rate(&self, metric: &str) -> bool {
        self.metrics.iter().any(|spec| spec.name == metric && spec.scale.is_rate())
    }
}
