//! A study's replacements for the suite's prompt files.

use std::path::{Path, PathBuf};

use rtin_core::limits;
use rtin_core::study::Study;
use rtin_core::text::suggest;
use rtin_eval::templates::{PromptError, PromptFiles};

use crate::input::{InputError, TomlFile, read_text};

pub struct StudyPrompts {
    folder: PathBuf,
    /// The suite's, with the study's in their place.
    pub files: PromptFiles,
    pub replaced: PromptFiles,
}

impl StudyPrompts {
    pub fn read(file: &TomlFile, study: &Study, builtin: PromptFiles) -> Result<Self, InputError> {
        let folder = file.folder().join(study.prompts.as_deref().unwrap_or(""));
        let replaced = if study.prompts.is_some() { read_replacements(&folder, &builtin)? } else { PromptFiles::new() };
        Ok(Self { folder, files: builtin.into_iter().chain(replaced.clone()).collect(), replaced })
    }

    /// The tasks on which to check that the prompts show a task. The suite's own always do.
    pub fn tasks_to_check<'a, T>(&self, tasks: &'a [T]) -> impl Iterator<Item = &'a T> {
        const TASKS_CHECKED: usize = 1000;
        let count = if self.replaced.is_empty() { 0 } else { TASKS_CHECKED };
        tasks.iter().step_by(tasks.len().div_ceil(TASKS_CHECKED).max(1)).take(count)
    }

    pub fn locate(&self, error: PromptError) -> InputError {
        InputError::new(&self.folder.join(&error.file), None, error.problem)
    }
}

/// The files in `folder`, each of which must replace a built-in one.
fn read_replacements(folder: &Path, builtin: &PromptFiles) -> Result<PromptFiles, InputError> {
    let unreadable = |error: std::io::Error| InputError::new(folder, None, format!("cannot be read: {error}"));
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
