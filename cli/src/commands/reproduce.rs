//! `reproduce`: runs a bundle's frozen study again, and judges whether the two runs agree.

use std::collections::BTreeMap;

use anyhow::bail;
use rtin_analysis::compare::compare;
use rtin_analysis::receipt::ResultState;
use rtin_analysis::stored::Stored;
use rtin_analysis::verdict::Verdict;
use rtin_analysis::verify::verify;
use rtin_analysis::{Bundle, Receipt};
use rtin_core::Digest;
use rtin_core::keys::random_hex;
use rtin_core::study::{NamedModel, worker_models};
use rtin_ledger::note::Note;
use rtin_planner::{Frozen, TomlFile};
use serde_json::json;

use super::resume;
use super::run::{Local, Reproduction, holding};
use crate::args::Reproduce;
use crate::remote;
use crate::suites;
use rtin_suite::command::bad_input;
use rtin_suite::console::{print, print_json, say};

/// A bundle does not say where its models were served, so only those that need no server can be opened from it.
fn own_models(original: &Receipt, bundle: &Bundle) -> anyhow::Result<TomlFile> {
    let mut text = toml_edit::DocumentMut::new();
    for model in &original.model_and_runtime {
        let (spec, kind) = (&model.spec, model.pin.as_ref().map_or("no", |pin| &pin.runtime));
        if !["embedded", "fixture", rtin_core::manifest::RECORDED].contains(&kind) {
            let name = &spec.name;
            return Err(bad_input(format!(
                "{name} ran on the {kind} runtime; pass --config with a file that says how to serve it"
            )));
        }
        let table = &mut text["models"][&spec.name];
        (table["id"], table["runtime"]["kind"]) = (toml_edit::value(&spec.id), toml_edit::value(kind));
        table["revision"] = spec.revision.as_ref().map_or(toml_edit::Item::None, toml_edit::value);
    }
    Ok(TomlFile::parse(&bundle.path("its models"), text.to_string())?)
}

/// One table for each of the run's models, under the run's name for it.
fn serving(file: &TomlFile, original: &Receipt) -> anyhow::Result<Vec<NamedModel>> {
    let tables = worker_models(&file.table).map_err(|error| file.locate(error))?;
    let specs = original.model_and_runtime.iter().map(|model| &model.spec);
    specs
        .map(|spec| {
            let same = || tables.iter().filter(|named| named.table.id == spec.id);
            let named = same().find(|named| named.name == spec.name).or(same().next());
            let named = named.ok_or_else(|| bad_input(format!("--config has no model with the id {}", spec.id)))?;
            Ok(NamedModel { name: spec.name.clone(), ..named.clone() })
        })
        .collect()
}

/// A valid run's verdict on its primary hypothesis, if that is decisive.
fn decision(receipt: &Receipt) -> Option<Verdict> {
    let primary = receipt.metric_records.hypotheses.first().filter(|_| receipt.result_state != ResultState::Invalid)?;
    Some(primary.verdict).filter(|verdict| *verdict != Verdict::Undecided)
}

pub async fn reproduce(args: Reproduce) -> anyhow::Result<()> {
    let first = Bundle::open(&args.bundle, suites::analysers())?;
    let receipt = verify(&first, &[])?.receipt_digest;
    let (original, stored) = (first.recomputed_receipt()?, Stored::open(&first)?);
    let manifest = stored.state().manifest();
    if !suites::runners().versions().get(&manifest.suite.id).is_some_and(|version| manifest.suite.runs_on(version)) {
        return Err(bad_input(format!(
            "the run has version {} of its suite, which this rtinctl cannot run",
            manifest.suite.version
        )));
    }
    let file =
        args.config.as_deref().map_or_else(|| own_models(&original, &first), |path| Ok(TomlFile::read(path)?))?;
    let models = serving(&file, &original)?;
    let mut beside = first.folder().canonicalize()?.into_os_string();
    beside.push("-reproduced");
    let second = Bundle::at(args.out.unwrap_or(beside.into()), suites::analysers());

    // A repeat that did not confirm its own original has no finding to pass on.
    let is_unconfirmed = original.result_state != ResultState::Reproduced
        && stored.notes().iter().any(|note| matches!(note, Note::Reproduces { .. }));
    let found = decision(&original).filter(|_| !is_unconfirmed);
    // JSON readers keep 53 bits.
    let fresh_seed = Digest::of(random_hex(16)?).seed() >> 11;
    let freeze = |_: &BTreeMap<String, String>| {
        let read = |digest| anyhow::Ok(stored.blob(digest)?.to_vec());
        let blobs = manifest.blob_digests().map(read).collect::<Result<_, _>>()?;
        let verdict = found.map(|verdict| verdict.name().to_owned());
        // What the original owed to earlier runs, its repeat owes too.
        let inherited = stored.notes().iter().filter(|note| matches!(note, Note::History { .. })).cloned();
        let notes = inherited.chain([Note::Reproduces {
            run_id: original.run_id.clone(),
            receipt,
            verdict,
            seed: Some(fresh_seed),
        }]);
        Ok((Frozen { manifest: read(original.configuration_digest)?, blobs }, notes.collect()))
    };
    let running = async {
        let begun = resume::stored_run(&second)?;
        let mut seed = Some(fresh_seed);
        if let Some(begun) = &begun {
            resume::require_same_study(&second, &begun.run, manifest)?;
            let own_seed = begun.notes.iter().find_map(|note| match note {
                Note::Reproduces { run_id, seed, .. } if *run_id == original.run_id => Some(*seed),
                _ => None,
            });
            let folder = second.folder().display();
            seed = own_seed.ok_or_else(|| {
                bad_input(format!("{folder} holds a run that is no repeat of this one; choose another --out"))
            })?;
        }
        let reproduction = Some(Reproduction { seed });
        Local { file: &file, models: &models, manifest, bundle: &second, workers: args.workers.into(), reproduction }
            .run(begun, freeze)
            .await
    };
    let finished = holding(second.folder(), running).await?;

    let (repeat, compared) = (second.recomputed_receipt()?, compare(&first, &second)?);
    let (agreement, words) = match (found, decision(&repeat)) {
        (Some(one), Some(other)) if one == other => ("agrees", "Reproduced: both runs reach the same verdict."),
        (Some(_), Some(_)) => ("disagrees", "Not reproduced: the runs reach different verdicts."),
        (Some(_), None) => ("disagrees", "Not reproduced: the first run reached a verdict, and the second did not."),
        (None, _) => ("undecided", "The first run reached no verdict, so there is none to reproduce."),
    };
    match args.json.wanted {
        true => {
            print_json(&json!({"agreement": agreement, "result_state": repeat.result_state, "compared": compared}))?
        }
        false => print(format_args!("{compared}\n\n{words}"))?,
    }
    say(format_args!("The repeat is in {}.", second.folder().display()));
    if agreement == "disagrees" {
        bail!("the result was not reproduced");
    }
    remote::require_success(&finished)
}
