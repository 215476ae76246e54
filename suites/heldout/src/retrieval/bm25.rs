//! Okapi BM25, with the statistics of whichever catalog a task is given.

use std::collections::{BTreeMap, BTreeSet};

use super::words::terms;

const K1: f32 = 1.2;
const B: f32 = 0.75;

pub struct Term {
    /// The first word that gave the term.
    pub word: String,
    /// How often each document has it.
    counts: BTreeMap<usize, f32>,
}

pub struct Index {
    pub terms: Vec<Term>,
    numbers: BTreeMap<String, usize>,
    lengths: Vec<f32>,
}

impl Index {
    pub fn new(documents: &[String]) -> Self {
        let mut index = Self { terms: Vec::new(), numbers: BTreeMap::new(), lengths: Vec::new() };
        for (document, found) in documents.iter().map(|text| terms(text)).enumerate() {
            index.lengths.push(found.len() as f32);
            for (term, word) in found {
                let number = *index.numbers.entry(term).or_insert(index.terms.len());
                if number == index.terms.len() {
                    index.terms.push(Term { word, counts: BTreeMap::new() });
                }
                *index.terms[number].counts.entry(document).or_default() += 1.0;
            }
        }
        index
    }

    /// The query's terms that some document has.
    pub fn terms_of(&self, query: &str) -> BTreeSet<usize> {
        terms(query).iter().filter_map(|(term, _)| self.numbers.get(term).copied()).collect()
    }

    /// A score for each of the sorted `documents`. Each word of the query comes as the terms that it may stand for,
    /// with their weights, and counts as the best of them.
    pub fn scores<W: AsRef<[(usize, f32)]>>(
        &self,
        words: impl IntoIterator<Item = W>,
        documents: &[usize],
    ) -> Vec<f32> {
        let count = documents.len() as f32;
        let usual_length = documents.iter().map(|document| self.lengths[*document]).sum::<f32>() / count;
        let mut scores = vec![0.0; documents.len()];
        for word in words {
            let mut best = BTreeMap::<usize, f32>::new();
            for (term, weight) in word.as_ref() {
                let place = |(document, times): (&usize, &f32)| Some((documents.binary_search(document).ok()?, *times));
                let holders: Vec<_> = self.terms[*term].counts.iter().filter_map(place).collect();
                let rarity = (1.0 + (count - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
                for (place, times) in holders {
                    let saturation = K1 * (1.0 - B + B * self.lengths[documents[place]] / usual_length);
                    let score = best.entry(place).or_default();
                    *score = score.max(weight * rarity * times * (K1 + 1.0) / (times + saturation));
                }
            }
            best.into_iter().for_each(|(place, score)| scores[place] += score);
        }
        scores
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_follow_the_formula_within_the_given_catalog() {
        let index = Index::new(&["red red fox", "red", "red", "blue bird"].map(str::to_owned));
        let scores = index.scores(index.terms_of("red").into_iter().map(|term| [(term, 1.0)]), &[0, 3]);
        // ln(1 + 1.5/1.5) × 2 × 2.2 / (2 + 1.2 × (0.25 + 0.75 × 3/2.5))
        assert!((scores[0] - 0.902_32).abs() < 1e-4 && scores[1] == 0.0, "{scores:?}");
    }
}
