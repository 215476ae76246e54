//! A study that has passed every check, and lacks only its models' commits and its candidate sets.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use rtin_core::Digest;
use rtin_core::manifest::recursion::Recursion;
use rtin_core::manifest::tool_use::ToolUse;
use rtin_core::manifest::{
    Choices, Condition, Corpus, Layout, LayoutError, Lineup, MANIFEST_FORMAT, Manifest, ModelSpec, Need, Statistics,
    SuiteId,
};
use rtin_core::metric::MetricSpec;
use rtin_core::study::{NamedModel, Study, settings_digest};
use rtin_core::text::{has_phrase, suggest};
use rtin_suites::PROMPTS_BLOB;
use rtin_suites::heldout::CANDIDATES_BLOB;
use serde::Serialize;

use crate::corpus::{self, Listed, Selection};
use crate::estimate::Estimate;
use crate::heldout::{self, HeldoutStudy, Retrieved};
use crate::input::{InputError, TomlFile};
use crate::leaks::{Keys, LEAK_ADVICE};
use crate::prompts::StudyPrompts;
use crate::prospects::{self, SampleSize};
use crate::tsp::{self, TspStudy};
use crate::{choices, hypotheses, programs};

const MAX_ATTEMPTS: u32 = 3;
const BOOTSTRAP_ITERATIONS: u32 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The models are served here, as `[model.runtime]` says.
    Run,
    /// Workers serve the models their own way, so `[model.runtime]` is neither checked nor sent.
    Submit,
    /// Every model is the fixture, with its own script if it has one.
    Rehearse,
}

pub(crate) enum Material {
    Tsp(Box<TspStudy>),
    Heldout(Box<HeldoutStudy>),
}

/// A suite's share of the manifest.
pub(crate) struct Prepared {
    pub suite: SuiteId,
    pub protocol: serde_json::Value,
    pub conditions: Vec<Condition>,
    pub lineups: Vec<Lineup>,
    pub baselines: Vec<String>,
    pub breakdowns: Vec<String>,
    pub recursion: Option<Recursion>,
    pub metrics: Vec<MetricSpec>,
    pub catalog_sizes: Vec<u32>,
    pub statistics: Statistics,
    pub tool_use: Option<ToolUse>,
    /// What the suite asks of every model's server.
    pub needs: Vec<Need>,
    pub corpus: Corpus,
    pub pages: Vec<Vec<u8>>,
    pub blobs: BTreeMap<&'static str, Vec<u8>>,
    /// What the study's own files hold beyond its settings and tasks. A resume needs the same.
    pub identity: Vec<Vec<u8>>,
    pub choices: Choices,
    /// What no program or prompt may hold.
    pub keys: Keys,
    /// The text of the prompt files that the study replaces.
    pub own_prompts: String,
}

impl Prepared {
    /// With no condition or metric yet, and every model running all that the study lists.
    pub fn new(
        (id, version): (&str, &str),
        study: &Study,
        settings: &impl Serialize,
        prompts: &StudyPrompts,
        selection: &Selection<impl Listed>,
        warnings: &mut Vec<String>,
    ) -> serde_json::Result<Self> {
        let (corpus, pages) = corpus::freeze(selection, study, warnings)?;
        let lineup = |model: NamedModel| Lineup {
            model: model.name,
            roles: BTreeMap::new(),
            conditions: study.conditions.clone(),
            reference: false,
        };
        Ok(Self {
            suite: SuiteId { id: id.to_owned(), version: version.to_owned() },
            protocol: serde_json::to_value(settings)?,
            conditions: Vec::new(),
            lineups: study.named_models().into_iter().map(lineup).collect(),
            baselines: Vec::new(),
            breakdowns: Vec::new(),
            recursion: None,
            metrics: Vec::new(),
            catalog_sizes: Vec::new(),
            statistics: Statistics { iterations: BOOTSTRAP_ITERATIONS, seed: study.seed, widened: true },
            tool_use: None,
            needs: Vec::new(),
            corpus,
            pages,
            blobs: [(PROMPTS_BLOB, serde_json::to_vec(&prompts.files)?)].into(),
            identity: vec![serde_json::to_vec(&prompts.replaced)?],
            choices: Choices::new(),
            keys: Keys::of(&selection.tasks),
            own_prompts: prompts.replaced.values().map(String::as_str).collect(),
        })
    }
}

