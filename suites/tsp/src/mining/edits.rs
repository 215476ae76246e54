//! Writes a commit's fix as the edits that a model would give.

use std::collections::BTreeMap;

use rtin_core::sandbox::{File, Tree};
use serde_json::{Value, json};
use similar::TextDiff;

/// Unchanged lines around each edit. More are tried until its old text stands only once.
const CONTEXTS: [usize; 4] = [1, 3, 10, 40];

pub fn between(before: &Tree, fix: &BTreeMap<String, Option<String>>) -> Value {
    let mut edits = Vec::new();
    for (path, new) in fix {
        let texts = before.get(path).and_then(File::text).zip(new.as_deref());
        match texts.and_then(|(old, new)| CONTEXTS.into_iter().find_map(|context| replacements(old, new, context))) {
            Some(pairs) => edits.extend(pairs.iter().map(|[old, new]| json!({"path": path, "old": old, "new": new}))),
            None => edits.push(json!({"path": path, "old": "", "new": new})),
        }
    }
    edits.into()
}

/// Each old text with its new one. `None` if one does not stand exactly once when its turn comes.
fn replacements(old: &str, new: &str, context: usize) -> Option<Vec<[String; 2]>> {
    let [old_lines, new_lines] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let changes = similar::capture_diff_slices(similar::Algorithm::Myers, &old_lines, &new_lines);
    let (mut text, mut pairs) = (old.to_owned(), Vec::new());
    for group in similar::group_diff_ops(changes, context) {
        let from: String = group.iter().flat_map(|change| &old_lines[change.old_range()]).copied().collect();
        let to: String = group.iter().flat_map(|change| &new_lines[change.new_range()]).copied().collect();
        if from.is_empty() || text.find(&from) != text.rfind(&from) {
            return None;
        }
        text = text.replacen(&from, &to, 1);
        pairs.push([from, to]);
    }
    (text == new).then_some(pairs)
}

/// Of the text files in `changed`.
pub fn unified_diff<'a>(before: &Tree, changed: impl Iterator<Item = (&'a String, &'a File)>) -> String {
    let mut diff = String::new();
    for (path, file) in changed {
        let old = before.get(path).and_then(File::text).unwrap_or("");
        if let Some(new) = file.text() {
            diff += &TextDiff::from_lines(old, new).unified_diff().header(path, path).to_string();
        }
    }
    diff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_takes_in_lines_until_it_stands_once() {
        let before =
            Tree::from(["a", "b", "c"].map(|path| (path.into(), File::Text("1\n0\n0\n0\n2\n0\n0\n0\n".into()))));
        let fix = [
            ("a", Some("1\n0\n0\n0\n3\n0\n0\n0\n")),
            ("b", Some("1\n0\n0\n0\n2\n0\n0\n9\n")),
            ("c", None),
            ("d", Some("x")),
        ];
        let fix = fix.map(|(path, text)| (path.to_owned(), text.map(str::to_owned)));
        let expected = json!([
            {"path": "a", "old": "0\n2\n0\n", "new": "0\n3\n0\n"},
            {"path": "b", "old": "2\n0\n0\n0\n", "new": "2\n0\n0\n9\n"},
            {"path": "c", "old": "", "new": null},
            {"path": "d", "old": "", "new": "x"},
        ]);
        assert_eq!(between(&before, &fix.into()), expected);
    }
}
