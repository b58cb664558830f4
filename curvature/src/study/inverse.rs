//! How well an approximation A serves in place of the GGN G once both are damped and inverted.
//!
//! With eigenpairs (gᵢ, uᵢ) and (aⱼ, vⱼ), each figure is Σ Wᵢⱼ φ(gᵢ + λ, aⱼ + λ) for the weights Wᵢⱼ = (uᵢᵀvⱼ)², so one
//! decomposition serves every damping λ. Without a dense matrix, Lanczos iteration splits a probe z into its parts
//! along each matrix's Ritz vectors, and the inner products of those parts are weights with the same mean.

use std::collections::BTreeMap;

use ad_core::LinearOperator;
use ad_core::linalg::{Eigen, matmul, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, Axis, s};
use ad_core::random::seeded;
use serde::Serialize;

use super::Approximation;
use crate::Result;
use crate::compare::{Measurement, Rows};
use crate::estimate::Probes;
use crate::estimate::krylov::Krylov;
use crate::estimate::quadrature::krylov_runs;
use crate::estimate::statistics::Mean;

/// The dampings, as fractions of G's greatest eigenvalue.
const DAMPINGS: [f64; 5] = [1e-5, 1e-4, 1e-3, 1e-2, 1e-1];
pub(super) const PROBES: usize = 4;
pub(super) const STEPS: usize = 48;

/// Each positive semi-definite approximation A against the GGN G, over a range of dampings λ. The Hessian itself is
/// no use as the reference here, since H + λI is singular at each of its negative eigenvalues.
#[derive(Clone, Debug, Serialize)]
pub struct Inverses {
    /// The dampings, from 10⁻⁵ to 10⁻¹ of G's greatest eigenvalue.
    pub dampings: Vec<f64>,
    /// At each damping, the errors of the multiple of the identity that makes both least.
    pub baseline: Vec<InverseError>,
    /// Each approximation's errors at each damping.
    pub errors: BTreeMap<Approximation, Vec<InverseError>>,
}

/// Two errors at one damping.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct InverseError {
    /// ‖(A + λI)⁻¹ − (G + λI)⁻¹‖_F / ‖(G + λI)⁻¹‖_F.
    pub relative_frobenius: Measurement,
    /// The KL divergence of the Laplace posterior with precision G + λI from that with A + λI, in nats.
    pub kl: Measurement,
}

/// A matrix's eigenpairs, or its Krylov space from each probe.
pub(super) enum Spectral {
    Exact(Eigen),
    Probed(Vec<Krylov>),
}

/// The gᵢ, the aⱼ and W.
struct Coupling {
    reference: Array1<f64>,
    approximation: Array1<f64>,
    weights: Array2<f64>,
}

/// A coupling for each probe, and the same from three quarters of the Lanczos steps, which shows their convergence.
type Couplings = [Vec<Coupling>; 2];

impl Spectral {
    pub fn of(operator: &dyn LinearOperator, rows: Rows, seed: u64) -> Result<Self> {
        if matches!(rows, Rows::Dense) {
            return symmetric_eigen(&operator.to_dense()?).map(Self::Exact);
        }
        let rng = &mut seeded(seed);
        let probes = Probes::Rademacher.draw(PROBES, operator.dim(), rng)?;
        Ok(Self::Probed(krylov_runs(operator, &probes, STEPS.min(operator.dim()), rng)?))
    }

    fn couplings(&self, other: &Self) -> Result<Couplings> {
        let (own, others) = match (self, other) {
            (Self::Probed(own), Self::Probed(others)) => (own, others),
            (Self::Exact(own), Self::Exact(other)) => {
                let weights = matmul(&own.vectors.t(), &other.vectors)?.pow2();
                let (reference, approximation) = (own.values.clone(), other.values.clone());
                return Ok([vec![Coupling { reference, approximation, weights }], Vec::new()]);
            }
            _ => unreachable!("a study finds all its spectra in one way"),
        };
        let mut couplings = Couplings::default();
        for (own, other) in own.iter().zip(others) {
            let overlap = matmul(&own.basis(), &other.basis().t())? * own.basis().ncols() as f64;
            let sizes = [[own.len(), other.len()], [own.coarse_len(), other.coarse_len()]];
            for (couplings, [rows, columns]) in couplings.iter_mut().zip(sizes) {
                let (left, right) = (own.ritz(rows)?, other.ritz(columns)?);
                let [parts, other_parts] = [&left, &right].map(|ritz| &ritz.vectors * &ritz.vectors.row(0));
                let weights =
                    matmul(&matmul(&parts.t(), &overlap.slice(s![..rows, ..columns]))?, &other_parts)?;
                couplings.push(Coupling { reference: left.values, approximation: right.values, weights });
            }
        }
        Ok(couplings)
    }

