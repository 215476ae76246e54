//! The runs that a study cites. Each is verified here, and what the claim gate needs of it is frozen.

use super::keys::{EvidenceTable, RetrieverKind};
use crate::analysis::ToolUseFindings;
use crate::frozen::{Evidence, EvidenceRole, ToolUse};
use rtin_analysis::Bundle;
use rtin_analysis::receipt::ResultState;
use rtin_analysis::suite::Analysers;
use rtin_analysis::verify::{fingerprint, verify};
use rtin_core::Digest;
use rtin_core::manifest::Manifest;
use rtin_core::text::suggest;

use crate::{CANDIDATES_BLOB, CATALOG_BLOB, HeldoutSuite};

use rtin_planner::input::{InputError, TomlFile};

/// What a replication has in common with the study, besides its retriever.
pub struct Design<'a> {
    pub tasks: Digest,
    pub catalog: Digest,
    pub sizes: &'a [u32],
}

pub fn verified(file: &TomlFile, tables: &[EvidenceTable], design: &Design<'_>) -> Result<Vec<Evidence>, InputError> {
    tables.iter().enumerate().map(|(n, table)| verify_one(file, &format!("evidence[{n}]"), table, design)).collect()
}

fn verify_one(file: &TomlFile, key: &str, table: &EvidenceTable, design: &Design<'_>) -> Result<Evidence, InputError> {
    let refuse = |name: &str, problem: String| file.error_at(format!("{key}.{name}"), problem);
    let signer = fingerprint(&table.trust, file.folder()).map_err(|error| refuse("trust", error.to_string()))?;
    let folder = file.existing(&format!("{key}.bundle"), &table.bundle)?;
    let read = |bundle: Bundle| {
        Ok((verify(&bundle, &[signer])?.receipt_digest, bundle.recomputed_receipt()?, bundle.manifest()?))
    };
    let (receipt_digest, receipt, manifest) = Bundle::open(&folder, Analysers(&[&HeldoutSuite]))
        .and_then(read)
        .map_err(|error| refuse("bundle", format!("it does not verify: {error}")))?;

    let models: Vec<_> = receipt.model_and_runtime.iter().map(|model| model.spec.name.as_str()).collect();
    let model = match (table.model.as_deref(), table.role, &models[..]) {
        (Some(name), ..) if models.contains(&name) => name,
        (Some(name), ..) => {
            return Err(refuse("model", format!("the bundle has no \"{name}\"; {}", suggest(name, &models))));
        }
        (None, EvidenceRole::EarlierPhase, [only]) => only,
        (None, EvidenceRole::EarlierPhase, _) => {
            return Err(refuse("model", format!("say which: {}", models.join(", "))));
        }
        (None, ..) => {
            return Err(refuse("model", format!("name the model that you declare strong: {}", models.join(", "))));
        }
    };
    let (found, cited) = (ToolUseFindings::within(&receipt.metric_records), ToolUse::of(&manifest));
    let gates: Vec<_> = found.iter().flat_map(|found| &found.gates).filter(|gate| gate.model == model).collect();
    let first =
        gates.first().ok_or_else(|| refuse("bundle", "its run compares no retrieving condition with FULL".into()))?;
    let is_only_budget = gates.iter().all(|gate| gate.budget == first.budget);
    let gates: Vec<_> =
        gates.iter().filter(|gate| gate.budget == table.budget || (is_only_budget && table.budget.is_none())).collect();
    let first = gates.first().ok_or_else(|| refuse("budget", "name one of the budgets of the bundle's run".into()))?;

    let flaw = match table.role {
        EvidenceRole::StrongAgent if receipt.corpus_or_task_digest != design.tasks => {
            Some("it ran other tasks".to_owned())
        }
        EvidenceRole::StrongAgent if manifest.blobs.get(CATALOG_BLOB) != Some(&design.catalog) => {
            Some("it had other tools".to_owned())
        }
        EvidenceRole::StrongAgent if manifest.catalog_sizes != design.sizes => {
            Some("it had other catalog sizes".to_owned())
        }
        EvidenceRole::StrongAgent => first.bar.clone(),
        // An earlier phase need only have counted tokens truly, which a weak model on dev tasks does.
        EvidenceRole::EarlierPhase => {
            let is_sound = ![ResultState::Invalid, ResultState::Implemented].contains(&receipt.result_state)
                && receipt.metric_records.rows.missing == 0;
            (!is_sound).then(|| receipt.result_reason.clone())
        }
    };
    let effects = gates.iter().map(|gate| (gate.condition.clone(), gate.effect)).collect();
    Ok(Evidence {
        role: table.role,
        run_id: receipt.run_id.clone(),
        receipt_digest,
        signer,
        model: model.to_owned(),
        retriever: cited.and_then(|cited| retriever_of(&manifest, &cited)),
        flaw,
        effects,
    })
}

/// Outside rankings, and a model behind an endpoint, are known only by the candidate sets that they gave.
fn retriever_of(manifest: &Manifest, frozen: &ToolUse) -> Option<Digest> {
    let cost = frozen.retrieval.as_ref()?;
    let candidates = manifest.blobs.get(CANDIDATES_BLOB).copied();
    let source = match cost.retriever == RetrieverKind::Rankings.name() {
        true => candidates,
        false => cost.embedder.as_ref().and_then(|pin| pin.weights.or(candidates)),
    };
    Some(Digest::of_parts([cost.retriever.as_bytes(), &source.unwrap_or(Digest::ZERO).0]))
}

/// The study's own retriever is known once its candidate sets are frozen.
pub fn discount_other_retrievers(manifest: &Manifest, frozen: &mut ToolUse) {
    let retriever = retriever_of(manifest, frozen);
    for cited in &mut frozen.evidence {
        if cited.role == EvidenceRole::StrongAgent && cited.retriever != retriever {
            cited.flaw.get_or_insert_with(|| "it had another retriever, or other candidate sets".to_owned());
        }
    }
}
