//! Squared distances between the columns of two arrays.

use ad_core::ndarray::Array1;
use ad_core::{Var, concatenate};

use super::{Family, Kernel, Term};
use crate::data::column;
use crate::parameter::{Coordinates, Extent, Parameter};

/// The largest ‖a‖² for which the product's rounding, about ε‖a‖², stays below 10⁻¹¹.
const PRODUCT_REACH: f64 = 4e4;

pub(super) type Distance = fn(Var, Var) -> Var;

impl Term {
    /// How far the points spread along each axis that a length scale divides.
    fn spans(&self, ranges: &[f64]) -> Array1<f64> {
        ranges
            .iter()
            .map(|&range| if matches!(self.family, Family::Periodic) { 1.0 } else { range })
            .collect()
    }

    /// Whether [`by_product`] is the faster way, and accurate at the present length scales.
    pub(super) fn suits_product(&self, ranges: &[f64]) -> bool {
        let Some(lengths) = self.group.find("length_scale") else { return false };
        let spans = self.spans(ranges);
        let reach: f64 = spans
            .iter()
            .zip(lengths.value.iter().cycle())
            .map(|(span, length)| (span / length).powi(2))
            .sum();
        ranges.len() * if matches!(self.family, Family::Periodic) { 2 } else { 1 } > 2
            && reach <= PRODUCT_REACH
    }
}

impl Kernel {
    /// Keeps an optimiser at length scales where a trace made now computes distances accurately: beyond them it
    /// would maximise the rounding errors. Returns which terms are traced [`by_product`], whose floor is the higher.
    pub(crate) fn bound_length_scales(&mut self, ranges: &[f64]) -> Vec<bool> {
        let bound = |term: &mut Term| {
            let (spans, is_product) = (term.spans(ranges), term.suits_product(ranges));
            let is_length = |p: &&mut Parameter| p.name == "length_scale" && p.extent == Extent::Columns;
            if let Some(lengths) = term.group.parameters.iter_mut().find(is_length) {
                let spans = if lengths.value.len() == 1 {
                    vec![spans.fold(0.0, |most, span| span.max(most))]
                } else {
                    spans.to_vec()
                };
                let mut floor = lengths.value.clone();
                for (length, span) in floor.iter_mut().zip(spans) {
                    *length = (span * if is_product { 1e-3 } else { 1e-9 }).min(0.5 * *length);
                }
                lengths.coordinates = Coordinates::Above { floor: Box::new(floor) };
            }
            is_product
        };
        self.terms_mut().map(bound).collect()
    }
}

/// Both sets of points, less the mean of the first.
///
/// A stationary kernel is the same for any origin, so the origin needs no derivative. Moving it before scaling
/// keeps the digits of inputs such as time stamps.
pub(super) fn centred(a: Var, b: Var) -> (Var, Var) {
    let origin = column(a.stop_gradient().mean_axis(1));
    (a - origin, b - origin)
}

/// Σ_d (a_dm − b_dn)², one pass for each dimension. It is accurate for near points and zero for equal ones.
pub(super) fn by_differences(a: Var, b: Var) -> Var {
    let squares = (0..a.dim(0)).map(|d| (column(a.at(d)) - b.at(d)).square());
    squares.reduce(|sum, square| sum + square).unwrap_or_else(|| Var::zeros([a.dim(1), b.dim(1)]))
}

/// ‖a‖² + ‖b‖² − 2aᵀb as one matrix product.
///
/// Its error is of either sign, so it suits a kernel that has a finite slope in r² at zero.
pub(super) fn by_product(a: Var, b: Var) -> Var {
    let norms = |points: Var| points.square().sum_axis(0).insert_axis(0);
    let ones = |points: Var| Var::ones([1, points.dim(1)]);
    concatenate(&[-2.0 * a, norms(a), ones(a)], 0).t().matmul(concatenate(&[b, ones(b), norms(b)], 0))
}
