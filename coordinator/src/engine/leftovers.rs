//! Clears away what a submission left when it failed before its run was listed.

use std::collections::HashSet;

use rtin_ledger::cluster::Listing;
use rtin_ledger::run::resume;
use rtin_ledger::{Archive, LedgerError};

use crate::home::is_run_id;

/// An unlisted run that has ever leased a row is someone's data, as after a partial restore, and stays.
pub fn remove(archive: &dyn Archive, listings: &[Listing]) -> Result<(), LedgerError> {
    let listed: HashSet<_> = listings.iter().map(|listing| &listing.run_id).collect();
    for run_id in archive.runs()?.iter().filter(|run_id| is_run_id(run_id) && !listed.contains(run_id)) {
        let never_began = match resume(archive, run_id) {
            Ok(run) => run.state.leases().is_empty(),
            Err(LedgerError::Io(error)) => error.kind() == std::io::ErrorKind::NotFound,
            Err(error) => matches!(error, LedgerError::NoRun),
        };
        if never_began && let Err(error) = archive.remove(run_id) {
            tracing::warn!("what is left of the failed submission {run_id} cannot be removed: {error}");
        }
    }
    Ok(())
}
