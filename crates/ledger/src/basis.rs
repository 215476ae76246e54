//! What the history keeps of a run, to tell later whether another is a new try at its question, or was tuned on it.

use rtin_core::Digest;
use rtin_core::budget::Spend;
use rtin_core::manifest::{Choices, Condition, Manifest};
use rtin_core::sketch::Sketch;
use rtin_core::text::letters_and_digits;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub name: String,
    /// A built-in corpus's name, or the digest of the tasks.
    pub corpus: String,
    pub is_held_out: bool,
    /// Of all the prompt files. This and the next two decide only against a run that has no `choices`.
    pub prompts: Option<Digest>,
    /// Of the suite's thresholds, if some condition reads them.
    pub thresholds: Option<Digest>,
    /// Of the study's own programs, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub programs: Option<Digest>,
    /// Of the study's settings and tasks together.
    pub material: Digest,
    #[serde(default)]
    pub sketch: Sketch,
    #[serde(default)]
    pub bare_sketch: Sketch,
    /// The study's seed, if its replies are sampled.
    #[serde(default)]
    pub sampling_seed: Option<u64>,
    /// Empty for a manifest of format 1.
    #[serde(default)]
    pub choices: Choices,
    /// One for each hypothesis or, with none, for each comparison. `None` where the history did not record them.
    #[serde(default)]
    pub questions: Option<Vec<Question>>,
    #[serde(default)]
    pub is_reproduction: bool,
}

/// Conditions go by what they run, so that a new label makes no new question. A baseline also goes by its label, so that
/// a new wording of its prompt makes none either.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    condition: String,
    baseline: String,
    #[serde(default)]
    baseline_label: Option<String>,
    /// `None` for a run with no hypothesis, which shows every metric.
    metric: Option<String>,
}

impl Question {
    fn repeats(&self, earlier: &Self) -> bool {
        let is_reversed = self.baseline == earlier.condition && self.condition == earlier.baseline;
        let has_same_label = self.baseline_label.is_some() && self.baseline_label == earlier.baseline_label;
        (self.baseline == earlier.baseline || has_same_label || is_reversed)
            && (earlier.metric.is_none() || earlier.metric == self.metric)
    }
}

/// The solver, and the model if the condition names one.
fn solver_and_model(manifest: &Manifest, condition: &Condition) -> String {
    match condition.model.as_deref().and_then(|name| manifest.model(name)) {
        Some(model) => format!("{} on {}", condition.id, model.id),
        None => condition.id.clone(),
    }
}

fn identity(manifest: &Manifest, condition: &Condition) -> String {
    let mut identity = solver_and_model(manifest, condition);
    identity.extend(manifest.blobs.get(&condition.replies_blob()).map(Digest::short));
    for text in condition.templates.texts() {
        identity += &format!(" {}", Digest::of(letters_and_digits(text)).short());
    }
    identity
}

fn question(manifest: &Manifest, condition: &str, baseline: &str, metric: Option<&String>) -> Option<Question> {
    let (condition, baseline) = (manifest.condition(condition)?, manifest.condition(baseline)?);
    Some(Question {
        condition: identity(manifest, condition),
        baseline: identity(manifest, baseline),
        baseline_label: Some(format!("{}: {}", baseline.label, solver_and_model(manifest, baseline))),
        metric: metric.cloned(),
    })
}

fn questions_of(manifest: &Manifest) -> Vec<Question> {
    let mut questions = Vec::new();
    for claim in &manifest.hypotheses {
        questions.extend(question(manifest, &claim.condition, manifest.baseline_of(claim), Some(&claim.metric)));
    }
    if questions.is_empty() {
        let first = manifest.conditions.first().map(|condition| &condition.label);
        for baseline in first.into_iter().chain(manifest.baselines.iter().skip(1)) {
            for condition in manifest.conditions.iter().filter(|condition| condition.label != *baseline) {
                questions.extend(question(manifest, &condition.label, baseline, None));
            }
        }
    }
    questions
}

impl Basis {
    pub fn of(manifest: &Manifest) -> Self {
        let corpus = &manifest.corpus;
        let is_sampled = manifest.models.iter().any(|model| model.temperature > Some(0.0))
            || manifest.conditions.iter().any(|condition| condition.sampling.temperature > Some(0.0))
            || manifest.budgets.iter().any(|budget| budget.spend == Spend::Fill);
        Self {
            name: manifest.name.clone(),
            corpus: match corpus.source.starts_with("builtin:") {
                true => format!("{}/{}", manifest.suite.id, corpus.source),
                false => corpus.digest.to_string(),
            },
            is_held_out: corpus.is_held_out(),
            prompts: manifest.blobs.get("prompts").copied(),
            thresholds: manifest.thresholds,
            programs: manifest.programs().next().map(|_| Digest::of_parts(manifest.programs().map(|(_, blob)| blob.0))),
            material: Digest::of_parts([manifest.study_digest.0, corpus.digest.0]),
            sketch: corpus.sketch.clone(),
            bare_sketch: corpus.bare_sketch.clone(),
            sampling_seed: is_sampled.then_some(manifest.seed),
            choices: manifest.choices.clone(),
            questions: Some(questions_of(manifest)),
            is_reproduction: false,
        }
    }

    pub fn has_tasks_of(&self, earlier: &Self) -> bool {
        self.corpus == earlier.corpus
            || self.sketch.is_same_corpus_as(&earlier.sketch)
            || self.bare_sketch.is_same_corpus_as(&earlier.bare_sketch)
    }

    /// Whether this run has some of the earlier one's tasks and would draw their samples again. They may have been kept
    /// for their luck.
    pub fn replays_a_pick_of(&self, earlier: &Self) -> bool {
        self.sampling_seed.is_some()
            && self.sampling_seed == earlier.sampling_seed
            && self.sketch.is_picked_from(&earlier.sketch)
    }

    /// The first choice that both runs had to make, and that this one makes otherwise.
    pub fn change_from(&self, earlier: &Self) -> Option<String> {
        if self.choices.is_empty() || earlier.choices.is_empty() {
            let pairs = [
                ("a prompt", self.prompts.zip(earlier.prompts)),
                ("a threshold", self.thresholds.zip(earlier.thresholds)),
                ("a program", self.programs.zip(earlier.programs)),
            ];
            let changed = pairs.into_iter().find(|(_, pair)| pair.is_some_and(|(now, before)| now != before));
            return changed.map(|(name, _)| name.to_owned());
        }
        for (name, values) in &self.choices {
            if earlier.choices.get(name).is_some_and(|before| !values.is_subset(before)) {
                return Some(name.clone());
            }
        }
        None
    }

    /// The positions of this run's hypotheses at which the earlier run was a try.
    pub fn tried_by(&self, earlier: &Self) -> Vec<usize> {
        let mut positions = Vec::new();
        for (position, question) in self.questions.iter().flatten().enumerate() {
            let was_asked = earlier
                .questions
                .as_ref()
                .is_none_or(|asked| asked.iter().any(|earlier_question| question.repeats(earlier_question)));
            if was_asked && question.metric.is_some() && !earlier.is_reproduction {
                positions.push(position);
            }
        }
        positions
    }
}
