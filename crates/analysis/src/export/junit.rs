//! The gate's checks as JUnit XML. Tasks are no test cases: a model that fails some is no broken build.

use quick_xml::escape::escape;
use rtin_core::text::printable;

use crate::report::{GateCheck, Report};

/// XML has no way to write most control characters, or these two.
fn inert(text: &str) -> String {
    escape(printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned()
}

pub(super) fn junit(report: &Report) -> String {
    let (checks, study) = (report.gate(), inert(&report.name));
    let failures = checks.iter().filter(|check| !check.has_passed).count();
    let counts = format!(r#"name="{study}" tests="{}" failures="{failures}" errors="0""#, checks.len());
    let mut lines = vec![
        r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
        format!("<testsuites {counts}>"),
        format!(r#"  <testsuite {counts} skipped="0">"#),
    ];
    for GateCheck { name, has_passed, detail } in &checks {
        let detail = inert(detail);
        lines.push(format!(r#"    <testcase classname="{study}" name="{}">"#, inert(name)));
        lines.push(match has_passed {
            true => format!("      <system-out>{detail}</system-out>"),
            false => format!(r#"      <failure message="{detail}">{detail}</failure>"#),
        });
        lines.push("    </testcase>".to_owned());
    }
    lines.join("\n") + "\n  </testsuite>\n</testsuites>\n"
}
