//! The choices that define a model and how it is trained.

use std::fmt;
use std::str::FromStr;

use ad_core::{Error, Result, Var, select, validate};
use serde::{Deserialize, Serialize};

use crate::data::choose;

/// The most rows of an exact GP, and the most inducing points. A gradient holds about four N × N matrices, 8 GiB here.
pub const EXACT_ROW_LIMIT: usize = 16_384;

/// How the posterior is found. With K_zz = L Lᵀ, let A = L⁻¹K_zx and dₙ = k_nn − ‖A_n‖².
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// The exact log evidence, log N(y; m, K + σ²I), in O(N³) time.
    Exact,
    /// Sparse regression, with q(u) at its optimum in closed form, in O(NM²) time.
    Sgpr(Bound),
    /// A sparse variational GP, for any likelihood: Σₙ E_q log p(yₙ | fₙ) − KL(q ‖ prior).
    Svgp(Form),
}

/// SGPR's lower bound on the log evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// log N(y; m, AᵀA + σ²I) − Σ dₙ / 2σ² (Titsias 2009).
    Collapsed,
    /// log N(y; m, AᵀA + σ²I) − ½ Σ log(1 + dₙ/σ²) (Titsias 2025), which is never lower.
    Tighter,
}

/// The variable that an SVGP's normal distribution q is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// v = L⁻¹u, whose prior is N(0, I).
    Whitened,
    /// u = f(Z) − m(Z), whose prior is N(0, K_zz).
    Unwhitened,
}

impl Method {
    /// The names that [`FromStr`] takes.
    pub const NAMES: [&str; 5] = ["exact", "sgpr", "sgpr-tighter", "svgp", "svgp-unwhitened"];
    const ALL: [Self; 5] = [
        Self::Exact,
        Self::Sgpr(Bound::Collapsed),
        Self::Sgpr(Bound::Tighter),
        Self::Svgp(Form::Whitened),
        Self::Svgp(Form::Unwhitened),
    ];

    /// Refuses more points than the method can factorise, before anything is allocated.
    pub(crate) fn check_size(self, points: usize) -> Result<()> {
        let (what, alternatives) = match self {
            Self::Exact => (format!("an exact GP on {points} rows"), "past 16,384 rows use SGPR"),
            _ => (format!("a GP with {points} inducing points"), "use at most 16,384"),
        };
        validate::fits(&what, &[4, points, points], alternatives)
    }
}

impl FromStr for Method {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose("method", text, &Self::NAMES, &Self::ALL)
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = Self::NAMES.iter().zip(Self::ALL).find(|(_, method)| method == self);
        f.write_str(name.map_or("", |(name, _)| name))
    }
}

/// What is added to the diagonal of the kernel matrix that is factorised.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Jitter {
    /// This multiple of each entry of the diagonal, so that it follows the data's units.
    Relative(f64),
    /// This number, to reproduce another library's results.
    Absolute(f64),
}

impl Jitter {
    /// The default on K_zz.
    pub(crate) const SPARSE: Self = Self::Relative(1e-8);

    pub(crate) fn size(self) -> f64 {
        let (Self::Relative(size) | Self::Absolute(size)) = self;
        size
    }

    /// What to add to this diagonal: a number for each entry, or one for all.
    pub(crate) fn amount(self, diagonal: Var) -> Var {
        match self {
            // A point with no variance has no covariance either, so any pivot serves it.
            Self::Relative(size) if size > 0.0 => size * select(diagonal.gt(0.0), diagonal, 1.0),
            _ => Var::scalar(self.size()),
        }
    }

    /// A hundred times as much, unless that would be more than rounding could call for.
    pub(crate) fn increased(self) -> Option<Self> {
        match self {
            _ if self.size() > 1e-5 => None,
            _ if self.size() < 1e-14 => Some(Self::Relative(1e-12)),
            Self::Relative(size) => Some(Self::Relative(100.0 * size)),
            Self::Absolute(size) => Some(Self::Absolute(100.0 * size)),
        }
    }
}

/// What a fit makes of the hyperparameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Estimate {
    /// [`Mode`](Self::Mode), and on few rows an exact GP then averages its predictions over a Laplace
    /// approximation to their posterior.
    #[default]
    Average,
    /// Their most probable values, under weak priors that follow the data's units.
    Mode,
    /// The values that maximise the evidence, with no priors but those that were set.
    Evidence,
}

impl FromStr for Estimate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose(
            "estimate",
            text,
            &["average", "mode", "evidence"],
            &[Self::Average, Self::Mode, Self::Evidence],
        )
    }
}

/// How a fit maximises its objective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Training {
    /// L-BFGS on every parameter. It is the default for exact GPs and SGPR.
    Lbfgs,
    /// Adam on every parameter. The rate falls when the objective stops rising.
    Adam {
        /// The first learning rate.
        learning_rate: f64,
        /// The rows in each of an SVGP's minibatches, or `None` for all rows.
        batch_size: Option<usize>,
    },
    /// For an SVGP: L-BFGS on the other parameters, with q taken to its optimum at each point by natural
    /// gradients. It is the default up to 5,000 rows.
    NaturalLbfgs,
    /// For an SVGP: at each iteration one natural-gradient step on q, and one of Adam on the other parameters.
    /// It is the default past 5,000 rows, with step 0.1, rate 0.02 and 1,024 rows in a batch.
    NaturalAdam {
        /// The first natural step α, in (0, 1].
        step: f64,
        /// Adam's first learning rate.
        learning_rate: f64,
        /// The rows in each minibatch, or `None` for all rows.
        batch_size: Option<usize>,
    },
}
