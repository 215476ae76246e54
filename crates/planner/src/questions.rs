//! A study's prompt templates, worked examples and scorer, checked against its tasks before a token is spent.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rtin_core::Digest;
use rtin_core::manifest::Condition;
use rtin_core::model::PromptSize;
use rtin_core::program;
use rtin_core::study::{ConditionTable, Study};
use rtin_core::text::{counted, excerpt, suggest};
use rtin_eval::question::{EXAMPLES_BLOB, Prompter, VARIABLES};
use rtin_eval::scorers::Scorers;
use rtin_eval::templates::PromptError;
use rtin_eval::{Task, solvers};
use serde_json::{Value, json};

use crate::corpus::content_of;
use crate::input::InputError;
use crate::suite::{Planning, Prepared};
use crate::tasks::{self, TaskFormat};
use crate::workload::{SampleSize, Workload};

/// The tasks on which a template is tried for what it shows.
const TASKS_CHECKED: usize = 1000;
const TASKS_SIZED: usize = 32;

pub struct Questions {
    /// By the condition's label.
    prompters: BTreeMap<String, Prompter>,
    examples: Vec<Task>,
    pub scorers: Scorers,
    /// The tasks' other fields that some template names.
    pub templated: BTreeSet<String>,
}

fn spread<T>(items: &[T], most: usize) -> impl Iterator<Item = &T> {
    items.iter().step_by(items.len().div_ceil(most).max(1))
}

/// The condition as a general solver or a program runs it. `None` if its solver is neither.
pub fn general_condition(table: &ConditionTable, study: &Study) -> Option<Condition> {
    match study.programs.get(table.solver()) {
        Some(program) => Some(table.frozen(program::ID, program.max_calls())),
        None => Some(table.frozen(table.solver(), solvers::named(table.solver())?.calls()?)),
    }
}

impl Questions {
    pub fn compile(Planning { file, study, .. }: &Planning<'_>) -> Result<Self, InputError> {
        let (mut prompters, mut templated) = (BTreeMap::new(), BTreeSet::new());
        for table in &study.conditions {
            let prompter = Prompter::new(&table.templates(), table.sampling().ranks_choices);
            let prompter = prompter.map_err(|error| file.error_at(table.key_of(&error.file), error.problem))?;
            templated.extend(prompter.variables().iter().filter(|name| !VARIABLES.contains(&name.as_str())).cloned());
            prompters.insert(table.name.clone(), prompter);
        }
        let scorers = Scorers::new(&study.scorer).map_err(|error| file.locate(error))?;
        Ok(Self { prompters, examples: Vec::new(), scorers, templated })
    }

