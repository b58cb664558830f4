//! A starting period, from a periodogram.

use std::f64::consts::TAU;

use ad_core::ndarray::{Array1, ArrayRef1, aview1};

use crate::data::usual;

/// The period at which |Σ rₙ exp(2πi xₙ / period)| peaks, where r is y less its cubic trend in x.
///
/// The inputs need not be evenly spaced. The search runs from one cycle in their range to the Nyquist frequency of
/// as many even points, in eighths of a cycle. A constant column has no period.
pub(super) fn strongest_period(x: &ArrayRef1<f64>, y: &ArrayRef1<f64>) -> Option<f64> {
    const OVERSAMPLING: usize = 8;
    let usual = usual(x);
    let (x, y): (Vec<f64>, Vec<f64>) = x.iter().zip(y).filter(|(x, _)| usual.contains(x)).unzip();
    let mut sorted = x.clone();
    sorted.sort_by(f64::total_cmp);
    sorted.dedup();
    let (low, range) = (*sorted.first()?, sorted.last()? - sorted.first()?);
    if sorted.len() < 2 {
        return None;
    }
    let position = aview1(&x).mapv(|x| (x - low) / range);
    let mut sums = vec![(0.0, 0.0); OVERSAMPLING * (sorted.len() / 2 + 1)];
    for (position, &residual) in position.iter().zip(&detrended(&position, &aview1(&y))) {
        let (sin, cos) = (TAU * position / OVERSAMPLING as f64).sin_cos();
        let mut wave = (residual, 0.0);
        for sum in &mut sums {
            *sum = (sum.0 + wave.0, sum.1 + wave.1);
            wave = (wave.0 * cos - wave.1 * sin, wave.0 * sin + wave.1 * cos);
        }
    }
    let power = |k: &usize| f64::hypot(sums[*k].0, sums[*k].1);
    let peak = (OVERSAMPLING..sums.len()).max_by(|a, b| power(a).total_cmp(&power(b)))?;
    Some(range * OVERSAMPLING as f64 / peak as f64)
}

/// y less its projection on 1, t, t² and t³, by Gram-Schmidt.
fn detrended(t: &ArrayRef1<f64>, y: &ArrayRef1<f64>) -> Array1<f64> {
    let mut basis: Vec<Array1<f64>> = Vec::new();
    let orthogonal =
        |v: Array1<f64>, basis: &[Array1<f64>]| basis.iter().fold(v, |v, unit| &v - unit * unit.dot(&v));
    for power in 0..4 {
        let v = orthogonal(t.powi(power), &basis);
        let norm = v.dot(&v).sqrt();
        if norm > 1e-8 {
            basis.push(v / norm);
        }
    }
    orthogonal(y.to_owned(), &basis)
}
