//! Whether a metric got worse, from repeated measurements of both sides.
//!
//! It did if its median moved the wrong way by more than the tolerance, and the two sets of samples
//! stand apart by a Mann-Whitney rank test, which needs no model of the noise and shrugs off outliers.

use serde::Serialize;

use crate::model::{Better, Metric};

pub const DEFAULT_TOLERANCE: f64 = 0.1;
/// In standard deviations. Noise alone goes this far 6 times in 1,000, and five samples a side
/// reach it only if none overlap.
const APART: f64 = 2.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum MetricShift {
    /// Within the tolerance.
    Same,
    Better,
    Worse,
    /// Past the tolerance, but the samples overlap too much to say.
    Noisy,
}

pub fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

/// Neither side may be empty.
pub fn shift(metric: &Metric, baseline: &[f64], current: &[f64]) -> MetricShift {
    let (before, after) = (median(baseline), median(current));
    if (after - before).abs() <= metric.tolerance.unwrap_or(DEFAULT_TOLERANCE) * before.abs() {
        return MetricShift::Same;
    }
    let rose = after > before;
    if separation(baseline, current) * if rose { 1.0 } else { -1.0 } < APART {
        MetricShift::Noisy
    } else if rose == (metric.better == Better::Higher) {
        MetricShift::Better
    } else {
        MetricShift::Worse
    }
}

/// The rank test's z, with its continuity correction: positive where `current` tends to be larger.
fn separation(baseline: &[f64], current: &[f64]) -> f64 {
    let pairs = current.iter().flat_map(|new| baseline.iter().map(move |old| new.total_cmp(old)));
    let lead = pairs.map(|order| f64::from(order as i8)).sum::<f64>() / 2.0;
    let (n, m) = (baseline.len() as f64, current.len() as f64);
    (lead.abs() - 0.5).max(0.0).copysign(lead) / (n * m * (n + m + 1.0) / 12.0).sqrt()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const SPEED: Metric = Metric { better: Better::Higher, tolerance: None };

    #[test]
    fn direction_and_tolerance_decide() {
        let (base, half) = ([100.0; 5], [50.0; 5]);
        assert_eq!(shift(&SPEED, &base, &half), MetricShift::Worse);
        assert_eq!(shift(&SPEED, &half, &base), MetricShift::Better);
        assert_eq!(
            shift(&Metric { better: Better::Lower, ..SPEED }, &base, &half),
            MetricShift::Better
        );
        assert_eq!(
            shift(&Metric { tolerance: Some(0.5), ..SPEED }, &base, &half),
            MetricShift::Same
        );
        assert_eq!(shift(&SPEED, &[0.0; 5], &[0.0; 5]), MetricShift::Same);
        assert_eq!(shift(&SPEED, &[-1.0; 5], &[-2.0; 5]), MetricShift::Worse);
    }

    #[test]
    fn more_samples_overcome_an_outlier() {
        let stalled = [&[1.0][..], &[100.0; 9]].concat();
        assert_eq!(shift(&SPEED, &stalled[..5], &[50.0; 5]), MetricShift::Noisy);
        assert_eq!(shift(&SPEED, &stalled, &[50.0; 10]), MetricShift::Worse);
    }

    #[test]
    fn noise_alone_is_worse_in_one_of_the_252_orders_of_five_and_five() {
        let worse = (0..1 << 10).filter(|order: &u32| order.count_ones() == 5).filter(|order| {
            let side =
                |bit| (0..10).filter(|rank| order >> rank & 1 == bit).map(f64::from).collect();
            let (baseline, current): (Vec<_>, Vec<_>) = (side(0), side(1));
            shift(&Metric { tolerance: Some(0.0), ..SPEED }, &baseline, &current)
                == MetricShift::Worse
        });
        assert_eq!(worse.count(), 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_halving_shows_through_30_percent_of_noise(
            baseline in prop::collection::vec(70.0..130.0, 5),
            current in prop::collection::vec(35.0..65.0, 5),
        ) {
            prop_assert_eq!(shift(&SPEED, &baseline, &current), MetricShift::Worse);
        }
    }
}
