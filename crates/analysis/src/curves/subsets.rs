//! What k of a row's samples would have given, as the exact mean over all subsets of k.

use std::collections::BTreeMap;

use rtin_core::bank::SampleScore;

/// The samples of one rank that give one answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Group {
    rank: u32,
    size: usize,
    right: usize,
    /// If it also holds a sample that is in every subset, whether that passed. `size` and `right` leave that one out.
    fixed: Option<bool>,
}

/// In a fixed order, so that rows with the same groups can share a curve. With `is_first_fixed`, the first sample is in
/// every subset and wins its ties, as in a filled budget, where it alone has the condition's own temperature.
pub fn groups_of(samples: &[SampleScore], is_first_fixed: bool) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for (position, sample) in samples.iter().enumerate() {
        let group = groups.entry((sample.rank, sample.answer)).or_insert(Group {
            rank: sample.rank,
            size: 0,
            right: 0,
            fixed: None,
        });
        if is_first_fixed && position == 0 {
            group.fixed = Some(sample.passed == Some(true));
        } else {
            group.size += 1;
            group.right += usize::from(sample.passed == Some(true));
        }
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable();
    groups
}

/// The ways to choose 0, 1, … of so many.
fn choices_from(count: usize) -> Vec<f64> {
    let mut ways = vec![1.0];
    for chosen in 0..count {
        ways.push(ways[chosen] * (count - chosen) as f64 / (chosen + 1) as f64);
    }
    ways
}

fn add_product(total: &mut [f64], ways: &[f64], shift: usize, factor: f64) {
    for (sum, ways) in total[shift..].iter_mut().zip(ways) {
        *sum += ways * factor;
    }
}

/// `ways`, where up to `most` samples of one more group may be chosen too.
fn with_up_to(ways: &[f64], group: &Group, most: usize) -> Vec<f64> {
    let mut total = vec![0.0; ways.len() + most.min(group.size)];
    for (taken, factor) in choices_from(group.size).into_iter().enumerate().take(most + 1) {
        add_product(&mut total, ways, taken, factor);
    }
    total
}

/// By their number, the ways to choose other samples that leave the win to a group with `votes`. A tie is shared evenly.
fn ways_to_lose(rivals: &[usize], lower: usize, votes: usize) -> Vec<f64> {
    let (large, small): (Vec<usize>, Vec<usize>) = rivals.iter().partition(|size| **size >= votes);
    // By the number of rivals that tie.
    let mut by_ties = vec![choices_from(lower + small.iter().sum::<usize>())];
    for size in large {
        let (of_rival, length) = (choices_from(size), by_ties[0].len() + votes);
        let mut next = vec![vec![0.0; length]; by_ties.len() + 1];
        for (ties, ways) in by_ties.iter().enumerate() {
            for taken in 0..=votes {
                add_product(&mut next[ties + usize::from(taken == votes)], ways, taken, of_rival[taken]);
            }
        }
        by_ties = next;
    }
    let mut total = vec![0.0; by_ties[0].len()];
    for (ties, ways) in by_ties.iter().enumerate() {
        add_product(&mut total, ways, 0, 1.0 / (ties + 1) as f64);
    }
    total
}

/// Each has a value for every k from 1.
#[derive(Debug, PartialEq)]
pub struct Chances {
    /// That the sample which is chosen passes.
    pub selected: Vec<f64>,
    /// pass@k.
    pub any: Vec<f64>,
    /// pass^k.
    pub all: Vec<f64>,
}

impl Chances {
    /// Without the points beyond one sample.
    pub fn of_one(&self) -> Self {
        Self { selected: self.selected[..1].into(), any: self.any[..1].into(), all: self.all[..1].into() }
    }
}

