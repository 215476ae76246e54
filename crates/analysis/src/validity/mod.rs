//! How far a run can be believed: the invalid-run checks, the known limitations, and the state derived from both.

pub mod checks;
pub mod limitations;
pub mod state;
#[cfg(test)]
mod tests;
