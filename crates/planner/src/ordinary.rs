//! Plans a study that has no suite.

use rtin_core::Digest;
use rtin_core::manifest::Condition;
use rtin_core::study::Split;
use rtin_core::text::suggest;
use rtin_eval::templates::PromptError;
use rtin_eval::{Task, solvers};
use serde_json::Value;

use crate::corpus;
use crate::input::InputError;
use crate::listed::{Listed, Listing};
use crate::questions::{Questions, general_condition};
use crate::suite::{Plan, Planning, Prepared};
use crate::tasks;
use crate::workload::{SampleSize, Workload};

impl Listed for Task {
    fn id(&self) -> &str {
        &self.id
    }

    fn cell(&self) -> (&str, &str) {
        (self.stratum.as_deref().unwrap_or("all"), "")
    }

    fn listing(&self) -> Listing {
        Listing {
            labels: self.stratum.iter().map(|stratum| (STRATUM.to_owned(), stratum.clone())).collect(),
            unanswered: rtin_eval::runner::unanswered(),
            cluster: self.cluster.clone(),
            prefix: self.history.first().map(|first| Digest::of(&first.content)),
        }
    }

    fn shown(&self) -> Vec<&str> {
        let mut texts = vec![self.input.as_str()];
        texts.extend(self.choices.iter().map(String::as_str));
        texts.extend(self.history.iter().map(|message| message.content.as_str()));
        texts
    }

    fn targets(&self) -> &[String] {
        &self.target
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    fn split(&self) -> Option<Split> {
        Split::named(self.split.as_deref()?)
    }
}

const STRATUM: &str = "stratum";
/// With more strata, a table of them says little.
const MOST_STRATA_SHOWN: usize = 64;

struct OrdinaryPlan {
    questions: Questions,
    tasks: Vec<Task>,
}

impl Plan for OrdinaryPlan {
    fn workload(&self, condition: &Condition, _: Option<u32>) -> Result<Option<Workload>, PromptError> {
        self.questions.workload(condition, &self.tasks)
    }

    fn sample_size(&self, condition: &Condition) -> Option<SampleSize> {
        self.questions.sample_size(condition, &self.tasks)
    }
}

fn conditions(Planning { file, study, .. }: &Planning<'_>) -> Result<Vec<Condition>, InputError> {
    let known: Vec<_> = solvers::names().into_iter().chain(study.programs.keys().map(String::as_str)).collect();
    let mut conditions = Vec::new();
    for table in &study.conditions {
        let unknown = || format!("unknown solver \"{}\"; {}", table.solver(), suggest(table.solver(), &known));
        conditions
            .push(general_condition(table, study).ok_or_else(|| file.error_at(table.key_of("solver"), unknown()))?);
    }
    Ok(conditions)
}

/// Reads the study's tasks as ordinary ones.
pub fn read_tasks(planning: &mut Planning<'_>, questions: &Questions) -> Result<Vec<Task>, InputError> {
    let (file, study) = (planning.file, &planning.study);
    if study.tasks.source.starts_with("builtin:") {
        return Err(file.error_at("tasks.source", "a built-in corpus belongs to a suite; name that with `suite`"));
    }
    let path = file.existing("tasks.source", &study.tasks.source)?;
    let read = tasks::read_ordinary(&path, &questions.format(study), &questions.scorers)?;
    planning.warnings.extend(read.warnings);
    Ok(read.tasks)
}

pub(crate) fn prepare(planning: &mut Planning<'_>) -> Result<(Prepared, Box<dyn Plan>), InputError> {
    let file = planning.file;
    for (key, is_set) in
        [("prompts", planning.study.prompts.is_some()), ("protocol", !planning.study.protocol.is_empty())]
    {
        if is_set {
            return Err(file.error_at(key, "only a suite's conditions use it; a prompt goes under [conditions.NAME]"));
        }
    }
    let (conditions, mut questions) = (conditions(planning)?, Questions::compile(planning)?);
    let all = read_tasks(planning, &questions)?;
    questions.check(planning, &all)?;
    let selection = corpus::select(all, planning);
    let mut prepared = Prepared::new(planning, &selection, &questions.templated)?;
    let tasks = selection.tasks;
    questions.add_to(&mut prepared, &planning.study).map_err(|error| file.unwritable(error))?;
    prepared.choices.insert("the tasks' `match`".to_owned(), tasks.iter().map(|task| task.r#match.clone()).collect());
    let targets = tasks.iter().map(|task| (task.r#match.as_str(), &task.target[..]));
    prepared.corpus.fixed_reply_pass_rate = questions.scorers.fixed_reply_pass_rate(targets);
    prepared
        .breakdowns
        .extend((2..=MOST_STRATA_SHOWN).contains(&prepared.corpus.groups.len()).then(|| STRATUM.to_owned()));
    (prepared.conditions, prepared.metrics) = (conditions, rtin_eval::metric_specs());
    Ok((prepared, Box::new(OrdinaryPlan { questions, tasks })))
}
