//! The judge's meter. It knows nothing of the row's condition or budget, and what it spends is not the condition's.

use std::sync::{Arc, LazyLock};

use rtin_core::manifest::{Condition, Manifest, ModelSpec, Row};
use rtin_core::meter::Meter;
use rtin_core::pin::Pin;

use super::{CutOffs, RowMeter, RunContext, ServedNames};
use crate::Hosted;
use crate::device::Monitor;
use crate::shutdown::Shutdown;

static JUDGING: LazyLock<Condition> =
    LazyLock::new(|| Condition { label: "judge".into(), max_calls: u32::MAX, ..Condition::default() });

impl<'a> RowMeter<'a> {
    pub(super) fn of_judge(row: Row<'a>, judge: &'a ModelSpec, context: RunContext<'a>) -> Option<Self> {
        Self::of_models(Row { condition: &JUDGING, model: judge, budget: None, ..row }, &[judge], context)
    }
}

/// A judge with no worker around it, for scoring stored rows again.
pub struct Judge {
    spec: ModelSpec,
    hosted: Vec<Hosted>,
    monitor: Arc<Monitor>,
    shutdown: Shutdown,
    cut_offs: CutOffs,
    served_names: ServedNames,
    has_called: std::sync::atomic::AtomicBool,
}

impl Judge {
    pub fn new(spec: ModelSpec, hosted: Vec<Hosted>, monitor: Arc<Monitor>) -> Self {
        let (shutdown, cut_offs, served_names, has_called) = Default::default();
        Self { spec, hosted, monitor, shutdown, cut_offs, served_names, has_called }
    }

    pub fn pin(&self) -> Option<&Pin> {
        Some(Hosted::serving(&self.hosted, &self.spec)?.model.pin())
    }

    pub fn meter<'a>(&'a self, manifest: &'a Manifest, row: Row<'a>) -> Option<impl Meter> {
        static NO_REPLIES: rtin_core::reuse::Replies = std::collections::BTreeMap::new();
        let Self { spec, hosted, monitor, shutdown, cut_offs, served_names, has_called } = self;
        RowMeter::of_judge(
            row,
            spec,
            RunContext {
                manifest,
                hosted,
                shutdown,
                monitor,
                cut_offs,
                served_names,
                reused: &NO_REPLIES,
                has_called,
                seed: manifest.seed,
            },
        )
    }

    /// Resolves, with the reason, once its server has stopped answering.
    pub async fn outage(&self) -> String {
        loop {
            if let Some(why) = self.hosted.iter().find_map(Hosted::outage) {
                return why;
            }
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }
}
