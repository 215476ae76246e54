//! The parts of a study that the TSP suite reads.

pub mod git;
pub mod keys;
mod lineups;
mod source;

use std::collections::BTreeSet;

use rtin_core::Digest;
use rtin_core::manifest::{self, Need};
use rtin_core::model::PromptSize;
use rtin_core::study;
use rtin_eval::templates::PromptError;
use rtin_planner::listed::{Listed, Listing};
use rtin_planner::prompts::StudyPrompts;
use rtin_planner::questions::Questions;
use rtin_planner::suite::{Plan, Planning, Prepared, SuitePlanner};
use rtin_planner::workload::{Children, SampleSize, Workload};
use rtin_planner::{InputError, corpus};
use serde_json::{Value, json};

use self::keys::Keys;
use self::lineups::Design;
pub use self::source::read_tasks;
use crate::brief::Brief;
use crate::conditions::Split;
use crate::prompts::builtin_prompts;
use crate::recursion::{ORACLE, Recursion};
use crate::settings::{Constrain, Settings};
use crate::{Condition, Family, Task, Tsp, TspSuite, metrics, score};

const FAMILY: &str = "family";
const TIER: &str = "tier";

struct TspPlan {
    tasks: Vec<Task>,
    /// The same, as other solvers get them. Empty if the study has none.
    ordinary: Vec<rtin_eval::Task>,
    questions: Questions,
    suite: Tsp,
}

impl Listed for Task {
    fn id(&self) -> &str {
        &self.id
    }

    fn cell(&self) -> (&str, &str) {
        (self.stratum.as_deref().unwrap_or(self.family.name()), self.tier.as_deref().unwrap_or(""))
    }

    fn listing(&self) -> Listing {
        let oracle = self.split_helps.map(|helps| helps.to_string());
        let labels = [(FAMILY, Some(self.family.name().to_owned())), (TIER, self.tier.clone()), (ORACLE, oracle)];
        Listing {
            labels: labels.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect(),
            unanswered: score::unanswered(self),
            cluster: self.cluster.clone(),
            prefix: self.sources.first().map(|source| Digest::of(&source.text)),
        }
    }

    fn shown(&self) -> Vec<&str> {
        let mut texts = vec![self.input.as_str()];
        texts.extend(self.sources.iter().map(|source| source.text.as_str()));
        texts.extend(self.requirements.iter().map(|requirement| requirement.text.as_str()));
        for repository in self.repository.iter() {
            texts.extend(repository.files.values().filter_map(|file| file.text()));
        }
        texts.extend(self.choices.iter().map(String::as_str));
        texts.extend(self.history.iter().map(|message| message.content.as_str()));
        texts
    }

    fn field(&self, name: &str) -> Option<&Value> {
        self.fields.get(name)
    }

    fn targets(&self) -> &[String] {
        &self.target
    }

    fn split(&self) -> Option<study::Split> {
        study::Split::named(self.split.as_deref()?)
    }
}

