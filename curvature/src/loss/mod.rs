//! Losses of one sample's outputs.

mod binary;
mod classes;
mod label;
mod targets;

use std::fmt;
use std::sync::Arc;

use ad_core::ndarray::ArrayViewMut1;
use ad_core::random::rand_distr::{OpenClosed01, StandardNormal};
use ad_core::random::{Rng, RngExt};
use ad_core::transform::vmap_last;
use ad_core::{Error, Recording, Result, Var, hvp, select};

pub use self::binary::BinaryCrossEntropy;
use self::classes::Classes;
pub use self::classes::{ClassAxis, CrossEntropy};
use crate::layer::Columns;
use crate::recorder::Recorder;

/// The loss ℓ(f, t) of one sample's outputs f against its target t, with Hessian Λ = ∇²_f ℓ.
#[derive(Clone)]
pub enum Loss {
    /// ½‖f − t‖², with Λ = I. Note the half.
    Squared,
    /// Σ softplus(f) − t f for logits f and targets in \[0, 1\], with Λ = diag σ(f) σ(−f).
    Logistic,
    /// logsumexp(f) − tᵀf for a vector of logits f, with Λ = diag p − p pᵀ. A target is a class index or a
    /// probability vector.
    Softmax,
    /// ‖f − t‖², with Λ = 2I: PyTorch's `MSELoss`.
    SquaredError,
    /// The logistic loss with weights: PyTorch's `BCEWithLogitsLoss`.
    BinaryCrossEntropy(BinaryCrossEntropy),
    /// A softmax at each position, such as each token or pixel: PyTorch's `CrossEntropyLoss`.
    CrossEntropy(CrossEntropy),
    /// Your own: see [`Loss::custom`].
    Custom(Arc<dyn Fn(Var, Var) -> Var + Send + Sync>),
}

