//! A study that has passed every check, and lacks only its models' commits and what its suite completes later.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;

use rtin_core::Digest;
use rtin_core::bank::Select;
use rtin_core::budget::Spend;
use rtin_core::embedder::Embedder;
use rtin_core::manifest::{
    Contrast, Layout, LayoutError, MANIFEST_FORMAT, Manifest, ModelSpec, Need, ORDINARY, SuiteId,
};
use rtin_core::manifest::{LIKELIHOOD, RECORDED, Reused, Stopping, judge_of};
use rtin_core::metric::{self, MetricGroup, MetricSpec, Scale};
use rtin_core::study::{ConditionTable, NamedModel, Study, StudyError, settings_digest, with_recorded_model};
use rtin_core::text::has_phrase;

use crate::estimate::Estimate;
use crate::input::{InputError, TomlFile};
use crate::leaks::LEAK_ADVICE;
use crate::purpose::{Purpose, for_purpose};
use crate::source::Described;
use crate::suite::{CompletionError, EmbedderChoice, Plan, Planners, Planning, Prepared, SuitePlanner};
use crate::{choices, hypotheses, ordinary, programs, prospects, sample, scoring, suite_keys};

const MAX_ATTEMPTS: u32 = 3;
const SAMPLING_TEMPERATURE: f64 = 0.7;

pub struct Draft {
    pub file: TomlFile,
    /// Those on which some row runs.
    pub models: Vec<NamedModel>,
    pub warnings: Vec<String>,
    layout: Layout,
    blobs: Vec<Vec<u8>>,
    plan: Box<dyn Plan>,
}

pub struct Frozen {
    pub manifest: Vec<u8>,
    /// All that the manifest names.
    pub blobs: Vec<Vec<u8>>,
}

impl Draft {
    pub fn read(path: &Path, purpose: Purpose, suites: Planners) -> Result<Self, InputError> {
        Self::of(TomlFile::read(path)?, purpose, suites, None)
    }

    /// `stored` is the manifest of a run that this study is to resume.
    pub fn of(
        file: TomlFile,
        purpose: Purpose,
        suites: Planners,
        stored: Option<&Manifest>,
    ) -> Result<Self, InputError> {
        let locate = |error| file.locate(error);
        let mut table = with_recorded_model(for_purpose(&file.table, purpose));
        let suite = suites.of(&table).map_err(locate)?;
        let settings = settings_digest(&table, suite.map_or(&[], |suite| suite.locations()));
        let suite_keys = suites.take_keys(&mut table, suite).map_err(locate)?;
        let mut study = Study::from_table(&table).map_err(|error| locate(suite_keys::with_suggestion(error, suite)))?;
        if study.tasks.split.is_some() && study.tasks.source.starts_with("builtin:") {
            return Err(file.error_at("tasks.split", "a built-in corpus names its own split; remove this key"));
        }
        name_solvers(&mut study, suite);

        let benchmark = Described::of_study(&file, &study)?;
        benchmark.iter().for_each(|described| described.give_defaults(&mut study));
        give_banks_a_temperature(&mut study).map_err(locate)?;
        scoring::embed_files(&file, &mut study.scorer)?;
        let is_general = |table: &&ConditionTable| [RECORDED, LIKELIHOOD].contains(&table.solver());
        if let Some((table, suite)) = study.conditions.iter().find(is_general).zip(suite) {
            return Err(file
                .error_at(table.key_of("solver"), format!("it cannot stand in a study of the {} suite", suite.id())));
        }
        let (warnings, source_name, task_file) = Default::default();
        let mut planning = Planning {
            file: &file,
            study,
            purpose,
            stored,
            warnings,
            suite_keys,
            benchmark,
            download: suites.download,
            source_name,
            task_file,
        };
        let (mut prepared, plan) = match suite {
            Some(suite) => suite.prepare(&mut planning)?,
            None => ordinary::prepare(&mut planning)?,
        };
        if planning.study.stopping.is_some() && plan.margin().is_some() {
            return Err(file
                .error_at("stopping", "this suite's protocol is judged once, on all of its tasks; remove this table"));
        }
        add_programs_and_check_for_leaks(&planning, &mut prepared)?;
        let models = models_in_use(&mut planning, &prepared)?;
        let Planning { study, mut warnings, benchmark, .. } = planning;
        prepared.identity.extend(benchmark.map(|described| described.file.table.to_string().into_bytes()));
        prepared.identity.extend(study.scorer.get("files").map(|files| files.to_string().into_bytes()));
        let (manifest, blobs) = assemble(&study, suite, settings, &models, prepared);
        let too_large =
            |error: LayoutError| file.error_at("repeats", format!("{error}; lower it or set `tasks.limit`"));
        let layout = Layout::new(manifest).map_err(too_large)?;
        check_output_limits(&file, &study, &layout)?;

        let claims = hypotheses::register(&study, &layout, &*plan).map_err(locate)?;
        let labels = scoring::read_labels(&file, &study.scorer, &layout, study.tasks.limit.is_some())?;
        let mut manifest = Manifest { hypotheses: claims, labels, ..layout.into_manifest() };
        if manifest.scorer.shift_remove("labels").is_some() {
            manifest.study_digest = Digest::of(format!("{} {:?}", manifest.study_digest, manifest.labels));
        }
        let layout = Layout::new(manifest).map_err(too_large)?;
        warnings.extend(hypotheses::doubts(&study, &layout.manifest().metrics));
        let mut draft = Self { file, models, warnings, layout, blobs, plan };
        draft.warnings.extend(draft.prospects());
        Ok(draft)
    }

