//! A model's predictions, samples and scores.

use ad_core::linalg::{Cholesky, symmetrize};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};
use ad_core::random::Rng;
use ad_core::{Error, Plan, Result, Var, evaluate, select};

use super::Model;
use super::posterior::{Change, Factors};
use crate::data::{check_covariance_fits, check_inputs, outputs, ranges, typed};
use crate::state::Formulas;
use crate::{Calibration, Likelihood, Metrics, Normal, Output, Prediction, tape};

/// How far a prediction has come from the latent function to an observation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    Latent,
    /// With the row's own noise or exposure. It is still normal, and the rest is the same for all rows.
    WithRowEffect,
    Observed,
}

impl Stage {
    /// The last normal stage on the way to this output.
    fn before(output: Output) -> Self {
        if output == Output::Latent { Self::Latent } else { Self::WithRowEffect }
    }
}

impl Model {
    /// The mean and the variance of an observation at each row. For labels the mean is p(y = 1).
    pub fn predict(&self, x: &ArrayRef2<f64>) -> Result<Prediction> {
        self.likelihood().check_variance_exists()?;
        self.marginals(x, Stage::Observed)
    }

    /// The mean and the variance of the latent function at each row.
    pub fn predict_latent(&self, x: &ArrayRef2<f64>) -> Result<Prediction> {
        self.marginals(x, Stage::Latent)
    }

    /// Either of those inside a trace, where it is differentiable in the N × D inputs to any order.
    ///
    /// ```
    /// use gp::ad_core::Function;
    /// use gp::ndarray::{Array1, Axis, array};
    /// use gp::{Gp, Output};
    ///
    /// let x = Array1::<f64>::linspace(-3.0, 3.0, 20);
    /// let model = Gp::default().fit(&x.view().insert_axis(Axis(1)), &x.sin())?;
    /// let mean = Function::trace([1, 1], |x| model.predict_on_tape(x, Output::Latent).mean.sum())?;
    /// assert!((mean.grad(&array![[0.5]])?.sum() - 0.5f64.cos()).abs() < 1e-3);
    /// # Ok::<(), gp::Error>(())
    /// ```
    pub fn predict_on_tape(&self, x: Var, output: Output) -> tape::Prediction {
        let checked = match (&x.shape()[..], output) {
            (&[_, columns], Output::Latent) if columns == self.input_dim() => Ok(Stage::Latent),
            (&[_, columns], _) if columns == self.input_dim() => {
                self.likelihood().check_variance_exists().map(|()| Stage::Observed)
            }
            (shape, _) => {
                Err(Error::invalid("inputs", format!("must be N × {}, found {shape:?}", self.input_dim())))
            }
        };
        match checked {
            Ok(stage) => self.marginals_on_tape(x.t(), stage),
            Err(error) => tape::Prediction { mean: Var::fail(error.clone()), variance: Var::fail(error) },
        }
    }

    /// The covariance between the rows. That of labels, or under a custom likelihood, is a series that is summed to
    /// 10⁻⁸ of the variances.
    pub fn covariance(&self, x: &ArrayRef2<f64>, output: Output) -> Result<Array2<f64>> {
        let Joint { mean, covariance, .. } = self.joint(x, Stage::before(output))?;
        self.rest().covariance_of(output, &mean, covariance)
    }

