//! Okapi BM25, with the statistics of whichever catalog a task is given.

use std::collections::{BTreeMap, BTreeSet, HashMap};

const K1: f32 = 1.2;
const B: f32 = 0.75;

#[derive(Default)]
pub struct Index {
    /// Terms are numbered from 0, as they first appear.
    numbers: HashMap<String, usize>,
    /// For each term, how often each document has it.
    counts: Vec<BTreeMap<usize, f32>>,
    lengths: Vec<f32>,
}

impl Index {
    /// Each document comes as its terms.
    pub fn new(documents: impl Iterator<Item = Vec<String>>) -> Self {
        let mut index = Self::default();
        for (document, terms) in documents.enumerate() {
            index.lengths.push(terms.len() as f32);
            for term in terms {
                let number = *index.numbers.entry(term).or_insert(index.counts.len());
                if number == index.counts.len() {
                    index.counts.push(BTreeMap::new());
                }
                *index.counts[number].entry(document).or_default() += 1.0;
            }
        }
        index
    }

    /// For each distinct one of `terms` that some document has, a score for each of the sorted `documents`.
    pub fn scores(&self, terms: &[String], documents: &[usize]) -> Vec<Vec<f32>> {
        let count = documents.len() as f32;
        let usual_length = documents.iter().map(|document| self.lengths[*document]).sum::<f32>() / count;
        let place = |(document, times): (&usize, &f32)| Some((documents.binary_search(document).ok()?, *times));
        let numbers: BTreeSet<_> = terms.iter().filter_map(|term| self.numbers.get(term)).collect();
        let mut by_term = Vec::new();
        for number in numbers {
            let holders: Vec<_> = self.counts[*number].iter().filter_map(place).collect();
            let rarity = (1.0 + (count - holders.len() as f32 + 0.5) / (holders.len() as f32 + 0.5)).ln();
            let mut scores = vec![0.0; documents.len()];
            for (place, times) in holders {
                let saturation = K1 * (1.0 - B + B * self.lengths[documents[place]] / usual_length);
                scores[place] = rarity * times * (K1 + 1.0) / (times + saturation);
            }
            by_term.push(scores);
        }
        by_term
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_follow_the_formula_within_the_given_catalog() {
        let terms = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let index = Index::new(["red red fox", "red", "red", "blue bird"].into_iter().map(terms));
        let [scores] = &index.scores(&terms("red red cat"), &[0, 3])[..] else { panic!("one term is known") };
        // ln(1 + 1.5/1.5) × 2 × 2.2 / (2 + 1.2 × (0.25 + 0.75 × 3/2.5))
        assert!((scores[0] - 0.902_32).abs() < 1e-4 && scores[1] == 0.0, "{scores:?}");
    }
}