/// By the number of samples beside any fixed one, the subsets whose winner passes.
fn ways_to_pass(groups: &[Group], count: usize) -> Vec<f64> {
    let (fixed, mut passing) = (groups.iter().find(|group| group.fixed.is_some()), vec![0.0; count + 1]);
    let below = |rank| groups.iter().filter(|group| group.rank < rank).map(|group| group.size).sum::<usize>();
    let level_with = |rank| groups.iter().filter(move |group| group.rank == rank && group.fixed.is_none());
    for equal in groups.chunk_by(|a, b| a == b) {
        let winner = equal[0];
        if winner.right == 0 || winner.fixed.is_some() || fixed.is_some_and(|fixed| fixed.rank > winner.rank) {
            continue;
        }
        let mut rivals: Vec<usize> = level_with(winner.rank).map(|group| group.size).collect();
        rivals.iter().position(|size| *size == winner.size).map(|itself| rivals.remove(itself));
        let share = equal.len() as f64 * winner.right as f64 / winner.size as f64;
        for (votes, ways) in choices_from(winner.size).into_iter().enumerate().skip(1) {
            let mut losing = ways_to_lose(&rivals, below(winner.rank), votes);
            if let Some(fixed) = fixed.filter(|fixed| fixed.rank == winner.rank) {
                let Some(most) = votes.checked_sub(2) else { continue };
                losing = with_up_to(&losing, fixed, most);
            }
            add_product(&mut passing, &losing, votes, ways * share);
        }
    }
    if let Some(winner) = fixed.filter(|group| group.fixed == Some(true)) {
        for (further_votes, ways) in choices_from(winner.size).into_iter().enumerate() {
            let mut losing = choices_from(below(winner.rank));
            for rival in level_with(winner.rank) {
                losing = with_up_to(&losing, rival, further_votes + 1);
            }
            add_product(&mut passing, &losing, further_votes, ways);
        }
    }
    passing
}

pub fn chances(groups: &[Group]) -> Chances {
    let (count, right) = groups.iter().fold((0, 0), |(count, right), group| (count + group.size, right + group.right));
    let (subsets, fixed) = (choices_from(count), groups.iter().find_map(|group| group.fixed));
    let sizes = usize::from(fixed.is_none())..=count;
    let share_of =
        |ways: &[f64]| Vec::from_iter(sizes.clone().map(|k| (ways.get(k).unwrap_or(&0.0) / subsets[k]).min(1.0)));
    let none_right = if fixed == Some(true) { Vec::new() } else { choices_from(count - right) };
    let all_right = if fixed == Some(false) { Vec::new() } else { choices_from(right) };
    Chances {
        selected: share_of(&ways_to_pass(groups, count)),
        any: share_of(&none_right).iter().map(|none| 1.0 - none).collect(),
        all: share_of(&all_right),
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    use super::*;

    /// What one subset gives, by counting its votes.
    fn outcome(subset: &[SampleScore], is_first_fixed: bool) -> f64 {
        let standing = |sample: &SampleScore| {
            (
                sample.rank,
                subset.iter().filter(|other| (other.rank, other.answer) == (sample.rank, sample.answer)).count(),
            )
        };
        let best = subset.iter().map(standing).max();
        if is_first_fixed && Some(standing(&subset[0])) == best {
            return (subset[0].passed == Some(true)).into();
        }
        let winners: Vec<_> = subset.iter().filter(|sample| Some(standing(sample)) == best).collect();
        winners.iter().filter(|sample| sample.passed == Some(true)).count() as f64 / winners.len() as f64
    }

    #[test]
    fn the_chances_are_those_of_listing_every_subset() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for is_first_fixed in [false, true].repeat(150) {
            let mut draw = |bound| random.next_u32() % bound;
            let sample = |_| SampleScore {
                passed: Some(draw(2) == 0),
                rank: draw(5) / 4,
                answer: draw(4),
                ..SampleScore::default()
            };
            let samples: Vec<_> = (0..8).map(sample).collect();
            let found = chances(&groups_of(&samples, is_first_fixed));
            for k in 1..=8 {
                let members =
                    |mask: u32| Vec::from_iter((0..8).filter(|bit| mask >> bit & 1 == 1).map(|bit| samples[bit]));
                let subsets: Vec<_> = (0..256_u32)
                    .filter(|mask| mask.count_ones() == k && (mask & 1 == 1 || !is_first_fixed))
                    .map(members)
                    .collect();
                let mean = |value: &dyn Fn(&[SampleScore]) -> f64| {
                    subsets.iter().map(|subset| value(subset)).sum::<f64>() / subsets.len() as f64
                };
                let expected = [
                    mean(&|subset| outcome(subset, is_first_fixed)),
                    mean(&|subset| subset.iter().any(|sample| sample.passed == Some(true)).into()),
                    mean(&|subset| subset.iter().all(|sample| sample.passed == Some(true)).into()),
                ];
                for (found, expected) in [&found.selected, &found.any, &found.all].into_iter().zip(expected) {
                    assert!((found[k as usize - 1] - expected).abs() < 1e-12, "{k} of {samples:?}");
                }
            }
        }
    }
}
