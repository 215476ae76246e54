//! What a run's chain records besides its rows. No note changes the fold; the analysis reads them.

use jiff::Timestamp;
use rtin_core::Digest;
use rtin_core::envelope::{Envelope, REVIEW_TYPE};
use rtin_core::keys::{PublicKey, SecretKey};
use rtin_core::manifest::Manifest;
use rtin_core::pin::Build;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "note", rename_all = "snake_case")]
pub enum Note {
    /// The runs on the same held-out corpus that were known when this one began.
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
    },
    /// `scores` names a blob with a JSON object: the new scores of each row that changed, by its number.
    Rescored {
        suite_version: String,
        build: Build,
        scores: Digest,
    },
    /// Only a run's first counts.
    Rubric(Rubric),
    Rated(Rating),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EarlierRun {
    pub run_id: String,
    pub name: String,
    pub result_state: String,
    pub other_prompts: bool,
    /// Whether it showed how a real model does on the tasks. `None` if it had not ended.
    pub showed_results: Option<bool>,
}

/// What tells whether one run could have been tuned on another's results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub name: String,
    /// A built-in corpus goes by its name, so that a part of it counts as the same.
    pub corpus: String,
    pub is_held_out: bool,
    pub prompts: Option<Digest>,
    /// Of the recursion trigger's thresholds, if some condition reads them.
    pub thresholds: Option<Digest>,
    /// Of the study's own programs, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub programs: Option<Digest>,
    /// Of the study's settings and tasks together.
    pub material: Digest,
}

impl Basis {
    pub fn of(manifest: &Manifest) -> Self {
        let corpus = &manifest.corpus;
        let is_triggered = manifest.recursion.as_ref().is_some_and(|recursion| !recursion.triggered.is_empty());
        Self {
            name: manifest.name.clone(),
            corpus: match corpus.source.starts_with("builtin:") {
                true => format!("{}/{}", manifest.suite.id, corpus.source),
                false => corpus.digest.to_string(),
            },
            is_held_out: corpus.split.as_deref() == Some("heldout"),
            prompts: manifest.blobs.get("prompts").copied(),
            thresholds: is_triggered.then(|| Digest::of(manifest.protocol["trigger"].to_string())),
            programs: manifest.programs().next().map(|_| Digest::of_parts(manifest.programs().map(|(_, blob)| blob.0))),
            material: Digest::of_parts([manifest.study_digest.0, corpus.digest.0]),
        }
    }

    pub fn is_tuned_otherwise(&self, other: &Self) -> bool {
        let in_both = [self.thresholds.zip(other.thresholds), self.programs.zip(other.programs)];
        self.prompts != other.prompts || in_both.into_iter().flatten().any(|(own, other)| own != other)
    }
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
