//! Checks a bundle with nothing but its own files.

use std::path::Path;

use rtin_core::Digest;
use rtin_core::envelope::{Envelope, STATEMENT_TYPE};
use rtin_core::keys::PublicKey;
use rtin_core::row::OutcomeCounts;
use rtin_ledger::run::Depth;
use serde::Serialize;
use serde_json::Value;

use crate::receipt::{ANALYSIS_VERSION, Preamble, Statement, digest_of};
use crate::receipt::{RECEIPT, SIGNED_RECEIPT, SIGNER};
use crate::{AnalysisError, Bundle, Receipt};

/// Platforms may round `powf` differently.
const RELATIVE_TOLERANCE: f64 = 1e-9;
/// What a receipt says that no change of method can alter.
const FACTS: [&str; 5] =
    ["/run_id", "/ending", "/configuration_digest", "/corpus_or_task_digest", "/metric_records/rows"];

#[derive(Clone, Debug, Serialize)]
pub struct Verified {
    pub run_id: String,
    pub result_state: String,
    pub receipt_digest: Digest,
    pub signer: Digest,
    /// False when no trusted key was given.
    pub signer_checked: bool,
    pub segments: u64,
    pub rows: OutcomeCounts,
    /// False when another analysis version made the receipt, so that only its row counts were compared.
    pub recomputed: bool,
}

/// `key` is a fingerprint, or the path from `base` to a public key.
pub fn fingerprint(key: &str, base: &Path) -> Result<Digest, AnalysisError> {
    if let Ok(fingerprint) = key.parse().or_else(|_| Digest::from_hex(key)) {
        return Ok(fingerprint);
    }
    let pem = std::fs::read_to_string(base.join(key))
        .map_err(|error| AnalysisError::NoKey(format!("{key} cannot be read: {error}")))?;
    Ok(PublicKey::from_pem(pem.trim())
        .map_err(|error| AnalysisError::NoKey(format!("{key} is {error}")))?
        .fingerprint())
}

/// `trusted` holds key fingerprints. With none, any signer is accepted.
pub fn verify(bundle: &Bundle, trusted: &[Digest]) -> Result<Verified, AnalysisError> {
    if ![RECEIPT, SIGNED_RECEIPT].iter().any(|file| bundle.path(file).exists()) {
        let is_sealed = bundle.analyse(Depth::Audit)?.table.state().ending().is_some();
        return Err(if is_sealed {
            AnalysisError::in_file(RECEIPT, "it is missing")
        } else {
            AnalysisError::Unfinished
        });
    }
    let (signer, text) = signed_text(bundle)?;
    let preamble = Preamble::parse(text.as_bytes())?;
    if digest_of(&text, preamble.receipt_digest) != Some(preamble.receipt_digest) {
        return Err(AnalysisError::in_file(RECEIPT, "its `receipt_digest` is not the digest of its text"));
    }
    let mut analysis = bundle.analyse(Depth::Audit)?;
    let derived = analysis.receipt()?;
    preamble.check_head(Some(derived.raw_artifact_refs.ledger_head))?;
    derived.ending.ok_or(AnalysisError::Unfinished)?;

    let has_suite = bundle.suites.of(&derived.suite_id).id() == derived.suite_id;
    let recomputed = preamble.analysis_version == ANALYSIS_VERSION && has_suite;
    let stated: Value = serde_json::from_str(&text)?;
    let expected = serde_json::to_value(Receipt { receipt_digest: preamble.receipt_digest, ..derived.clone() })?;
    for pointer in if recomputed { &[""][..] } else { &FACTS } {
        let [stated, expected] = [&stated, &expected].map(|receipt| receipt.pointer(pointer).unwrap_or(&Value::Null));
        if let Some(path) = first_difference(stated, expected) {
            return Err(AnalysisError::in_file(RECEIPT, format!("{pointer}{path} is not what the ledger gives")));
        }
    }
    // A retry, a rescoring or a rating changes what a look would see. The intervals hold at any look.
    if let Some(tasks) = (recomputed && derived.previous_receipt.is_none()).then(|| analysis.wrong_look()).flatten() {
        return Err(AnalysisError::in_file(RECEIPT, format!("the look at {tasks} tasks is not what the ledger gives")));
    }
    if !trusted.is_empty() && !trusted.contains(&signer) {
        return Err(AnalysisError::Untrusted(signer));
    }
    Ok(Verified {
        run_id: derived.run_id,
        result_state: preamble.result_state,
        receipt_digest: preamble.receipt_digest,
        signer,
        signer_checked: !trusted.is_empty(),
        segments: derived.raw_artifact_refs.ledger_head.sequence,
        rows: derived.metric_records.rows,
        recomputed,
    })
}

