//! The runs that a study cites. Each is verified here, and what the claim gate needs of it is frozen.

use rtin_analysis::receipt::ResultState;
use rtin_analysis::verify::{fingerprint, verify};
use rtin_analysis::{Bundle, Receipt};
use rtin_core::Digest;
use rtin_core::manifest::tool_use::{Evidence, EvidenceRole};
use rtin_core::study::{EvidenceTable, Study};
use rtin_core::text::suggest;

use crate::input::{InputError, TomlFile};

/// `tasks` is the digest of the study's own.
pub fn verified(file: &TomlFile, study: &Study, tasks: Digest) -> Result<Vec<Evidence>, InputError> {
    study
        .evidence
        .iter()
        .enumerate()
        .map(|(n, table)| verify_one(file, &format!("evidence[{n}]"), table, tasks))
        .collect()
}

fn verify_one(file: &TomlFile, key: &str, table: &EvidenceTable, tasks: Digest) -> Result<Evidence, InputError> {
    let refuse = |name: &str, problem: String| file.error_at(format!("{key}.{name}"), problem);
    let signer = fingerprint(&table.trust, file.folder()).map_err(|error| refuse("trust", error.to_string()))?;
    let folder = file.existing(&format!("{key}.bundle"), &table.bundle)?;
    let read = |bundle: Bundle| Ok((verify(&bundle, &[signer])?.receipt_digest, Receipt::recompute(&bundle)?));
    let (receipt_digest, receipt) = Bundle::open(&folder)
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
    let gates: Vec<_> = receipt
        .metric_records
        .tool_use
        .iter()
        .flat_map(|found| &found.gates)
        .filter(|gate| gate.model == model)
        .collect();
    let first =
        gates.first().ok_or_else(|| refuse("bundle", "its run compares no retrieving condition with FULL".into()))?;
    let is_only_budget = gates.iter().all(|gate| gate.budget == first.budget);
    let gates: Vec<_> =
        gates.iter().filter(|gate| gate.budget == table.budget || (is_only_budget && table.budget.is_none())).collect();
    let first = gates.first().ok_or_else(|| refuse("budget", "name one of the budgets of the bundle's run".into()))?;

    let flaw = match table.role {
        EvidenceRole::StrongAgent if receipt.corpus_or_task_digest != tasks => Some("it ran other tasks".to_owned()),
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
        flaw,
        effects,
    })
}
