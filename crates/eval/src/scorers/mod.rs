//! A scorer turns a task and a stored reply into metrics. Each is one file, whose `new` the list below names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;
use rtin_core::meter::{Meter, Stop};
use rtin_core::metric::{self, Metric, MetricSpec, Metrics};
use rtin_core::sandbox::Sandbox;
use rtin_core::study::{StudyError, from_table};
use rtin_core::text::suggest;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::reading::marker::{Answer, final_answer};
use crate::reading::normal_form;
use crate::reading::statement::{Reply, without_reasoning};
use crate::{Question, Sample, Task, TaskError};

macro_rules! scorers {
    ($($name:ident),+ $(,)?) => {
        $(mod $name;)+
        static ALL: &[(&str, Open)] = &[$((stringify!($name), |settings| Ok(Box::new($name::new(read(settings)?))))),+];
    };
}

scorers![answer, exact, contains, numeric, choice, regex, math, literal, f1, code, instructions, judge, command];

pub const DEFAULT_KIND: &str = "answer";

type Open = fn(&Map<String, Value>) -> Result<Box<dyn Scorer>, StudyError>;

/// The settings of a scorer that has none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

fn read<T: DeserializeOwned>(settings: &Map<String, Value>) -> Result<T, StudyError> {
    from_table(&toml::Table::try_from(settings).map_err(|error| StudyError::at("scorer", error.to_string()))?, "scorer")
}

#[derive(Clone, Debug, Default)]
pub struct Score {
    /// What was read from the reply, for people.
    pub answer: Option<String>,
    pub metrics: Metrics,
    /// Findings for the row's record, such as which tests failed.
    pub details: BTreeMap<String, Value>,
}

impl Score {
    pub fn new(passed: bool, answer: Option<&str>) -> Self {
        let mut score = Self { answer: answer.filter(|text| !text.is_empty()).map(str::to_owned), ..Self::default() };
        score.set(metric::PASSED, Metric::flag(passed));
        score
    }

    /// The scorer gave no verdict, which is no failure.
    pub fn unknown(why: String, answer: &str) -> Self {
        let mut score = Self::new(false, Some(answer));
        score.details.insert("no_verdict".into(), why.as_str().into());
        score.set(metric::PASSED, Metric::Unknown(why));
        score
    }

    /// The score against the first target that passes, or else against the first.
    fn by_any_target(task: &Task, sample: &Sample, score_by: fn(&Task, &Reply, &str) -> Self) -> Self {
        let reply = Reply::of(sample);
        let scores = task.target.iter().map(|target| score_by(task, &reply, target));
        scores.min_by_key(|score| !score.passed()).unwrap_or_else(|| Self::new(false, None))
    }

    pub fn set(&mut self, name: &str, value: Metric) {
        self.metrics.insert(name.to_owned(), value);
    }

    pub fn passed(&self) -> bool {
        self.metrics.get(metric::PASSED) == Some(&Metric::flag(true))
    }
}

/// What a scorer may use besides the task and the reply.
#[derive(Clone, Copy)]
pub struct ScoringTools<'a> {
    pub sandbox: &'a dyn Sandbox,
    pub judge: Option<&'a dyn Meter>,
}

/// A scorer that compares a marked line with the target gives `read` and `matches`. Any other gives `score`, and
/// `ballot` if its samples can vote.
#[async_trait]
pub trait Scorer: Send + Sync {
    fn check_settings(&self) -> Result<(), StudyError> {
        Ok(())
    }

    /// Says what is wrong with a target that no answer could match.
    fn check_target(&self, _target: &str) -> Result<(), String> {
        Ok(())
    }

    fn check_task(&self, _task: &Task) -> Result<(), TaskError> {
        Ok(())
    }

    fn needs_target(&self) -> bool {
        true
    }

    /// The task's other fields that it reads.
    fn fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// Fields that hold the key, so that no template may show them.
    fn key_fields(&self) -> &'static [&'static str] {
        &[]
    }

    /// The answer in a form that is equal for equal answers, or `None` if there is none.
    fn read(&self, answer: Answer<'_>) -> Option<String> {
        Some(normal_form(answer.text))
    }

    /// `reading` is what [`Self::read`] gave.
    fn matches(&self, reading: &str, target: &str) -> bool {
        reading == normal_form(target)
    }

    /// What the reply votes for. It may depend on the form of the task's target, and never on its value.
    fn ballot(&self, _task: &Task, reply: &Sample) -> Option<String> {
        self.read(final_answer(&without_reasoning(&reply.text))).filter(|reading| !reading.is_empty())
    }

    /// For `select = "tests"`.
    async fn passes_shown_tests(
        &self,
        _task: &Task,
        _question: &Question,
        _reply: &Sample,
        _sandbox: &dyn Sandbox,
    ) -> Result<bool, Stop> {
        Ok(true)
    }

    /// The scores of a row with no reply.
    fn unanswered(&self, _task: &Task) -> Metrics {
        let mut score = Score::new(false, None);
        for spec in self.metrics().iter().filter(|spec| spec.scale.is_rate()) {
            score.set(&spec.name, Metric::flag(false));
        }
        score.metrics
    }

    async fn score(&self, task: &Task, reply: &Sample, _tools: ScoringTools<'_>) -> Result<Score, Stop> {
        let text = without_reasoning(&reply.text);
        let answer = final_answer(&text);
        let mut passed = false;
        for target in task.target.iter().filter(|_| !answer.text.is_empty()) {
            let answer =
                if target.trim().contains('\n') { Answer { text: answer.paragraph, ..answer } } else { answer };
            passed |= self.read(answer).is_some_and(|reading| self.matches(&reading, target));
        }
        Ok(Score::new(passed, Some(answer.text)))
    }

    /// The metrics that it gives besides `passed`.
    fn metrics(&self) -> Vec<MetricSpec> {
        Vec::new()
    }
}

