//! Matches each word of a query with the tools' words that mean the same, across synonyms and languages.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rayon::prelude::*;
use rtin_core::embedder::{EmbedError, Whitener, similarity};

use super::meanings::CountingEmbedder;
use super::words::content_words;

/// The cosine, after whitening, from which two words count as alike.
const LEAST_LIKENESS: f32 = 0.4;
/// So many vectors stay in the processor's cache while the catalog's pass by.
const WORDS_AT_ONCE: usize = 32;

/// The catalog's words by number, each with a likeness from 0 to 1.
type Glosses = Vec<(usize, f32)>;

pub struct Glossary {
    /// For each of the catalog's words, the tools that have it.
    holders: Vec<Vec<usize>>,
    /// For each word of the queries.
    glosses: HashMap<String, Glosses>,
}

impl Glossary {
    /// `texts` has all the words of each tool.
    pub fn new(texts: &[String], queries: &[String], embedder: &mut CountingEmbedder<'_>) -> Result<Self, EmbedError> {
        let mut holders = BTreeMap::<String, Vec<usize>>::new();
        for (tool, text) in texts.iter().enumerate() {
            for word in content_words(text) {
                holders.entry(word).or_default().push(tool);
            }
        }
        let (known, holders): (Vec<_>, Vec<_>) = holders.into_iter().unzip();
        let known = embedder.of_catalog(&known)?;
        let asked = Vec::from_iter(queries.iter().flat_map(|query| content_words(query)).collect::<BTreeSet<_>>());
        let vectors = embedder.of_queries(&asked)?;

        // A sentence model puts all lone words close together, until what they share is taken out.
        let whitener = Whitener::fitted_to(&known);
        let known: Vec<_> = known.par_iter().map(|word| whitener.apply(word)).collect();
        let vectors: Vec<_> = vectors.par_iter().map(|word| whitener.apply(word)).collect();
        let glosses: Vec<_> = vectors.par_chunks(WORDS_AT_ONCE).flat_map_iter(|words| alike(words, &known)).collect();
        Ok(Self { holders, glosses: asked.into_iter().zip(glosses).collect() })
    }

    /// For each word of the query, a score for each of the sorted `tools`: the likeness of the tool's likest word,
    /// weighted by how few tools have such a word.
    pub fn scores(&self, query: &str, tools: &[usize]) -> Vec<Vec<f32>> {
        let mut by_word = Vec::new();
        for glosses in content_words(query).iter().filter_map(|word| self.glosses.get(word)) {
            let mut scores = vec![0.0_f32; tools.len()];
            for (word, likeness) in glosses {
                for place in self.holders[*word].iter().filter_map(|tool| tools.binary_search(tool).ok()) {
                    scores[place] = scores[place].max(*likeness);
                }
            }
            let rarity = (1.0 + tools.len() as f32 / (1.0 + scores.iter().sum::<f32>())).ln();
            by_word.push(scores.into_iter().map(|score| score * rarity).collect());
        }
        by_word
    }
}

fn alike(words: &[Vec<f32>], known: &[Vec<f32>]) -> Vec<Glosses> {
    let mut glosses = vec![Glosses::new(); words.len()];
    for (number, other) in known.iter().enumerate() {
        for (word, glosses) in words.iter().zip(&mut glosses) {
            let cosine = similarity(word, other);
            if cosine > LEAST_LIKENESS {
                glosses.push((number, (cosine - LEAST_LIKENESS) / (1.0 - LEAST_LIKENESS)));
            }
        }
    }
    glosses
}
