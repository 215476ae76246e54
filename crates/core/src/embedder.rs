//! The interface between a retriever and an embedding model, and arithmetic on its vectors.

use serde::{Deserialize, Serialize};

use crate::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbedderPin {
    pub model_id: String,
    pub commit: Option<String>,
    /// `None` for a model behind an endpoint.
    pub weights: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<ServedEmbedder>,
}

/// What is known of a model behind an endpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServedEmbedder {
    /// The URL's scheme, host and port. The rest of it may hold a key.
    pub origin: String,
    /// As the study declares it.
    pub revision: Option<String>,
    pub dimensions: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Embeddings {
    /// One for each text, of length 1.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens that the model reads for them, cached or not. `None` when its server does not say.
    pub tokens: Option<u64>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the embedding model failed: {0}")]
pub struct EmbedError(pub String);

pub trait Embedder: Send + Sync {
    fn pin(&self) -> &EmbedderPin;

    fn embed(&self, texts: &[String]) -> Result<Embeddings, EmbedError>;
}

/// The dot product, which for vectors of length 1 is their cosine. Summing in lanes lets the compiler use SIMD.
pub fn similarity(a: &[f32], b: &[f32]) -> f32 {
    let ((a_lanes, a_rest), (b_lanes, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_lanes.iter().zip(b_lanes) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// Takes out the mean of a set of vectors, and evens out their spread in every direction.
pub struct Whitener {
    mean: Vec<f32>,
    /// The rows of the Cholesky factor of their covariance.
    factor: Vec<Vec<f32>>,
}

impl Whitener {
    pub fn fitted_to(vectors: &[Vec<f32>]) -> Self {
        let (count, width) = (vectors.len() as f32, vectors.iter().map(Vec::len).min().unwrap_or(0));
        let mean: Vec<f32> =
            (0..width).map(|part| vectors.iter().map(|vector| vector[part]).sum::<f32>() / count).collect();
        let centred: Vec<Vec<f32>> =
            (0..width).map(|part| vectors.iter().map(|vector| vector[part] - mean[part]).collect()).collect();
        let covariance = |a: usize, b: usize| similarity(&centred[a], &centred[b]) / count;
        // Adding the mean variance in every direction keeps a small set from magnifying its noise.
        let ridge = ((0..width).map(|part| covariance(part, part)).sum::<f32>() / width as f32).max(1e-9);
        let mut factor: Vec<Vec<f32>> = Vec::new();
        for part in 0..width {
            let mut row = solve(&factor, (0..part).map(|other| covariance(part, other)));
            row.push((covariance(part, part) + ridge - similarity(&row, &row)).sqrt());
            factor.push(row);
        }
        Self { mean, factor }
    }

    /// The result has length 1.
    pub fn apply(&self, vector: &[f32]) -> Vec<f32> {
        unit(solve(&self.factor, vector.iter().zip(&self.mean).map(|(part, mean)| part - mean)))
    }
}

/// Forward substitution. Row n of `lower` has n + 1 entries.
fn solve(lower: &[Vec<f32>], right: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut solution = Vec::new();
    for (n, (row, value)) in lower.iter().zip(right).enumerate() {
        solution.push((value - similarity(&row[..n], &solution)) / row[n]);
    }
    solution
}

pub fn unit(vector: Vec<f32>) -> Vec<f32> {
    let length = similarity(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    vector.into_iter().map(|part| part / length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whitening_gives_the_cosine_under_the_inverse_covariance() {
        // About the mean (1, 1) the covariance is [[2.5, 1.5], [1.5, 2.5]], and the ridge adds 2.5 to its diagonal.
        let whitener = Whitener::fitted_to(&[vec![3.0, 3.0], vec![-1.0, -1.0], vec![2.0, 0.0], vec![0.0, 2.0]]);
        let cosine = similarity(&whitener.apply(&[2.0, 1.0]), &whitener.apply(&[1.0, 2.0]));
        assert!((cosine + 1.5 / 5.0).abs() < 1e-6, "{cosine}");
    }
}