/// The signer's fingerprint and the receipt's text. Each file must be exactly as written, since a parser forgives
/// some changes.
fn signed_text(bundle: &Bundle) -> Result<(Digest, String), AnalysisError> {
    let pem = bundle.read(SIGNER)?;
    let key =
        PublicKey::from_pem(&String::from_utf8_lossy(&pem)).map_err(|error| AnalysisError::in_file(SIGNER, error))?;
    require_same(SIGNER, &pem, key.to_pem()?.as_bytes(), "the standard form of its key")?;

    let json = bundle.read(SIGNED_RECEIPT)?;
    let envelope =
        Envelope::from_json(STATEMENT_TYPE, &json).map_err(|error| AnalysisError::in_file(SIGNED_RECEIPT, error))?;
    require_same(SIGNED_RECEIPT, &json, envelope.to_json(STATEMENT_TYPE)?.as_bytes(), "the form that was written")?;
    if !envelope.is_signed_by(STATEMENT_TYPE, &key) {
        return Err(AnalysisError::in_file(
            SIGNED_RECEIPT,
            format!("its signature does not match its payload and {SIGNER}"),
        ));
    }
    let statement: Statement<'_> =
        serde_json::from_slice(&envelope.payload).map_err(|error| AnalysisError::in_file(SIGNED_RECEIPT, error))?;
    let text = format!("{}\n", statement.predicate.get());
    require_same(RECEIPT, &bundle.read(RECEIPT)?, text.as_bytes(), "the signed receipt")?;
    Ok((key.fingerprint(), text))
}

fn require_same(file: &'static str, found: &[u8], expected: &[u8], what: &str) -> Result<(), AnalysisError> {
    if found == expected {
        return Ok(());
    }
    let same = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    let line = found[..same].iter().filter(|byte| **byte == b'\n').count() + 1;
    Err(AnalysisError::in_file(file, format!("it differs from {what} at line {line}, byte {same}")))
}

/// A JSON Pointer to where two values part.
fn first_difference(stated: &Value, expected: &Value) -> Option<String> {
    let within = |step: &dyn std::fmt::Display, stated, expected| {
        Some(format!("/{step}{}", first_difference(stated, expected)?))
    };
    match (stated, expected) {
        (Value::Object(stated), Value::Object(expected)) if stated.keys().eq(expected.keys()) => {
            stated.iter().zip(expected.values()).find_map(|((key, stated), expected)| within(key, stated, expected))
        }
        (Value::Array(stated), Value::Array(expected)) if stated.len() == expected.len() => {
            stated.iter().zip(expected).enumerate().find_map(|(n, (stated, expected))| within(&n, stated, expected))
        }
        (Value::Number(stated), Value::Number(expected)) if expected.is_f64() => {
            let is_close = |(a, b): (f64, f64)| (a - b).abs() <= RELATIVE_TOLERANCE * b.abs().max(1.0);
            (!stated.as_f64().zip(expected.as_f64()).is_some_and(is_close)).then(String::new)
        }
        _ => (stated != expected).then(String::new),
    }
}
