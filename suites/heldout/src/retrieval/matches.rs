//! How well each tool of a task's catalog matches a query, alone and together with others.

/// One way of comparing a query with the tools. Its scores have a standard deviation of 1 over the tools.
pub struct Signal {
    /// For each part of the query, such as a word, a score for each tool.
    parts: Vec<Vec<f32>>,
    /// Each tool's sum over the parts.
    totals: Vec<f32>,
    weights: Weights,
}

/// What a signal adds to the logarithm of a chain's likelihood.
#[derive(Clone, Copy)]
pub struct Weights {
    /// Times the chain's score when each part of the query takes the tool that matches it best. So a chain gains by a
    /// tool only for what its other tools leave unexplained.
    pub cover: f32,
    /// Times the score of its last call.
    pub goal: f32,
}

impl Signal {
    pub fn new(mut parts: Vec<Vec<f32>>, tools: usize, weights: Weights) -> Self {
        let mut totals: Vec<f32> = (0..tools).map(|place| parts.iter().map(|part| part[place]).sum()).collect();
        let mean = totals.iter().sum::<f32>() / tools as f32;
        let variance = totals.iter().map(|total| (total - mean).powi(2)).sum::<f32>() / tools as f32;
        let deviation = variance.sqrt().max(1e-4);
        for score in parts.iter_mut().flatten().chain(&mut totals) {
            *score /= deviation;
        }
        Self { parts, totals, weights }
    }

    fn cover(&self, chain: &[usize]) -> f32 {
        let mut sum = 0.0;
        for part in &self.parts {
            sum += chain.iter().map(|place| part[*place]).fold(f32::MIN, f32::max);
        }
        sum
    }
}

pub struct Matches(pub Vec<Signal>);

impl Matches {
    pub fn alone(&self, place: usize) -> f32 {
        self.0.iter().map(|signal| (signal.weights.cover + signal.weights.goal) * signal.totals[place]).sum()
    }

    /// `chain` starts with its goal.
    pub fn together(&self, chain: &[usize]) -> f32 {
        let score = |signal: &Signal| {
            signal.weights.cover * signal.cover(chain) + signal.weights.goal * signal.totals[chain[0]]
        };
        self.0.iter().map(score).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_gains_only_by_the_words_that_its_goal_leaves_unexplained() {
        // Tools 0 and 1 match the first word, and tool 2 the second.
        let words = vec![vec![4.0, 3.0, 0.0], vec![0.0, 0.0, 2.0]];
        let matches = Matches(vec![Signal::new(words, 3, Weights { cover: 1.0, goal: 0.5 })]);
        assert!((matches.together(&[0, 1]) - matches.alone(0)).abs() < 1e-5);
        // The totals 4, 3 and 2 have a variance of 2/3.
        assert!((matches.together(&[0, 2]) - matches.alone(0) - 2.0 * 1.5_f32.sqrt()).abs() < 1e-5);
    }
}
