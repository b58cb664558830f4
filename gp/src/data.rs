//! Checked training data, and the moves between plain arrays and the tape.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use ad_core::ndarray::{
    ArcArray1, ArcArray2, Array, Array1, ArrayD, ArrayRef1, ArrayRef2, ArrayView1, ArrayViewD, Axis,
    Dimension,
};
use ad_core::random::{Rng, rand};
use ad_core::{Error, Result, Var, validate};
use serde::{Deserialize, Serialize};

/// Inputs as D × N, since the engine is fastest with the long axis last, and N targets.
#[derive(Clone, Debug)]
pub(crate) struct Data {
    pub inputs: ArcArray2<f64>,
    pub targets: ArcArray1<f64>,
}

impl Data {
    pub fn new(x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Self> {
        let inputs = transposed("inputs", x, x.ncols())?;
        check_targets(y, x.nrows())?;
        Ok(Self { inputs, targets: y.to_owned().into_shared() })
    }

    pub fn rows(&self) -> usize {
        self.inputs.ncols()
    }

    pub fn columns(&self) -> usize {
        self.inputs.nrows()
    }

    pub fn on_tape(&self) -> (Var, Var) {
        (Var::shared(self.inputs.clone()), Var::shared(self.targets.clone()))
    }

    /// The inputs of a plan that takes parameters, inputs and targets.
    pub fn plan_inputs<'a>(&'a self, parameters: &'a ArrayRef1<f64>) -> [ArrayViewD<'a, f64>; 3] {
        [parameters.view().into_dyn(), self.inputs.view().into_dyn(), self.targets.view().into_dyn()]
    }

    pub fn select(&self, rows: &[usize]) -> Self {
        let inputs =
            ArcArray2::from_shape_fn((self.columns(), rows.len()), |(d, n)| self.inputs[[d, rows[n]]]);
        Self { inputs, targets: self.targets.select(Axis(0), rows).into_shared() }
    }

    /// At most `count` rows, drawn without replacement.
    pub fn subsample(&self, count: usize, rng: &mut impl Rng) -> Self {
        if self.rows() <= count {
            return self.clone();
        }
        self.select(&rand::seq::index::sample(rng, self.rows(), count).into_vec())
    }

    /// Each row once, if some are copies, at most `most` are left, and no two of those have the same inputs.
    pub fn without_copies(&self, most: usize) -> Option<Self> {
        let (mut first, mut rows) = (HashMap::new(), Vec::new());
        for (row, inputs) in self.inputs.columns().into_iter().enumerate() {
            let original = *first.entry(bits(&inputs)).or_insert(row);
            rows.extend((original == row).then_some(row));
            (self.targets[original] == self.targets[row] && rows.len() <= most).then_some(())?;
        }
        (rows.len() < self.rows()).then(|| self.select(&rows))
    }

    pub fn has_distinct_inputs(&self) -> bool {
        let mut seen = HashSet::new();
        self.inputs.columns().into_iter().all(|inputs| seen.insert(bits(&inputs)))
    }

    /// The same rows with only their first `width` input columns.
    pub fn narrowed(&self, width: usize) -> Self {
        let inputs = self.inputs.clone().slice_axis_move(Axis(0), (..width).into());
        Self { inputs, targets: self.targets.clone() }
    }

    /// The squared distance from one row to each, with every column in its own unit.
    pub fn squared_distances(&self, row: usize, units: &Array1<f64>) -> Array1<f64> {
        let mut squares = Array1::zeros(self.rows());
        for (column, unit) in self.inputs.rows().into_iter().zip(units) {
            let (from, scale) = (column[row], unit.recip());
            squares.zip_mut_with(&column, |sum: &mut f64, x| *sum += ((x - from) * scale).powi(2));
        }
        squares
    }

    /// The mean and the spread of each input column's [`usual`] values.
    pub fn column_scales(&self) -> (Array1<f64>, Array1<f64>) {
        let scale = |column: ArrayView1<f64>| {
            let usual = usual(&column);
            Scale::of(&column.iter().copied().filter(|x| usual.contains(x)).collect::<Array1<f64>>())
        };
        let scales: Vec<_> = self.inputs.rows().into_iter().map(scale).collect();
        (scales.iter().map(|s| s.centre).collect(), scales.iter().map(|s| s.spread).collect())
    }
}

/// A key that is the same for equal inputs.
fn bits(inputs: &ArrayRef1<f64>) -> Array1<u64> {
    inputs.mapv(|x| (x + 0.0).to_bits())
}

/// Where some numbers lie.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Scale {
    /// Their mean.
    pub centre: f64,
    /// Their standard deviation. If they are all equal it is their magnitude, or 1, so it is never zero.
    pub spread: f64,
}

