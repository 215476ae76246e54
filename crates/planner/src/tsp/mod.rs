//! The parts of a study that the TSP suite reads.

mod lineups;
mod source;

use std::collections::{BTreeSet, HashSet};

use rtin_core::Digest;
use rtin_core::manifest::recursion::{ORACLE, Recursion};
use rtin_core::manifest::{self, Hypothesis};
use rtin_core::model::PromptSize;
use rtin_core::study::{self, Study};
use rtin_suites::PromptError;
use rtin_suites::tsp::{self, Condition, Settings, Split, Task, Tsp};

use self::lineups::Design;
pub use self::source::read_tasks;
use crate::corpus::{self, Listed, Listing};
use crate::draft::{Material, Prepared};
use crate::estimate::{Children, Workload};
use crate::input::{InputError, TomlFile};
use crate::prompts::StudyPrompts;
use crate::prospects::SampleSize;

const FAMILY: &str = "family";
const TIER: &str = "tier";

pub struct TspStudy {
    tasks: Vec<Task>,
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
            unanswered: tsp::unanswered(self),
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
        texts
    }

    fn targets(&self) -> &[String] {
        &self.target
    }

    fn split(&self) -> Option<study::Split> {
        study::Split::named(self.split.as_deref()?)
    }
}

pub fn prepare(
    file: &TomlFile,
    study: &Study,
    stored_ids: Option<&HashSet<&str>>,
    warnings: &mut Vec<String>,
) -> Result<(Prepared, Material), InputError> {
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
    let Design { conditions, lineups } = lineups::design(study, &settings).map_err(|error| file.locate(error))?;
    let baselines = lineups::baselines(study).map_err(|error| file.locate(error))?;

    let prompts = StudyPrompts::read(file, study, tsp::builtin_prompts())?;
    let suite = Tsp::new(settings.clone(), &prompts.files).map_err(|error| prompts.locate(error))?;
    let selection = corpus::select(source::tasks_of(file, study, warnings)?, study, stored_ids, warnings);
    let mut prepared = Prepared::new((tsp::ID, tsp::VERSION), study, &settings, &prompts, &selection, warnings)
        .map_err(|error| file.unwritable(error))?;
    let tasks = selection.tasks;
    let used: Vec<_> = conditions.iter().filter_map(|condition| Condition::from_id(&condition.id)).collect();
    for task in prompts.tasks_to_check(&tasks) {
        suite.require_task_is_shown(&used, task).map_err(|error| prompts.locate(error))?;
    }
    prepared.choices = suite.choices(&prompts.files, &used, &tasks);
    prepared.corpus.fixed_reply_pass_rate = tsp::fixed_reply_pass_rate(&tasks);
    let varies = |key: &&str| {
        prepared.corpus.groups.iter().map(|group| group.labels.get(*key)).collect::<BTreeSet<_>>().len() > 1
    };
    let breakdowns = [FAMILY, TIER].into_iter().filter(varies).map(str::to_owned).collect();
    let has_packets = |own: &manifest::Condition| {
        matches!(Condition::from_id(&own.id), Some(Condition::TypedHandoff(_) | Condition::Recursive(_)))
    };
    let is_structured =
        tasks.iter().any(|task| task.family != tsp::Family::Plain) || conditions.iter().any(has_packets);
    prepared
        .needs
        .extend((is_structured && settings.constrain != tsp::Constrain::Nothing).then_some(manifest::Need::Schemas));
    let (metrics, recursion) = (tsp::metric_specs(), recursion(study, &settings));
    Ok((
        Prepared { conditions, lineups, baselines, breakdowns, recursion, metrics, ..prepared },
        Material::Tsp(TspStudy { tasks, suite }.into()),
    ))
}

fn recursion(study: &Study, settings: &Settings) -> Option<Recursion> {
    let labels = |wanted: &[Condition]| -> Vec<String> {
        let is_wanted = |label: &&String| Condition::from_id(label).is_some_and(|own| wanted.contains(&own));
        study.conditions.iter().filter(is_wanted).cloned().collect()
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

impl TspStudy {
    pub fn workload(&self, frozen: &manifest::Condition) -> Result<Option<Workload>, PromptError> {
        let Some(condition) = Condition::from_id(&frozen.id) else { return Ok(None) };
        let sizes = |prompt: &dyn Fn(&Task) -> Result<_, PromptError>| -> Result<Vec<u64>, PromptError> {
            self.tasks.iter().map(|task| Ok(PromptSize::estimate(&prompt(task)?).likely())).collect()
        };
        let first = sizes(&|task| self.suite.first_prompt(task, condition))?;
        let children = match condition {
            Condition::Recursive(_) => {
                let calls = frozen.max_calls - Condition::TypedHandoff(None).max_calls(self.suite.settings());
                Some(Children { calls, prompts: sizes(&|task| self.suite.child_prompt(task))? })
            }
            _ => None,
        };
        let prompts = first.into_iter().map(|tokens| (tokens, tokens)).collect();
        Ok(Some(Workload { usual_calls: condition.usual_calls(), prompts, children }))
    }

    /// From a few of the tasks. `None` for a program.
    pub fn sample_size(&self, frozen: &manifest::Condition) -> Option<SampleSize> {
        const TASKS_SIZED: usize = 32;
        let condition = Condition::from_id(&frozen.id).filter(|condition| *condition != Condition::Program)?;
        let mut sizes = Vec::new();
        for task in self.tasks.iter().step_by(self.tasks.len().div_ceil(TASKS_SIZED).max(1)) {
            sizes.push(PromptSize::estimate(&self.suite.first_prompt(task, condition).ok()?).likely());
        }
        let prompt_tokens = sizes.iter().sum::<u64>().checked_div(sizes.len() as u64)?;
        Some(SampleSize { calls: condition.usual_calls(), prompt_tokens })
    }

    /// Why the hypothesis could get no verdict, whatever the model does.
    pub fn never_measures(&self, claim: &Hypothesis, conditions: &[manifest::Condition]) -> Option<&'static str> {
        let families: Vec<_> = self.tasks.iter().map(|task| task.family).collect();
        let baseline = claim.baseline.as_ref().or(conditions.first().map(|first| &first.label));
        let sides = conditions.iter().filter(|own| own.label == claim.condition || Some(&own.label) == baseline);
        sides
            .filter_map(|side| Condition::from_id(&side.id))
            .find_map(|side| tsp::never_measured(&claim.metric, side, &families))
    }
}
