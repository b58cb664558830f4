//! Priors on hyperparameters.

use ad_core::ndarray::ArrayD;
use ad_core::{Error, Result, Var, validate};

use super::{Domain, Parameter, scalar};

/// A prior on each value of a parameter, in the data's own units. A positive parameter's density, and so its mode,
/// is that of its logarithm.
///
/// ```
/// use gp::{Kernel, Prior};
///
/// let kernel = Kernel::rbf().prior("length_scale", Prior::log_normal(30.0, 0.5))?.prior("variance", Prior::flat())?;
/// # Ok::<(), gp::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Prior(Box<Density>);

#[derive(Clone, Debug)]
enum Density {
    Flat,
    Normal { mean: ArrayD<f64>, deviation: ArrayD<f64> },
    LogNormal { median: f64, spread: f64 },
    Gamma { shape: f64, rate: f64 },
    Tails { mode: ArrayD<f64>, below: f64, above: f64 },
}

impl Prior {
    /// No prior.
    pub fn flat() -> Self {
        Self(Box::new(Density::Flat))
    }

    /// N(mean, deviation²), for a parameter that may be negative.
    pub fn normal(mean: f64, deviation: f64) -> Self {
        Self::normals(scalar(mean), scalar(deviation))
    }

    /// log x ~ N(log median, spread²), for a positive parameter.
    pub fn log_normal(median: f64, spread: f64) -> Self {
        Self(Box::new(Density::LogNormal { median, spread }))
    }

    /// The gamma distribution with the mean shape / rate, for a positive parameter.
    pub fn gamma(shape: f64, rate: f64) -> Self {
        Self(Box::new(Density::Gamma { shape, rate }))
    }

    pub(crate) fn normals(mean: ArrayD<f64>, deviation: ArrayD<f64>) -> Self {
        Self(Box::new(Density::Normal { mean, deviation }))
    }

    /// A beta prime distribution. Far below its mode each factor of e costs `below` nats, and far above it `above`,
    /// so data that insist are never held back by more than that.
    pub(crate) fn tails(mode: ArrayD<f64>, [below, above]: [f64; 2]) -> Self {
        Self(Box::new(Density::Tails { mode, below, above }))
    }

    /// Requires a proper density on the parameter's domain.
    pub(crate) fn check(&self, parameter: &Parameter) -> Result<()> {
        let positive = |values: &[f64]| values.iter().try_for_each(|&x| validate::positive("the prior", x));
        match (&*self.0, parameter.domain) {
            (Density::Flat, _) => Ok(()),
            (Density::Normal { mean, deviation }, Domain::Real) => {
                validate::finite("the prior", mean).and(positive(&[deviation.sum()]))
            }
            (&Density::LogNormal { median, spread }, Domain::Positive) => positive(&[median, spread]),
            (&Density::Gamma { shape, rate }, Domain::Positive) => positive(&[shape, rate]),
            (_, Domain::Real) => {
                Err(Error::invalid(&parameter.name, "may be negative, so use a normal prior"))
            }
            _ => Err(Error::invalid(&parameter.name, "is positive, so use a log-normal or gamma prior")),
        }
    }

    /// How far the log density at `x` is below that at the mode, summed over the values.
    pub(crate) fn penalty(&self, x: Var) -> Option<Var> {
        let each = match *self.0 {
            Density::Flat => return None,
            Density::Normal { ref mean, ref deviation } => {
                0.5 * ((x - Var::constant(mean)) / Var::constant(deviation)).square()
            }
            Density::LogNormal { median, spread } => 0.5 * ((x / median).log() / spread).square(),
            Density::Gamma { shape, rate } => rate * x - shape * (1.0 + (x * (rate / shape)).log()),
            Density::Tails { ref mode, below, above } => {
                let (z, both) = ((x / Var::constant(mode)).log(), below + above);
                both * ((z + (below / above).ln()).softplus() - (both / above).ln()) - below * z
            }
        };
        Some(each.sum())
    }
}
