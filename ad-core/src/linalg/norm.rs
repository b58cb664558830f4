//! The Euclidean norm.

use ndarray::{ArrayRef, Dimension};

/// The Euclidean norm of all the entries. It is accurate also where their squares would overflow or underflow.
///
/// ```
/// use ad_core::{linalg::norm, ndarray::array};
///
/// assert!((norm(&array![3e-170, 4e-170]) / 5e-170 - 1.0).abs() < 1e-15);
/// ```
pub fn norm<D: Dimension>(array: &ArrayRef<f64, D>) -> f64 {
    let square = array.rows().into_iter().map(|row| row.dot(&row)).sum::<f64>();
    if square.is_nan() || (1e-280..1e280).contains(&square) {
        return square.sqrt();
    }
    let largest = array.fold(0.0, |largest, x| x.abs().max(largest));
    if largest == 0.0 || largest.is_infinite() {
        return largest;
    }
    largest * array.fold(0.0, |sum, x| sum + (x / largest).powi(2)).sqrt()
}
