//! Ranks a catalog's tools for a query. It is given queries and tools, never a task's gold.
//!
//! Every weight here was chosen on `builtin:dev`.

mod bm25;
mod chains;
mod glossary;
mod quality;
mod words;

use std::collections::{BTreeSet, HashMap};

use rtin_core::embedder::{EmbedError, Embedder, similarity};
use serde_json::Value;

use self::bm25::Index;
use self::chains::Graph;
use self::glossary::{Glosses, glossary};
pub use self::quality::Quality;
use self::words::content_words;
use super::candidates::{Held, Ranking};
use super::corpus::{Catalog, Tool};

/// The first three weigh standard scores within the task's catalog, and the last a BM25 score.
const FOR_DESCRIPTION: f32 = 1.0;
const FOR_DEFINITION: f32 = 0.8;
const FOR_TERMS: f32 = 0.4;
const FOR_GLOSSES: f32 = 0.25;

/// What an embedding model makes of the tools and queries.
struct Meanings {
    descriptions: Vec<Vec<f32>>,
    definitions: Vec<Vec<f32>>,
    queries: Vec<Vec<f32>>,
    glossary: HashMap<String, Glosses>,
    graph: Graph,
}

pub struct Retriever {
    queries: Vec<String>,
    index: Index,
    meanings: Option<Meanings>,
    /// What the embedder read of the tools, and of the queries.
    pub catalog_tokens: u64,
    pub query_tokens: u64,
}

fn spaced(name: &str) -> String {
    name.replace(['.', '_'], " ")
}

/// All the words of a tool.
fn definition(tool: &Tool) -> String {
    let input = |(name, schema): (&String, &Value)| {
        let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).map(spaced);
        [spaced(name)]
            .into_iter()
            .chain(schema["description"].as_str().map(str::to_owned))
            .chain(choices)
            .collect::<Vec<_>>()
    };
    let parts = [spaced(&tool.route), tool.description.clone()].into_iter().chain(tool.inputs().flat_map(input));
    parts.chain(tool.output_fields().into_iter().map(spaced)).collect::<Vec<_>>().join(" ")
}

fn description(tool: &Tool) -> String {
    if tool.description.trim().is_empty() { spaced(&tool.route) } else { tool.description.clone() }
}

fn standard_scores(scores: Vec<f32>) -> Vec<f32> {
    let mean = scores.iter().sum::<f32>() / scores.len() as f32;
    let spread = (scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / scores.len() as f32).sqrt();
    scores.into_iter().map(|score| (score - mean) / spread.max(1e-6)).collect()
}

impl Retriever {
    /// Without an embedder it is plain BM25.
    pub fn new(catalog: &Catalog, queries: Vec<String>, embedder: Option<&dyn Embedder>) -> Result<Self, EmbedError> {
        let definitions: Vec<_> = catalog.tools().iter().map(definition).collect();
        let index = Index::new(&definitions);
        let Some(embedder) = embedder else {
            return Ok(Self { queries, index, meanings: None, catalog_tokens: 0, query_tokens: 0 });
        };

        let descriptions = embedder.embed(&catalog.tools().iter().map(description).collect::<Vec<_>>())?;
        let definitions = embedder.embed(&definitions)?;
        let terms = embedder.embed(&index.terms.iter().map(|term| term.word.clone()).collect::<Vec<_>>())?;
        let words = Vec::from_iter(queries.iter().flat_map(|query| content_words(query)).collect::<BTreeSet<_>>());
        let (whole, lone) = (embedder.embed(&queries)?, embedder.embed(&words)?);
        Ok(Self {
            catalog_tokens: descriptions.tokens + definitions.tokens + terms.tokens,
            query_tokens: whole.tokens + lone.tokens,
            meanings: Some(Meanings {
                descriptions: descriptions.vectors,
                definitions: definitions.vectors,
                queries: whole.vectors,
                glossary: glossary(&terms.vectors, words, &lone.vectors),
                graph: Graph::new(catalog),
            }),
            queries,
            index,
        })
    }

    /// The best `depth` of the sorted `tools`, for the query at this position. Plain BM25 leaves out a tool that
    /// shares no term with it.
    pub fn rank(&self, query: usize, held: &Held, tools: &[usize], depth: usize) -> Ranking {
        let text = &self.queries[query];
        let by_terms =
            |text: &str| self.index.scores(self.index.terms_of(text).into_iter().map(|term| [(term, 1.0)]), tools);
        let mut places: Vec<usize> = (0..tools.len()).collect();
        match &self.meanings {
            None => {
                let scores = by_terms(&held.iter().fold(text.clone(), |text, field| format!("{text} {field}")));
                places.retain(|place| scores[*place] > 0.0);
                places.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
            }
            Some(meanings) => {
                let cosines = |vectors: &[Vec<f32>]| {
                    standard_scores(
                        tools.iter().map(|tool| similarity(&meanings.queries[query], &vectors[*tool])).collect(),
                    )
                };
                let parts = [
                    (FOR_DESCRIPTION, cosines(&meanings.descriptions)),
                    (FOR_DEFINITION, cosines(&meanings.definitions)),
                    (FOR_TERMS, standard_scores(by_terms(text))),
                    (
                        FOR_GLOSSES,
                        self.index
                            .scores(content_words(text).iter().filter_map(|word| meanings.glossary.get(word)), tools),
                    ),
                ];
                let matches: Vec<f32> = places
                    .iter()
                    .map(|place| parts.iter().map(|(weight, scores)| weight * scores[*place]).sum())
                    .collect();
                let likelihoods = meanings.graph.likelihoods(text, held, tools, &matches);
                places.sort_by(|a, b| {
                    likelihoods[*b].total_cmp(&likelihoods[*a]).then(matches[*b].total_cmp(&matches[*a]))
                });
            }
        }
        places.into_iter().take(depth).map(|place| tools[place]).collect()
    }
}
