//! Fitting several outputs, of which some may be missing in any row.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use ad_core::ndarray::{Array1, Array2, ArrayRef2, Axis, concatenate};
use ad_core::{Error, Result, validate};

use super::{MultiOutput, Outputs, known_rows, marked};
use crate::data::{Scale, check_inputs};
use crate::fit::Callback;
use crate::likelihood::ByRow;
use crate::{Gp, Kernel, Likelihood, Model, Progress};

impl Gp {
    /// Learns from N × D inputs and N × P targets, in which NaN is a missing value.
    pub fn fit_outputs(
        &self,
        x: &ArrayRef2<f64>,
        y: &ArrayRef2<f64>,
        outputs: Outputs,
    ) -> Result<MultiOutput> {
        self.fit_outputs_with(x, y, outputs, |_| ControlFlow::Continue(()))
    }

    /// [`fit_outputs`](Self::fit_outputs), with a callback as in [`fit_with`](Self::fit_with). Independent outputs
    /// are fitted in turn, and the callback can end each fit.
    pub fn fit_outputs_with(
        &self,
        x: &ArrayRef2<f64>,
        y: &ArrayRef2<f64>,
        outputs: Outputs,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<MultiOutput> {
        check_inputs("inputs", x, x.ncols())?;
        validate::shape("targets", y.shape(), &[x.nrows(), y.ncols().max(1)])?;
        let (likelihood, mut each) = (self.likelihood_or_default(), Vec::new());
        likelihood.check_known(&x.column(x.ncols() - 1))?;
        for (output, column) in y.columns().into_iter().enumerate() {
            // Zero suits every likelihood, and keeps the rows' numbers in a message.
            likelihood.check_support(&column.mapv(|y| if y.is_nan() { 0.0 } else { y }))?;
            let rows = known_rows(&column, output)?;
            let targets = column.select(Axis(0), &rows);
            self.refuse_classes(&targets)?;
            each.push((x.select(Axis(0), &rows), targets));
        }
        let (parts, scales) = if outputs == Outputs::Coregionalised && y.ncols() > 1 {
            self.coregionalise(&each, &mut progress)?
        } else {
            let parts = each.iter().map(|(x, y)| self.fit_with(x, y, &mut progress));
            (parts.collect::<Result<_>>()?, Vec::new())
        };
        Ok(MultiOutput { metadata: BTreeMap::new(), parts, scales })
    }

    /// One GP on the rows of every output, and the scale that was taken out of each.
    fn coregionalise(
        &self,
        each: &[(Array2<f64>, Array1<f64>)],
        progress: Callback,
    ) -> Result<(Vec<Model>, Vec<Scale>)> {
        let (mut likelihood, count, columns) = (self.likelihood_or_default(), each.len(), each[0].0.ncols());
        if likelihood.by_row != ByRow::Same {
            return Err(Error::invalid("likelihood", format!("{likelihood} needs independent outputs")));
        }
        self.kernel.check_columns(columns)?;
        let scale =
            |y| if likelihood.has_units() { Scale::of(y) } else { Scale { centre: 0.0, spread: 1.0 } };
        let scales: Vec<_> = each.iter().map(|(_, y)| scale(y)).collect();
        if likelihood.is_gaussian() {
            let shared = likelihood.group.parameters.swap_remove(0);
            likelihood = Likelihood::noise_by_output();
            let noise = &mut likelihood.group.parameters[0];
            noise.value =
                Array1::from_iter(scales.iter().map(|s| shared.value.sum() / s.spread.powi(2))).into_dyn();
            (noise.given, noise.fixed, noise.prior) = (shared.given, shared.fixed, shared.prior);
        }
        let inputs: Vec<_> =
            each.iter().enumerate().map(|(output, (x, _))| marked(x, output, count)).collect();
        let x = concatenate(Axis(0), &Vec::from_iter(inputs.iter().map(|rows| rows.view())))
            .map_err(|error| Error::invalid("inputs", error.to_string()))?;
        let y = each.iter().zip(&scales).flat_map(|((_, y), scale)| (y - scale.centre) / scale.spread);
        let between = Kernel::coregion().on(&Vec::from_iter(columns..columns + count))?;
        let kernel = self.kernel.clone().on(&Vec::from_iter(0..columns))? * between;
        let gp = self.clone().kernel(kernel).likelihood(likelihood);
        Ok((gp.fit_latents(&x, &Array1::from_iter(y), progress)?, scales))
    }
}
