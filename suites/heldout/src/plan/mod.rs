//! The parts of a study that the held-out suite reads.

mod evidence;
pub mod keys;
mod rankings;
mod retrieval;
mod source;

use std::collections::{BTreeMap, BTreeSet};

use rtin_core::Digest;
use rtin_core::embedder::Embedder;
use rtin_core::manifest::{self, Manifest};
use rtin_core::program;
use rtin_core::study::{Columns, ConditionTable, RuntimeKind, Study};
use rtin_core::text::{counted, excerpt, grouped};
use rtin_eval::templates::PromptError;
use rtin_planner::listed::{Listed, Listing};
use rtin_planner::prompts::StudyPrompts;
use rtin_planner::suite::{CompletionError, EmbedderChoice, Plan, Planning, Prepared, SuitePlanner};
use rtin_planner::workload::Workload;
use rtin_planner::{InputError, Purpose, TomlFile, corpus};
use serde_json::json;

use self::keys::{CatalogSize, Keys, RetrieverKind, RetrieverTable};
use self::rankings::OutsideRankings;
use self::retrieval::Retrieved;
use crate::corpus::builtin::{self, Split};
use crate::corpus::duplicates::shared_wording;
use crate::corpus::{Expected, Task, identity, lint};
use crate::frozen::{self, ToolUse};
use crate::settings::{Calling, Constrain, Settings};
use crate::{
    CANDIDATES_BLOB, CATALOG_BLOB, Condition, Heldout, HeldoutSuite, Structure, Visibility, metrics, prompts, score,
};

pub use self::retrieval::RetrievalRow;
pub use self::source::{TASKS_FILE, TOOLS_FILE, ToolCorpus, read_identities};
pub(crate) use self::source::{cluster_repeats, read_tasks};

const PREREGISTERED_SEED: u64 = 20_260_929;
const OUTPUT_TOKENS: u32 = 256;

pub struct HeldoutStudy {
    pub retriever: RetrieverTable,
    pub tasks: Vec<Task>,
    pub suite: Heldout,
    pub catalog_sizes: Vec<u32>,
    is_builtin: bool,
    conditions: Vec<Condition>,
    outside: Option<OutsideRankings>,
}

impl Listed for Task {
    fn id(&self) -> &str {
        &self.id
    }

    fn cell(&self) -> (&str, &str) {
        (self.stratum.as_deref().unwrap_or("all"), self.language.as_deref().unwrap_or(""))
    }

    fn listing(&self) -> Listing {
        let declines = (self.expected() == Expected::Decline).then(|| frozen::DECLINE.to_owned());
        let labels = [
            (frozen::STRATUM, &self.stratum),
            (frozen::LANGUAGE, &self.language),
            (frozen::WORLD, &self.world),
            (frozen::EXPECTS, &declines),
        ];
        Listing {
            labels: labels
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)))
                .collect::<BTreeMap<_, _>>(),
            unanswered: score::unanswered(self),
            cluster: self.cluster.clone(),
            prefix: self.world.as_ref().map(Digest::of),
        }
    }

    fn shown(&self) -> Vec<&str> {
        [self.query.as_str()].into_iter().chain(self.context.as_deref()).collect()
    }
}

impl SuitePlanner for HeldoutSuite {
    fn keys(&self) -> &'static [&'static str] {
        keys::PATHS
    }

    fn locations(&self) -> &'static [&'static str] {
        &[
            "/tasks/prior/",
            "/retriever/rankings",
            "/retriever/path",
            "/retriever/url",
            "/retriever/api_key_env",
            "/evidence/",
        ]
    }

    fn has_solver(&self, name: &str) -> bool {
        name.parse::<Condition>().is_ok_and(|condition| condition.structure != Structure::Program)
    }

    fn prepare(&self, planning: &mut Planning<'_>) -> Result<(Prepared, Box<dyn Plan>), InputError> {
        prepare(planning)
    }
}

