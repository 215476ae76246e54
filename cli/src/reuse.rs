//! `--reuse`: gives a new run the replies of a finished one.

use std::path::Path;

use rtin_analysis::Bundle;
use rtin_analysis::stored::Stored;
use rtin_analysis::verify::verify;
use rtin_core::budget::CostUnit;
use rtin_core::manifest::Reused;
use rtin_core::reuse::{self, Replies, ReusedReply};
use rtin_core::text::counted;
use rtin_ledger::basis::Basis;
use rtin_ledger::note::{runs_before, try_number};
use rtin_planner::Draft;
use rtin_suite::command::bad_input;
use rtin_suite::console::say;

use crate::suites;

/// The replies of rows with a result, on the tasks that `draft` has too.
fn replies_for(draft: &Draft, stored: &Stored) -> anyhow::Result<Replies> {
    let wanted: std::collections::HashSet<_> =
        draft.layout().manifest().corpus.tasks.iter().map(|task| &task.id).collect();
    let mut replies = Replies::new();
    stored.each_result(|record| {
        if !stored.layout().row(record.index).is_some_and(|row| wanted.contains(&row.task.id)) {
            return Ok(());
        }
        let transcript = stored.transcript(record)?;
        for call in transcript.calls.into_iter().chain(transcript.judge_calls).filter(|call| call.error.is_none()) {
            if let Some((pin, completion)) = record.pins.get(&call.model).zip(call.completion) {
                let served_as = record.served_as.get(&call.model).cloned().unwrap_or_default();
                replies.insert(reuse::key(*pin, &call.request), ReusedReply { completion, served_as });
            }
        }
        Ok(())
    })?;
    Ok(replies)
}

pub fn add_to(draft: &mut Draft, folder: &Path) -> anyhow::Result<()> {
    let manifest = draft.layout().manifest();
    if manifest.cost == CostUnit::GpuSeconds {
        return Err(bad_input("--reuse cannot go with cost = \"gpu_seconds\": a reply that is taken over uses no GPU"));
    }
    let bundle = Bundle::open(folder, suites::analysers())?;
    let verified = verify(&bundle, &[])
        .map_err(|error| bad_input(format!("--reuse needs a finished run that verifies: {error}")))?;
    let stored = Stored::open(&bundle)?;

    let earlier_models = &stored.state().manifest().models;
    if !manifest.models.iter().any(|model| earlier_models.iter().any(|earlier| earlier.id == model.id)) {
        return Err(bad_input(format!("{} ran none of this study's models", folder.display())));
    }

    // The earlier result has been seen, wherever this run's history is kept.
    let (basis, earlier) = (Basis::of(manifest), Basis::of(stored.state().manifest()));
    let mut tries = vec![1; manifest.hypotheses.len()];
    let by_reuse = stored.state().manifest().reused.iter().flat_map(|reused| reused.tries.iter().copied());
    let by_history = (0..stored.state().manifest().hypotheses.len())
        .map(|position| try_number(runs_before(stored.notes()).unwrap_or_default(), position));
    let earlier_try = by_reuse.chain(by_history).max().unwrap_or(1);
    for position in basis.tried_by(&earlier) {
        tries[position] = earlier_try + 1;
    }

    let replies = replies_for(draft, &stored)?;
    if replies.is_empty() {
        return Err(bad_input(format!("{} has no reply to any of this study's tasks", folder.display())));
    }
    let earlier_names: Vec<_> = stored.layout().arms().map(|row| (&row.lineup.model, &row.condition.label)).collect();
    if !draft.layout().arms().any(|row| earlier_names.contains(&(&row.lineup.model, &row.condition.label))) {
        let names: Vec<_> = earlier_names.iter().map(|(model, condition)| format!("{condition} on {model}")).collect();
        return Err(bad_input(format!(
            "no reply of {} can be reused: a row's seed comes from its names, so keep those of {}",
            folder.display(),
            names.join(", ")
        )));
    }
    say(format_args!("Run {} offers {}.", verified.run_id, counted(replies.len() as u64, "model call")));
    let reused = Reused { run_id: verified.run_id, receipt: verified.receipt_digest, tries };
    Ok(draft.reuse(reused, serde_json::to_vec(&replies)?)?)
}
