//! The parts of a study that the held-out suite reads.

pub(crate) mod evidence;
mod rankings;
mod retrieval;
mod source;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use rtin_core::Digest;
use rtin_core::manifest::{self, tool_use};
use rtin_core::program;
use rtin_core::study::{CatalogSize, Columns, RetrieverKind, RetrieverTable, RuntimeKind, Study};
use rtin_core::text::{counted, excerpt, grouped};
use rtin_suites::PromptError;
use rtin_suites::heldout::corpus::builtin::{self, Split};
use rtin_suites::heldout::corpus::duplicates::shared_wording;
use rtin_suites::heldout::corpus::{Expected, Task, identity, lint};
use rtin_suites::heldout::{self, CATALOG_BLOB, Calling, Condition, Heldout, Settings, Structure, Visibility};

use self::rankings::OutsideRankings;
pub use self::retrieval::{RetrievalError, RetrievalRow, Retrieved};
pub use self::source::{TASKS_FILE, TOOLS_FILE, ToolCorpus, read_identities};
pub(crate) use self::source::{cluster_repeats, read_tasks};
use crate::corpus::{self, Listed, Listing};
use crate::draft::{Material, Prepared, Purpose};
use crate::estimate::Workload;
use crate::input::{InputError, TomlFile};
use crate::prompts::StudyPrompts;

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
        let declines = (self.expected() == Expected::Decline).then(|| tool_use::DECLINE.to_owned());
        let labels = [
            (tool_use::STRATUM, &self.stratum),
            (tool_use::LANGUAGE, &self.language),
            (tool_use::WORLD, &self.world),
            (tool_use::EXPECTS, &declines),
        ];
        Listing {
            labels: labels
                .into_iter()
                .filter_map(|(key, value)| Some((key.to_owned(), value.clone()?)))
                .collect::<BTreeMap<_, _>>(),
            unanswered: heldout::unanswered(self),
            cluster: self.cluster.clone(),
            prefix: self.world.as_ref().map(Digest::of),
        }
    }

    fn shown(&self) -> Vec<&str> {
        [self.query.as_str()].into_iter().chain(self.context.as_deref()).collect()
    }
}