/// Every scorer, set up for one study.
pub struct Scorers {
    by_kind: BTreeMap<&'static str, Box<dyn Scorer>>,
    /// For tasks that have no `match`.
    pub default_kind: &'static str,
}

impl Scorers {
    /// `table` is the study's `[scorer]`.
    pub fn new(table: &Map<String, Value>) -> Result<Self, StudyError> {
        let mut settings = table.clone();
        let kind = settings.shift_remove("kind").unwrap_or(DEFAULT_KIND.into());
        let kind = kind.as_str().ok_or_else(|| StudyError::at("scorer.kind", "expected text in quotes"))?;
        let (default_kind, open) = find(kind).map_err(|problem| StudyError::at("scorer.kind", problem))?;
        let chosen = open(&settings)?;
        chosen.check_settings()?;
        let mut by_kind = BTreeMap::from([(default_kind, chosen)]);
        for (kind, open) in ALL.iter().filter(|(kind, _)| *kind != default_kind) {
            by_kind.extend(open(&Map::new()).ok().map(|scorer| (*kind, scorer)));
        }
        Ok(Self { by_kind, default_kind })
    }

    pub fn of_kind(&self, kind: &str) -> Result<&dyn Scorer, TaskError> {
        find(kind).map_err(|problem| TaskError::at("match", problem))?;
        let needs_settings = || TaskError::at("match", format!("{kind} has settings; choose it under [scorer]"));
        self.by_kind.get(kind).map(Box::as_ref).ok_or_else(needs_settings)
    }

    /// Fails if no reply could pass the task.
    pub fn check(&self, task: &Task) -> Result<(), TaskError> {
        let scorer = self.of_kind(&task.r#match)?;
        if task.input.trim().is_empty() {
            return Err(TaskError::at("input", "it is blank"));
        }
        if (task.target.is_empty() && scorer.needs_target())
            || task.target.iter().any(|target| target.trim().is_empty())
        {
            return Err(TaskError::at("target", "it is missing or blank"));
        }
        for target in &task.target {
            scorer.check_target(target).map_err(|problem| TaskError::at("target", problem))?;
        }
        scorer.check_task(task)
    }

    /// What the scorers of these kinds measure besides `passed`.
    pub fn metrics<'a>(&self, kinds: impl Iterator<Item = &'a str>) -> Vec<MetricSpec> {
        let used = kinds.collect::<BTreeSet<_>>().into_iter().filter_map(|kind| self.by_kind.get(kind));
        used.flat_map(|scorer| scorer.metrics()).collect()
    }

    /// The share of tasks that the commonest target would pass, given each task's `match` and targets.
    /// `None` unless the targets differ: with one for all, a fixed reply cannot be told from a right one.
    pub fn fixed_reply_pass_rate<'a>(
        &self,
        tasks: impl ExactSizeIterator<Item = (&'a str, &'a [String])>,
    ) -> Option<f64> {
        let (count, mut counts) = (tasks.len(), HashMap::<String, usize>::new());
        for (kind, targets) in tasks {
            let (scorer, task) = (self.of_kind(kind).ok()?, Task { target: targets.to_vec(), ..Task::default() });
            let readings = targets.iter().filter_map(|target| scorer.ballot(&task, &Sample::whole(target)));
            for reading in readings.collect::<BTreeSet<_>>() {
                *counts.entry(reading).or_default() += 1;
            }
        }
        let commonest = counts.into_values().max().filter(|most| *most < count)?;
        Some(commonest as f64 / count as f64)
    }
}

pub fn kinds() -> Vec<&'static str> {
    ALL.iter().map(|(kind, _)| *kind).collect()
}

fn find(kind: &str) -> Result<(&'static str, Open), String> {
    let unknown = || format!("`{kind}` is unknown; {}", suggest(kind, &kinds()));
    ALL.iter().copied().find(|(known, _)| *known == kind).ok_or_else(unknown)
}

#[cfg(test)]
mod tests;
