//! Queries that repeat each other: by their wording, and across languages by their meaning.

use std::collections::{BTreeSet, HashMap};

use rtin_core::embedder::{EmbedError, Embedder, similarity};

use super::Task;
use super::identity::normal_form;

/// The share of their three-character runs that two queries have in common when one is the other reworded.
const SHARED_WORDING: f64 = 0.6;
/// The default embedder's cosine above which two queries with the same gold are one request.
const SAME_MEANING: f32 = 0.8;

/// Two positions, and how alike the queries there are, from 0 to 1.
pub type Likeness = (usize, usize, f64);

/// Digits are all alike, so that other numbers do not make another task.
fn runs(query: &str) -> BTreeSet<[char; 3]> {
    let mut letters: Vec<char> = normal_form(query).chars().map(|c| if c.is_numeric() { '0' } else { c }).collect();
    letters.dedup_by(|a, b| *a == '0' && *b == '0');
    letters.resize(letters.len().max(3), ' ');
    letters.windows(3).map(|run| [run[0], run[1], run[2]]).collect()
}

/// For each of `queries`, the likest of `others` that `may_pair` allows, if the two share their wording.
pub fn shared_wording(queries: &[String], others: &[String], may_pair: impl Fn(usize, usize) -> bool) -> Vec<Likeness> {
    let (mut holders, mut sizes) = (HashMap::<_, Vec<usize>>::new(), Vec::new());
    for (other, runs) in others.iter().map(|query| runs(query)).enumerate() {
        sizes.push(runs.len());
        runs.into_iter().for_each(|run| holders.entry(run).or_default().push(other));
    }
    let likest = |(position, query): (usize, &String)| {
        let (runs, mut shared) = (runs(query), vec![0; others.len()]);
        runs.iter().filter_map(|run| holders.get(run)).flatten().for_each(|other| shared[*other] += 1);
        let likeness =
            |other: usize| (position, other, shared[other] as f64 / (runs.len() + sizes[other] - shared[other]) as f64);
        let alike = (0..others.len())
            .map(likeness)
            .filter(|(_, other, share)| *share >= SHARED_WORDING && may_pair(position, *other));
        alike.max_by(|a, b| a.2.total_cmp(&b.2))
    };
    queries.iter().enumerate().filter_map(likest).collect()
}

/// Translations and paraphrases: pairs that need the same routes, or none, and mean much the same.
pub fn shared_meaning(tasks: &[Task], embedder: &dyn Embedder) -> Result<Vec<Likeness>, EmbedError> {
    let vectors = embedder.embed(&tasks.iter().map(|task| task.query.clone()).collect::<Vec<_>>())?.vectors;
    let mut earlier: HashMap<_, Vec<(usize, &[f32])>> = HashMap::new();
    let mut pairs = Vec::new();
    for (position, (task, vector)) in tasks.iter().zip(&vectors).enumerate() {
        let peers = earlier.entry(task.oracle_routes()).or_default();
        let cosines = peers.iter().map(|(other, peer)| (*other, similarity(vector, peer)));
        let likest = cosines.filter(|(_, cosine)| *cosine >= SAME_MEANING).max_by(|a, b| a.1.total_cmp(&b.1));
        pairs.extend(likest.map(|(other, cosine)| (position, other, cosine.into())));
        peers.push((position, vector));
    }
    Ok(pairs)
}