pub(crate) fn prepare(
    file: &TomlFile,
    study: &mut Study,
    purpose: Purpose,
    stored_ids: Option<&HashSet<&str>>,
    warnings: &mut Vec<String>,
) -> Result<(Prepared, Material), InputError> {
    for model in study.model.iter_mut().chain(study.models.values_mut()) {
        model.max_output_tokens.get_or_insert(OUTPUT_TOKENS.min(model.context_tokens.unwrap_or(u32::MAX)));
    }
    let foreign = [
        ("baselines", !study.baselines.is_empty()),
        ("ablations", !study.ablations.is_empty()),
        ("reference", study.reference.is_some()),
        ("tasks.families", !study.tasks.families.is_empty()),
        ("tasks.tiers", !study.tasks.tiers.is_empty()),
    ];
    if let Some((key, _)) = foreign.into_iter().find(|(_, is_set)| *is_set) {
        return Err(file.error_at(key, "only the tsp suite has this key; remove it"));
    }
    let settings = Settings::from_table(&study.protocol).map_err(|error| file.locate(error))?;
    let parse = |(n, label): (usize, &String)| condition_named(file, study, n, label);
    let conditions = study.conditions.iter().enumerate().map(parse).collect::<Result<Vec<_>, _>>()?;
    check_keys(file, study, &settings, &conditions, purpose)?;
    let prompts = StudyPrompts::read(file, study, heldout::builtin_prompts())?;

    let ToolCorpus { catalog, tasks, split, warnings: noted } =
        ToolCorpus::named_by(file, "tasks.source", &study.tasks.source)?;
    warnings.extend(noted);
    let is_dev = check_freshness(file, study, &tasks, split)?;
    let retriever = study.retriever.clone().unwrap_or_default();
    let outside = retriever
        .rankings
        .as_ref()
        .map(|name| OutsideRankings::read(&file.existing("retriever.rankings", name)?, &catalog, &tasks))
        .transpose()?;
    let population = tasks.len();
    let selection = corpus::select(tasks, study, stored_ids, warnings);
    let tasks = &selection.tasks;
    let catalog_sizes = catalog_sizes(file, study, catalog.tools().len() as u32, tasks, split.is_some())?;
    warnings.extend(unpassable(&lint::unpassable(&catalog, tasks), tasks, settings.turns));

    let unwritable = |error| file.unwritable(error);
    let mut prepared = Prepared::new((heldout::ID, heldout::VERSION), study, &settings, &prompts, &selection, warnings)
        .map_err(unwritable)?;
    let tasks = selection.tasks;
    let declining = tasks.iter().filter(|task| task.expected() == Expected::Decline).count();
    prepared.corpus.fixed_reply_pass_rate = (declining > 0).then(|| declining as f64 / tasks.len() as f64);
    let labelled = || study.conditions.iter().cloned().zip(&conditions);
    let catalog_blob = serde_json::to_vec(catalog.tools()).map_err(unwritable)?;
    let design =
        evidence::Design { tasks: prepared.corpus.digest, catalog: Digest::of(&catalog_blob), sizes: &catalog_sizes };
    let evidence = evidence::verified(file, study, &design)?;
    let cited =
        serde_json::to_vec(&(Digest::of(&catalog_blob), outside.as_ref().map(OutsideRankings::digest), &evidence));
    prepared.identity.push(cited.map_err(unwritable)?);
    prepared.blobs.insert(CATALOG_BLOB, catalog_blob);
    let frozen = |(label, condition): (String, &Condition)| match study.programs.get(&label) {
        Some(own) => manifest::Condition {
            id: format!("{}+{}", program::ID, condition.visibility),
            max_calls: own.max_calls(),
            label,
        },
        None => manifest::Condition { id: label.clone(), max_calls: condition.max_calls(&settings), label },
    };
    prepared.conditions = labelled().map(frozen).collect();
    (prepared.metrics, prepared.catalog_sizes) = (heldout::metric_specs(), catalog_sizes.clone());
    prepared.needs = match (settings.calling, settings.constrain) {
        (Calling::Native, _) => vec![manifest::Need::Tools],
        (_, heldout::Constrain::Nothing) => Vec::new(),
        _ => vec![manifest::Need::Schemas],
    };
    // The claim gate is about what the built-in agent is shown.
    let built_in = || labelled().filter(|(_, condition)| condition.structure != Structure::Program);
    prepared.tool_use = Some(tool_use::ToolUse {
        full: built_in().find(|(_, condition)| condition.visibility == Visibility::Full).map(|(id, _)| id),
        deployable: built_in()
            .filter(|(_, condition)| condition.visibility.depth().is_some())
            .map(|(id, _)| id)
            .collect(),
        retrieval: None,
        evidence,
    });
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
    prepared.choices.extend(retrieval_choices(study, &conditions, outside.as_ref()));
    let study =
        HeldoutStudy { retriever, tasks, suite, catalog_sizes, is_builtin: split.is_some(), conditions, outside };
    warnings.extend(study.check_rankings(file)?);
    Ok((prepared, Material::Heldout(study.into())))
}

