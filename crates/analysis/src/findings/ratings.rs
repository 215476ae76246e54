//! What people made of the answers. It stands beside the scores, and changes none.

use std::collections::{BTreeMap, BTreeSet};

use rtin_ledger::note::Rating;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blinding;
use crate::statistics::{agreement, mean};
use crate::table::{Series, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Ratings {
    pub question: String,
    pub scale: Vec<String>,
    pub raters: BTreeSet<String>,
    pub ratings: usize,
    pub rows: usize,
    pub rows_rated_twice: usize,
    /// Rows whose raters differ.
    pub disagreements: usize,
    /// Krippendorff's, for ordinal scores.
    pub alpha: Option<f64>,
    pub conditions: Vec<RatedArm>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<RatingNote>,
}

/// What a rater wrote beside a score.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RatingNote {
    pub rater: String,
    pub row: u32,
    pub task_id: String,
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    pub score: u32,
    pub note: String,
}

impl RatingNote {
    fn of(table: &Table, rating: &Rating) -> Option<Self> {
        let key = table.state().layout().row(rating.row).filter(|_| !rating.comment.trim().is_empty())?.key();
        Some(Self {
            rater: rating.rater.clone(),
            row: rating.row,
            task_id: key.task_id,
            model: key.model,
            condition: key.condition,
            budget: key.budget,
            score: rating.score,
            note: rating.comment.clone(),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RatedArm {
    pub model: String,
    pub condition: String,
    pub budget: Option<String>,
    /// Rated rows.
    pub n: usize,
    /// Over rows, of each row's mean score.
    pub mean: f64,
}

impl Ratings {
    pub(crate) fn of(table: &Table) -> Option<Self> {
        let (rubric, ratings) = (blinding::rubric(&table.run.notes)?, blinding::ratings(&table.run.notes));
        let mut by_row: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
        for rating in &ratings {
            by_row.entry(rating.row).or_default().push(rating.score.saturating_sub(1) as usize);
        }
        let arm = |Series { row, arms }| {
            let rated = table.rows_of_arms(&arms).filter_map(|row| by_row.get(&row));
            let means: Vec<_> =
                rated.filter_map(|scores| mean(scores.iter().map(|score| *score as f64 + 1.0))).collect();
            let (key, n) = (row.key(), means.len());
            Some(RatedArm {
                model: key.model,
                condition: key.condition,
                budget: key.budget,
                n,
                mean: mean(means.into_iter())?,
            })
        };
        Some(Self {
            question: rubric.question.clone(),
            scale: rubric.scale.clone(),
            raters: ratings.iter().map(|rating| rating.rater.clone()).collect(),
            ratings: ratings.len(),
            rows: by_row.len(),
            rows_rated_twice: by_row.values().filter(|scores| scores.len() > 1).count(),
            disagreements: by_row.values().filter(|scores| scores.iter().any(|score| *score != scores[0])).count(),
            alpha: agreement::alpha(by_row.values().map(Vec::as_slice), rubric.scale.len().min(blinding::MOST_LEVELS)),
            conditions: table.series().into_iter().filter_map(arm).collect(),
            notes: ratings.iter().filter_map(|rating| RatingNote::of(table, rating)).collect(),
        })
    }
}
