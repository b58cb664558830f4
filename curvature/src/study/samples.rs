//! Samples of every term of the residual at once.
//!
//! For a probe z, one pass through the [gates](ad_core::transform::pullback_gated) gives wᵀT z for every term T.
//! With w = R z its mean is ⟨T, R⟩, and with a second probe as w its mean square is ‖T‖². So a probe costs three
//! products, however many parts there are.

use ad_core::linalg::norm;
use ad_core::ndarray::{Array1, Array2, Array3, ArrayRef1, Axis, s};
use ad_core::operator::checked_product;
use ad_core::random::seeded;
use ad_core::transform::Operation;
use ad_core::{LinearOperator, Task};

use crate::compare::{Measurement, Rows};
use crate::estimate::Probes;
use crate::estimate::statistics::{Mean, unit};
use crate::{Point, Result};

/// Sees each probe and its product with R.
pub(super) type Observer<'a> = dyn FnMut(&ArrayRef1<f64>, &ArrayRef1<f64>) + 'a;

/// What the gates give for each vector z: probes, or every unit vector.
pub(super) struct Samples {
    rows: Rows,
    /// ‖R z‖.
    pub lengths: Array1<f64>,
    /// wᵀT z for the unit vector w along R z, as vectors × parts × kinds of operation.
    along: Array3<f64>,
    /// wᵀT z for a second probe w, as probes × parts.
    pub across: Array2<f64>,
}

impl Samples {
    pub fn new(
        point: &Point,
        residual: &dyn LinearOperator,
        (rows, count): (Rows, usize),
        seed: u64,
        observe: &mut Observer,
    ) -> Result<Self> {
        let (dim, parts) = (residual.dim(), point.problem().parts().len());
        let mut samples = Self {
            rows,
            lengths: Array1::zeros(count),
            along: Array3::zeros((count, parts, Operation::ALL.len())),
            across: Array2::zeros((count, parts)),
        };
        // The first generator gives the probes that comparisons share.
        let (mut first, mut second, task) = (seeded(seed), seeded(!seed), Task::start("probes", count));
        for index in 0..count {
            task.next(1)?;
            let z = match rows {
                Rows::Dense => Array1::from_shape_fn(dim, |entry| f64::from(entry == index)),
                Rows::Probed => Probes::Rademacher.draw(1, dim, &mut first)?.remove_axis(Axis(0)),
            };
            let mut w = checked_product(residual, &z)?;
            observe(&z, &w);
            samples.lengths[index] = norm(&w);
            w /= unit(&w);
            samples.along.slice_mut(s![index, .., ..]).assign(&point.term_forms(&w, &z)?);
            drop(w);
            if matches!(rows, Rows::Probed) {
                let w = Probes::Rademacher.draw(1, dim, &mut second)?;
                samples.across.row_mut(index).assign(&point.term_forms(&w.row(0), &z)?.sum_axis(Axis(1)));
            }
        }
        Ok(samples)
    }

    /// The share of a term, from its wᵀT z for each vector.
    fn share(&self, along: Array1<f64>) -> Measurement {
        let unit = unit(&self.lengths);
        let lengths = &self.lengths / unit;
        self.rows.measured(Mean::ratio(&(along / unit * &lengths), &lengths.pow2()))
    }

    pub fn share_of_parts(&self, parts: &[usize]) -> Measurement {
        self.share(self.along.select(Axis(1), parts).sum_axis(Axis(2)).sum_axis(Axis(1)))
    }

    pub fn operations(&self) -> Vec<(String, Measurement)> {
        let kinds = Operation::ALL.into_iter().zip(self.along.axis_iter(Axis(2)));
        let present = kinds.filter(|(_, forms)| forms.iter().any(|&form| form != 0.0));
        present.map(|(kind, forms)| (kind.name().into(), self.share(forms.sum_axis(Axis(1))))).collect()
    }
}
