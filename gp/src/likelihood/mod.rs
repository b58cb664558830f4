//! Likelihoods: how an observation depends on the latent function.

mod family;
mod joint;
mod predictive;
mod quadrature;
mod rows;
mod scores;
pub(crate) mod softmax;
mod start;

use std::str::FromStr;
use std::sync::Arc;
use std::{fmt, iter};

use ad_core::ndarray::{ArrayRef1, arr0};
use ad_core::{Error, Result, Var, validate};
pub(crate) use family::{BoundLikelihood, Family};
pub use predictive::Output;
pub(crate) use rows::ByRow;
pub use scores::{Calibration, Metrics};

use crate::data::choose;
use crate::parameter::{Domain, Extent, Group, Hyperparameters, Parameter, Role, Values, setters};
use crate::tape;

/// The distribution p(y | f) of an observation. A fit takes any starting value that was not set from the data.
///
/// Its expected log density has a closed form if it is Gaussian or Poisson, and is otherwise found by
/// Gauss-Hermite [`quadrature`](Self::quadrature).
#[derive(Clone, Debug)]
pub struct Likelihood {
    pub(crate) family: Family,
    pub(crate) by_row: ByRow,
    pub(crate) group: Group,
    pub(crate) nodes: usize,
}

impl Likelihood {
    /// The names that [`FromStr`] takes. It also takes `logit` for `bernoulli`, and for the likelihoods that differ
    /// between rows `known-noise`, `varying-noise` and `poisson-exposure`.
    pub const NAMES: [&str; 5] = ["gaussian", "bernoulli", "probit", "poisson", "student-t"];

    fn of(family: Family, parameters: Vec<Parameter>) -> Self {
        Self { family, by_row: ByRow::Same, group: Group::new("likelihood", parameters), nodes: 20 }
    }

    /// y ~ N(f, σ²), where the variance σ² is the parameter `noise`.
    pub fn gaussian() -> Self {
        let noise = Parameter::unset("noise", Domain::Positive, Extent::Scalar);
        Self::of(Family::Gaussian, vec![noise.in_role(Role::Noise)])
    }

    /// Labels 0 and 1, with p(y = 1) = 1 / (1 + e⁻ᶠ).
    pub fn bernoulli() -> Self {
        Self::of(Family::Logit, Vec::new())
    }

    /// Labels 0 and 1, with p(y = 1) = Φ(f), the standard normal distribution function.
    pub fn probit() -> Self {
        Self::of(Family::Probit, Vec::new())
    }

    /// Counts with the rate eᶠ.
    pub fn poisson() -> Self {
        Self::of(Family::Poisson, Vec::new())
    }

    /// y = f + s t, where s is `scale` and t is Student's variable. Its `degrees_of_freedom` are fixed at 4.
    pub fn student_t() -> Self {
        let freedom = Parameter::given("degrees_of_freedom", Domain::Positive, arr0(4.0).into_dyn());
        let scale = Parameter::unset("scale", Domain::Positive, Extent::Scalar);
        Self::of(Family::StudentT, vec![scale, freedom.held_fixed()])
    }

    /// Any log p(y | f), written entry by entry with the arguments (parameters, y, f).
    ///
    /// A fit starts f with mean 0 and variance 1, unless the mean and the kernel say otherwise.
    ///
    /// ```
    /// use gp::{Likelihood, tape::Prediction};
    ///
    /// // Waiting times with the mean eᶠ.
    /// let exponential = Likelihood::custom(|_, y, f| -f - y * (-f).exp())
    ///     .moments(|_, f| Prediction { mean: f.exp(), variance: (2.0 * f).exp() })?;
    /// # Ok::<(), gp::Error>(())
    /// ```
    pub fn custom(log_density: impl Fn(Hyperparameters, Var, Var) -> Var + Send + Sync + 'static) -> Self {
        Self::of(Family::Custom { log_density: Arc::new(log_density), moments: None }, Vec::new())
    }

    /// Gives a [`custom`](Self::custom) likelihood E(y | f) and Var(y | f), so that it can predict observations.
    pub fn moments(
        mut self,
        given_f: impl Fn(Hyperparameters, Var) -> tape::Prediction + Send + Sync + 'static,
    ) -> Result<Self> {
        let Family::Custom { moments, .. } = &mut self.family else {
            return Err(Error::invalid("moments", "can be given only to a custom likelihood"));
        };
        *moments = Some(Arc::new(given_f));
        Ok(self)
    }

    /// Declares a parameter of a [`custom`](Self::custom) likelihood.
    pub fn parameter(mut self, name: &str, domain: Domain, start: f64) -> Result<Self> {
        if !matches!(self.family, Family::Custom { .. }) {
            return Err(Error::invalid(name, "can be declared only on a custom likelihood"));
        }
        self.group.declare(name, domain, &[start])?;
        Ok(self)
    }

    /// Sets the number of Gauss-Hermite nodes, from 2 to 200. The default is 20.
    pub fn quadrature(self, nodes: usize) -> Result<Self> {
        if !(2..=200).contains(&nodes) {
            return Err(Error::invalid("quadrature", format!("takes 2 to 200 nodes, found {nodes}")));
        }
        Ok(Self { nodes, ..self })
    }

    setters!();

    /// Whether it is Gaussian, as exact GPs and SGPR require.
    pub fn is_gaussian(&self) -> bool {
        matches!(self.family, Family::Gaussian)
    }

    /// Whether the targets are the labels 0 and 1.
    pub fn is_binary(&self) -> bool {
        matches!(self.family, Family::Logit | Family::Probit)
    }

    fn name(&self) -> &'static str {
        self.by_row.name().unwrap_or(self.family.name())
    }

    /// The likelihood that a saved model names, which may be one that only a fit can make.
    pub(crate) fn saved_as(name: &str) -> Result<Self> {
        let made = [Self::softmax(), Self::noise_by_output()].into_iter().find(|made| made.name() == name);
        made.map_or_else(|| name.parse(), Ok)
    }

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        iter::once(&mut self.group)
    }

    pub(crate) fn bind<'a>(&'a self, values: &'a Values) -> BoundLikelihood<'a> {
        let p = values.of(&self.group);
        BoundLikelihood { family: &self.family, by_row: self.by_row, p, nodes: self.nodes }
    }

    /// Requires targets that the likelihood can produce. The error names the first row that it cannot.
    pub fn check_support(&self, y: &ArrayRef1<f64>) -> Result<()> {
        validate::finite_rows("targets", y)?;
        let (allowed, expected): (fn(f64) -> bool, _) = match self.family {
            Family::Logit | Family::Probit => (|y| y == 0.0 || y == 1.0, "a label must be 0 or 1"),
            Family::Poisson => {
                (|y| y >= 0.0 && y.fract() == 0.0, "a count must be a whole number, 0 or more")
            }
            _ => return Ok(()),
        };
        y.iter().position(|&y| !allowed(y)).map_or(Ok(()), |row| {
            Err(Error::InvalidRow {
                name: "targets",
                row,
                reason: format!("holds {}, but {expected}", y[row]),
            })
        })
    }
}

impl FromStr for Likelihood {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = if text.trim().eq_ignore_ascii_case("logit") { "bernoulli" } else { text };
        let same = [Self::gaussian(), Self::bernoulli(), Self::probit(), Self::poisson(), Self::student_t()];
        let choices =
            [&same[..], &[Self::known_noise(), Self::varying_noise(), Self::poisson_exposure()]].concat();
        let names: Vec<_> = choices.iter().map(Self::name).collect();
        choose("likelihood", name, &names, &choices)
    }
}

impl fmt::Display for Likelihood {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
