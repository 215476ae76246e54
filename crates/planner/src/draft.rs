//! A study that has passed every check, and lacks only its models' commits.

use std::collections::BTreeMap;
use std::path::Path;

use rtin_core::manifest::{self, Layout, LayoutError, Lineup, MANIFEST_FORMAT, Manifest, Statistics, SuiteId};
use rtin_core::study::{NamedModel, Study, StudyError, settings_digest};
use rtin_core::text::{counted, suggest};
use rtin_core::{Digest, limits};
use rtin_suites::tsp::{self, Condition, PromptFiles, Settings, Task, Tsp};

use crate::estimate::Estimate;
use crate::input::{InputError, TomlFile, read_text};
use crate::{corpus, hypotheses, prompts, tasks};

const MAX_ATTEMPTS: u32 = 3;
const BOOTSTRAP_ITERATIONS: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The models are served here, as `[model.runtime]` says.
    Run,
    /// Workers serve the models their own way, so `[model.runtime]` is neither checked nor sent.
    Submit,
}

pub struct Draft {
    pub file: TomlFile,
    pub models: Vec<NamedModel>,
    pub warnings: Vec<String>,
    layout: Layout,
    blobs: Vec<Vec<u8>>,
    tasks: Vec<Task>,
    suite: Tsp,
}

pub struct Frozen {
    pub manifest: Vec<u8>,
    /// All that the manifest names.
    pub blobs: Vec<Vec<u8>>,
}

impl Draft {
    pub fn read(path: &Path, purpose: Purpose) -> Result<Self, InputError> {
        let file = TomlFile::read(path)?;
        let locate = |error| file.locate(error);
        let unwritable = |error: serde_json::Error| InputError::new(path, None, format!("cannot be frozen: {error}"));

        let table = if purpose == Purpose::Submit { without_runtimes(&file.table) } else { file.table.clone() };
        let study = Study::from_table(&table).map_err(locate)?;
        check_suite(&study).map_err(locate)?;
        let settings = Settings::from_table(&study.protocol).map_err(locate)?;
        let conditions = conditions(&study, &settings).map_err(locate)?;
        let metrics = tsp::metric_specs();
        let hypotheses = hypotheses::register(&study, &metrics).map_err(locate)?;
        let mut warnings = hypotheses::doubts(&study, &metrics);

        let prompt_folder = file.folder().join(study.prompts.as_deref().unwrap_or(""));
        let replaced = match study.prompts {
            Some(_) => prompts::read_replacements(&prompt_folder)?,
            None => PromptFiles::new(),
        };
        let prompt_files: PromptFiles = tsp::builtin_prompts().into_iter().chain(replaced.clone()).collect();
        let suite = Tsp::new(settings.clone(), &prompt_files)
            .map_err(|error| InputError::new(&prompt_folder.join(&error.file), None, error.problem))?;
        let prompt_blob = serde_json::to_vec(&prompt_files).map_err(unwritable)?;
        let replaced = serde_json::to_vec(&replaced).map_err(unwritable)?;

        let models = study.named_models();
        let tasks = read_tasks(&file, &study, &mut warnings)?;
        let source = Path::new(&study.tasks.source).file_name().unwrap_or_default().to_string_lossy();
        let split = study.tasks.source.strip_prefix("builtin:").map(str::to_owned);
        let (corpus, mut blobs) = corpus::freeze(&tasks, source.into_owned(), split).map_err(unwritable)?;

        let lineup = |model: &NamedModel| Lineup {
            model: model.name.clone(),
            roles: BTreeMap::new(),
            conditions: study.conditions.clone(),
            reference: false,
        };
        let manifest = Manifest {
            format: MANIFEST_FORMAT,
            name: study.name.clone(),
            study_digest: Digest::of_parts([&settings_digest(&table).0[..], &replaced]),
            suite: SuiteId { id: tsp::ID.into(), version: tsp::VERSION.into() },
            protocol: serde_json::to_value(&settings).map_err(unwritable)?,
            seed: study.seed,
            models: models.iter().map(|model| model.table.frozen(&model.name, None)).collect(),
            conditions,
            lineups: models.iter().map(lineup).collect(),
            budgets: study.budget.iter().map(|budget| budget.frozen()).collect(),
            catalog_sizes: Vec::new(),
            repeats: study.repeats,
            max_attempts: MAX_ATTEMPTS,
            blobs: [(tsp::PROMPTS_BLOB.to_owned(), Digest::of(&prompt_blob))].into(),
            metrics,
            hypotheses,
            statistics: Statistics { iterations: BOOTSTRAP_ITERATIONS, seed: study.seed, widened: true },
            disclosures: study.disclosures.clone(),
            corpus,
        };
        blobs.push(prompt_blob);
        let too_large =
            |error: LayoutError| file.error_at("repeats", format!("{error}; lower it or set `tasks.limit`"));
        let layout = Layout::new(manifest).map_err(too_large)?;
        Ok(Self { file, models, warnings, layout, blobs, tasks, suite })
    }

