//! Averaging a model's predictions over draws of its hyperparameters.

use ad_core::ndarray::{ArcArray, ArcArray2, Array2, Array3, Axis, Ix3};
use ad_core::{Error, Result, Var, stack, validate, vmap};

use super::Model;
use super::posterior::Factors;
use crate::Method;
use crate::data::outputs;
use crate::state::Formulas;
use crate::tape::Prediction;

/// An exact GP's posterior at each draw, along the first axis.
#[derive(Clone, Debug)]
pub(super) struct Draws {
    /// The parameters that are not fixed, with the positive ones as logarithms.
    pub flat: ArcArray2<f64>,
    lower: ArcArray<f64, Ix3>,
    mean: ArcArray2<f64>,
}

impl Draws {
    fn on_tape(&self) -> [Var; 3] {
        [Var::shared(self.flat.clone()), Var::shared(self.lower.clone()), Var::shared(self.mean.clone())]
    }
}

impl Model {
    /// The number of draws of the hyperparameters that predictions are averaged over, or 0 if they are not.
    pub fn hyperparameter_draws(&self) -> usize {
        self.draws.as_ref().map_or(0, |draws| draws.flat.nrows())
    }

    pub(crate) fn averaged_over(self, flat: Array2<f64>) -> Result<Self> {
        if self.state.method != Method::Exact {
            return Err(Error::invalid("draws", "belong only to an exact GP"));
        }
        let (count, rows) = (flat.nrows(), self.points.ncols());
        validate::fits("the factors of the draws", &[count, rows, rows], "use fewer rows")?;
        let data = self.data()?;
        let plan = self.state.plan(&data, |flat, x, y| {
            let values = self.state.values(flat);
            let model = self.state.bind(&values);
            let lower = model.noisy_covariance(x).cholesky();
            vec![lower, lower.solve_lower(y - model.mean(x))]
        })?;
        let (mut lower, mut mean) = (Array3::zeros((count, rows, rows)), Array2::zeros((count, rows)));
        for (index, draw) in flat.rows().into_iter().enumerate() {
            let [factor, weights] = outputs(plan.run(&data.plan_inputs(&draw))?)?;
            lower.index_axis_mut(Axis(0), index).assign(&factor);
            mean.row_mut(index).assign(&weights);
        }
        let draws = Draws { flat: flat.into_shared(), lower: lower.into_shared(), mean: mean.into_shared() };
        Ok(Self { draws: Some(draws), ..self })
    }

    /// A prediction at the model's hyperparameters, or the moments of its mixture over their draws.
    pub(super) fn mixed(&self, formula: impl FnOnce(Formulas, Factors) -> Prediction) -> Prediction {
        let Some(draws) = &self.draws else { return self.at_mode(formula) };
        let one = |draw| {
            let Prediction { mean, variance } = self.at_draw(draw, formula);
            [mean, variance]
        };
        let [means, variances] = vmap(one, draws.on_tape());
        let mean = means.mean_axis(0);
        Prediction { mean, variance: (variances + (means - mean).square()).mean_axis(0) }
    }

    /// The same for a mean and a covariance matrix. The draws are taken in turn, so that few matrices are held.
    pub(super) fn mixed_jointly(&self, formula: impl Fn(Formulas, Factors) -> Prediction) -> Prediction {
        let Some(draws) = &self.draws else { return self.at_mode(formula) };
        let (all, share) = (draws.on_tape(), (draws.flat.nrows() as f64).recip());
        let (mut means, mut within) = (Vec::new(), Var::scalar(0.0));
        for index in 0..draws.flat.nrows() {
            let one = self.at_draw(all.map(|each| each.at(index)), &formula);
            means.push(one.mean);
            within += one.variance;
        }
        let means = stack(&means, 0);
        let (mean, apart) = (means.mean_axis(0), means - means.mean_axis(0));
        Prediction { mean, variance: share * (within + apart.t().matmul(apart)) }
    }

    fn at_mode<T>(&self, formula: impl FnOnce(Formulas, Factors) -> T) -> T {
        formula(self.state.bind(&self.state.constants()), self.posterior.on_tape())
    }

    fn at_draw<T>(&self, [flat, lower, mean]: [Var; 3], formula: impl FnOnce(Formulas, Factors) -> T) -> T {
        formula(self.state.bind(&self.state.values(flat)), Factors { lower, rotation: None, mean })
    }
}
