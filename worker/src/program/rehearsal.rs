//! Starts each program on one task before a run is made, so that a missing library or a typo costs no call.

use std::collections::BTreeMap;
use std::sync::Arc;

use rtin_core::Digest;
use rtin_core::manifest::{Manifest, ManifestError};
use rtin_core::meter::Stop;
use rtin_core::sandbox::Sandbox;
use rtin_eval::runner::{OpenError, Runners};
use serde_json::{Value, json};

use super::Host;
use crate::material::Opened;

#[derive(Debug, thiserror::Error)]
pub enum RehearsalError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Suite(#[from] OpenError),
    #[error("a program does not reach its first call, so no row was run: {0}")]
    Failed(String),
}

/// Wide enough that a program which heeds it goes on to call.
pub(super) fn allowance() -> Value {
    json!({"tokens": 1 << 20, "calls": 64, "context_tokens": 1 << 17, "max_output_tokens": 1024})
}

/// A program is stopped at its first call, so no model is needed. `blobs` are all that the manifest names.
pub async fn rehearse(
    manifest: &[u8],
    blobs: &[Vec<u8>],
    sandbox: &Arc<dyn Sandbox>,
    secrets: &BTreeMap<String, String>,
    suites: Runners,
) -> Result<(), RehearsalError> {
    let layout = Manifest::open(manifest)?;
    let by_digest: BTreeMap<_, _> = blobs.iter().map(|blob| (Digest::of(blob), blob.as_slice())).collect();
    let blob = |digest: &Digest| by_digest.get(digest).copied().unwrap_or_default();
    let named = layout.manifest().blobs.iter().map(|(name, digest)| (name.clone(), blob(digest).to_vec())).collect();
    let opened = Opened::new(layout, &named, sandbox, suites)?;
    let page = opened.layout.manifest().corpus.pages.first().map(|page| String::from_utf8_lossy(blob(&page.digest)));
    let task = page.as_deref().and_then(|page| page.lines().next()).unwrap_or("");
    for (label, program) in &opened.programs {
        let Some(row) = opened.layout.rows().find(|row| row.condition.label == *label) else { continue };
        let result = Host::new(program, sandbox, secrets, None).run_row(&opened, task, row).await;
        if let Some(Stop::Unrunnable { message, .. }) = result.stop {
            return Err(RehearsalError::Failed(message));
        }
    }
    Ok(())
}
