//! An embedding model behind any `/v1/embeddings` endpoint. Its weights cannot be seen, so its pin is only declared.

use std::path::PathBuf;
use std::time::Duration;

use rtin_core::Digest;
use rtin_core::embedder::{EmbedError, Embedder, EmbedderPin, Embeddings, ServedEmbedder, similarity, unit};
use rtin_core::study::RuntimeTable;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::client::{Client, Failure, Trouble};
use super::refusal::Refusal;
use crate::RuntimeError;
use crate::hub::Progress;
use crate::vector_cache::VectorCache;

/// Some servers take no more by default.
const TEXTS_IN_A_REQUEST: usize = 32;
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// One model's two vectors for a text have at least this cosine. A GPU's arithmetic does not repeat exactly.
const SAME_MODEL: f32 = 0.999;

#[derive(Debug, thiserror::Error)]
enum ReplyError {
    #[error("the reply has no `data` with an `embedding` of numbers for each text; check `url`")]
    Unreadable,
    #[error("the reply does not have exactly one vector for each of the {0} texts that were sent")]
    Incomplete(usize),
    #[error("a vector is empty, all zeros or not finite")]
    Degenerate,
    #[error("a vector has {found} dimensions, where the first had {expected}")]
    Dimensions { expected: usize, found: usize },
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Entry>,
    #[serde(default)]
    usage: Value,
}

#[derive(Deserialize)]
struct Entry {
    index: Option<usize>,
    embedding: Vec<f32>,
}

/// The vectors of `count` texts, in the texts' order and scaled to length 1.
fn read_reply(text: &str, count: usize) -> Result<Embeddings, ReplyError> {
    let Reply { mut data, usage } = serde_json::from_str(text).map_err(|_| ReplyError::Unreadable)?;
    data.sort_by_key(|entry| entry.index);
    if !data.iter().enumerate().map(|(position, entry)| entry.index.unwrap_or(position)).eq(0..count) {
        return Err(ReplyError::Incomplete(count));
    }
    if !data.iter().all(|entry| similarity(&entry.embedding, &entry.embedding).is_normal()) {
        return Err(ReplyError::Degenerate);
    }
    Ok(Embeddings {
        vectors: data.into_iter().map(|entry| unit(entry.embedding)).collect(),
        // A server that does not count says 0.
        tokens: usage["prompt_tokens"].as_u64().or(usage["total_tokens"].as_u64()).filter(|tokens| *tokens > 0),
    })
}

/// How long to wait before another attempt. `None` when that would fail too.
fn pause_after(failure: &Failure, attempt: u32) -> Option<Duration> {
    let doubling = FIRST_PAUSE * (1 << (attempt - 1));
    match (failure.refusal, &failure.trouble) {
        _ if attempt == ATTEMPTS => None,
        (Some(Refusal::Busy(asked)), _) => Some(asked.unwrap_or(doubling).min(LONGEST_PAUSE)),
        (Some(Refusal::Server), _) | (_, Trouble::Broken(_)) => Some(doubling),
        _ => None,
    }
}

fn explain(client: &Client, failure: Failure) -> EmbedError {
    let advice = match failure.refusal {
        None => return EmbedError(client.explain(failure.trouble).to_string()),
        Some(Refusal::Denied(fix) | Refusal::Account(fix)) => fix,
        Some(Refusal::NotFound) => "check `url` and `model` under [retriever]",
        Some(Refusal::Overflow) => "a tool or a query is longer than the model takes",
        Some(Refusal::Busy(_) | Refusal::Server) => "further attempts failed too",
        Some(_) => "check that `model` under [retriever] is an embedding model",
    };
    EmbedError(format!("{}: {}; {advice}", client.origin(), failure.words))
}

async fn request(client: &Client, model: &str, texts: &[String]) -> Result<Embeddings, EmbedError> {
    let body = json!({"model": model, "input": texts, "encoding_format": "float"}).to_string();
    let mut attempt = 1;
    let reply = loop {
        match client.exchange(&client.url("/v1/embeddings"), Some(&body)).await {
            Ok(reply) => break reply,
            Err(failure) => match pause_after(&failure, attempt) {
                Some(pause) => tokio::time::sleep(pause).await,
                None => return Err(explain(client, failure)),
            },
        }
        attempt += 1;
    };
    read_reply(&reply, texts.len()).map_err(|error| EmbedError(format!("{}: {error}", client.origin())))
}

pub struct EndpointEmbedder {
    pin: EmbedderPin,
    dimensions: usize,
    client: Client,
    cache: VectorCache,
    progress: Progress,
    runtime: Handle,
}