    /// Joint draws at the rows of `x`, one draw in each row of the result.
    ///
    /// The covariance of near rows is singular, so 10⁻¹⁰ of each row's prior variance is added to its diagonal.
    pub fn sample(
        &self,
        x: &ArrayRef2<f64>,
        output: Output,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Array2<f64>> {
        let Joint { mean, mut covariance, prior_variance } = self.joint(x, Stage::before(output))?;
        let jitter = |variance: &mut f64, prior: &f64| *variance += (1e-10 * prior).max(f64::MIN_POSITIVE);
        covariance.diag_mut().zip_mut_with(&prior_variance, jitter);
        let normal = Normal::new(mean, Cholesky::new(&covariance)?.factor().clone())?.sample(count, rng)?;
        self.rest().samples_of(output, normal, rng)
    }

    /// The log density of each value under the prediction at its own row.
    pub fn log_density(
        &self,
        x: &ArrayRef2<f64>,
        output: Output,
        values: &ArrayRef1<f64>,
    ) -> Result<Array1<f64>> {
        self.rest().log_density_of(output, &self.marginals(x, Stage::before(output))?, values)
    }

    /// Scores the predictions at `x` against the targets.
    pub fn metrics(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Metrics> {
        self.rest().metrics(&self.marginals(x, Stage::WithRowEffect)?, y)
    }

    /// The calibration of the predictions at `x` against the targets.
    pub fn calibration(&self, x: &ArrayRef2<f64>, y: &ArrayRef1<f64>) -> Result<Calibration> {
        self.rest().calibration(&self.marginals(x, Stage::WithRowEffect)?, y)
    }

    fn rest(&self) -> Likelihood {
        self.likelihood().after_row_effect()
    }

    /// The marginals at the columns of `x` up to a normal stage, and what the data changed there.
    fn normal(&self, model: Formulas, factors: Factors, x: Var, stage: Stage) -> (tape::Prediction, Change) {
        let change = factors.at(model.cross(Var::shared(self.points.clone()), x));
        // Only rounding could make the variance negative.
        let variance = (model.diagonal(x) - change.explained_variance()).maximum(0.0);
        let f = tape::Prediction { mean: model.mean(x) + change.mean, variance };
        (if stage == Stage::Latent { f } else { model.likelihood.with_row_effect(x, f) }, change)
    }

    fn marginals_on_tape(&self, x: Var, stage: Stage) -> tape::Prediction {
        let normal = self.mixed(|model, factors| self.normal(model, factors, x, stage).0);
        if stage == Stage::Observed {
            self.rest().with_constants(|rest| rest.observe(normal))
        } else {
            normal
        }
    }

    fn marginals(&self, x: &ArrayRef2<f64>, stage: Stage) -> Result<Prediction> {
        self.check_rows(x, stage)?;
        let formula = |inputs: &[Var]| {
            let prediction = self.marginals_on_tape(inputs[0], stage);
            vec![prediction.mean, prediction.variance]
        };
        let plan = self.plans.get_or_make((x.nrows(), stage), || Plan::trace(&[x.t().shape()], formula))?;
        let [mean, variance] = outputs(plan.run(&[x.t().into_dyn()])?)?;
        Ok(Prediction { mean: typed(mean)?, variance: typed(variance)? })
    }

    fn joint(&self, x: &ArrayRef2<f64>, stage: Stage) -> Result<Joint> {
        check_covariance_fits(x.nrows())?;
        self.check_rows(x, stage)?;
        let ranges = ranges(&x.t());
        let [mean, covariance, prior_variance] = evaluate(|| {
            let x = Var::constant(&x.t());
            let joint = self.mixed_jointly(|model, factors| {
                let (marginals, change) = self.normal(model, factors, x, stage);
                let covariance = model.within(&ranges).covariance(x) - change.explained_covariance();
                let variance = select(Var::eye(x.dim(1)), marginals.variance, covariance);
                tape::Prediction { variance, ..marginals }
            });
            let prior = self.mixed(|model, _| tape::Prediction {
                mean: Var::zeros([x.dim(1)]),
                variance: model.diagonal(x),
            });
            [joint.mean, joint.variance, prior.variance]
        })?;
        let (mean, prior_variance) = (typed(mean)?, typed(prior_variance)?);
        Ok(Joint { mean, covariance: symmetrize(typed(covariance)?)?, prior_variance })
    }

    fn check_rows(&self, x: &ArrayRef2<f64>, stage: Stage) -> Result<()> {
        check_inputs("inputs", x, self.input_dim())?;
        if stage == Stage::Latent {
            Ok(())
        } else {
            self.likelihood().check_known_to_predict(&x.column(x.ncols() - 1))
        }
    }
}

/// A normal stage at several rows.
struct Joint {
    mean: Array1<f64>,
    covariance: Array2<f64>,
    prior_variance: Array1<f64>,
}