pub struct Draft {
    pub file: TomlFile,
    pub models: Vec<NamedModel>,
    pub warnings: Vec<String>,
    layout: Layout,
    blobs: Vec<Vec<u8>>,
    material: Material,
}

pub struct Frozen {
    pub manifest: Vec<u8>,
    /// All that the manifest names.
    pub blobs: Vec<Vec<u8>>,
}

impl Draft {
    pub fn read(path: &Path, purpose: Purpose) -> Result<Self, InputError> {
        Self::of(TomlFile::read(path)?, purpose)
    }

    pub fn of(file: TomlFile, purpose: Purpose) -> Result<Self, InputError> {
        Self::continuing(file, purpose, None)
    }

    /// `stored` is the manifest of a run that this study is to resume.
    pub fn continuing(file: TomlFile, purpose: Purpose, stored: Option<&Manifest>) -> Result<Self, InputError> {
        // In format 1, `tasks.limit` chose other tasks.
        let stored_ids: Option<HashSet<&str>> = stored
            .filter(|stored| stored.format == 1)
            .map(|stored| stored.corpus.tasks.iter().map(|task| task.id.as_str()).collect());
        let table = for_purpose(&file.table, purpose);
        let mut study = Study::from_table(&table).map_err(|error| file.locate(error))?;
        if study.tasks.split.is_some() && study.tasks.source.starts_with("builtin:") {
            return Err(file.error_at("tasks.split", "a built-in corpus names its own split; remove this key"));
        }
        let mut warnings = Vec::new();
        let (prepared, material) = match study.suite.as_str() {
            rtin_suites::tsp::ID => tsp::prepare(&file, &study, stored_ids.as_ref(), &mut warnings)?,
            rtin_suites::heldout::ID => {
                heldout::prepare(&file, &mut study, purpose, stored_ids.as_ref(), &mut warnings)?
            }
            other => {
                let fix = suggest(other, &[rtin_suites::tsp::ID, rtin_suites::heldout::ID]);
                return Err(file.error_at("suite", format!("unknown suite \"{other}\"; {fix}")));
            }
        };
        let Prepared {
            suite,
            protocol,
            conditions,
            lineups,
            baselines,
            breakdowns,
            recursion,
            mut metrics,
            catalog_sizes,
            statistics,
            tool_use,
            mut needs,
            corpus,
            pages,
            blobs,
            mut identity,
            choices,
            keys,
            own_prompts,
        } = prepared;
        let is_leak_disclosed = study.disclosures.iter().any(|text| has_phrase(text, "check 9"));
        let keys = Some(&keys).filter(|_| !is_leak_disclosed);
        if let Some(leak) = keys.and_then(|keys| keys.leak_in(&own_prompts)) {
            return Err(file.error_at("prompts", format!("{leak}; {LEAK_ADVICE}")));
        }
        let programs = programs::freeze(&file, &study, keys)?;
        identity.extend(programs.values().cloned());
        metrics.extend((!programs.is_empty()).then(rtin_core::program::failure_rate));
        let blobs: BTreeMap<_, _> =
            blobs.into_iter().map(|(name, blob)| (name.to_owned(), blob)).chain(programs).collect();
        let hypotheses = hypotheses::register(&study, &lineups, &metrics).map_err(|error| file.locate(error))?;
        for (n, claim) in hypotheses.iter().enumerate() {
            if let Material::Tsp(tsp) = &material
                && let Some(why) = tsp.never_measures(claim, &conditions)
            {
                return Err(file.error_at(
                    format!("hypothesis[{n}].metric"),
                    format!("it would be null in every row, since {why}"),
                ));
            }
        }
        warnings.extend(hypotheses::doubts(&study, &metrics));

        let models = study.named_models();
        needs.extend(study.budget.iter().any(|budget| budget.peak_memory.is_some()).then_some(Need::MemoryFigures));
        let spec = |model: &NamedModel| {
            // A reference model is held to no memory limit.
            let is_limited =
                lineups.iter().any(|lineup| !lineup.reference && lineup.models().contains(&model.name.as_str()));
            let needs = needs.iter().copied().filter(|need| is_limited || *need != Need::MemoryFigures).collect();
            ModelSpec { needs, ..model.table.frozen(&model.name, None) }
        };
        let mut manifest = Manifest {
            format: MANIFEST_FORMAT,
            name: study.name.clone(),
            study_digest: Digest::of_parts([settings_digest(&table).0.to_vec()].into_iter().chain(identity)),
            suite,
            protocol,
            seed: study.seed,
            models: models.iter().map(spec).collect(),
            conditions,
            lineups,
            budgets: study.budget.iter().map(|budget| budget.frozen()).collect(),
            catalog_sizes,
            repeats: study.repeats,
            max_attempts: MAX_ATTEMPTS,
            blobs: blobs.iter().map(|(name, blob)| (name.clone(), Digest::of(blob))).collect(),
            metrics,
            hypotheses,
            statistics,
            disclosures: study.disclosures.clone(),
            corpus,
            tool_use,
            baselines,
            breakdowns,
            recursion,
            choices,
        };
        choices::add_general(&mut manifest);
        let too_large =
            |error: LayoutError| file.error_at("repeats", format!("{error}; lower it or set `tasks.limit`"));
        let layout = Layout::new(manifest).map_err(too_large)?;
        let blobs = pages.into_iter().chain(blobs.into_values()).collect();
        let mut draft = Self { file, models, warnings, layout, blobs, material };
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
        for claim in &manifest.hypotheses {
            if let Some(obstacle) = prospects::obstacle(manifest, &self.models, claim, |label| self.sample_size(label))
            {
                warnings.push(format!("the hypothesis on {} {obstacle}", claim.condition));
            }
        }
        warnings
    }

