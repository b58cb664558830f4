//! Likelihoods that differ between rows.
//!
//! What is known of a row comes as its last input column, which the kernel and the mean do not see. So it follows the
//! row through subsamples, minibatches, predictions and files.

use ad_core::ndarray::ArrayRef1;
use ad_core::{Error, Result, Var};

use super::{BoundLikelihood, Family, Likelihood};
use crate::kernel::Route;
use crate::parameter::{Domain, Extent, Parameter, Prior, scalar};
use crate::tape::Prediction;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ByRow {
    Same,
    KnownNoise,
    VaryingNoise,
    /// The last columns are one-hot, and `noise` has a value for each of them.
    NoiseByOutput,
    Exposure,
}

impl ByRow {
    pub(super) fn name(self) -> Option<&'static str> {
        match self {
            Self::Same => None,
            Self::KnownNoise => Some("known-noise"),
            Self::VaryingNoise => Some("varying-noise"),
            Self::NoiseByOutput => Some("noise-by-output"),
            Self::Exposure => Some("poisson-exposure"),
        }
    }

    /// What the last input column holds, if it is the likelihood's own.
    fn known(self) -> Option<&'static str> {
        match self {
            Self::KnownNoise => Some("noise variance"),
            Self::Exposure => Some("exposure"),
            _ => None,
        }
    }
}

impl Likelihood {
    /// y ~ N(f, s), where the variance s is known for each row and is its last input column. The kernel and the mean
    /// see only the other columns. In rows to predict, s may be zero.
    pub fn known_noise() -> Self {
        Self { by_row: ByRow::KnownNoise, ..Self::of(Family::Gaussian, Vec::new()) }
    }

    /// y ~ N(f, σ² exp g(x)), where σ² is `noise` and g is a smooth function that is learned.
    ///
    /// g has an RBF prior with the standard deviation 1.5 and a `length_scale` of its own. It is held as whitened
    /// `weights` at up to 24 fixed `points`.
    pub fn varying_noise() -> Self {
        let real = |name| Parameter::unset(name, Domain::Real, Extent::Any);
        let mut likelihood = Self { by_row: ByRow::VaryingNoise, ..Self::gaussian() };
        likelihood.group.parameters.extend([
            Parameter::unset("length_scale", Domain::Positive, Extent::Columns),
            Parameter { prior: Some(Prior::normal(0.0, 1.5)), ..real("weights") },
            real("points").held_fixed(),
        ]);
        likelihood
    }

    /// Counts with the rate t eᶠ, where the exposure t is each row's last input column. The kernel and the mean see
    /// only the other columns.
    pub fn poisson_exposure() -> Self {
        Self { by_row: ByRow::Exposure, ..Self::poisson() }
    }

    pub(crate) fn noise_by_output() -> Self {
        let mut likelihood = Self { by_row: ByRow::NoiseByOutput, ..Self::gaussian() };
        likelihood.group.parameters[0].extent = Extent::Any;
        likelihood
    }

    /// The number of input columns, at the end, that only the likelihood reads.
    pub fn own_columns(&self) -> usize {
        usize::from(self.by_row.known().is_some())
    }

    /// How many of these input columns are left to the kernel. The likelihood's values must suit that number.
    pub(crate) fn width_of(&self, columns: usize) -> Result<usize> {
        if let (Some(known), ..=1) = (self.by_row.known(), columns) {
            let reason = format!("{self} needs at least one input, and then the {known} as the last column");
            return Err(Error::invalid("inputs", reason));
        }
        let width = columns - self.own_columns();
        self.group.parameters.iter().try_for_each(|p| p.check_columns(width)).map(|()| width)
    }

    /// Requires a last input column that the likelihood can learn from.
    pub(crate) fn check_known(&self, last: &ArrayRef1<f64>) -> Result<()> {
        self.check_known_by(last, |value| value > 0.0, "above zero")
    }

    /// Requires a last input column that it can predict for.
    pub(crate) fn check_known_to_predict(&self, last: &ArrayRef1<f64>) -> Result<()> {
        match self.by_row {
            ByRow::KnownNoise => self.check_known_by(last, |value| value >= 0.0, "zero or more"),
            _ => self.check_known(last),
        }
    }

    fn check_known_by(&self, last: &ArrayRef1<f64>, allowed: fn(f64) -> bool, rule: &str) -> Result<()> {
        let Some(known) = self.by_row.known() else { return Ok(()) };
        last.iter().position(|&value| !allowed(value)).map_or(Ok(()), |row| {
            let reason = format!("its {known} is {}, but must be {rule}", last[row]);
            Err(Error::InvalidRow { name: "inputs", row, reason })
        })
    }

    pub(super) fn check_same_for_all_rows(&self) -> Result<()> {
        match self.by_row {
            ByRow::Same => Ok(()),
            _ => Err(Error::invalid(
                self.name(),
                "differs between rows; ask the model, which has their inputs",
            )),
        }
    }

    /// The likelihood of f [`with_row_effect`](BoundLikelihood::with_row_effect), which is the same for all rows.
    pub(crate) fn after_row_effect(&self) -> Self {
        let mut rest = Self { by_row: ByRow::Same, ..self.clone() };
        if self.is_gaussian() {
            rest.group.parameters = vec![Parameter::given("noise", Domain::Positive, scalar(0.0))];
        }
        rest
    }
}

impl BoundLikelihood<'_> {
    /// A Gaussian likelihood's variance at the columns of `x`: one for each, or a scalar for all.
    pub fn noise(self, x: Var) -> Var {
        match self.by_row {
            ByRow::KnownNoise => x.at(x.dim(0) - 1),
            ByRow::VaryingNoise => self.p.get("noise") * self.log_noise_ratio(x).exp(),
            ByRow::NoiseByOutput => {
                let each = self.p.get("noise");
                each.matmul(x.slice(0, x.dim(0).saturating_sub(each.size())..))
            }
            ByRow::Same | ByRow::Exposure => self.p.get("noise"),
        }
    }

    /// f with the normal term that each row adds to it: Gaussian noise, or the logarithm of the exposure.
    pub fn with_row_effect(self, x: Var, f: Prediction) -> Prediction {
        match (self.family, self.by_row) {
            (Family::Gaussian, _) => Prediction { variance: f.variance + self.noise(x), ..f },
            (_, ByRow::Exposure) => Prediction { mean: f.mean + x.at(x.dim(0) - 1).log(), ..f },
            _ => f,
        }
    }

    /// g(x) = wᵀL⁻¹k(Z, x), where k(Z, Z) = L Lᵀ.
    fn log_noise_ratio(self, x: Var) -> Var {
        let weights = self.p.get("weights");
        let points = self.p.get("points").reshape([weights.size(), x.dim(0)]).t();
        let k = |b| (-0.5 * Route::Direct.squared_distances(self.p.get("length_scale"), points, b)).exp();
        let lower = (k(points) + 1e-6 * Var::eye(weights.size())).cholesky();
        lower.solve_lower_transposed(weights).matmul(k(x))
    }
}
