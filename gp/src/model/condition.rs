//! Conditioning a fitted model on more rows.

use std::f64::consts::TAU;

use ad_core::Result;
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, Ix1, concatenate};
use ad_core::random::seeded;

use super::{Model, Weights};
use crate::data::{Data, check_inputs, compute, ranges};
use crate::fit::{AVERAGED_ROWS, inducing};
use crate::objective::Natural;
use crate::state::State;
use crate::tape::unexplained;
use crate::{FitReport, Form, Method, Normal};

/// A new row may become an inducing point if the old ones leave this share of its prior variance unexplained.
const UNEXPLAINED: f64 = 1e-3;

impl Model {
    /// The posterior after these rows as well, with the same hyperparameters. The model itself does not change.
    ///
    /// An exact GP gives the posterior of all its rows, and keeps any draws up to 400 of them. A sparse one takes
    /// its q as the prior, which for a Gaussian likelihood is the same as having seen all rows at once. If the new
    /// rows lie where it has no inducing points, it adds up to as many again among them.
    pub fn condition(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Self> {
        let new = self.checked(x, y)?;
        let mut model = match &self.weights {
            Weights::Exact(_) => self.exact_with(&new)?,
            Weights::Sparse(q) => self.sparse_with(q, &new)?,
        };
        model.metadata.clone_from(&self.metadata);
        Ok(model.named(self.method))
    }

    /// Rows that this model could have been fitted to.
    pub(super) fn checked(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Data> {
        check_inputs("inputs", x, self.input_dim())?;
        self.likelihood().check_known(&x.column(x.ncols() - 1))?;
        self.likelihood().check_support(y)?;
        Data::new(x, y)
    }

    fn exact_with(&self, new: &Data) -> Result<Self> {
        Method::Exact.check_size(self.points.ncols() + new.rows())?;
        let old = self.data()?;
        let inputs = concatenate![Axis(1), old.inputs, new.inputs].as_standard_layout().to_shared();
        let all = Data { inputs, targets: concatenate![Axis(0), old.targets, new.targets].into_shared() };
        let state = State { ranges: ranges(&all.narrowed(self.state.width).inputs), ..self.state.clone() };
        let mut model = Self::new(state, &all, self.report.clone())?;
        if let Weights::Exact(weights) = &model.weights {
            let log_determinant = 2.0 * model.posterior.lower.diag().ln().sum();
            let constant = all.rows() as f64 * TAU.ln();
            model.report.objective = -0.5 * (weights.dot(weights) + log_determinant + constant);
        }
        match &self.draws {
            Some(draws) if all.rows() <= AVERAGED_ROWS => model.averaged_over(draws.flat.to_owned()),
            _ => Ok(model),
        }
    }

    fn sparse_with(&self, q: &Normal, new: &Data) -> Result<Self> {
        let (added, old) = (self.uncovered(new)?, q.mean().len());
        let (count, mut state) = (old + added.nrows(), self.state.clone());
        state.method.check_size(count)?;
        let points = concatenate![Axis(0), self.points.t(), added].as_standard_layout().into_owned();
        state.ranges = ranges(&points.t());
        state.set_inducing_points(points);
        state.parameters_mut().for_each(|(_, parameter)| parameter.fixed = true);
        // Points that come last leave the whitened values before them as they were, and start at their prior.
        let (mut mean, mut factor) = (Array1::zeros(count), Array2::eye(count));
        mean.slice_each_axis_mut(|_| (..old).into()).assign(q.mean());
        factor.slice_each_axis_mut(|_| (..old).into()).assign(q.factor());
        let earlier = [Normal::new(mean, factor)?];
        state.method = Method::Svgp(Form::Whitened);
        state.set_q(&earlier);
        let mut flat = state.flat();
        let gain = Natural::new(&state, new, 1.0, earlier.first())?.optimise(&mut flat, new, 1e-9)?;
        state.set_flat(&flat)?;
        let q = state.whitened_q()?.swap_remove(0);
        let state = State { inducing: state.inducing, ..self.state.clone() };
        let points = state.inducing_points().map_or(self.points.clone(), |z| z.t().to_shared());
        let report = FitReport { objective: self.report.objective + gain, ..self.report.clone() };
        Self::assemble(state, points, report, |_, _| Ok(Weights::Sparse(q)))
    }

    /// Inducing points for the new rows that the present ones do not explain.
    fn uncovered(&self, new: &Data) -> Result<Array2<f64>> {
        let excess = compute::<Ix1>(|| {
            let (values, x) = (self.state.constants(), new.on_tape().0);
            let model = self.state.bind(&values);
            unexplained(model.whitened_cross(x), model.diagonal(x)) - UNEXPLAINED * model.diagonal(x)
        })?;
        let rows = Vec::from_iter((0..new.rows()).filter(|&row| excess[row] > 0.0));
        if rows.is_empty() {
            return Ok(Array2::zeros((0, self.state.width)));
        }
        let candidates = new.narrowed(self.state.width).select(&rows);
        inducing::choose(self.kernel(), &candidates, self.points.ncols(), &mut seeded(0))
    }
}