    /// `None` where it depends on what the model does.
    fn sample_size(&self, label: &str) -> Option<SampleSize> {
        let Material::Tsp(study) = &self.material else { return None };
        study.sample_size(self.layout.manifest().conditions.iter().find(|condition| condition.label == label)?)
    }

    /// The manifest as it will be frozen, but for commits and candidate sets.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// `None` for another suite.
    pub fn heldout(&self) -> Option<&HeldoutStudy> {
        if let Material::Heldout(study) = &self.material { Some(study) } else { None }
    }

    pub fn estimate(&self) -> Result<Estimate, InputError> {
        let estimate = Estimate::of(&self.layout, |condition, catalog_size| match &self.material {
            Material::Tsp(study) => study.workload(condition),
            Material::Heldout(study) => study.workload(condition, catalog_size),
        });
        estimate.map_err(|error| self.file.error_at("prompts", error.to_string()))
    }

    /// `commits` holds what each Hub model's revision resolved to, by the model's name. `retrieved` is what
    /// [`HeldoutStudy::retrieve`] gave, for a study that retrieves.
    pub fn freeze(
        mut self,
        commits: &BTreeMap<String, String>,
        retrieved: Option<Retrieved>,
    ) -> serde_json::Result<Frozen> {
        let mut manifest = self.layout.manifest().clone();
        for model in &mut manifest.models {
            model.commit = commits.get(&model.name).cloned();
        }
        if let Some((Retrieved { candidates, cost }, tool_use)) = retrieved.zip(manifest.tool_use.as_mut()) {
            let blob = serde_json::to_vec(&candidates)?;
            manifest.blobs.insert(CANDIDATES_BLOB.to_owned(), Digest::of(&blob));
            self.blobs.push(blob);
            tool_use.retrieval = Some(cost);
            heldout::evidence::discount_other_retrievers(&mut manifest);
        }
        Ok(Frozen { manifest: serde_json::to_vec(&manifest)?, blobs: self.blobs })
    }
}

fn for_purpose(table: &toml::Table, purpose: Purpose) -> toml::Table {
    let mut table = table.clone();
    for (key, value) in &mut table {
        let models = match (key.as_str(), value) {
            ("model", model) => vec![model],
            ("models", toml::Value::Table(models)) => models.iter_mut().map(|(_, model)| model).collect(),
            _ => continue,
        };
        for model in models.into_iter().filter_map(toml::Value::as_table_mut) {
            match purpose {
                Purpose::Run => {}
                Purpose::Submit => _ = model.remove("runtime"),
                Purpose::Rehearse => {
                    let script = model.get("runtime").and_then(|runtime| runtime.get("script")).cloned();
                    let keys = [("kind", Some("fixture".into())), ("script", script)].into_iter();
                    let runtime = keys.filter_map(|(key, value)| Some((key.to_owned(), value?))).collect();
                    model.insert("runtime".into(), toml::Value::Table(runtime));
                }
            }
        }
    }
    table
}