fn prepare(planning: &mut Planning<'_>) -> Result<(Prepared, Box<dyn Plan>), InputError> {
    for model in planning.study.model.iter_mut().chain(planning.study.models.values_mut()) {
        model.max_output_tokens.get_or_insert(OUTPUT_TOKENS.min(model.context_tokens.unwrap_or(u32::MAX)));
    }
    let (file, study, keys) = (planning.file, &planning.study.clone(), &planning.suite_keys::<Keys>()?);
    let settings = Settings::from_table(&study.protocol).map_err(|error| file.locate(error))?;
    let parse = |table| condition_of(file, study, keys, table);
    let conditions = study.conditions.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    check_keys(planning, &keys.retriever, &settings, &conditions)?;
    let prompts = StudyPrompts::read(file, study, prompts::builtin_prompts())?;

    let ToolCorpus { catalog, tasks, split, warnings: noted } =
        ToolCorpus::named_by(file, "tasks.source", &study.tasks.source)?;
    planning.warnings.extend(noted);
    let is_dev = check_freshness(file, &keys.tasks.prior, &tasks, split)?;
    let retriever = keys.retriever.clone();
    let outside = retriever
        .rankings
        .as_ref()
        .map(|name| OutsideRankings::read(&file.existing("retriever.rankings", name)?, &catalog, &tasks))
        .transpose()?;
    let population = tasks.len();
    let selection = corpus::select(tasks, planning);
    let tasks = &selection.tasks;
    let catalog_sizes = catalog_sizes(file, &keys.catalog_sizes, catalog.tools().len() as u32, tasks, split.is_some())?;
    planning.warnings.extend(unpassable(&lint::unpassable(&catalog, tasks), tasks, settings.turns));

    let unwritable = |error| file.unwritable(error);
    let mut prepared = Prepared::new(planning, &selection, &BTreeSet::new())?;
    prepared.add_prompts(&prompts).map_err(unwritable)?;
    prepared.protocol = json!(settings);
    prepared.task_file =
        prepared.task_file.map(|source| if source.is_dir() { source.join(TASKS_FILE) } else { source });
    let tasks = selection.tasks;
    let declining = tasks.iter().filter(|task| task.expected() == Expected::Decline).count();
    prepared.corpus.fixed_reply_pass_rate = (declining > 0).then(|| declining as f64 / tasks.len() as f64);
    let labelled = || study.conditions.iter().zip(&conditions);
    let catalog_blob = serde_json::to_vec(catalog.tools()).map_err(unwritable)?;
    let design =
        evidence::Design { tasks: prepared.corpus.digest, catalog: Digest::of(&catalog_blob), sizes: &catalog_sizes };
    let evidence = evidence::verified(file, &keys.evidence, &design)?;
    let cited =
        serde_json::to_vec(&(Digest::of(&catalog_blob), outside.as_ref().map(OutsideRankings::digest), &evidence));
    prepared.identity.push(cited.map_err(unwritable)?);
    prepared.blobs.insert(CATALOG_BLOB.to_owned(), catalog_blob);
    for (table, condition) in labelled() {
        prepared.conditions.push(match study.programs.get(table.solver()) {
            Some(program) => table.frozen(&format!("{}+{}", program::ID, condition.visibility), program.max_calls()),
            None => table.frozen(table.solver(), condition.max_calls(&settings)),
        });
    }
    (prepared.metrics, prepared.catalog_sizes) = (metrics::metric_specs(), catalog_sizes.clone());
    // The agent's own actions are tools too.
    let largest = catalog_sizes.iter().copied().max().unwrap_or(0);
    let shown = conditions.iter().map(|condition| match condition.visibility {
        Visibility::Oracle => 0,
        Visibility::Full | Visibility::Progressive => largest + 2,
        other => other.first_k().map_or(largest, |k| largest.min(k as u32)) + 2,
    });
    prepared.most_tools = shown.max().filter(|_| settings.calling == Calling::Native);
    prepared.needs = match (settings.calling, settings.constrain) {
        (Calling::Native, _) => vec![manifest::Need::Tools],
        (_, Constrain::Nothing) => Vec::new(),
        _ => vec![manifest::Need::Schemas],
    };
    // The claim gate is about what the built-in agent is shown.
    let built_in = || labelled().filter(|(_, condition)| condition.structure != Structure::Program);
    let tool_use = ToolUse {
        full: built_in()
            .find(|(_, condition)| condition.visibility == Visibility::Full)
            .map(|(table, _)| table.name.clone()),
        deployable: built_in()
            .filter(|(_, condition)| condition.visibility.depth().is_some())
            .map(|(table, _)| table.name.clone())
            .collect(),
        retrieval: None,
        evidence,
    };
    prepared.suite_data.insert(ToolUse::KEY.to_owned(), json!(tool_use));
    let is_frozen_matrix =
        catalog_sizes.len() == 3 && builtin::CATALOG_SIZES[..3].iter().all(|size| catalog_sizes.contains(size));
    if is_dev {
        prepared.corpus.has_dev_tasks = true;
        prepared.corpus.split.get_or_insert(Split::Dev.name().to_owned());
    } else if split == Some(Split::Heldout) && tasks.len() == population && is_frozen_matrix {
        (prepared.statistics.seed, prepared.statistics.widened) = (PREREGISTERED_SEED, false);
    }

    let suite = Heldout::new(settings, &prompts.files, catalog).map_err(|error| prompts.locate(error))?;
    for task in prompts.tasks_to_check(&tasks) {
        suite.require_task_is_shown(task).map_err(|error| prompts.locate(error))?;
    }
    prepared.choices = suite.choices(&prompts.files, &conditions);
    prepared.choices.extend(retrieval_choices(study, &retriever, &conditions, outside.as_ref()));
    let study =
        HeldoutStudy { retriever, tasks, suite, catalog_sizes, is_builtin: split.is_some(), conditions, outside };
    planning.warnings.extend(study.check_rankings(file)?);
    Ok((prepared, Box::new(study)))
}

