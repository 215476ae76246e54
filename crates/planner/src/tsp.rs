//! The parts of a study that the TSP suite reads.

use rtin_core::manifest;
use rtin_core::model::PromptSize;
use rtin_core::study::{Study, StudyError};
use rtin_core::text::suggest;
use rtin_core::{Digest, limits};
use rtin_suites::PromptError;
use rtin_suites::tsp::{self, Condition, Settings, Task, Tsp};

use crate::corpus::{self, Listed, Listing};
use crate::draft::{Material, Prepared};
use crate::estimate::Workload;
use crate::input::{InputError, TomlFile, read_text};
use crate::prompts::StudyPrompts;
use crate::tasks;

pub struct TspStudy {
    tasks: Vec<Task>,
    suite: Tsp,
}

impl Listed for Task {
    fn id(&self) -> &str {
        &self.id
    }

    fn cell(&self) -> (&str, &str) {
        (self.stratum.as_deref().unwrap_or(self.family.name()), "")
    }

    fn listing(&self) -> Listing {
        Listing {
            labels: [("family".to_owned(), self.family.name().to_owned())].into(),
            unanswered: tsp::unanswered(self),
            cluster: self.cluster.clone(),
            prefix: self.sources.first().map(|source| Digest::of(&source.text)),
        }
    }
}

pub fn prepare(file: &TomlFile, study: &Study, warnings: &mut Vec<String>) -> Result<(Prepared, Material), InputError> {
    let foreign = [
        ("catalog_sizes", !study.catalog_sizes.is_empty()),
        ("retriever", study.retriever.is_some()),
        ("evidence", !study.evidence.is_empty()),
        ("tasks.prior", !study.tasks.prior.is_empty()),
    ];
    if let Some((key, _)) = foreign.into_iter().find(|(_, is_set)| *is_set) {
        return Err(file.error_at(key, "only the heldout suite has this key; remove it"));
    }
    let settings = Settings::from_table(&study.protocol).map_err(|error| file.locate(error))?;
    let conditions = conditions(study, &settings).map_err(|error| file.locate(error))?;
    let prompts = StudyPrompts::read(file, study, tsp::builtin_prompts())?;
    let suite = Tsp::new(settings.clone(), &prompts.files).map_err(|error| prompts.locate(error))?;
    let tasks = corpus::within_limit(read_tasks(file, study, warnings)?, study, warnings);
    let prepared = Prepared::new((tsp::ID, tsp::VERSION), study, &settings, &prompts, &tasks)
        .map_err(|error| file.unwritable(error))?;
    Ok((
        Prepared { conditions, metrics: tsp::metric_specs(), ..prepared },
        Material::Tsp(TspStudy { tasks, suite }.into()),
    ))
}

impl TspStudy {
    pub fn workload(&self, frozen: &manifest::Condition) -> Result<Option<Workload>, PromptError> {
        let Some(condition) = Condition::from_id(&frozen.id) else { return Ok(None) };
        let size = |task| Ok(PromptSize::estimate(&self.suite.first_prompt(task, condition)?).likely());
        let prompts = self
            .tasks
            .iter()
            .map(|task| size(task).map(|tokens| (tokens, tokens)))
            .collect::<Result<_, PromptError>>()?;
        Ok(Some(Workload { usual_calls: condition.usual_calls(), prompts }))
    }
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
            let path = file.existing("tasks.source", source)?;
            let text = read_text(&path, limits::TASK_FILE_BYTES)?;
            (path, text)
        }
    };
    // With a large `repeats` the layout's own refusal says more than a line number would.
    let rows_per_task = [study.named_models().len(), study.conditions.len(), study.budget.len().max(1)];
    let divisor = if study.tasks.limit.is_some() { 1 } else { rows_per_task.into_iter().product() };
    let read = tasks::parse(&path, &text, &study.tasks.columns, limits::ROWS_PER_RUN as usize / divisor)?;
    warnings.extend(read.warnings);
    Ok(read.tasks)
}
