//! Everything that is derived from a run's ledger: statistics, validity, the receipt, reports and exports.
//! `docs/results.md` gives the methods.
//!
//! Each group of modules uses only those above it.

// Plain helpers.
pub mod blinding;
mod error;
pub mod explanation;
pub mod figures;
pub mod statistics;

// A ledger's numbers.
pub mod table;

// What the numbers show.
pub mod contrasts;
pub mod curves;
pub mod findings;
pub mod receipt;
pub mod validity;
pub mod verdict;

// A whole run, with what its suite adds.
pub mod analysis;
pub mod bundle;
pub mod stopping;
pub mod stored;
pub mod suite;

// What commands make of a run.
pub mod compare;
pub mod export;
pub mod page;
pub mod rating;
pub mod report;
pub mod sealing;
pub mod show;
pub mod verify;
pub mod waterfall;

#[doc(hidden)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use self::bundle::Bundle;
pub use self::error::AnalysisError;
pub use self::receipt::Receipt;
