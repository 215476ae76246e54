//! Corrects a judge's verdicts by people's labels on some of them (prediction-powered inference, with the power tuning
//! of Angelopoulos et al., 2023).

use super::mean;

/// For each condition. With fewer, the spread of the judge's errors is unknown.
pub const FEWEST_LABELS: usize = 10;

/// Takes each row's verdict and any label. Gives each row a value whose mean is the corrected rate, and whose spread is
/// that rate's uncertainty, so that it can stand in for the row's score in any interval.
pub fn corrected(rows: &[(f64, Option<f64>)]) -> Vec<f64> {
    let labelled: Vec<(f64, f64)> = rows.iter().filter_map(|(verdict, label)| Some((*verdict, (*label)?))).collect();
    let over_labelled = |value: &dyn Fn(f64, f64) -> f64| {
        mean(labelled.iter().map(|(verdict, label)| value(*verdict, *label))).unwrap_or(0.0)
    };
    let (judged, actual) = (over_labelled(&|verdict, _| verdict), over_labelled(&|_, label| label));
    let covariance = over_labelled(&|verdict, label| (verdict - judged) * (label - actual));
    let variance = over_labelled(&|verdict, _| (verdict - judged).powi(2));
    // A judge whose verdicts say little of the labels gets little weight.
    let weight = if variance > 0.0 { (covariance / variance).clamp(0.0, 1.0) } else { 0.0 };
    let (bias, count) = (actual - weight * judged, labelled.len() as f64);
    // The weight and the bias were fitted to these same labels, which makes the errors look smaller than they are.
    let stretch = rows.len() as f64 / count
        * if labelled.len() < rows.len() { (count / (count - 2.0).max(1.0)).sqrt() } else { 1.0 };
    let value = |(verdict, label): &(f64, Option<f64>)| {
        let predicted = weight * verdict + bias;
        predicted + label.map_or(0.0, |label| stretch * (label - predicted))
    };
    rows.iter().map(value).collect()
}