    /// The manifest as it will be frozen, but for commits.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn estimate(&self) -> Result<Estimate, InputError> {
        Estimate::of(&self.layout, &self.tasks, &self.suite)
            .map_err(|error| self.file.error_at("prompts", error.to_string()))
    }

    /// `commits` holds what each Hub model's revision resolved to, by the model's name.
    pub fn freeze(self, commits: &BTreeMap<String, String>) -> serde_json::Result<Frozen> {
        let mut manifest = self.layout.manifest().clone();
        for model in &mut manifest.models {
            model.commit = commits.get(&model.name).cloned();
        }
        Ok(Frozen { manifest: serde_json::to_vec(&manifest)?, blobs: self.blobs })
    }
}

fn without_runtimes(table: &toml::Table) -> toml::Table {
    let mut table = table.clone();
    for (key, value) in &mut table {
        let models = match (key.as_str(), value) {
            ("model", model) => vec![model],
            ("models", toml::Value::Table(models)) => models.iter_mut().map(|(_, model)| model).collect(),
            _ => continue,
        };
        for model in models.into_iter().filter_map(toml::Value::as_table_mut) {
            model.remove("runtime");
        }
    }
    table
}

fn check_suite(study: &Study) -> Result<(), StudyError> {
    let problem = match study.suite.as_str() {
        tsp::ID if study.catalog_sizes.is_empty() => return Ok(()),
        tsp::ID => return Err(StudyError::at("catalog_sizes", "the tsp suite has no catalogs; remove it")),
        "heldout" => "this release has no heldout suite; use \"tsp\"".to_owned(),
        other => format!("unknown suite \"{other}\"; {}", suggest(other, &[tsp::ID])),
    };
    Err(StudyError::at("suite", problem))
}

fn conditions(study: &Study, settings: &Settings) -> Result<Vec<manifest::Condition>, StudyError> {
    let freeze = |(n, id): (usize, &String)| match Condition::from_id(id) {
        Some(known) => {
            Ok(manifest::Condition { label: id.clone(), id: id.clone(), max_calls: known.max_calls(settings) })
        }
        None => {
            // Zero and the letter O are the likeliest confusion.
            let fix = suggest(&id.replace(['O', 'o'], "0"), &Condition::IDS);
            Err(StudyError::at(format!("conditions[{n}]"), format!("unknown condition \"{id}\"; {fix}")))
        }
    };
    study.conditions.iter().enumerate().map(freeze).collect()
}

fn read_tasks(file: &TomlFile, study: &Study, warnings: &mut Vec<String>) -> Result<Vec<Task>, InputError> {
    let source = &study.tasks.source;
    let (path, text) = match source.as_str() {
        "builtin:dev" => (source.into(), tsp::DEV_CORPUS.to_owned()),
        _ if source.starts_with("builtin:") => {
            return Err(file.error_at("tasks.source", format!("there is no {source}; use \"builtin:dev\" or a file")));
        }
        _ => {
            let path = file.folder().join(source);
            if !path.exists() {
                let problem = format!("{} does not exist; the path is relative to the study file", path.display());
                return Err(file.error_at("tasks.source", problem));
            }
            let text = read_text(&path, limits::TASK_FILE_BYTES)?;
            (path, text)
        }
    };
    // With a large `repeats` the layout's own refusal says more than a line number would.
    let rows_per_task = [study.named_models().len(), study.conditions.len(), study.budget.len().max(1)];
    let divisor = if study.tasks.limit.is_some() { 1 } else { rows_per_task.into_iter().product() };
    let read = tasks::parse(&path, &text, &study.tasks.columns, limits::ROWS_PER_RUN as usize / divisor)?;
    warnings.extend(read.warnings);
    let Some(limit) = study.tasks.limit else { return Ok(read.tasks) };
    if limit as usize > read.tasks.len() {
        warnings
            .push(format!("`tasks.limit` is {limit}, and {source} has {}", counted(read.tasks.len() as u64, "task")));
    }
    Ok(corpus::balanced_subset(read.tasks, limit as usize, study.seed))
}
