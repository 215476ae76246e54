//! A suite's prompt files. Task and model text enters a template only as a value.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use rtin_core::Digest;
use rtin_core::manifest::Choices;
use rtin_core::meter::Stop;
use rtin_core::text::letters_and_digits;
use serde::Serialize;

/// The name of the manifest's blob that holds them.
pub const PROMPTS_BLOB: &str = "prompts";

/// File contents by name.
pub type PromptFiles = BTreeMap<String, String>;

/// The named files of a folder of the calling crate, built into the binary.
#[macro_export]
macro_rules! prompt_files {
    ($folder:literal: $($name:literal),+) => {
        [$(($name.to_owned(), include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, "/", $name)).to_owned())),+].into()
    };
}

#[derive(Debug, thiserror::Error)]
#[error("{file}: {problem}")]
pub struct PromptError {
    pub file: String,
    pub problem: String,
}

impl From<PromptError> for Stop {
    fn from(error: PromptError) -> Self {
        crate::unrunnable("prompt", error)
    }
}

pub fn in_file<E: ToString>(file: &str) -> impl Fn(E) -> PromptError {
    move |error| PromptError { file: file.to_owned(), problem: error.to_string() }
}

pub fn text_of<'a>(files: &'a PromptFiles, name: &str) -> Result<&'a str, PromptError> {
    files.get(name).map(String::as_str).ok_or_else(|| in_file(name)("the file is missing"))
}

/// Notes the digest of each named prompt file, and of each that one of them includes.
pub fn add_file_choices(files: &PromptFiles, names: &[&str], choices: &mut Choices) {
    let mut waiting = names.to_vec();
    while let Some(name) = waiting.pop() {
        let Some(text) = files.get(name) else { continue };
        // How an editor ends its lines is no change of wording.
        let digest = Digest::of(text.replace('\r', "").trim());
        if choices.entry(format!("the prompt {name}")).or_default().insert(digest.short()) {
            waiting.extend(files.keys().map(String::as_str).filter(|other| text.contains(other)));
        }
    }
}

/// Whether a rendered prompt has the text, however the template quotes or wraps it.
pub fn shows(rendered: &str, text: &str) -> bool {
    let escaped = || serde_json::Value::from(text).to_string();
    rendered.contains(text.trim())
        || [text.to_owned(), escaped()]
            .iter()
            .any(|form| letters_and_digits(rendered).contains(&letters_and_digits(form)))
}

pub struct Templates(Environment<'static>);

impl Templates {
    /// Of the files that end in `.md`.
    pub fn compile(files: &PromptFiles) -> Result<Self, PromptError> {
        let mut templates = Environment::new();
        templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).build().map_err(in_file("templates"))?);
        templates.set_auto_escape_callback(|_| AutoEscape::None);
        templates.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        for (name, source) in files.iter().filter(|(name, _)| name.ends_with(".md")) {
            templates.add_template_owned(name.clone(), source.clone()).map_err(in_file(name))?;
        }
        Ok(Self(templates))
    }

    pub fn render(&self, name: &str, values: impl Serialize) -> Result<String, PromptError> {
        let rendered = self.0.get_template(name).and_then(|template| template.render(Serde(values)));
        rendered.map(|text| text.trim().to_owned()).map_err(in_file(name))
    }
}
