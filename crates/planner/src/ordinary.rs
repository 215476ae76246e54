//! Plans a study that has no suite.

use rtin_core::Digest;
use rtin_core::bank::Select;
use rtin_core::manifest::Condition;
use rtin_core::metric::{MetricGroup, MetricSpec, Scale};
use rtin_core::study::Split;
use rtin_core::text::suggest;
use rtin_eval::templates::PromptError;
use rtin_eval::{Task, solvers};
use serde_json::Value;

use crate::corpus;
use crate::input::InputError;
use crate::listed::{Listed, Listing};
use crate::questions::{Questions, general_condition};
use crate::recorded::Supplied;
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
            unanswered: rtin_eval::Score::new(false, None).metrics,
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
    let paths = planning.task_files()?;
    let read = tasks::read_ordinary(&paths, &questions.format(planning), &questions.scorers)?;
    let stated = planning.benchmark.as_ref().and_then(|described| described.benchmark.tasks);
    if let Some(stated) = stated.filter(|stated| *stated as usize != read.tasks.len()) {
        planning
            .warnings
            .push(format!("the benchmark has {stated} tasks, and its files here have {}", read.tasks.len()));
    }
    planning.warnings.extend(read.warnings);
    Ok(read.tasks)
}

/// A likelihood score and a generated one are two measures, and one report never has both.
fn check_measures(
    Planning { file, study, .. }: &Planning<'_>,
    conditions: &[Condition],
    tasks: &[Task],
) -> Result<(), InputError> {
    let tables = || study.conditions.iter().zip(conditions);
    for (table, condition) in tables().filter(|(_, condition)| condition.sampling.ranks_choices) {
        if let Some(other) = conditions.iter().find(|other| !other.sampling.ranks_choices) {
            let problem = format!(
                "it ranks options by likelihood and {} generates its answer; these are two measures, so give each a study",
                other.label
            );
            return Err(file.error_at(table.key_of("solver"), problem));
        }
        if let Some(task) =
            tasks.iter().find(|task| (task.choices.is_empty() || task.r#match != "choice") && !condition.is_recorded())
        {
            return Err(file.error_at(
                table.key_of("solver"),
                format!("it ranks a task's `choices`, and task {} has none", task.id),
            ));
        }
    }
    for (table, _) in tables().filter(|(_, condition)| condition.select == Select::Tests) {
        if !tasks.iter().any(|task| {
            task.r#match == "code"
                && (task.input.contains(">>>")
                    || task.input.contains("assert")
                    || task.fields.contains_key("test_list"))
        }) {
            return Err(file.error_at(
                table.key_of("select"),
                "no task of the code scorer shows tests, as `>>>` examples or `assert` lines",
            ));
        }
    }
    Ok(())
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
    let (mut conditions, mut questions) = (conditions(planning)?, Questions::compile(planning)?);
    let mut all = read_tasks(planning, &questions)?;
    let supplied = Supplied::read(planning, &mut conditions, &mut all)?;
    check_measures(planning, &conditions, &all)?;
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
    let second_metric = conditions.iter().find_map(|condition| solvers::named(&condition.id)?.second_metric());
    let second_metric =
        second_metric.map(|name| MetricSpec::new(name, MetricGroup::Primary, Scale::GoodRate, "the row has no result"));
    (prepared.conditions, prepared.metrics) = (conditions, rtin_eval::metric_specs());
    prepared.add_scorer_metrics(
        questions.scorers.metrics(tasks.iter().map(|task| task.r#match.as_str())).into_iter().chain(second_metric),
    );
    supplied.add_to(&mut prepared, &tasks).map_err(|error| file.unwritable(error))?;
    Ok((prepared, Box::new(OrdinaryPlan { questions, tasks })))
}