/// A loss, for outputs of one shape, by the distribution that it is the negative log density of.
pub(crate) enum Family<'a> {
    /// With Λ = this number times I.
    Gaussian(f64),
    Binary(&'a BinaryCrossEntropy),
    Classes(Classes<'a>),
    Custom(&'a (dyn Fn(Var, Var) -> Var + Send + Sync)),
}

/// weight × value, where a weight of zero drops even an infinite value.
fn weighted(weight: Var, value: Var) -> Var {
    weight * select(weight.equal(0.0) * value.abs().equal(f64::INFINITY), 0.0, value)
}

impl Loss {
    /// A loss of one sample's outputs and its row of the targets, each in its own shape, that gives one number.
    ///
    /// It is recorded once for each pair of shapes. Its Λ comes from the tape, and need not be positive
    /// semi-definite.
    pub fn custom(loss: impl Fn(Var, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::from_recorder(move |shapes| Recording::trace(shapes, |both| vec![loss(both[0], both[1])]))
    }

    /// Like [`custom`](Self::custom), but asks `record` for a recording on the shapes of one sample's outputs and
    /// of its target.
    pub fn from_recorder(record: impl Fn(&[&[usize]]) -> Result<Recording> + Send + Sync + 'static) -> Self {
        let recorder = Recorder::new("loss", record);
        Self::Custom(Arc::new(move |outputs, target| recorder.call(&[], &[outputs, target])))
    }

    /// `outputs` is the shape of one sample's.
    pub(crate) fn family(&self, outputs: &[usize]) -> Family<'_> {
        static LOGISTIC: BinaryCrossEntropy = BinaryCrossEntropy { weights: None, positive_weights: None };
        static SOFTMAX: CrossEntropy = CrossEntropy::new(ClassAxis::First);
        match self {
            Self::Squared => Family::Gaussian(1.0),
            Self::SquaredError => Family::Gaussian(2.0),
            Self::Logistic => Family::Binary(&LOGISTIC),
            Self::BinaryCrossEntropy(loss) => Family::Binary(loss),
            Self::Softmax => Family::Classes(SOFTMAX.on(&[outputs.iter().product()])),
            Self::CrossEntropy(loss) => Family::Classes(loss.on(outputs)),
            Self::Custom(loss) => Family::Custom(&**loss),
        }
    }

    /// Records ℓ(f, t) for one sample, inside a trace.
    pub fn value(&self, outputs: Var, target: Var) -> Var {
        if let Err(error) = self.check_shapes(&outputs.shape(), &target.shape()) {
            return Var::fail(error);
        }
        match self.family(&outputs.shape()) {
            Family::Gaussian(curvature) => {
                0.5 * curvature * (outputs.flatten() - target.flatten()).square().sum()
            }
            Family::Binary(loss) => loss.value(outputs, target),
            Family::Classes(loss) => loss.value(outputs, target),
            Family::Custom(loss) => match loss(outputs, target) {
                value if value.size() == 1 => value.reshape([]),
                value => Var::fail(Error::invalid(
                    "loss",
                    format!("gives shape {:?}, not one number", value.shape()),
                )),
            },
        }
    }

    /// Some columns of U and V with Λ = U Vᵀ: those that `units`, some columns of the identity, pick.
    ///
    /// Every loss but a custom one has a root in closed form, so that V is U.
    pub(crate) fn columns(&self, outputs: Var, target: Var, units: Var) -> Columns {
        match self.family(&outputs.shape()) {
            Family::Gaussian(curvature) => (curvature.sqrt() * units, None),
            Family::Binary(loss) => (loss.root(outputs, target).insert_axis(1) * units, None),
            Family::Classes(loss) => (loss.root(outputs, target, units), None),
            Family::Custom(_) => {
                let column =
                    |unit: Var| hvp(|f| self.value(f, target), outputs, unit.reshape(outputs.shape()));
                (units, Some(vmap_last(&[units], |unit| vec![column(unit[0]).flatten()])[0]))
            }
        }
    }

    /// ∇_f ℓ for targets drawn from the model's own distribution, as outputs × draws. Their covariance is Λ.
    pub(crate) fn sampled_gradients(&self, outputs: Var, target: Var, noise: Var) -> Var {
        match self.family(&outputs.shape()) {
            Family::Gaussian(curvature) => curvature.sqrt() * noise,
            Family::Binary(loss) => loss.sampled_gradients(outputs, target, noise),
            Family::Classes(loss) => loss.sampled_gradients(outputs, target, noise),
            Family::Custom(_) => Var::fail(Self::no_distribution()),
        }
    }

    pub(crate) fn no_distribution() -> Error {
        let reason = "needs targets drawn with covariance Λ, but a custom loss defines no distribution and its Λ \
                      may have no square root; use the GGN";
        Error::invalid("the Monte Carlo Fisher", reason)
    }

    /// The shape of the random numbers behind one sample's draws.
    pub(crate) fn noise_shape(&self, outputs: &[usize], draws: usize) -> Vec<usize> {
        match self.family(outputs) {
            Family::Classes(loss) => vec![loss.positions, draws, 2],
            _ => vec![outputs.iter().product(), draws],
        }
    }

    /// Fills in those numbers. An ignored label takes none, so that padding moves no other label's.
    pub(crate) fn draw_noise(
        &self,
        outputs: &[usize],
        target: &[f64],
        mut noise: ArrayViewMut1<f64>,
        rng: &mut impl Rng,
    ) {
        if let Family::Gaussian(_) = self.family(outputs) {
            return noise.map_inplace(|x| *x = rng.sample(StandardNormal));
        }
        let (ignored, each) = (self.ignored_label(outputs, target.len()), noise.len() / target.len());
        for (index, x) in noise.iter_mut().enumerate() {
            *x = if ignored.is_some_and(|label| target[index / each] == label) {
                1.0
            } else {
                rng.sample(OpenClosed01)
            };
        }
    }
}

impl fmt::Debug for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Squared => "Squared",
            Self::Logistic => "Logistic",
            Self::Softmax => "Softmax",
            Self::SquaredError => "SquaredError",
            Self::BinaryCrossEntropy(_) => "BinaryCrossEntropy",
            Self::CrossEntropy(_) => "CrossEntropy",
            Self::Custom(_) => "Custom",
        })
    }
}
