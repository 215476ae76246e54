//! For each word of the queries, the catalog's terms that mean the same. It lets BM25 cross languages.

use std::collections::HashMap;

use rayon::prelude::*;
use rtin_core::embedder::{Whitener, similarity};

/// The cosine, after whitening, from which two words count as alike.
const LEAST_LIKENESS: f32 = 0.5;
const MOST_TERMS: usize = 8;

/// Terms by their number in the index, with weights from 0 to 1.
pub type Glosses = Vec<(usize, f32)>;

/// `terms` and `vectors` hold the embeddings of the index's terms and of `words`.
pub fn glossary(terms: &[Vec<f32>], words: Vec<String>, vectors: &[Vec<f32>]) -> HashMap<String, Glosses> {
    // A sentence model puts all lone words close together, until what they share is taken out.
    let whitener = Whitener::fitted_to(terms);
    let terms: Vec<_> = terms.iter().map(|term| whitener.apply(term)).collect();
    let glosses = |vector: &Vec<f32>| {
        let word = whitener.apply(vector);
        let weights = terms.iter().map(|term| (similarity(&word, term) - LEAST_LIKENESS) / (1.0 - LEAST_LIKENESS));
        let mut alike: Glosses = weights.enumerate().filter(|(_, weight)| *weight > 0.0).collect();
        alike.sort_by(|a, b| b.1.total_cmp(&a.1));
        alike.truncate(MOST_TERMS);
        alike
    };
    words.into_par_iter().zip(vectors.par_iter().map(glosses)).collect()
}
