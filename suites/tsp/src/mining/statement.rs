//! What a mined task tells the model: the commit's message without its code, and which tests fail and how.

use std::fmt::Write;

use rtin_core::sandbox::File;
use rtin_core::text::excerpt;

use super::change::Change;

const MESSAGE_CHARS: usize = 4000;
/// A shorter line of code, such as `else:`, gives nothing away and may be ordinary words.
const LEAST_LEAK_BYTES: usize = 8;
const TESTS_NAMED: usize = 20;
const LINE_CHARS: usize = 200;

/// Such as `Signed-off-by: A Name <address>`.
fn names_a_person(line: &str) -> bool {
    line.split_once(": ").is_some_and(|(key, _)| !key.contains(' ') && key.to_lowercase().ends_with("-by"))
}

/// The lines of the fix that their files did not have, longest first.
fn added_lines(change: &Change) -> Vec<&str> {
    let mut added = Vec::new();
    for (path, new) in &change.fix {
        let old = change.before.get(path).and_then(File::text).unwrap_or("");
        let lines = new.iter().flat_map(|text| text.lines()).map(str::trim);
        added.extend(lines.filter(|line| line.len() >= LEAST_LEAK_BYTES && !old.contains(line)));
    }
    added.sort_by_key(|line| std::cmp::Reverse(line.len()));
    added
}

pub fn of_change(change: &Change) -> String {
    let lines: Vec<_> = change.message.lines().filter(|line| !names_a_person(line)).collect();
    let mut message = lines.join("\n");
    for line in added_lines(change) {
        message = message.replace(line, "[…]");
    }
    let message = excerpt(message.trim(), MESSAGE_CHARS);
    format!("Change the repository so that it meets the requirements. The change is described as follows.\n\n{message}")
}

/// `fixed` has each test's name, and perhaps how it fails.
pub fn of_fixed_tests(fixed: &[(String, Option<String>)]) -> String {
    let mut text = "these hidden tests, which fail now, pass:".to_owned();
    for (test, failure) in fixed.iter().take(TESTS_NAMED) {
        let failure = failure.as_ref().map(|failure| format!(" (now {})", excerpt(failure, LINE_CHARS)));
        let _ = write!(text, "\n- {}{}", excerpt(test, LINE_CHARS), failure.unwrap_or_default());
    }
    if fixed.len() > TESTS_NAMED {
        let _ = write!(text, "\n- and {} more", fixed.len() - TESTS_NAMED);
    }
    text
}
