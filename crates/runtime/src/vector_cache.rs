//! Embeddings kept on disk: one file for each model and list of texts.

use std::io::Write;
use std::path::PathBuf;

use rtin_core::Digest;
use rtin_core::embedder::Embeddings;

/// Stands in a file for a count of tokens that is not known.
const UNKNOWN_TOKENS: u64 = u64::MAX;

pub struct VectorCache {
    pub folder: PathBuf,
    /// Of all that decides a text's vector.
    pub model: Digest,
}

impl VectorCache {
    fn file(&self, texts: &[String]) -> PathBuf {
        let key = Digest::of_parts([self.model.0, Digest::of_parts(texts).0]);
        self.folder.join(format!("{}.vectors", key.hex()))
    }

    /// `None` when they were not kept, or their file is damaged.
    pub fn read(&self, texts: &[String]) -> Option<Embeddings> {
        let bytes = std::fs::read(self.file(texts)).ok()?;
        let (checksum, content) = bytes.split_first_chunk()?;
        if Digest::of(content).0 != *checksum {
            return None;
        }
        let (tokens, numbers) = content.split_first_chunk()?;
        let numbers: Vec<f32> = numbers.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        let width = numbers.len().checked_div(texts.len()).filter(|width| *width > 0)?;
        Some(Embeddings {
            vectors: numbers.chunks(width).map(<[f32]>::to_vec).collect(),
            tokens: Some(u64::from_le_bytes(*tokens)).filter(|tokens| *tokens != UNKNOWN_TOKENS),
        })
    }

    /// A failure only costs time at the next use, so it is a warning.
    pub fn write(&self, texts: &[String], embeddings: &Embeddings) {
        if let Err(error) = self.try_write(texts, embeddings) {
            tracing::warn!("embeddings cannot be kept for next time: {error}");
        }
    }

    /// A file holds the checksum of the rest, the count of tokens, and the vectors end to end.
    fn try_write(&self, texts: &[String], embeddings: &Embeddings) -> std::io::Result<()> {
        let mut content = embeddings.tokens.unwrap_or(UNKNOWN_TOKENS).to_le_bytes().to_vec();
        for number in embeddings.vectors.iter().flatten() {
            content.extend(number.to_le_bytes());
        }
        fs_err::create_dir_all(&self.folder)?;
        let mut partial = tempfile::NamedTempFile::new_in(&self.folder)?;
        partial.write_all(&Digest::of(&content).0)?;
        partial.write_all(&content)?;
        partial.persist(self.file(texts)).map(drop).map_err(|error| error.error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vectors_come_back_only_for_the_same_model_and_texts_and_from_a_whole_file() {
        let folder = tempfile::tempdir().unwrap();
        let cache = |model: &str| VectorCache { folder: folder.path().to_owned(), model: Digest::of(model) };
        let texts = ["a", "b"].map(str::to_owned);
        for tokens in [Some(7), None] {
            let kept = Embeddings { vectors: vec![vec![0.6, 0.8], vec![1.0, 0.0]], tokens };
            cache("m").write(&texts, &kept);
            assert_eq!(cache("m").read(&texts), Some(kept));
        }
        assert_eq!((cache("other").read(&texts), cache("m").read(&texts[..1])), (None, None));

        let bytes = std::fs::read(cache("m").file(&texts)).unwrap();
        std::fs::write(cache("m").file(&texts), &bytes[..bytes.len() - 8]).unwrap();
        assert_eq!(cache("m").read(&texts), None);
    }
}
