//! Squared distances, in length scales, between the columns of two arrays.
//!
//! The distance between two points must not depend on a third. The fast routes move the origin to the mean of the
//! first array, which costs digits if that array is wide, so its ranges choose the route. The second array may hold
//! anything: a point that is far from the origin is as far from all of the first.

use std::f64::consts::{PI, TAU};

use ad_core::ndarray::Array1;
use ad_core::{Var, concatenate};

use super::{Family, Kernel, Term};
use crate::data::column;
use crate::parameter::{Coordinates, Hyperparameters, Role};

/// For a first array this many length scales wide, the route's rounding stays below about 10⁻¹¹.
const PRODUCT_REACH: f64 = 200.0;
const CENTRED_REACH: f64 = 1e5;

/// From the slowest and safest to the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Route {
    /// Subtracts each pair as it is given, and then scales the difference.
    Direct,
    /// Centres and scales the points, and then subtracts each pair. Equal points are still exactly zero apart.
    Centred,
    /// ‖a‖² + ‖b‖² − 2aᵀb of those points. Its error is of either sign, so it needs a finite slope in r² at zero.
    Product,
}

impl Route {
    /// r² for each column of `a` and each of `b`.
    pub fn squared_distances(self, length: Var, a: Var, b: Var) -> Var {
        if self == Self::Direct {
            let inverse = length.recip().broadcast_to([a.dim(0)]);
            return sum_of_squares(a, b, |d, difference| difference * inverse.at(d));
        }
        self.between(a, b, |x| x / column(length))
    }

    /// Σ_d 4 sin²(π δ_d / period_d) / ℓ_d². That is the squared distance between the points (cos θ, sin θ) / ℓ with
    /// θ = 2πx / period, which needs no sine for each pair.
    pub(super) fn squared_chords(self, p: Hyperparameters, a: Var, b: Var) -> Var {
        let (length, period) = (p.get("length_scale"), p.get("period"));
        if self == Self::Direct {
            let [rate, size] = [PI / period, 2.0 / length].map(|each| each.broadcast_to([a.dim(0)]));
            return sum_of_squares(a, b, |d, difference| (difference * rate.at(d)).sin() * size.at(d));
        }
        self.between(a, b, |x| {
            let angle = x * (TAU / column(period));
            concatenate(&[angle.cos() / column(length), angle.sin() / column(length)], 0)
        })
    }

    /// Distances are the same for any origin, so the origin needs no derivative.
    fn between(self, a: Var, b: Var, embed: impl Fn(Var) -> Var) -> Var {
        let origin = column(a.stop_gradient().mean_axis(1));
        let (a, b) = (embed(a - origin), embed(b - origin));
        if self == Self::Centred {
            return sum_of_squares(a, b, |_, difference| difference);
        }
        let norms = |points: Var| points.square().sum_axis(0).insert_axis(0);
        let ones = |points: Var| Var::ones([1, points.dim(1)]);
        concatenate(&[-2.0 * a, norms(a), ones(a)], 0).t().matmul(concatenate(&[b, ones(b), norms(b)], 0))
    }
}

/// Σ_d g(d, a_dm − b_dn)², one pass for each dimension.
fn sum_of_squares(a: Var, b: Var, g: impl Fn(usize, Var) -> Var) -> Var {
    let squares = (0..a.dim(0)).map(|d| g(d, column(a.at(d)) - b.at(d)).square());
    squares.reduce(|sum, square| sum + square).unwrap_or_else(|| Var::zeros([a.dim(1), b.dim(1)]))
}

impl Term {
    /// How far the points spread along each axis that a length scale divides.
    fn spans(&self, ranges: &[f64]) -> Array1<f64> {
        ranges
            .iter()
            .map(|&range| if matches!(self.family, Family::Periodic) { 1.0 } else { range })
            .collect()
    }

    /// The fastest route that is accurate at the present values, for a first array with these ranges.
    pub(super) fn route(&self, ranges: &[f64]) -> Route {
        let ranges = &self.pick(ranges).to_vec();
        let width = |spans: &[f64], name: &str| {
            let units = self.group.find(name).into_iter().flat_map(|unit| unit.value.iter().cycle());
            spans.iter().zip(units).map(|(span, unit)| (span / unit).powi(2)).sum::<f64>().sqrt()
        };
        let (lengths, periods) =
            (width(&self.spans(ranges).to_vec(), "length_scale"), width(ranges, "period"));
        let axes = ranges.len() * if matches!(self.family, Family::Periodic) { 2 } else { 1 };
        if ranges.is_empty() || lengths.max(periods) > CENTRED_REACH {
            Route::Direct
        } else if lengths <= PRODUCT_REACH && axes > 2 && self.family.is_smooth() {
            Route::Product
        } else {
            Route::Centred
        }
    }
}

impl Kernel {
    /// Keeps an optimiser at length scales where a trace made now computes distances accurately: beyond them it
    /// would maximise the rounding errors. Returns each term's route. A length scale at its floor is past that
    /// route's reach, so the next trace takes a safer one.
    pub(crate) fn bound_length_scales(&mut self, ranges: &[f64]) -> Vec<Route> {
        let bound = |term: &mut Term| {
            let (mut spans, route) = (term.spans(&term.pick(ranges).to_vec()), term.route(ranges));
            if let Some(lengths) = term.group.parameters.iter_mut().find(|p| p.role == Role::Length) {
                if lengths.value.len() == 1 {
                    spans = Array1::from_elem(1, spans.fold(0.0, |most, span| span.max(most)));
                }
                let mut floor = lengths.value.clone();
                for (length, span) in floor.iter_mut().zip(spans) {
                    *length = match route {
                        Route::Product => 0.2 * span / PRODUCT_REACH,
                        Route::Centred => 0.2 * span / CENTRED_REACH,
                        Route::Direct => 1e-9 * *length,
                    };
                }
                lengths.coordinates = Coordinates::Above { floor: Box::new(floor) };
            }
            route
        };
        self.terms_mut().filter(|term| term.family.is_stationary()).map(bound).collect()
    }
}
