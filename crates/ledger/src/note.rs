//! What a run's chain records besides its rows. No note changes the fold; the analysis reads them.

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::{Envelope, REVIEW_TYPE};
use rtin_core::keys::{PublicKey, SecretKey};
use rtin_core::manifest::Corpus;
use rtin_core::pin::Build;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// The runs on the same tasks that were known when this one began.
    History {
        runs: Vec<EarlierRun>,
    },
    /// What was on record under the study's name.
    Registered(crate::event::Registration),
    Reviewed(Box<Review>),
    /// The run repeats another. `verdict` is that run's on its primary hypothesis, if it was valid.
    Reproduces {
        run_id: String,
        receipt: Digest,
        verdict: Option<String>,
        /// Takes the place of the study's `seed` for the rows, so that they are drawn afresh.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        seed: Option<u64>,
    },
    /// `scores` names a blob with a JSON object: the new scores of each row that changed, by its number.
    Rescored {
        suite_version: String,
        build: Build,
        scores: Digest,
        /// If it was not the study's own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scorer: Option<Box<OtherScorer>>,
    },
    /// Only a run's first counts.
    Rubric(Rubric),
    Rated(Rating),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OtherScorer {
    /// As `[scorer]` has it.
    pub table: serde_json::Map<String, serde_json::Value>,
    pub labels: Vec<(u32, bool)>,
    pub judge: Option<rtin_core::pin::Pin>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EarlierRun {
    pub run_id: String,
    pub name: String,
    pub result_state: String,
    /// Whether it had other prompts or settings.
    pub other_prompts: bool,
    /// The first of those, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed: Option<String>,
    #[serde(default)]
    pub held_out: bool,
    /// Whether this run's tasks were picked from its tasks, and are sampled with the same seed.
    #[serde(default)]
    pub picked_from: bool,
    /// The positions of the hypotheses at which it was a try.
    #[serde(default)]
    pub tried: Vec<usize>,
    /// Whether it showed how a real model does on the tasks. `None` if it had not ended.
    pub showed_results: Option<bool>,
}

impl EarlierRun {
    /// Whether anyone may have seen how a real model does in it.
    pub fn may_have_shown_results(&self) -> bool {
        self.showed_results != Some(false)
    }
}

/// The runs that came before a run. A reproduction answers for its original's, which come first in its notes.
pub fn runs_before(notes: &[Note]) -> Option<&[EarlierRun]> {
    for note in notes {
        match note {
            Note::History { runs } => return Some(runs),
            Note::Reproduces { .. } => break,
            _ => {}
        }
    }
    None
}

/// The first earlier run whose samples a run draws again, on tasks that were picked from it.
pub fn picked_from(earlier: &[EarlierRun]) -> Option<&EarlierRun> {
    earlier.iter().find(|run| run.picked_from && run.may_have_shown_results())
}

/// Which try at its hypothesis in this position a run is, from 1.
pub fn try_number(earlier: &[EarlierRun], hypothesis: usize) -> u32 {
    let is_try = |run: &&EarlierRun| run.may_have_shown_results() && run.tried.contains(&hypothesis);
    1 + earlier.iter().filter(is_try).count() as u32
}

/// The first earlier run on which a run of held-out tasks could have been tuned. Tasks stay held out once a run has
/// said so, unless they are given up as dev tasks.
pub fn tuned_on<'a>(corpus: &Corpus, earlier: &'a [EarlierRun]) -> Option<&'a EarlierRun> {
    let was_held_out = !corpus.is_for_tuning() && earlier.iter().any(|run| run.held_out);
    let tuned = earlier.iter().find(|run| run.other_prompts && run.may_have_shown_results());
    tuned.filter(|_| corpus.is_held_out() || was_held_out)
}

/// A statement about frozen material, signed by its reviewer's key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Review {
    pub material: Digest,
    pub reviewer: String,
    pub text: String,
    pub at: Timestamp,
    pub key: PublicKey,
    #[serde(with = "hex")]
    pub signature: Vec<u8>,
}

impl Review {
    pub fn sign(material: Digest, reviewer: String, text: String, key: &SecretKey) -> Self {
        let unsigned =
            Self { material, reviewer, text, at: Timestamp::now(), key: key.public(), signature: Vec::new() };
        Self { signature: Envelope::sign(REVIEW_TYPE, unsigned.payload(), key).signature, ..unsigned }
    }

    fn payload(&self) -> Vec<u8> {
        serde_json::json!([self.material, self.reviewer, self.text, self.at]).to_string().into_bytes()
    }

    pub fn vouches_for(&self, material: Digest) -> bool {
        let envelope =
            Envelope { payload: self.payload(), key: self.key.fingerprint(), signature: self.signature.clone() };
        self.material == material && envelope.is_signed_by(REVIEW_TYPE, &self.key)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    pub question: String,
    /// Worst first.
    pub scale: Vec<String>,
    pub guidance: Option<String>,
    /// How many tasks are rated. `None` in a rubric that was frozen without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<std::num::NonZeroU32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rating {
    pub rater: String,
    pub row: u32,
    /// From 1, along the rubric's scale.
    pub score: u32,
    pub comment: String,
    /// The answer exactly as the rater was shown it.
    pub shown: String,
    pub at: Timestamp,
}