impl EndpointEmbedder {
    /// Embeds one word, to learn that `endpoint` answers and how wide its vectors are. `progress` is told how many of
    /// a call's texts are done.
    pub async fn open(
        model: &str,
        revision: Option<&str>,
        endpoint: &RuntimeTable,
        cache: PathBuf,
        progress: Progress,
    ) -> Result<Self, RuntimeError> {
        let client = Client::of(endpoint)?;
        let probe =
            request(&client, model, &["tool".to_owned()]).await.map_err(|error| RuntimeError::Server(error.0))?;
        let dimensions = probe.vectors.first().map_or(0, Vec::len);
        let served = ServedEmbedder { origin: client.origin(), revision: revision.map(str::to_owned), dimensions };
        let pin = EmbedderPin { model_id: model.to_owned(), commit: None, weights: None, served: Some(served) };
        let cache = VectorCache { folder: cache, model: Digest::of(json!(pin).to_string()) };
        Ok(Self { pin, dimensions, client, cache, progress, runtime: Handle::current() })
    }

    async fn compute(&self, texts: &[String]) -> Result<Embeddings, EmbedError> {
        let mut all = Embeddings { vectors: Vec::new(), tokens: Some(0) };
        for batch in texts.chunks(TEXTS_IN_A_REQUEST) {
            let Embeddings { vectors, tokens } = request(&self.client, &self.pin.model_id, batch).await?;
            if let Some(found) = vectors.iter().map(Vec::len).find(|found| *found != self.dimensions) {
                let error = ReplyError::Dimensions { expected: self.dimensions, found };
                return Err(EmbedError(format!("{}: {error}", self.client.origin())));
            }
            all.vectors.extend(vectors);
            all.tokens = all.tokens.zip(tokens).and_then(|(before, more)| before.checked_add(more));
            (self.progress)(&self.pin.model_id, all.vectors.len() as u64, texts.len() as u64);
        }
        Ok(all)
    }

    /// Another model may be served under the same name and URL, so the first text is embedded again and compared.
    async fn kept(&self, texts: &[String]) -> Result<Option<Embeddings>, EmbedError> {
        let Some(kept) = self.cache.read(texts) else { return Ok(None) };
        let fresh = self.compute(&texts[..1]).await?;
        Ok((similarity(&fresh.vectors[0], &kept.vectors[0]) >= SAME_MODEL).then_some(kept))
    }
}

impl Embedder for EndpointEmbedder {
    fn pin(&self) -> &EmbedderPin {
        &self.pin
    }

    fn embed(&self, texts: &[String]) -> Result<Embeddings, EmbedError> {
        let embedding = async {
            if let Some(kept) = self.kept(texts).await? {
                return Ok(kept);
            }
            let computed = self.compute(texts).await?;
            self.cache.write(texts, &computed);
            Ok(computed)
        };
        tokio::task::block_in_place(|| self.runtime.block_on(embedding))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_put_in_order_and_scaled() {
        let reply = json!({
            "data": [{"index": 1, "embedding": [0, 2]}, {"index": 0, "embedding": [3.0, 4.0]}],
            "usage": {"prompt_tokens": 5},
        });
        let expected = Embeddings { vectors: vec![vec![0.6, 0.8], vec![0.0, 1.0]], tokens: Some(5) };
        assert_eq!(read_reply(&reply.to_string(), 2).unwrap(), expected);
        let uncounted = json!({"data": [{"embedding": [1]}], "usage": {"prompt_tokens": 0}});
        assert_eq!(read_reply(&uncounted.to_string(), 1).unwrap().tokens, None);
    }

    #[test]
    fn a_reply_that_could_mislead_the_retriever_is_refused() {
        let cases = [
            (json!([{"embedding": [1]}]), "exactly one vector"),
            (json!([{"index": 0, "embedding": [1]}, {"index": 0, "embedding": [1]}]), "exactly one vector"),
            (json!([{"embedding": [1]}, {"embedding": [0]}]), "all zeros"),
            (json!([{"embedding": [1]}, {"embedding": []}]), "empty"),
            (json!([{"embedding": [1]}, {"embedding": [1e30]}]), "not finite"),
            (json!([{"embedding": [1]}, {"embedding": [null]}]), "of numbers"),
            (json!([{"embedding": "AAAA"}, {"embedding": "AAAA"}]), "of numbers"),
        ];
        for (data, problem) in cases {
            let error = read_reply(&json!({"data": data}).to_string(), 2).unwrap_err().to_string();
            assert!(error.contains(problem), "{data}: {error}");
        }
    }
}