    /// What stands between the study and a verified finding.
    fn prospects(&self) -> Vec<String> {
        let manifest = self.layout.manifest();
        let mut warnings = Vec::new();
        if !manifest.discloses(2) && manifest.lineups.iter().any(|lineup| !manifest.is_one_model(lineup, lineup)) {
            warnings.push(
                "some roles have another model, so the run will be INVALID unless `disclosures` has \"Check 2: …\""
                    .into(),
            );
        }
        for (named, spec) in self.models.iter().zip(&manifest.models) {
            if let Some(service) = rtin_core::study::Service::of(&named.table)
                && let Some((tools, most)) =
                    spec.most_tools.zip(service.most_tools).filter(|(tools, most)| tools > most)
            {
                warnings.push(format!(
"a request may list {tools} tools, and {} takes {most}, so the run will be refused; lower `catalog_sizes`, or set calling = \"json\" under [protocol]",
service.name
));
            }
        }
        if manifest.stopping.is_some() && manifest.hypotheses.is_empty() {
            warnings.push("[stopping] stops nothing without a [[hypothesis]]".to_owned());
        }
        let fills = manifest.budgets.iter().any(|budget| budget.spend == Spend::Fill);
        for condition in manifest.conditions.iter().filter(|condition| condition.select != Select::Vote) {
            if condition.samples.is_none() && !fills {
                warnings.push(format!("{} has one sample, so its `select` chooses nothing", condition.label));
            }
        }
        for claim in &manifest.hypotheses {
            if let Some(obstacle) = prospects::obstacle(&self.layout, &self.models, claim, &*self.plan) {
                warnings.push(format!("the hypothesis on {} {obstacle}", claim.condition));
            }
            if self
                .layout
                .sides_of(claim)
                .is_some_and(|[row, baseline]| Contrast::between(row, baseline).varies.is_empty())
            {
                warnings.push(format!("{} and its baseline differ in nothing but their seeds", claim.condition));
            }
        }
        warnings
    }

    /// The manifest as it will be frozen, but for commits and what [`Self::complete`] adds.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// What the study's suite keeps of it. `None` for another suite.
    pub fn plan<P: Plan>(&self) -> Option<&P> {
        (&*self.plan as &dyn Any).downcast_ref()
    }

    pub fn estimate(&self) -> Result<Estimate, InputError> {
        Estimate::of(&self.layout, &self.models, &*self.plan)
            .map_err(|error| self.file.error_at("prompts", error.to_string()))
    }

    /// The model that [`Self::complete`] needs, if any.
    pub fn embedder(&self) -> Option<EmbedderChoice> {
        self.plan.embedder()
    }

    /// Does the suite's slow work, which a new run needs before it is frozen.
    pub fn complete(&mut self, embedder: Option<&dyn Embedder>) -> Result<(), CompletionError> {
        let mut manifest = self.layout.manifest().clone();
        let blobs = self.plan.complete(&mut manifest, embedder)?;
        if !blobs.is_empty() {
            self.layout = Layout::new(manifest).map_err(|error| self.file.error_at("suite", error.to_string()))?;
            self.blobs.extend(blobs);
        }
        Ok(())
    }