    /// How the study's task file is read, if its tasks are ordinary ones.
    pub fn format<'a>(&'a self, planning: &'a Planning<'_>) -> TaskFormat<'a> {
        let (study, is_format_1) = (&planning.study, planning.stored.is_some_and(|stored| stored.format == 1));
        // With a large `repeats` the layout's own refusal says more than a line number would.
        let rows_per_task = if study.tasks.limit.is_some() { 1 } else { study.conditions.len() };
        TaskFormat {
            default_match: if is_format_1 { "exact" } else { self.scorers.default_kind },
            is_format_1,
            is_log: study.conditions.iter().any(|table| table.replies.as_ref() == Some(&study.tasks.source)),
            benchmark: planning.benchmark.as_ref().map(|described| &described.benchmark),
            scored_fields: self.scorers.of_kind(self.scorers.default_kind).map_or(&[], |scorer| scorer.fields()),
            templated: self.templated.iter().map(String::as_str).collect(),
            keeps_other_fields: true,
            needs_input: self.templated.is_empty()
                || self.prompters.values().any(|one| one.variables().contains("input"))
                || study.conditions.iter().any(|table| table.prompt.is_none()),
            most_tasks: rtin_core::limits::ROWS_PER_RUN as usize / rows_per_task,
            ..TaskFormat::new(&study.tasks.columns)
        }
    }

    /// Reads the worked examples, and refuses a template that could not be fair. `tasks` are all of the file's.
    pub fn check(&mut self, planning: &Planning<'_>, tasks: &[Task]) -> Result<(), InputError> {
        self.examples = self.read_examples(planning, tasks)?;
        for table in planning.study.conditions.iter().filter(|table| table.prompt.is_some() || table.system.is_some()) {
            let key = table.key_of(if table.prompt.is_some() { "prompt" } else { "system" });
            let (file, prompter) = (planning.file, &self.prompters[&table.name]);
            for name in prompter.variables() {
                let is_in_prompt = table.prompt.as_ref().is_some_and(|prompt| prompt.contains(name.as_str()));
                let key = table.key_of(if is_in_prompt { "prompt" } else { "system" });
                check_variable(name, &planning.study, tasks, &self.scorers)
                    .map_err(|problem| file.error_at(key, problem))?;
            }
            let (mut contents, mut prompts) = (HashSet::new(), HashSet::new());
            for task in spread(tasks, TASKS_CHECKED) {
                let question = prompter.question(&Task { id: String::new(), stratum: None, ..task.clone() }, &[]);
                let question = question.map_err(|error| {
                    file.error_at(
                        table.key_of(&error.file),
                        format!("on task {}: {}", excerpt(&task.id, 80), error.problem),
                    )
                })?;
                prompts.insert(Digest::of_parts(question.messages().iter().map(|message| &message.content)));
                contents.insert(content_of(task, &self.templated));
            }
            let names_task =
                table.prompt.is_none() || prompter.variables().iter().any(|name| name != "id" && name != "stratum");
            if !names_task || 2 * prompts.len() <= contents.len() {
                return Err(file.error_at(key, "it does not show the task to the model; put {{ input }} in it"));
            }
        }
        Ok(())
    }

    /// As many as any condition asks for, of each stratum. An example that is also a task is passed over.
    fn read_examples(&self, planning: &Planning<'_>, tasks: &[Task]) -> Result<Vec<Task>, InputError> {
        let Planning { file, study, .. } = planning;
        let Some(table) = study.conditions.iter().filter(|table| table.fewshot > 0).max_by_key(|table| table.fewshot)
        else {
            return Ok(Vec::new());
        };
        let (key, wanted) = (table.key_of("fewshot"), table.fewshot as usize);
        let paths = planning.example_files()?.ok_or_else(|| {
            file.error_at(&key, "there are no worked examples; under [tasks], name a file of them with `examples`")
        })?;
        let format = TaskFormat { is_examples: true, is_log: false, ..self.format(planning) };
        let (all, source) = (
            tasks::read_ordinary(&paths, &format, &self.scorers)?.tasks,
            study.tasks.examples.as_deref().unwrap_or("the benchmark"),
        );
        let scored: HashSet<_> = tasks.iter().map(|task| content_of(task, &self.templated)).collect();
        let (mut examples, mut counts) = (Vec::new(), BTreeMap::<Option<String>, usize>::new());
        for example in all.into_iter().filter(|example| !scored.contains(&content_of(example, &self.templated))) {
            let count = counts.entry(example.stratum.clone()).or_default();
            *count += 1;
            examples.extend((*count <= wanted).then_some(example));
        }
        if examples.len() < wanted {
            let count = counted(examples.len() as u64, "example");
            return Err(file.error_at(key, format!("{source} has {count} besides the tasks that are scored; add more")));
        }
        Ok(examples)
    }

    pub fn add_to(&self, prepared: &mut Prepared, study: &Study) -> serde_json::Result<()> {
        let mut choose = |name: &str, value: Value| {
            prepared.choices.entry(name.to_owned()).or_default().insert(Digest::of(value.to_string()).short());
        };
        for table in &study.conditions {
            choose("a condition's prompt", json!(table.templates()));
        }
        let mut scorer = study.scorer.clone();
        scorer.shift_remove("labels");
        choose("`[scorer]`", json!(scorer));
        if !self.examples.is_empty() {
            choose("the worked examples", json!(self.examples));
            let blob = serde_json::to_vec(&self.examples)?;
            prepared.identity.push(blob.clone());
            prepared.blobs.insert(EXAMPLES_BLOB.to_owned(), blob);
        }
        for table in &study.conditions {
            prepared.given_texts.push((table.key_of("prompt"), table.templates().texts().collect()));
        }
        Ok(())
    }

    /// The task as the condition's `prompt` words it.
    pub fn user_text(&self, condition: &Condition, task: &Task) -> Result<String, PromptError> {
        self.prompters[&condition.label].user_text(task)
    }

    fn prompt_tokens(&self, condition: &Condition, task: &Task) -> Result<u64, PromptError> {
        let question = self.prompters[&condition.label].question(task, &self.examples)?;
        Ok(PromptSize::estimate(&question.messages().into()).likely())
    }

    /// `None` unless the condition's solver is a general one.
    pub fn workload(&self, condition: &Condition, tasks: &[Task]) -> Result<Option<Workload>, PromptError> {
        let Some(solver) = solvers::named(&condition.id).filter(|_| !condition.is_recorded()) else { return Ok(None) };
        let mut prompts = Vec::new();
        for task in tasks {
            let tokens = self.prompt_tokens(condition, task)?;
            prompts.push((tokens, tokens));
        }
        let choices = tasks.first().filter(|_| condition.sampling.ranks_choices).map(|task| task.choices.len() as u32);
        Ok(Some(Workload { usual_calls: choices.or(solver.calls()).unwrap_or(1), prompts, children: None }))
    }

    pub fn sample_size(&self, condition: &Condition, tasks: &[Task]) -> Option<SampleSize> {
        let calls = solvers::named(&condition.id)?.calls()?;
        let sizes: Vec<u64> =
            spread(tasks, TASKS_SIZED).filter_map(|task| self.prompt_tokens(condition, task).ok()).collect();
        Some(SampleSize { calls, prompt_tokens: sizes.iter().sum::<u64>().checked_div(sizes.len() as u64)? })
    }
}

fn check_variable(name: &str, study: &Study, tasks: &[Task], scorers: &Scorers) -> Result<(), String> {
    let gives_key = || Err(format!("`{name}` is the answer key, which no model may see; remove it"));
    if ["target", &tasks::target_column(&study.tasks.columns)].contains(&&*name.to_lowercase()) {
        return gives_key();
    }
    if tasks.iter().any(|task| scorers.of_kind(&task.r#match).is_ok_and(|scorer| scorer.key_fields().contains(&name))) {
        return gives_key();
    }
    let mut known: BTreeSet<&str> = VARIABLES.into();
    known.retain(|known| !known.ends_with("choices") || tasks.iter().any(|task| !task.choices.is_empty()));
    known.extend(tasks.iter().flat_map(|task| task.fields.keys()).map(String::as_str));
    if !known.contains(name) {
        return Err(format!("no task has a field `{name}`; {}", suggest(name, &Vec::from_iter(known))));
    }
    let is_copy_of_key = |task: &&Task| {
        let Some(value) = task.fields.get(name) else { return false };
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        task.target.iter().any(|target| target.trim().eq_ignore_ascii_case(text.trim()))
    };
    if tasks.iter().filter(is_copy_of_key).count() == tasks.len()
        && tasks.iter().any(|task| task.target != tasks[0].target)
    {
        return gives_key();
    }
    Ok(())
}
