//! A row's claims and patch, for `show`.

use std::fmt::{self, Write};

use rtin_analysis::figures::{quoted, section};
use rtin_core::row::RowRecord;
use rtin_core::text::counted;
use serde::de::DeserializeOwned;

use crate::evidence::{ClaimTrace, End, PATCH_RECEIPT, PatchReceipt, TRACE};

pub fn write(out: &mut String, record: &RowRecord) -> fmt::Result {
    section(out, "Claims", &detail::<Vec<ClaimTrace>>(record, TRACE).unwrap_or_default(), write_claim)?;
    section(out, "Patch", detail::<PatchReceipt>(record, PATCH_RECEIPT).as_slice(), write_patch)
}

fn detail<T: DeserializeOwned>(record: &RowRecord, key: &str) -> Option<T> {
    T::deserialize(record.details.get(key)?).ok()
}

fn write_claim(out: &mut String, claim: &ClaimTrace) -> fmt::Result {
    let ClaimTrace { id, subject, value, escalations, bytes_fetched, .. } = claim;
    let verdict = match (claim.recovered, claim.supported) {
        (true, _) => "recovered",
        (false, true) => "supported, with a broken path",
        (false, false) => "unsupported",
    };
    let doubt = if claim.contradicted { ", contradicted" } else { "" };
    let cost = format!("{}, {}", counted(*escalations, "escalation"), counted(*bytes_fetched, "byte"));
    writeln!(out, "  {}: {subject} = {value:?}, {verdict}{doubt} ({cost})", id.escape_debug())?;
    for path in &claim.paths {
        let end = match &path.end {
            End::Span { source, span: [start, end], quote, supports } => {
                format!(
                    "{source}[{start}..{end}] {quote:?} {}",
                    if *supports { "supports it" } else { "does not support it" }
                )
            }
            End::NotInSource { source, quote } => format!("{quote:?} is not in {source:?}"),
            End::Summary => "a summary, which is no source".to_owned(),
            End::Broken => "nothing".to_owned(),
        };
        writeln!(
            out,
            "    {}-> {end}",
            path.via.iter().map(|hop| format!("-> {} ", hop.escape_debug())).collect::<String>()
        )?;
    }
    for id in &claim.misstated_by {
        writeln!(out, "    {} misstates its quotes", id.escape_debug())?;
    }
    if claim.links_unquoted > 0 {
        writeln!(out, "    no support for {} of its chain", counted(claim.links_unquoted as u64, "link"))?;
    }
    Ok(())
}

fn write_patch(out: &mut String, patch: &PatchReceipt) -> fmt::Result {
    patch.commit.iter().try_for_each(|commit| writeln!(out, "  commit {commit}"))?;
    writeln!(out, "  before {}", patch.tree_before)?;
    patch.refusal.iter().try_for_each(|refusal| writeln!(out, "  refused: {refusal}"))?;
    patch.tree_after.iter().try_for_each(|tree| writeln!(out, "  after  {tree}\n{}", quoted(&patch.diff)))?;
    patch.tests.iter().try_for_each(|test| {
        let verdict = if test.passed { "passed" } else { "failed" };
        writeln!(out, "  {} {verdict}: {}, {}\n{}", test.requirement, test.command, test.ending, quoted(&test.output))
    })
}
