//! Ranks a catalog's tools for a query. It is given queries and tools, never a task's gold.
//!
//! The weights here and in `chains` are rounded from fits to `builtin:dev` and `builtin:dev-tuning`.

mod bm25;
mod chains;
mod glossary;
mod graph;
mod identifiers;
mod matches;
mod meanings;
mod quality;
#[cfg(test)]
mod tests;
mod words;

use rtin_core::embedder::{EmbedError, Embedder};

use self::bm25::Index;
use self::glossary::Glossary;
use self::graph::Graph;
use self::matches::{Matches, Signal, Weights};
use self::meanings::{CountingEmbedder, Meanings};
pub use self::quality::Quality;
use self::words::{character_runs, stems, without_identifiers};
use super::candidates::{Held, Ranking};
use super::corpus::{Catalog, Tool};

const FOR_MEANING: Weights = Weights { cover: 0.2, goal: 0.6 };
const FOR_WORDING: Weights = Weights { cover: 0.5, goal: 0.0 };
const FOR_GLOSSES: Weights = Weights { cover: 0.45, goal: 0.2 };

enum Method {
    /// Over the stems of the definitions.
    Bm25(Index),
    Hybrid(Box<Hybrid>),
}

struct Hybrid {
    meanings: Meanings,
    /// Over the character runs of the definitions and the example requests.
    wording: Index,
    glossary: Glossary,
    graph: Graph,
}

pub struct Retriever {
    queries: Vec<String>,
    method: Method,
    /// What the embedder read of the tools, and of the queries. `None` when it does not say.
    pub catalog_tokens: Option<u64>,
    pub query_tokens: Option<u64>,
}

/// All the words of a tool that an agent is shown.
fn definition(tool: &Tool) -> String {
    let spaced = |name: &str| name.replace(['.', '_'], " ");
    let mut parts = vec![spaced(&tool.route), tool.description.clone()];
    for (name, schema) in tool.inputs() {
        parts.push(spaced(name));
        parts.extend(schema["description"].as_str().map(str::to_owned));
        parts.extend(schema["enum"].as_array().into_iter().flatten().filter_map(|choice| choice.as_str()).map(spaced));
    }
    parts.extend(tool.output_fields().into_iter().map(spaced));
    parts.join(" ")
}

impl Retriever {
    /// Without an embedder it is plain BM25, which reads no example request.
    pub fn new(catalog: &Catalog, queries: Vec<String>, embedder: Option<&dyn Embedder>) -> Result<Self, EmbedError> {
        let definitions: Vec<_> = catalog.tools().iter().map(definition).collect();
        let Some(mut embedder) = embedder.map(CountingEmbedder::new) else {
            let method = Method::Bm25(Index::new(definitions.iter().map(|definition| stems(definition))));
            return Ok(Self { queries, method, catalog_tokens: Some(0), query_tokens: Some(0) });
        };
        let mut texts = definitions.clone();
        for (text, tool) in texts.iter_mut().zip(catalog.tools()) {
            *text = format!("{text} {}", tool.example_requests.join(" "));
        }
        let method = Method::Hybrid(Box::new(Hybrid {
            meanings: Meanings::new(catalog.tools(), &definitions, &queries, &mut embedder)?,
            wording: Index::new(texts.iter().map(|text| character_runs(text))),
            glossary: Glossary::new(&texts, &queries, &mut embedder)?,
            graph: Graph::new(catalog),
        }));
        Ok(Self { queries, method, catalog_tokens: embedder.catalog_tokens, query_tokens: embedder.query_tokens })
    }

    /// The best `depth` of the sorted `tools`, for the query at this position. Plain BM25 leaves out a tool that
    /// shares no term with it.
    pub fn rank(&self, query: usize, held: &Held, tools: &[usize], depth: usize) -> Ranking {
        let text = &self.queries[query];
        let places = match &self.method {
            Method::Bm25(index) => by_bm25(index, text, held, tools),
            Method::Hybrid(hybrid) => hybrid.rank(query, text, held, tools),
        };
        places.into_iter().take(depth).map(|place| tools[place]).collect()
    }
}

/// Places in `tools`, best first.
fn by_bm25(index: &Index, query: &str, held: &Held, tools: &[usize]) -> Vec<usize> {
    let text = held.iter().fold(query.to_owned(), |text, field| format!("{text} {field}"));
    let by_term = index.scores(&stems(&text), tools);
    let scores: Vec<f32> = (0..tools.len()).map(|place| by_term.iter().map(|scores| scores[place]).sum()).collect();
    let mut places: Vec<usize> = (0..tools.len()).filter(|place| scores[*place] > 0.0).collect();
    places.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    places
}

impl Hybrid {
    /// Places in `tools`, best first.
    fn rank(&self, query: usize, text: &str, held: &Held, tools: &[usize]) -> Vec<usize> {
        let runs = character_runs(&without_identifiers(text));
        let matches = Matches(vec![
            Signal::new(vec![self.meanings.cosines(query, tools)], tools.len(), FOR_MEANING),
            Signal::new(self.wording.scores(&runs, tools), tools.len(), FOR_WORDING),
            Signal::new(self.glossary.scores(text, tools), tools.len(), FOR_GLOSSES),
        ]);
        let likelihoods = chains::likelihoods(&self.graph, text, held, tools, &matches);
        let mut places: Vec<usize> = (0..tools.len()).collect();
        places.sort_by(|a, b| {
            likelihoods[*b].total_cmp(&likelihoods[*a]).then_with(|| matches.alone(*b).total_cmp(&matches.alone(*a)))
        });
        places
    }
}