/// K and the retriever. Choosing which of several to put to the test, after seeing them all, is tuning too.
fn retrieval_choices(
    study: &Study,
    table: &RetrieverTable,
    conditions: &[Condition],
    outside: Option<&OutsideRankings>,
) -> manifest::Choices {
    let (mut all, mut tested) = (BTreeSet::new(), BTreeSet::new());
    for (label, condition) in study.conditions.iter().map(|table| &table.name).zip(conditions) {
        if condition.visibility.depth().is_some() {
            all.insert(condition.visibility.to_string());
            if study.hypothesis.iter().any(|claim| claim.condition == *label) {
                tested.insert(condition.visibility.to_string());
            }
        }
    }
    if all.is_empty() {
        return manifest::Choices::new();
    }
    let embedder = (table.kind() == RetrieverKind::Hybrid).then(|| (table.model(), &table.revision));
    let retriever = serde_json::json!([table.kind().name(), embedder, outside.map(OutsideRankings::digest)]);
    manifest::Choices::from([
        ("the K under test".to_owned(), if all.len() == 1 { all.clone() } else { tested }),
        ("K".to_owned(), all),
        ("the retriever".to_owned(), BTreeSet::from([retriever.to_string()])),
    ])
}

fn condition_of(file: &TomlFile, study: &Study, keys: &Keys, table: &ConditionTable) -> Result<Condition, InputError> {
    let (label, key) = (table.solver(), table.key_of("solver"));
    if table.templates() != Default::default() {
        return Err(
            file.error_at(&table.key, "this suite's conditions take their prompts from `prompts`; remove its own")
        );
    }
    match (study.programs.get(label), label.parse::<Condition>()) {
        (None, Ok(Condition { structure: Structure::Program, .. })) => {
            Err(file.error_at(key, "list a program by the name of its [programs.NAME] table"))
        }
        (None, parsed) => parsed.map_err(|error| file.error_at(key, error.to_string())),
        (Some(_), Ok(_)) => {
            Err(file.error_at(format!("programs.{label}"), "a built-in condition has this name; choose another"))
        }
        (Some(_), Err(_)) => {
            let tools = keys.programs.get(label).and_then(|program| program.tools.as_deref());
            format!("{}+{}", program::ID, tools.unwrap_or("FULL")).parse().map_err(|_| {
                file.error_at(
                    format!("programs.{label}.tools"),
                    "must be FULL, ORACLE, SR-K, SR-K-STATE-AWARE or SR-PROGRESSIVE",
                )
            })
        }
    }
}