impl Scale {
    pub fn of(values: &ArrayRef1<f64>) -> Self {
        let first = values.first().copied().unwrap_or(0.0);
        let unit = values.fold(0.0, |largest, x| (x - first).abs().max(largest));
        if unit == 0.0 {
            return Self { centre: first, spread: if first == 0.0 { 1.0 } else { first.abs() } };
        }
        // Relative to the first value and the range, so that no offset cancels and no square overflows.
        let relative = values.mapv(|x| (x - first) / unit);
        let mean = relative.sum() / values.len() as f64;
        Self { centre: first + unit * mean, spread: unit * relative.std(0.0) }
    }
}

/// Where the values lie, but for any that are far from the rest: past the middle four fifths by over twenty times
/// their width. Such a value says nothing of the distances between the others.
pub(crate) fn usual(values: &ArrayRef1<f64>) -> RangeInclusive<f64> {
    let (mut values, tail) = (values.to_vec(), values.len().div_ceil(10).min((values.len() - 1) / 2));
    let [low, high] =
        [tail, values.len() - 1 - tail].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
    let reach = if high > low { 20.0 * (high - low) } else { f64::INFINITY };
    low - reach..=high + reach
}

/// The range of each row of a D × N array.
pub(crate) fn ranges(points: &ArrayRef2<f64>) -> Vec<f64> {
    let ends = |(low, high): (f64, f64), &x: &f64| (low.min(x), high.max(x));
    let all = points.rows().into_iter().map(|row| row.fold((f64::INFINITY, f64::NEG_INFINITY), ends));
    all.map(|(low, high)| high - low).collect()
}

/// Requires a finite, non-empty matrix with this many columns.
pub(crate) fn check_inputs(name: &'static str, x: &ArrayRef2<f64>, columns: usize) -> Result<()> {
    if x.is_empty() {
        return Err(Error::invalid(name, format!("need at least one row and column, found {:?}", x.shape())));
    }
    validate::shape(name, x.shape(), &[x.nrows(), columns])?;
    validate::finite_rows(name, x)
}

pub(crate) fn check_targets(y: &ArrayRef1<f64>, rows: usize) -> Result<()> {
    validate::shape("targets", y.shape(), &[rows])?;
    validate::finite_rows("targets", y)
}

/// Requires room for the covariance between this many rows, and for one more matrix of its size.
pub(crate) fn check_covariance_fits(rows: usize) -> Result<()> {
    validate::fits("a full covariance", &[2, rows, rows], "predict variances, or fewer rows")
}

/// Checked inputs, as D × N.
pub(crate) fn transposed(name: &'static str, x: &ArrayRef2<f64>, columns: usize) -> Result<ArcArray2<f64>> {
    check_inputs(name, x, columns)?;
    Ok(x.t().as_standard_layout().into_owned().into_shared())
}

/// A result of the engine, with the number of axes that its formula gives it.
pub(crate) fn typed<D: Dimension>(array: ArrayD<f64>) -> Result<Array<f64, D>> {
    let shape = array.shape().to_vec();
    array.into_dimensionality().map_err(|_| Error::invalid("result", format!("cannot have shape {shape:?}")))
}

/// Traces one array and computes it.
pub(crate) fn compute<D: Dimension>(formula: impl FnOnce() -> Var) -> Result<Array<f64, D>> {
    let [array] = ad_core::evaluate(|| [formula()])?;
    typed(array)
}

/// Traces one number and computes it.
pub(crate) fn compute_scalar(formula: impl FnOnce() -> Var) -> Result<f64> {
    Ok(compute::<ad_core::ndarray::Ix0>(formula)?.into_scalar())
}

/// The outputs of a plan, as many as it was traced with.
pub(crate) fn outputs<const N: usize>(arrays: Vec<ArrayD<f64>>) -> Result<[ArrayD<f64>; N]> {
    arrays.try_into().map_err(|_| Error::invalid("plan", format!("must have {N} outputs")))
}

/// A scalar or a vector as a column, to broadcast along the last axis.
pub(crate) fn column(v: Var) -> Var {
    v.reshape([v.size(), 1])
}

/// Finds a name in a table of choices, ignoring letter case and the difference between `-` and `_`.
pub(crate) fn choose<T: Clone>(what: &str, text: &str, names: &[&str], choices: &[T]) -> Result<T> {
    let wanted = text.trim().to_lowercase().replace('_', "-");
    let found = names.iter().zip(choices).find(|(name, _)| name.replace('_', "-") == wanted);
    let unknown = || Error::invalid(what, format!("{text:?} is not one of {}", names.join(", ")));
    found.map(|(_, choice)| choice.clone()).ok_or_else(unknown)
}
