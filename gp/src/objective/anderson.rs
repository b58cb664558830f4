//! Anderson's acceleration of a fixed-point iteration x ← g(x).

use std::collections::VecDeque;

use ad_core::ndarray::{Array1, ArrayRef1};

const HISTORY: usize = 6;

/// A value of g and its residual g(x) − x, or a combination of changes in both.
struct Pair {
    image: Array1<f64>,
    residual: Array1<f64>,
}

impl Pair {
    /// Subtracts the multiple of a pair with a unit residual that leaves the least residual.
    fn reduce(&mut self, unit: &Self) {
        let weight = -self.residual.dot(&unit.residual);
        self.image.scaled_add(weight, &unit.image);
        self.residual.scaled_add(weight, &unit.residual);
    }
}

#[derive(Default)]
pub(super) struct Anderson {
    last: Option<Pair>,
    /// The latest changes, combined so that their residuals are orthonormal.
    changes: VecDeque<Pair>,
}

impl Anderson {
    /// The combination of g(x) and the earlier values of g whose residual would be least, if g were linear.
    pub fn extrapolate(&mut self, x: &ArrayRef1<f64>, image: Array1<f64>) -> Array1<f64> {
        let mut now = Pair { residual: &*image - x, image };
        if let Some(last) =
            self.last.replace(Pair { image: now.image.clone(), residual: now.residual.clone() })
        {
            let mut change = Pair { image: &now.image - last.image, residual: &now.residual - last.residual };
            self.changes.truncate(HISTORY - 1);
            self.changes.iter().for_each(|unit| change.reduce(unit));
            let length = change.residual.dot(&change.residual).sqrt();
            if length > 1e-12 {
                self.changes
                    .push_front(Pair { image: change.image / length, residual: change.residual / length });
            }
        }
        self.changes.iter().for_each(|unit| now.reduce(unit));
        now.image
    }

    pub fn is_extrapolating(&self) -> bool {
        !self.changes.is_empty()
    }
}
