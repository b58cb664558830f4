//! From the results of single batches to those of the whole problem.

use ad_core::ndarray::{Array, ArrayD, ArrayRef, Axis, Dimension};
use ad_core::{Error, Result, validate};

use super::{Problem, Reduction};
use crate::data::Rows;

/// Adds each array to its total. There are no totals at first.
pub(crate) fn add(totals: &mut Vec<ArrayD<f64>>, arrays: Vec<ArrayD<f64>>) -> Result<()> {
    if totals.is_empty() {
        *totals = arrays;
        return Ok(());
    }
    for (total, array) in totals.iter_mut().zip(&arrays) {
        validate::shape("one batch's result", array.shape(), total.shape())?;
        *total += array;
    }
    Ok(())
}

/// Plans check their own results. This is for the arithmetic that follows them.
fn require_finite<D: Dimension>(array: &ArrayRef<f64, D>, operation: &str) -> Result<()> {
    validate::finite(operation, array).map_err(|_| Error::NonFinite {
        operation: operation.into(),
        value: "an infinity",
        location: "the objective".into(),
    })
}

impl Problem {
    /// The batches, if they stay in memory.
    pub(crate) fn kept(&self) -> &[Rows] {
        self.0.data.kept()
    }

    /// What the reduction multiplies the sum by.
    pub(crate) fn scale(&self) -> f64 {
        match self.0.reduction {
            Reduction::Sum => 1.0,
            Reduction::Mean => self.census().weight.recip(),
            Reduction::MeanOfTerms => self.census().terms.recip(),
        }
    }

    /// The sum over the batches of what `each` gives, in their order, times the [`scale`](Self::scale).
    ///
    /// Every quantity that sums over rows comes through here. Batches that count for nothing are left out.
    pub(crate) fn sum(
        &self,
        mut each: impl FnMut(&Rows) -> Result<Vec<ArrayD<f64>>>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let (mut totals, scale) = (Vec::new(), self.scale());
        self.pass(|rows| if rows.weight > 0.0 { add(&mut totals, each(rows)?) } else { Ok(()) })?;
        if scale != 1.0 || self.kept().len() != 1 {
            for total in &mut totals {
                *total *= scale;
                require_finite(total, "sum")?;
            }
        }
        Ok(totals)
    }

    /// What `each` gives for the rows of each batch, joined along the first axis.
    pub(crate) fn list(
        &self,
        mut each: impl FnMut(&Rows) -> Result<Vec<ArrayD<f64>>>,
    ) -> Result<Vec<ArrayD<f64>>> {
        const ADVICE: &str = "take one batch at a time";
        let mut lists = Vec::new();
        self.pass(|rows| {
            let arrays = each(rows)?;
            if lists.is_empty() {
                lists = arrays;
                let fits = |list: &ArrayD<f64>| {
                    validate::fits("a result", &[self.rows(), list.len() / rows.batch.rows()], ADVICE)
                };
                return if rows.batch.rows() < self.rows() {
                    lists.iter().try_for_each(fits)
                } else {
                    Ok(())
                };
            }
            let joined =
                lists.iter_mut().zip(&arrays).try_for_each(|(list, own)| list.append(Axis(0), own.view()));
            joined.map_err(|_| {
                Error::invalid("the rows", format!("differ in their numbers of outputs; {ADVICE}"))
            })
        })?;
        Ok(lists)
    }

    fn pass(&self, each: impl FnMut(&Rows) -> Result<()>) -> Result<()> {
        self.0.data.pass(self.model(), self.loss(), self.rows(), each)
    }
}

/// `sum` + `decay` × `x`: weight decay, which is added once, after the sum over the batches.
pub(crate) fn with_decay<D: Dimension>(
    mut sum: Array<f64, D>,
    decay: f64,
    x: &ArrayRef<f64, D>,
) -> Result<Array<f64, D>> {
    if decay > 0.0 {
        sum.scaled_add(decay, x);
        require_finite(&sum, "weight decay")?;
    }
    Ok(sum)
}
