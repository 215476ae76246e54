//! A study's replacements for the suite's prompt files.

use std::path::Path;

use rtin_core::limits;
use rtin_core::text::suggest;
use rtin_suites::tsp::{PromptFiles, builtin_prompts};

use crate::input::{InputError, read_text};

/// The files in `folder`, each of which must replace a built-in one.
pub fn read_replacements(folder: &Path) -> Result<PromptFiles, InputError> {
    let unreadable = |error: std::io::Error| InputError::new(folder, None, format!("cannot be read: {error}"));
    let builtin = builtin_prompts();
    let names: Vec<_> = builtin.keys().map(String::as_str).collect();
    let mut files = PromptFiles::new();
    for entry in std::fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || name.ends_with('~') {
            continue;
        }
        if !builtin.contains_key(&name) {
            let problem = format!("no prompt has this name; {}", suggest(&name, &names));
            return Err(InputError::new(&entry.path(), None, problem));
        }
        files.insert(name, read_text(&entry.path(), limits::STUDY_FILE_BYTES)?);
    }
    Ok(files)
}