    /// `replies` is the blob of what an earlier run's calls got.
    pub fn reuse(&mut self, reused: Reused, replies: Vec<u8>) -> Result<(), InputError> {
        let mut manifest = Manifest { reused: Some(reused), ..self.layout.manifest().clone() };
        manifest.blobs.insert(rtin_core::reuse::BLOB.to_owned(), Digest::of(&replies));
        for name in [metric::REUSED_CALLS, metric::REUSED_TOKENS, metric::REUSED_COST] {
            manifest.metrics.push(MetricSpec::new(
                name,
                MetricGroup::Diagnostic,
                Scale::Amount,
                "the row reused no reply, or this is not known of one",
            ));
        }
        self.layout = Layout::new(manifest).map_err(|error| self.file.error_at("name", error.to_string()))?;
        self.blobs.push(replies);
        Ok(())
    }

    /// `commits` holds what each Hub model's revision resolved to, by the model's name.
    pub fn freeze(self, commits: &BTreeMap<String, String>) -> serde_json::Result<Frozen> {
        let mut manifest = self.layout.into_manifest();
        for model in &mut manifest.models {
            model.commit = commits.get(&model.name).cloned();
        }
        Ok(Frozen { manifest: serde_json::to_vec(&manifest)?, blobs: self.blobs })
    }
}

/// A table with no `solver` that is named after a program, or after a condition of the stated suite, runs that.
fn name_solvers(study: &mut Study, suite: Option<&dyn SuitePlanner>) {
    let suite = suite.filter(|_| study.suite.is_some());
    for table in study.conditions.iter_mut().filter(|table| table.solver.is_none()) {
        if study.programs.contains_key(&table.name) || suite.is_some_and(|suite| suite.has_solver(&table.name)) {
            table.solver = Some(table.name.clone());
        }
    }
}

/// At temperature 0, every sample would be the same.
fn give_banks_a_temperature(study: &mut Study) -> Result<(), StudyError> {
    let models = study.named_models();
    for table in study.conditions.iter_mut().filter(|table| table.samples > Some(1) && table.solver() != RECORDED) {
        let of_models = models.iter().filter(|model| table.model.as_ref().is_none_or(|name| *name == model.name));
        let stated: Vec<_> = of_models.map(|model| table.temperature.or(model.table.temperature)).collect();
        if stated.contains(&Some(0.0)) {
            let problem =
                "at temperature 0 every sample would be the same; give this condition a `temperature`, such as 0.7";
            return Err(StudyError::at(table.key_of("samples"), problem));
        }
        table.temperature = stated.into_iter().next().flatten().or(Some(SAMPLING_TEMPERATURE));
    }
    Ok(())
}

fn add_programs_and_check_for_leaks(
    Planning { file, study, .. }: &Planning<'_>,
    prepared: &mut Prepared,
) -> Result<(), InputError> {
    let is_leak_disclosed = study.disclosures.iter().any(|text| has_phrase(text, "check 9"));
    let keys = Some(&prepared.keys).filter(|_| !is_leak_disclosed);
    for (key, text) in prepared.given_texts.iter().filter(|(_, text)| !text.is_empty()) {
        if let Some(leak) = keys.and_then(|keys| keys.leak_in(text)) {
            return Err(file.error_at(key, format!("{leak}; {LEAK_ADVICE}")));
        }
    }
    let programs = programs::freeze(file, study, prepared.task_file.as_deref(), keys)?;
    prepared.identity.extend(programs.values().cloned());
    prepared.metrics.extend((!programs.is_empty()).then(rtin_core::program::failure_rate));
    prepared.blobs.extend(programs);
    Ok(())
}

fn models_in_use(planning: &mut Planning<'_>, prepared: &Prepared) -> Result<Vec<NamedModel>, InputError> {
    for condition in &prepared.conditions {
        if !prepared.lineups.iter().any(|lineup| lineup.conditions.contains(&condition.label)) {
            let problem = format!("every model is kept for other uses, so {} has none; add [model]", condition.label);
            return Err(planning.file.error_at("model", problem));
        }
    }
    let judge = judge_of(&planning.study.scorer);
    let is_used = |model: &NamedModel| {
        judge == Some(&model.name) || prepared.lineups.iter().any(|lineup| lineup.models().contains(&&*model.name))
    };
    let (used, unused): (Vec<_>, Vec<_>) = planning.study.named_models().into_iter().partition(is_used);
    planning.warnings.extend(unused.iter().map(|model| format!("no condition runs on {}", model.name)));
    Ok(used)
}

