//! What an embedding model makes of whole queries and tools.

use rtin_core::embedder::{EmbedError, Embedder, similarity, unit};

use super::words::without_identifiers;
use crate::corpus::Tool;

/// Counts the tokens that the model reads of the tools, and of the queries. `None` when it does not say.
pub struct CountingEmbedder<'a> {
    embedder: &'a dyn Embedder,
    pub catalog_tokens: Option<u64>,
    pub query_tokens: Option<u64>,
}

fn embed(embedder: &dyn Embedder, texts: &[String], count: &mut Option<u64>) -> Result<Vec<Vec<f32>>, EmbedError> {
    let embeddings = embedder.embed(texts)?;
    *count = count.zip(embeddings.tokens).and_then(|(before, more)| before.checked_add(more));
    Ok(embeddings.vectors)
}

impl<'a> CountingEmbedder<'a> {
    pub fn new(embedder: &'a dyn Embedder) -> Self {
        Self { embedder, catalog_tokens: Some(0), query_tokens: Some(0) }
    }

    pub fn of_catalog(&mut self, texts: &[String]) -> Result<Vec<Vec<f32>>, EmbedError> {
        embed(self.embedder, texts, &mut self.catalog_tokens)
    }

    pub fn of_queries(&mut self, texts: &[String]) -> Result<Vec<Vec<f32>>, EmbedError> {
        embed(self.embedder, texts, &mut self.query_tokens)
    }
}

pub struct Meanings {
    /// For each tool, the mean of the vectors of its definition, its description and its example requests.
    tools: Vec<Vec<f32>>,
    queries: Vec<Vec<f32>>,
}

/// None is blank, which some endpoints refuse.
fn texts_of((tool, definition): (&Tool, &String)) -> Vec<String> {
    let texts = [definition, &tool.description].into_iter().chain(&tool.example_requests);
    texts.filter(|text| !text.trim().is_empty()).cloned().collect()
}

/// An identifier's letters and digits only blur a query's meaning.
fn text_of(query: &str) -> String {
    let words = without_identifiers(query);
    if words.is_empty() { query.to_owned() } else { words }
}

fn mean_direction(vectors: impl Iterator<Item = Vec<f32>>) -> Vec<f32> {
    let add = |sum: Vec<f32>, vector: Vec<f32>| sum.iter().zip(vector).map(|(sum, part)| sum + part).collect();
    unit(vectors.reduce(add).unwrap_or_default())
}

impl Meanings {
    pub fn new(
        tools: &[Tool],
        definitions: &[String],
        queries: &[String],
        embedder: &mut CountingEmbedder<'_>,
    ) -> Result<Self, EmbedError> {
        let texts: Vec<_> = tools.iter().zip(definitions).map(texts_of).collect();
        let mut vectors = embedder.of_catalog(&texts.concat())?.into_iter();
        Ok(Self {
            tools: texts.iter().map(|texts| mean_direction(vectors.by_ref().take(texts.len()))).collect(),
            queries: embedder.of_queries(&queries.iter().map(|query| text_of(query)).collect::<Vec<_>>())?,
        })
    }

    /// Of the query at this position with each of `tools`.
    pub fn cosines(&self, query: usize, tools: &[usize]) -> Vec<f32> {
        tools.iter().map(|tool| similarity(&self.queries[query], &self.tools[*tool])).collect()
    }
}
