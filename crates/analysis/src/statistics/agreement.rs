//! Krippendorff's alpha for ordinal scores.

/// Each unit holds the scores that one item got, from 0 to `levels - 1`. `None` when no item has two scores, or when
/// all of them are one value, since chance agreement is then perfect too.
pub fn alpha<'a>(units: impl IntoIterator<Item = &'a [usize]>, levels: usize) -> Option<f64> {
    let mut coincidences = vec![vec![0.0; levels]; levels];
    for scores in units {
        for (position, first) in scores.iter().enumerate() {
            for (_, second) in scores.iter().enumerate().filter(|(other, _)| *other != position) {
                *coincidences.get_mut(*first)?.get_mut(*second)? += 1.0 / (scores.len() - 1) as f64;
            }
        }
    }
    let totals: Vec<f64> = coincidences.iter().map(|row| row.iter().sum()).collect();
    let (mut observed, mut expected) = (0.0, 0.0);
    for (low, high) in (0..levels).flat_map(|low| (low + 1..levels).map(move |high| (low, high))) {
        let distance = (totals[low..=high].iter().sum::<f64>() - (totals[low] + totals[high]) / 2.0).powi(2);
        observed += coincidences[low][high] * distance;
        expected += totals[low] * totals[high] * distance;
    }
    (expected > 0.0).then(|| 1.0 - (totals.iter().sum::<f64>() - 1.0) * observed / expected)
}

#[cfg(test)]
mod tests {
    use super::alpha;

    #[test]
    fn agreement_is_one_when_perfect_and_unknown_without_pairs_or_variety() {
        assert_eq!(alpha([&[0, 0][..], &[2, 2], &[1]], 3), Some(1.0));
        assert_eq!(alpha([&[0][..], &[2]], 3), None);
        assert_eq!(alpha([&[1, 1][..], &[1, 1]], 3), None);
        assert_eq!(alpha([&[0, 1][..], &[1, 0]], 2), Some(-0.5));
    }
}