    /// G's coupling with a multiple of the identity, which is yet to be chosen.
    fn with_identity(&self) -> Result<Couplings> {
        let single = |reference, weights: Array1<f64>| Coupling {
            reference,
            approximation: Array1::zeros(1),
            weights: weights.insert_axis(Axis(1)),
        };
        if let Self::Exact(own) = self {
            return Ok([vec![single(own.values.clone(), Array1::ones(own.values.len()))], Vec::new()]);
        }
        let collapse = |own: Coupling| single(own.reference, own.weights.sum_axis(Axis(1)));
        Ok(self.couplings(self)?.map(|couplings| couplings.into_iter().map(collapse).collect()))
    }
}

impl Coupling {
    /// Σ Wᵢⱼ φ(gᵢ / λ + 1, aⱼ / λ + 1). A negative eigenvalue is rounding.
    fn sum(&self, damping: f64, phi: impl Fn(f64, f64) -> f64) -> f64 {
        let [g, a] =
            [&self.reference, &self.approximation].map(|values| values.mapv(|x| x.max(0.0) / damping + 1.0));
        self.weights.indexed_iter().map(|((i, j), weight)| weight * phi(g[i], a[j])).sum()
    }
}

fn sums(couplings: &[Coupling], damping: f64, phi: impl Fn(f64, f64) -> f64) -> Array1<f64> {
    couplings.iter().map(|coupling| coupling.sum(damping, &phi)).collect()
}

fn error([fine, coarse]: &Couplings, damping: f64) -> InverseError {
    let figures = |couplings| {
        let gaps = sums(couplings, damping, |g, a| (g.recip() - a.recip()).powi(2));
        let kl = sums(couplings, damping, |g, a| 0.5 * (a / g - 1.0 - (a / g).ln()));
        [Mean::ratio(&gaps, &sums(couplings, damping, |g, _| g.powi(-2))).sqrt(), Mean::of(&kl)]
    };
    let found = figures(fine);
    if coarse.is_empty() {
        let [relative_frobenius, kl] = found.map(|figure| Measurement::exact(figure.value));
        return InverseError { relative_frobenius, kl };
    }
    let earlier = figures(coarse);
    let [relative_frobenius, kl] = [0, 1].map(|index| {
        let (Mean { value, error }, moved) =
            (found[index], (found[index].value - earlier[index].value).abs());
        let converged = moved <= (0.5 * error).max(0.01 * value).max(1e-6);
        let figure = Measurement { residual: Some(moved), converged, ..Measurement::sampled(found[index]) };
        figure.resting_on(figure)
    });
    InverseError { relative_frobenius, kl }
}

impl Inverses {
    /// The dampings and the baseline. `None` if G is zero, or has negative curvature from a loss that is not convex.
    pub(super) fn new(ggn: &Spectral) -> Result<Option<Self>> {
        let mut couplings = ggn.with_identity()?;
        let nodes = couplings[0].iter().flat_map(|coupling| &coupling.reference);
        let (least, greatest) = nodes.fold((0.0, 0.0), |(low, high), x| (x.min(low), x.max(high)));
        if greatest == 0.0 || least < -0.1 * DAMPINGS[0] * greatest {
            return Ok(None);
        }
        let dampings = DAMPINGS.map(|fraction| fraction * greatest).to_vec();
        let best = |&damping: &f64| {
            // The best c + λ is the harmonic mean of the g + λ.
            let [count, inverses] =
                [0, -1].map(|power| sums(&couplings[0], damping, |g, _| g.powi(power)).sum());
            let multiple = damping * (count / inverses - 1.0);
            couplings.iter_mut().flatten().for_each(|coupling| coupling.approximation.fill(multiple));
            error(&couplings, damping)
        };
        Ok(Some(Self { baseline: dampings.iter().map(best).collect(), dampings, errors: BTreeMap::new() }))
    }

    pub(super) fn add(&mut self, approximation: Approximation, ggn: &Spectral, own: &Spectral) -> Result<()> {
        let couplings = ggn.couplings(own)?;
        self.errors
            .insert(approximation, self.dampings.iter().map(|&damping| error(&couplings, damping)).collect());
        Ok(())
    }
}
