//! What L-BFGS knows of the Hessian: its latest steps, and how the gradient changed along them.

use std::collections::VecDeque;

use ndarray::{Array1, Zip};

use super::run::{Iterate, inverse_or_zero};
use crate::linalg::norm;

/// A step s, the change y of the gradient along it, and sᵀy.
struct Pair {
    s: Array1<f64>,
    y: Array1<f64>,
    sy: f64,
}

/// The inverse Hessian's approximation, as its latest pairs, oldest first.
#[derive(Default)]
pub(super) struct Memory(VecDeque<Pair>);

impl Memory {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Keeps a pair only if its curvature is positive, so that the approximation stays positive definite.
    pub fn remember(&mut self, from: &Iterate, to: &Iterate, history: usize) {
        let (s, y) = (&to.x - &from.x, &to.gradient - &from.gradient);
        let sy = s.dot(&y);
        if sy > f64::EPSILON * s.dot(&from.gradient).abs() {
            if self.0.len() == history {
                self.0.pop_front();
            }
            self.0.push_back(Pair { s, y, sy });
        }
    }

    /// A unit for each parameter, 1 / √hᵢ with hᵢ = Σ yᵢ² / sᵀy, which changes with the parameter's own unit.
    ///
    /// On a convex quadratic each term is at most Hᵢᵢ, and conjugate steps sum to it. So a parameter that the steps
    /// have not explored gets too long a unit, and is tried next. No unit is longer than would use up the value.
    pub fn units(&self, here: &Iterate) -> Option<Array1<f64>> {
        let height = here.value.abs().max(self.0.back()?.sy).sqrt();
        let mut roots = Array1::<f64>::zeros(here.x.len());
        for Pair { y, sy, .. } in &self.0 {
            let length = sy.sqrt();
            roots.zip_mut_with(y, |root, y| *root = root.hypot(y / length));
        }
        let unit = |root: &f64, g: &f64| inverse_or_zero(root.max(g.abs() / height));
        Some(Zip::from(&roots).and(&here.gradient).map_collect(unit))
    }

    /// −H⁻¹g by the two-loop recursion, from a multiple of diag(`units`)². With no pairs, the steepest descent in
    /// those units, at unit length.
    pub fn direction(&self, gradient: &Array1<f64>, units: &Array1<f64>) -> Array1<f64> {
        let Some(last) = self.0.back() else {
            let slope = gradient * units;
            return &slope / -norm(&slope) * units;
        };
        let mut direction = -gradient;
        let mut weights = Vec::with_capacity(self.0.len());
        for Pair { s, y, sy } in self.0.iter().rev() {
            let weight = s.dot(&direction) / sy;
            direction.scaled_add(-weight, y);
            weights.push(weight);
        }
        let length = norm(&(&last.y * units));
        direction.zip_mut_with(units, |d, unit| *d = (*d * unit / length) * (last.sy / length * unit));
        for (Pair { s, y, sy }, weight) in self.0.iter().zip(weights.iter().rev()) {
            let correction = weight - y.dot(&direction) / sy;
            direction.scaled_add(correction, s);
        }
        direction
    }
}