impl SuitePlanner for TspSuite {
    fn keys(&self) -> &'static [&'static str] {
        keys::PATHS
    }

    fn has_solver(&self, name: &str) -> bool {
        Condition::ids().contains(&name) || name == lineups::REFERENCE
    }

    fn takes_ordinary_tasks(&self) -> bool {
        true
    }

    fn prepare(&self, planning: &mut Planning<'_>) -> Result<(Prepared, Box<dyn Plan>), InputError> {
        let (file, keys) = (planning.file, planning.suite_keys::<Keys>()?);
        let settings = Settings::from_table(&planning.study.protocol).map_err(|error| file.locate(error))?;
        let design = lineups::design(&planning.study, &keys, &settings);
        let Design { conditions, lineups } = design.map_err(|error| file.locate(error))?;
        let prompts = StudyPrompts::read(file, &planning.study, builtin_prompts())?;
        let suite = Tsp::new(settings.clone(), &prompts.files).map_err(|error| prompts.locate(error))?;

        let mut questions = Questions::compile(planning)?;
        let all = source::tasks_of(planning, &keys.tasks, &questions)?;
        if conditions.iter().any(|condition| condition.templates != Default::default()) {
            questions.check(planning, &all.iter().map(Task::ordinary).collect::<Vec<_>>())?;
        }
        let selection = corpus::select(all, planning);
        let mut prepared = Prepared::new(planning, &selection, &questions.templated)?;
        let tasks = selection.tasks;
        let used: Vec<_> = conditions.iter().filter_map(|condition| Condition::from_id(&condition.id)).collect();
        for task in prompts.tasks_to_check(&tasks) {
            suite.require_task_is_shown(&used, task).map_err(|error| prompts.locate(error))?;
        }
        let mut ordinary = Vec::new();
        for task in tasks.iter().filter(|_| used.len() < conditions.len()) {
            ordinary.push(suite.as_ordinary(task).map_err(|error| prompts.locate(error))?);
        }

        prepared.choices = suite.choices(&prompts.files, &used, &tasks);
        prepared.add_prompts(&prompts).map_err(|error| file.unwritable(error))?;
        questions.add_to(&mut prepared, &planning.study).map_err(|error| file.unwritable(error))?;
        let targets = tasks.iter().map(|task| (task.r#match.0.as_str(), &task.target[..]));
        prepared.corpus.fixed_reply_pass_rate = questions.scorers.fixed_reply_pass_rate(targets);
        for key in [FAMILY, TIER] {
            let values: BTreeSet<_> = prepared.corpus.groups.iter().map(|group| group.labels.get(key)).collect();
            prepared.breakdowns.extend((values.len() > 1).then(|| key.to_owned()));
        }
        let has_packets = used.iter().any(|used| matches!(used, Condition::TypedHandoff(_) | Condition::Recursive(_)));
        if (has_packets || tasks.iter().any(|task| task.family != Family::Plain))
            && settings.constrain != Constrain::Nothing
        {
            prepared.needs.push(Need::Schemas);
        }
        prepared.protocol = json!(settings);
        if let Some(recursion) = recursion(&conditions, &settings) {
            let is_triggered = !recursion.triggered.is_empty();
            prepared.thresholds = is_triggered.then(|| Digest::of(prepared.protocol["trigger"].to_string()));
            prepared.suite_data.insert(Recursion::KEY.to_owned(), json!(recursion));
        }
        (prepared.conditions, prepared.lineups, prepared.metrics) = (conditions, lineups, metrics::metric_specs());
        prepared.add_scorer_metrics(questions.scorers.metrics(tasks.iter().map(|task| task.r#match.0.as_str())));
        Ok((prepared, Box::new(TspPlan { tasks, ordinary, questions, suite })))
    }
}

/// Only conditions that go by their solvers' own names take part.
fn recursion(conditions: &[manifest::Condition], settings: &Settings) -> Option<Recursion> {
    let labels = |wanted: &[Condition]| -> Vec<String> {
        let labels =
            conditions.iter().filter(|condition| condition.label == condition.id).map(|condition| &condition.label);
        labels.filter(|label| Condition::from_id(label).is_some_and(|known| wanted.contains(&known))).cloned().collect()
    };
    let triggered = labels(&[Split::Triggered, Split::Summarised].map(Condition::Recursive));
    let forced = labels(&[Condition::Recursive(Split::Forced)]).pop();
    (forced.is_some() || !triggered.is_empty()).then(|| Recursion {
        unsplit: labels(&[Condition::TypedHandoff(None)]).pop(),
        forced,
        triggered,
        quality: settings.trigger.quality.clone(),
        price: settings.trigger.price,
    })
}

impl TspPlan {
    /// The task as this condition is shown it.
    fn brief(&self, task: &Task, condition: &manifest::Condition) -> Result<Brief, PromptError> {
        match condition.templates.prompt {
            Some(_) => Ok(Brief::asking(task, &self.questions.user_text(condition, &task.ordinary())?)),
            None => Ok(Brief::of(task)),
        }
    }
}

impl Plan for TspPlan {
    fn workload(&self, frozen: &manifest::Condition, _: Option<u32>) -> Result<Option<Workload>, PromptError> {
        let Some(condition) = Condition::from_id(&frozen.id) else {
            return self.questions.workload(frozen, &self.ordinary);
        };
        let is_recursive = matches!(condition, Condition::Recursive(_));
        let (mut prompts, mut child_prompts) = (Vec::new(), Vec::new());
        for task in &self.tasks {
            let brief = self.brief(task, frozen)?;
            let tokens = PromptSize::estimate(&self.suite.first_prompt(&brief, condition)?).likely();
            prompts.push((tokens, tokens));
            if is_recursive {
                child_prompts.push(PromptSize::estimate(&self.suite.child_prompt(&brief)?).likely());
            }
        }
        let children = is_recursive.then(|| {
            let calls = frozen.max_calls - Condition::TypedHandoff(None).max_calls(self.suite.settings());
            Children { calls, prompts: child_prompts }
        });
        Ok(Some(Workload { usual_calls: condition.usual_calls(), prompts, children }))
    }

    /// From a few of the tasks. `None` for a program.
    fn sample_size(&self, frozen: &manifest::Condition) -> Option<SampleSize> {
        const TASKS_SIZED: usize = 32;
        let condition = match Condition::from_id(&frozen.id) {
            Some(Condition::Program) | None => return self.questions.sample_size(frozen, &self.ordinary),
            Some(condition) => condition,
        };
        let mut sizes = Vec::new();
        for task in self.tasks.iter().step_by(self.tasks.len().div_ceil(TASKS_SIZED).max(1)) {
            let prompt = self.suite.first_prompt(&self.brief(task, frozen).ok()?, condition).ok()?;
            sizes.push(PromptSize::estimate(&prompt).likely());
        }
        let prompt_tokens = sizes.iter().sum::<u64>().checked_div(sizes.len() as u64)?;
        Some(SampleSize { calls: condition.usual_calls(), prompt_tokens })
    }

    fn never_measures(&self, metric: &str, frozen: &manifest::Condition) -> Option<&'static str> {
        let families: Vec<_> = self.tasks.iter().map(|task| task.family).collect();
        metrics::never_measured(metric, Condition::from_id(&frozen.id).unwrap_or(Condition::OneCall), &families)
    }
}
