//! What the history keeps of a run, to tell later whether another is a new try at its question, or was tuned on it.

use rtin_core::Digest;
use rtin_core::budget::Spend;
use rtin_core::manifest::{Choices, Manifest};
use rtin_core::sketch::Sketch;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub name: String,
    /// A built-in corpus's name, or the digest of the tasks.
    pub corpus: String,
    pub is_held_out: bool,
    /// Of all the prompt files. This and the next two decide only against a run that has no `choices`.
    pub prompts: Option<Digest>,
    /// Of the recursion trigger's thresholds, if some condition reads them.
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

/// Conditions go by what they run, so that a new label makes no new question.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Question {
    condition: String,
    baseline: String,
    /// `None` for a run with no hypothesis, which shows every metric.
    metric: Option<String>,
}

impl Question {
    fn repeats(&self, earlier: &Self) -> bool {
        let is_reversed = self.baseline == earlier.condition && self.condition == earlier.baseline;
        (self.baseline == earlier.baseline || is_reversed)
            && (earlier.metric.is_none() || earlier.metric == self.metric)
    }
}

fn questions_of(manifest: &Manifest) -> Vec<Question> {
    let id_of = |label: &str| {
        let condition = manifest.conditions.iter().find(|condition| condition.label == label);
        condition.map_or(label, |condition| &condition.id).to_owned()
    };
    let mut questions = Vec::new();
    for claim in &manifest.hypotheses {
        let (condition, baseline) = (id_of(&claim.condition), id_of(manifest.baseline_of(claim)));
        questions.push(Question { condition, baseline, metric: Some(claim.metric.clone()) });
    }
    if questions.is_empty() {
        let first = manifest.conditions.first().map(|condition| &condition.label);
        for baseline in first.into_iter().chain(manifest.baselines.iter().skip(1)) {
            for condition in manifest.conditions.iter().filter(|condition| condition.label != *baseline) {
                questions.push(Question { condition: condition.id.clone(), baseline: id_of(baseline), metric: None });
            }
        }
    }
    questions
}

impl Basis {
    pub fn of(manifest: &Manifest) -> Self {
        let corpus = &manifest.corpus;
        let is_sampled = manifest.models.iter().any(|model| model.temperature > 0.0)
            || manifest.budgets.iter().any(|budget| budget.spend == Spend::Fill);
        let is_triggered = manifest.recursion.as_ref().is_some_and(|recursion| !recursion.triggered.is_empty());
        Self {
            name: manifest.name.clone(),
            corpus: match corpus.source.starts_with("builtin:") {
                true => format!("{}/{}", manifest.suite.id, corpus.source),
                false => corpus.digest.to_string(),
            },
            is_held_out: corpus.is_held_out(),
            prompts: manifest.blobs.get("prompts").copied(),
            thresholds: is_triggered.then(|| Digest::of(manifest.protocol["trigger"].to_string())),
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
                ("`protocol.trigger`", self.thresholds.zip(earlier.thresholds)),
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
            let was_asked =
                earlier.questions.as_ref().is_none_or(|asked| asked.iter().any(|own| question.repeats(own)));
            if was_asked && question.metric.is_some() && !earlier.is_reproduction {
                positions.push(position);
            }
        }
        positions
    }
}