fn check_keys(
    planning: &Planning<'_>,
    retriever: &RetrieverTable,
    settings: &Settings,
    conditions: &[Condition],
) -> Result<(), InputError> {
    let Planning { file, study, purpose, .. } = planning;
    if let Some((key, problem)) = retriever.fault() {
        return Err(file.error_at(key, problem));
    }
    let is_embedded = *purpose == Purpose::Run
        && study.named_models().iter().any(|model| model.table.runtime.kind == RuntimeKind::Embedded);
    let is_state_aware = conditions.iter().any(|condition| matches!(condition.visibility, Visibility::StateAware(_)));
    let faults = [
        (!study.scorer.is_empty(), "scorer", "the heldout suite has its own; remove it"),
        (study.tasks.examples.is_some(), "tasks.examples", "the heldout suite shows no worked examples; remove it"),
        (
            study.tasks.columns != Columns::default(),
            "tasks.columns",
            "the heldout suite's tasks have fixed fields; remove it",
        ),
        (
            settings.calling == Calling::Native && is_embedded,
            "protocol.calling",
            "the embedded runtime has no native tool calling; use \"json\", or a server",
        ),
        (
            retriever.kind() == RetrieverKind::Rankings && is_state_aware,
            "conditions",
            "a state-aware condition retrieves again, which a rankings file cannot do",
        ),
    ];
    faults
        .into_iter()
        .find(|(is_found, ..)| *is_found)
        .map_or(Ok(()), |(_, key, problem)| Err(file.error_at(key, problem)))
}

/// Refuses tasks that repeat the dev split or a prior corpus. Returns whether they are dev tasks, by their own ids.
fn check_freshness(
    file: &TomlFile,
    priors: &[String],
    tasks: &[Task],
    split: Option<Split>,
) -> Result<bool, InputError> {
    let queries = |tasks: &'_ [Task]| tasks.iter().map(|task| task.query.clone()).collect::<Vec<_>>();
    let asked = queries(tasks);
    let refuse_shared = |key: &str, name: &str, others: &[Task], may_share: &dyn Fn(&Task) -> bool| {
        let shared = shared_wording(&asked, &queries(others), |_, _| true);
        let barred: Vec<_> = shared.iter().filter(|(position, ..)| !may_share(&tasks[*position])).collect();
        let Some((position, other, _)) = barred.first() else { return Ok(!shared.is_empty()) };
        let (count, task_id, other) = (counted(barred.len() as u64, "task"), &tasks[*position].id, &others[*other].id);
        Err(file.error_at(
            key,
            format!("wording is shared with {name} in {count}, first in `{task_id}` with `{other}`; write new ones"),
        ))
    };
    for (n, prior) in priors.iter().enumerate() {
        let key = format!("tasks.prior[{n}]");
        refuse_shared(&key, prior, &source::read_queries(file, &key, prior)?, &|_| false)?;
    }
    let flaw = identity::problems(&tasks.iter().map(Into::into).collect::<Vec<_>>()).into_iter().next();
    if let Some(flaw) = flaw.filter(|_| split == Some(Split::Heldout)) {
        return Err(file.error_at("tasks.source", flaw));
    }
    let dev = builtin::unresolved_dev_tasks().map_err(|error| file.error_at("tasks.source", error.to_string()))?;
    refuse_shared("tasks.source", "the dev split", &dev, &|task| task.id.starts_with("dev-"))
}