/// K and the retriever. Choosing which of several to put to the test, after seeing them all, is tuning too.
fn retrieval_choices(study: &Study, conditions: &[Condition], outside: Option<&OutsideRankings>) -> manifest::Choices {
    let (mut all, mut tested) = (BTreeSet::new(), BTreeSet::new());
    for (label, condition) in study.conditions.iter().zip(conditions) {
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
    let table = study.retriever.clone().unwrap_or_default();
    let embedder = (table.kind() == RetrieverKind::Hybrid).then(|| (table.model(), &table.revision));
    let retriever = serde_json::json!([table.kind().name(), embedder, outside.map(OutsideRankings::digest)]);
    manifest::Choices::from([
        ("the K under test".to_owned(), if all.len() == 1 { all.clone() } else { tested }),
        ("K".to_owned(), all),
        ("the retriever".to_owned(), BTreeSet::from([retriever.to_string()])),
    ])
}

fn condition_named(file: &TomlFile, study: &Study, n: usize, label: &str) -> Result<Condition, InputError> {
    match (study.programs.get(label), label.parse::<Condition>()) {
        (None, Ok(Condition { structure: Structure::Program, .. })) => {
            Err(file.error_at(format!("conditions[{n}]"), "list a program by the name of its [programs.NAME] table"))
        }
        (None, parsed) => parsed.map_err(|error| file.error_at(format!("conditions[{n}]"), error.to_string())),
        (Some(_), Ok(_)) => {
            Err(file.error_at(format!("programs.{label}"), "a built-in condition has this name; choose another"))
        }
        (Some(table), Err(_)) => {
            format!("{}+{}", program::ID, table.tools.as_deref().unwrap_or("FULL")).parse().map_err(|_| {
                file.error_at(
                    format!("programs.{label}.tools"),
                    "must be FULL, ORACLE, SR-K, SR-K-STATE-AWARE or SR-PROGRESSIVE",
                )
            })
        }
    }
}

fn check_keys(
    file: &TomlFile,
    study: &Study,
    settings: &Settings,
    conditions: &[Condition],
    purpose: Purpose,
) -> Result<(), InputError> {
    let retriever = study.retriever.clone().unwrap_or_default();
    let (kind, names_embedder) =
        (retriever.kind(), retriever.model.is_some() || retriever.revision.is_some() || retriever.path.is_some());
    let is_embedded = purpose == Purpose::Run
        && study.named_models().iter().any(|model| model.table.runtime.kind == RuntimeKind::Embedded);
    let is_state_aware = conditions.iter().any(|condition| matches!(condition.visibility, Visibility::StateAware(_)));
    let faults = [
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
            (kind == RetrieverKind::Rankings) != retriever.rankings.is_some(),
            "retriever.kind",
            "\"rankings\" and a `rankings` file go together",
        ),
        (
            kind != RetrieverKind::Hybrid && names_embedder,
            "retriever",
            "only the hybrid retriever has a `model`, `revision` or `path`",
        ),
        (
            kind == RetrieverKind::Rankings && is_state_aware,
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
fn check_freshness(file: &TomlFile, study: &Study, tasks: &[Task], split: Option<Split>) -> Result<bool, InputError> {
    let queries = |tasks: &'_ [Task]| tasks.iter().map(|task| task.query.clone()).collect::<Vec<_>>();
    let own = queries(tasks);
    let refuse_shared = |key: &str, name: &str, others: &[Task], may_share: &dyn Fn(&Task) -> bool| {
        let shared = shared_wording(&own, &queries(others), |_, _| true);
        let barred: Vec<_> = shared.iter().filter(|(own, ..)| !may_share(&tasks[*own])).collect();
        let Some((own, other, _)) = barred.first() else { return Ok(!shared.is_empty()) };
        let (count, own, other) = (counted(barred.len() as u64, "task"), &tasks[*own].id, &others[*other].id);
        Err(file.error_at(
            key,
            format!("wording is shared with {name} in {count}, first in `{own}` with `{other}`; write new ones"),
        ))
    };
    for (n, prior) in study.tasks.prior.iter().enumerate() {
        let key = format!("tasks.prior[{n}]");
        refuse_shared(&key, prior, &source::read_queries(file, &key, prior)?, &|_| false)?;
    }
    let flaw = identity::problems(&tasks.iter().map(Into::into).collect::<Vec<_>>()).into_iter().next();
    if let Some(flaw) = flaw.filter(|_| split == Some(Split::Heldout)) {
        return Err(file.error_at("tasks.source", flaw));
    }
    let dev =
        builtin::unresolved_tasks(Split::Dev).map_err(|error| file.error_at("tasks.source", error.to_string()))?;
    refuse_shared("tasks.source", "the dev split", &dev, &|task| task.id.starts_with("dev-"))
}

fn catalog_sizes(
    file: &TomlFile,
    study: &Study,
    tools: u32,
    tasks: &[Task],
    is_builtin: bool,
) -> Result<Vec<u32>, InputError> {
    if study.catalog_sizes.is_empty() {
        return Ok(if is_builtin { builtin::CATALOG_SIZES[..3].to_vec() } else { vec![tools] });
    }
    let fewest = tasks.iter().map(|task| task.oracle_routes().len() as u32).max().unwrap_or(0);
    let mut sizes = Vec::new();
    for (n, size) in study.catalog_sizes.iter().enumerate() {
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

impl HeldoutStudy {
    /// A retrieved set is taken to hold tools of average length.
    pub(crate) fn workload(
        &self,
        frozen: &manifest::Condition,
        size: Option<u32>,
    ) -> Result<Option<Workload>, PromptError> {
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