fn model_spec(study: &Study, model: &NamedModel, prepared: &Prepared) -> ModelSpec {
    let lineups: Vec<_> = prepared.lineups.iter().filter(|lineup| lineup.models().contains(&&*model.name)).collect();
    let mut needs = if lineups.is_empty() { Vec::new() } else { prepared.needs.clone() };
    // A reference model is held to no memory limit.
    if study.budget.iter().any(|budget| budget.peak_memory.is_some()) && lineups.iter().any(|lineup| !lineup.reference)
    {
        needs.push(Need::MemoryFigures);
    }
    let tables: Vec<_> =
        lineups.iter().flat_map(|lineup| &lineup.conditions).filter_map(|label| study.condition(label)).collect();
    if tables.iter().any(|table| {
        table.top_p.is_some()
            || table.temperature.is_some_and(|stated| table.samples <= Some(1) || stated != SAMPLING_TEMPERATURE)
    }) {
        needs.push(Need::Sampling);
    }
    if tables.iter().any(|table| table.solver() == LIKELIHOOD) {
        needs.push(Need::Likelihood);
    }
    ModelSpec {
        needs,
        most_tools: prepared.most_tools.filter(|_| !lineups.is_empty()),
        ..model.table.frozen(&model.name, None)
    }
}

/// The manifest, with no hypothesis yet, and every blob that it names.
fn assemble(
    study: &Study,
    suite: Option<&dyn SuitePlanner>,
    settings: Digest,
    models: &[NamedModel],
    prepared: Prepared,
) -> (Manifest, Vec<Vec<u8>>) {
    let (id, version) = suite.map_or((ORDINARY, rtin_eval::VERSION), |suite| (suite.id(), suite.version()));
    let stopping = study.stopping.as_ref().map(|table| Stopping {
        smallest_effect: table.smallest_effect,
        looks: if study.hypothesis.is_empty() { Vec::new() } else { sample::looks(&prepared.corpus.tasks) },
    });
    let mut manifest = Manifest {
        format: MANIFEST_FORMAT,
        name: study.name.clone(),
        models: models.iter().map(|model| model_spec(study, model, &prepared)).collect(),
        study_digest: Digest::of_parts([settings.0.to_vec()].into_iter().chain(prepared.identity)),
        suite: SuiteId { id: id.to_owned(), version: version.to_owned() },
        protocol: prepared.protocol,
        seed: study.seed,
        conditions: prepared.conditions,
        lineups: prepared.lineups,
        budgets: study.budget.iter().map(|budget| budget.frozen()).collect(),
        catalog_sizes: prepared.catalog_sizes,
        repeats: study.repeats,
        max_attempts: MAX_ATTEMPTS,
        blobs: prepared.blobs.iter().map(|(name, blob)| (name.clone(), Digest::of(blob))).collect(),
        metrics: prepared.metrics,
        hypotheses: Vec::new(),
        statistics: prepared.statistics,
        disclosures: study.disclosures.clone(),
        corpus: prepared.corpus,
        suite_data: prepared.suite_data,
        baselines: if study.baselines.len() > 1 { study.baselines.clone() } else { Vec::new() },
        breakdowns: prepared.breakdowns,
        choices: prepared.choices,
        thresholds: prepared.thresholds,
        scorer: study.scorer.clone(),
        labels: Default::default(),
        cost: study.cost,
        stopping,
        reused: None,
    };
    choices::add_general(&mut manifest);
    (manifest, prepared.pages.into_iter().chain(prepared.blobs.into_values()).collect())
}

fn check_output_limits(file: &TomlFile, study: &Study, layout: &Layout) -> Result<(), InputError> {
    for row in layout.arms() {
        let context = row.model.context_tokens.filter(|context| *context < row.model.max_output_tokens);
        if let Some((table, context)) = study.condition(&row.condition.label).zip(context) {
            let problem = format!("must be from 1 to the model's context_tokens ({context})");
            return Err(file.error_at(table.key_of("max_output_tokens"), problem));
        }
    }
    Ok(())
}
