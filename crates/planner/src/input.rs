//! Files that people write, and errors that point into them.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use rtin_core::limits;
use rtin_core::study::{StudyError, parse_toml};
use rtin_core::text::grouped;

/// Something that the user must change.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub file: PathBuf,
    pub line: Option<usize>,
    pub problem: String,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.file.display(), self.problem),
            None => write!(f, "{}: {}", self.file.display(), self.problem),
        }
    }
}

impl InputError {
    pub fn new(file: &Path, line: Option<usize>, problem: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, problem: problem.into() }
    }
}

/// The file's text, with every line ending as `\n`.
pub fn read_text(path: &Path, most_bytes: usize) -> Result<String, InputError> {
    decode(path, &read_bytes(path, most_bytes)?)
}

/// A file whose name ends in `.gz` is unpacked.
pub fn read_bytes(path: &Path, most_bytes: usize) -> Result<Vec<u8>, InputError> {
    let unreadable = |error: std::io::Error| InputError::new(path, None, format!("cannot be read: {error}"));
    let too_long = || InputError::new(path, None, format!("is over the limit of {} bytes", grouped(most_bytes as u64)));
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let length = file.metadata().map_err(unreadable)?.len();
    if length > most_bytes as u64 {
        return Err(too_long());
    }
    // A pipe has no length to ask for.
    let mut bytes = Vec::with_capacity(length as usize);
    let is_packed = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    let file: Box<dyn Read> =
        if is_packed { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    if file.take(most_bytes as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)? > most_bytes {
        return Err(too_long());
    }
    Ok(bytes)
}

pub(crate) fn decode(path: &Path, bytes: &[u8]) -> Result<String, InputError> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() };
    if malformed || text.contains('\0') {
        let line = text.lines().position(|line| line.contains(['\0', char::REPLACEMENT_CHARACTER])).map(|n| n + 1);
        return Err(InputError::new(path, line, "this is not UTF-8 text; save the file as UTF-8"));
    }
    Ok(text)
}

/// A study, a worker's configuration or a settings file.
#[derive(Clone, Debug)]
pub struct TomlFile {
    path: PathBuf,
    pub text: String,
    pub table: toml::Table,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        Self::parse(path, read_text(path, limits::STUDY_FILE_BYTES)?)
    }

    /// Errors name `path`, and other paths are relative to its folder.
    pub fn parse(path: &Path, text: String) -> Result<Self, InputError> {
        let mut file = Self { path: path.to_owned(), text, table: toml::Table::new() };
        file.table = parse_toml(&file.text).map_err(|error| file.locate(error))?;
        Ok(file)
    }

    /// The folder that the file's own paths are relative to.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The file or folder that `name`, the value of `key`, stands for.
    pub fn existing(&self, key: &str, name: &str) -> Result<PathBuf, InputError> {
        let path = self.folder().join(name);
        if path.exists() {
            return Ok(path);
        }
        Err(self.error_at(key, format!("{} does not exist; the path is relative to the study file", path.display())))
    }

    pub fn unwritable(&self, error: serde_json::Error) -> InputError {
        InputError::new(&self.path, None, format!("cannot be frozen: {error}"))
    }

    pub fn locate(&self, error: StudyError) -> InputError {
        InputError::new(&self.path, error.line_in(&self.text), error.to_string())
    }

    pub fn error_at(&self, key: impl Into<String>, problem: impl Into<String>) -> InputError {
        self.locate(StudyError::at(key, problem))
    }
}