fn catalog_sizes(
    file: &TomlFile,
    stated: &[CatalogSize],
    tools: u32,
    tasks: &[Task],
    is_builtin: bool,
) -> Result<Vec<u32>, InputError> {
    if stated.is_empty() {
        return Ok(if is_builtin { builtin::CATALOG_SIZES[..3].to_vec() } else { vec![tools] });
    }
    let fewest = tasks.iter().map(|task| task.oracle_routes().len() as u32).max().unwrap_or(0);
    let mut sizes = Vec::new();
    for (n, size) in stated.iter().enumerate() {
        let size = if let CatalogSize::Tools(size) = size { *size } else { tools };
        let problem = match size {
            _ if size > tools => {
                format!("the corpus has only {} tools; use \"all\" for them all", grouped(tools.into()))
            }
            _ if size < fewest => format!("a task needs {fewest} tools, so it must be {fewest} or more"),
            _ if sizes.contains(&size) => format!("{size} is listed twice"),
            _ => {
                sizes.push(size);
                continue;
            }
        };
        return Err(file.error_at(format!("catalog_sizes[{n}]"), problem));
    }
    Ok(sizes)
}

fn unpassable(broken: &[lint::Finding], tasks: &[Task], turns: u32) -> Vec<String> {
    let needs_more_turns =
        |task: &&Task| task.steps.iter().map(|step| 1 + u32::from(step.fails_once.is_some())).sum::<u32>() > turns;
    let long: Vec<_> = tasks.iter().filter(needs_more_turns).map(|task| task.id.as_str()).collect();
    let [broken_tasks, long_tasks] = [broken.len(), long.len()].map(|count| counted(count as u64, "task"));
    let warnings = [
        broken.first().map(|first| {
            format!("the gold does not run in {broken_tasks}, which `rtinctl corpus validate` lists; first {first}")
        }),
        long.first().map(|_| {
            format!("`protocol.turns` is {turns}, too few to pass {long_tasks}: {}", excerpt(&long.join(", "), 80))
        }),
    ];
    warnings.into_iter().flatten().collect()
}

impl Plan for HeldoutStudy {
    fn margin(&self) -> Option<f64> {
        Some(frozen::MARGIN)
    }

    fn embedder(&self) -> Option<EmbedderChoice> {
        self.depth().and(self.retriever.embedder())
    }

    /// Makes the candidate sets.
    fn complete(
        &self,
        manifest: &mut Manifest,
        embedder: Option<&dyn Embedder>,
    ) -> Result<Vec<Vec<u8>>, CompletionError> {
        let Some((Retrieved { candidates, cost }, mut tool_use)) = self.retrieve(embedder)?.zip(ToolUse::of(manifest))
        else {
            return Ok(Vec::new());
        };
        let blob = serde_json::to_vec(&candidates)?;
        manifest.blobs.insert(CANDIDATES_BLOB.to_owned(), Digest::of(&blob));
        tool_use.retrieval = Some(cost);
        evidence::discount_other_retrievers(manifest, &mut tool_use);
        manifest.suite_data.insert(ToolUse::KEY.to_owned(), json!(tool_use));
        Ok(vec![blob])
    }

    /// A retrieved set is taken to hold tools of average length.
    fn workload(&self, frozen: &manifest::Condition, size: Option<u32>) -> Result<Option<Workload>, PromptError> {
        let Ok(Condition { visibility, .. }) = frozen.id.parse() else { return Ok(None) };
        let (catalog, tool_bytes) = (self.suite.catalog(), self.suite.tool_bytes());
        let bytes = |tools: &[usize]| tools.iter().map(|tool| tool_bytes[*tool]).sum::<usize>();
        let sizes = |task: &Task| {
            let (tools, bare) = (catalog.for_task(task, size.unwrap_or(u32::MAX)), self.suite.bare_prompt_bytes(task)?);
            let first = match visibility.first_k() {
                Some(k) => bytes(&tools) * k.min(tools.len()) / tools.len().max(1),
                None if visibility == Visibility::Oracle => bytes(&catalog.positions(task.oracle_routes())),
                None => bytes(&tools),
            };
            let largest = if visibility == Visibility::Progressive { bytes(&tools) } else { first };
            Ok([first, largest].map(|tools| (bare + tools).div_ceil(4) as u64).into())
        };
        Ok(Some(Workload {
            children: None,
            usual_calls: 1,
            prompts: self.tasks.iter().map(sizes).collect::<Result<_, PromptError>>()?,
        }))
    }
}
