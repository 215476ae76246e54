//! Finds the files that `tasks.source` stands for, and gives a study its benchmark's defaults.

use std::path::{Path, PathBuf};

use rtin_core::manifest::{LIKELIHOOD, RECORDED};
use rtin_core::study::{Study, from_table};
use rtin_core::text::suggest;
use rtin_eval::benchmark::{Benchmark, LIBRARY};
use walkdir::WalkDir;
use wildmatch::WildMatch;

use crate::input::{InputError, TomlFile};
use crate::suite::Planning;

const BENCHMARK: &str = "benchmark:";

/// Brings the files at an `hf://` or `https://` address into a cache. Returns the address with its revision resolved.
pub type Download = fn(&str) -> Result<(String, Vec<PathBuf>), String>;

pub fn is_address(source: &str) -> bool {
    ["hf://", "https://", "http://"].iter().any(|scheme| source.starts_with(scheme))
}

/// A benchmark, and the file that describes it.
pub struct Described {
    pub benchmark: Benchmark,
    pub file: TomlFile,
}

impl Described {
    fn of(file: TomlFile) -> Result<Self, InputError> {
        Ok(Self { benchmark: from_table(&file.table, "").map_err(|error| file.locate(error))?, file })
    }

    pub fn in_library(name: &str) -> Option<Result<Self, InputError>> {
        let (name, text) = LIBRARY.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name.replace('_', "-")))?;
        Some(TomlFile::parse(Path::new(&format!("{BENCHMARK}{name}")), (*text).to_owned()).and_then(Self::of))
    }

    /// `None` if the study's source is no benchmark.
    pub fn of_study(file: &TomlFile, study: &Study) -> Result<Option<Self>, InputError> {
        let source = &study.tasks.source;
        let name = source.strip_prefix(BENCHMARK).unwrap_or(source);
        if name.to_lowercase().ends_with(".toml") {
            return Self::of(TomlFile::read(&file.existing("tasks.source", name)?)?).map(Some);
        }
        if name == source {
            let is_stray = study.tasks.file.is_some();
            return if is_stray {
                Err(file.error_at("tasks.file", "it goes with a benchmark; name your file in `source`"))
            } else {
                Ok(None)
            };
        }
        let names: Vec<_> = LIBRARY.iter().map(|(name, _)| *name).collect();
        let unknown =
            || file.error_at("tasks.source", format!("there is no benchmark `{name}`; {}", suggest(name, &names)));
        Self::in_library(name).ok_or_else(unknown)?.map(Some)
    }

    /// Fills in what the study leaves unsaid.
    pub fn give_defaults(&self, study: &mut Study) {
        let benchmark = &self.benchmark;
        for table in study.conditions.iter_mut().filter(|table| table.prompt.is_none() && table.solver() != RECORDED) {
            table.prompt =
                if table.solver() == LIKELIHOOD { &benchmark.likelihood_prompt } else { &benchmark.prompt }.clone();
        }
        if study.scorer.get("kind").is_none_or(|kind| Some(kind) == benchmark.scorer.get("kind")) {
            study.scorer = benchmark.scorer.clone().into_iter().chain(std::mem::take(&mut study.scorer)).collect();
        }
        for model in study.model.iter_mut().chain(study.models.values_mut()) {
            let usual = benchmark.max_output_tokens.map(|tokens| tokens.min(model.context_tokens.unwrap_or(u32::MAX)));
            model.max_output_tokens = model.max_output_tokens.or(usual);
        }
    }

    /// The benchmark's files in a folder, as its publisher or the Hub lays them out.
    fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        let mut patterns = Vec::from_iter(self.benchmark.published.iter().map(|name| format!("*/{name}")));
        let sources = self.benchmark.source.to_vec();
        patterns.extend(
            sources.iter().filter_map(|source| Some(format!("*/{}", source.split_once('@')?.1.split_once('/')?.1))),
        );
        let all = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().flatten();
        let all: Vec<_> = all
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .map(|entry| entry.into_path())
            .collect();
        let matching = |pattern: &String| {
            let is_wanted =
                |path: &&PathBuf| path.is_file() && WildMatch::new(pattern).matches(&path.to_string_lossy());
            Some(Vec::from_iter(all.iter().filter(is_wanted).cloned())).filter(|files| !files.is_empty())
        };
        patterns.iter().find_map(matching).unwrap_or_default()
    }
}

impl Planning<'_> {
    /// `name` is a path from the folder of `within`, or an address. Also returns what to call it.
    fn locate(&self, within: &TomlFile, key: &str, name: &str) -> Result<(String, Vec<PathBuf>), InputError> {
        if !is_address(name) {
            let path = within.existing(key, name)?;
            return Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), vec![path]));
        }
        let download = self.download.ok_or_else(|| within.error_at(key, "this command downloads nothing"))?;
        download(name).map_err(|problem| match self.benchmark {
            Some(_) => {
                self.file.error_at("tasks.source", format!("{problem}; `file` under [tasks] takes a copy of your own"))
            }
            None => within.error_at(key, problem),
        })
    }

    fn locate_all(&self, within: &TomlFile, key: &str, names: Vec<String>) -> Result<Vec<PathBuf>, InputError> {
        let mut files = Vec::new();
        for name in names {
            files.extend(self.locate(within, key, &name)?.1);
        }
        Ok(files)
    }

    /// The files that hold the study's tasks.
    pub fn task_files(&mut self) -> Result<Vec<PathBuf>, InputError> {
        let files = match (&self.benchmark, &self.study.tasks.file) {
            (None, _) => {
                let (name, files) = self.locate(self.file, "tasks.source", &self.study.tasks.source)?;
                self.source_name = name;
                files
            }
            (Some(described), None) => {
                self.locate_all(&described.file, "source", described.benchmark.source.to_vec())?
            }
            (Some(described), Some(name)) => match &self.locate(self.file, "tasks.file", name)?.1[..] {
                [folder] if folder.is_dir() => described.files_in(folder),
                files => files.to_vec(),
            },
        };
        if files.is_empty() {
            return Err(self
                .file
                .error_at("tasks.file", "the folder has none of the benchmark's files; name the file itself"));
        }
        self.task_file = files.first().cloned();
        Ok(files)
    }

    /// `None` if neither the study nor its benchmark has worked examples.
    pub(crate) fn example_files(&self) -> Result<Option<Vec<PathBuf>>, InputError> {
        if let Some(name) = &self.study.tasks.examples {
            return Ok(Some(self.locate(self.file, "tasks.examples", name)?.1));
        }
        let listed = self
            .benchmark
            .as_ref()
            .and_then(|described| Some((&described.file, described.benchmark.examples.as_ref()?)));
        listed.map(|(file, names)| self.locate_all(file, "examples", names.to_vec())).transpose()
    }
}
