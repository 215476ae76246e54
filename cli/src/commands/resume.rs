//! Whether a folder's run may go on under the study and models at hand.

use std::collections::BTreeMap;

use rtin_analysis::Bundle;
use rtin_core::manifest::Manifest;
use rtin_core::metric::{self, Metric};
use rtin_core::study::NamedModel;
use rtin_ledger::RunState;
use rtin_ledger::note::Note;
use rtin_ledger::run::{Attempt, Depth, Replayed, replay};

use crate::models::Opened;
use crate::suites;
use rtin_suite::command::bad_input;

fn refusal(bundle: &Bundle, why: &str) -> anyhow::Error {
    bad_input(format!("{} {why}. It is unchanged; to start a new run, choose another --out", bundle.folder().display()))
}

pub struct Stored {
    pub run: RunState,
    pub notes: Vec<Note>,
    /// Over every recorded attempt, by the model's name.
    pub spent_usd: BTreeMap<String, f64>,
}

/// The run that the folder holds, if it holds one.
pub fn stored_run(bundle: &Bundle) -> anyhow::Result<Option<Stored>> {
    if !bundle.has_ledger() {
        return if bundle.has_receipt() { Err(refusal(bundle, "holds a receipt and no ledger")) } else { Ok(None) };
    }
    bundle.require_ledger_of_receipt()?;
    let mut spent_usd = BTreeMap::new();
    let add_cost = |_: &RunState, Attempt { record, .. }: Attempt<'_>| {
        if let Some(usd) = record.metrics.get(metric::COST).and_then(Metric::value) {
            *spent_usd.entry(record.row.model.clone()).or_default() += usd;
        }
    };
    let Replayed { state, notes, .. } = replay(bundle.store(), Depth::Fold, add_cost)?;
    Ok(Some(Stored { run: state, notes, spent_usd }))
}

pub fn require_same_study(bundle: &Bundle, state: &RunState, wanted: &Manifest) -> anyhow::Result<()> {
    let stored = state.manifest();
    let can_run =
        || suites::runners().versions().get(&stored.suite.id).is_some_and(|version| stored.suite.runs_on(version));
    let why = if stored.name != wanted.name {
        format!("holds another study, \"{}\"", stored.name)
    } else if stored.study_digest != wanted.study_digest {
        "holds another study: it has this name, and other settings, prompts, programs, tools or evidence".to_owned()
    } else if stored.corpus.digest != wanted.corpus.digest {
        "holds another study: it has these settings, and other tasks".to_owned()
    } else if !can_run() && state.ending().is_none() {
        format!("was begun under version {} of its suite, which this rtinctl cannot run", stored.suite.version)
    } else {
        return Ok(());
    };
    Err(refusal(bundle, &why))
}

pub fn check_pins(bundle: &Bundle, run: &RunState, opened: &Opened) -> anyhow::Result<()> {
    for (name, model) in &opened.by_name {
        let (pin, Some(spec)) = (model.pin(), run.manifest().model(name)) else { continue };
        let difference = run.pin(name).and_then(|bound| pin.objection_to_joining(bound, spec));
        if let Some(why) = difference.or_else(|| pin.objection_to(spec)) {
            return Err(refusal(bundle, &format!("holds a run of {name} as it was served before: {why}")));
        }
    }
    Ok(())
}

/// A rehearsal on the fixture must not be printed as the result of the real study.
pub fn check_runtimes(bundle: &Bundle, run: &RunState, models: &[NamedModel]) -> anyhow::Result<()> {
    for model in models {
        let wanted = model.table.runtime.kind.name();
        if let Some(pin) = run.pin(&model.name).filter(|pin| pin.runtime != wanted) {
            return Err(refusal(
                bundle,
                &format!("holds a run of this study on the {} runtime, not {wanted}", pin.runtime),
            ));
        }
    }
    Ok(())
}
