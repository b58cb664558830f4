//! Stochastic Lanczos quadrature: the whole spectrum, and sums over it.

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Axis, s};
use ad_core::random::Rng;
use ad_core::{LinearOperator, Task, validate};

use super::krylov::Krylov;
use super::probes::{batch_rows, products};
use super::statistics::Mean;
use super::{Estimate, Probes};
use crate::{Error, Result};

/// The size of a stochastic Lanczos quadrature. It takes at most `probes × steps` products.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QuadratureOptions {
    /// The number of probes, which sets the standard error. The default is 16.
    pub probes: usize,
    /// The Lanczos steps from each probe, which set the resolution. The default is 64.
    pub steps: usize,
    /// The probes' distribution.
    pub distribution: Probes,
}

impl Default for QuadratureOptions {
    fn default() -> Self {
        Self { probes: 16, steps: 64, distribution: Probes::default() }
    }
}

/// Nodes θ and weights w with zᵀ f(A) z ≈ Σ w f(θ), for one probe z.
#[derive(Clone, Debug)]
struct Rule {
    nodes: Array1<f64>,
    weights: Array1<f64>,
}

impl Rule {
    fn new(krylov: &Krylov, steps: usize, mass: f64) -> Result<Self> {
        let ritz = krylov.ritz(steps)?;
        Ok(Self { nodes: ritz.values, weights: ritz.vectors.row(0).pow2() * mass })
    }

    fn integrate(&self, f: &dyn Fn(f64) -> f64) -> f64 {
        self.nodes.mapv(f).dot(&self.weights)
    }
}

/// The spectrum of an operator, as one Gauss quadrature rule for each probe. Using it takes no more products.
#[derive(Clone, Debug)]
pub struct SpectralDensity {
    rules: Vec<Rule>,
    /// The rules from three quarters of the steps, which show how far the others have converged.
    coarse: Vec<Rule>,
    dim: usize,
    products: usize,
}

/// Runs a fully reorthogonalised Lanczos iteration from each of several probes.
pub fn spectral_density(
    operator: &dyn LinearOperator,
    options: QuadratureOptions,
    rng: &mut impl Rng,
) -> Result<SpectralDensity> {
    SpectralDensity::new(operator, options, rng)
}

/// An estimate of log det A = tr log A. See [`SpectralDensity::log_determinant`].
pub fn log_determinant(
    operator: &dyn LinearOperator,
    options: QuadratureOptions,
    rng: &mut impl Rng,
) -> Result<Estimate> {
    SpectralDensity::new(operator, options, rng)?.log_determinant()
}

impl SpectralDensity {
    fn new(operator: &dyn LinearOperator, options: QuadratureOptions, rng: &mut dyn Rng) -> Result<Self> {
        let dim = operator.dim();
        if dim == 0 {
            return Err(Error::invalid("operator", "has no rows, and so no spectrum"));
        }
        if options.probes < 2 || options.steps < 4 {
            return Err(Error::invalid("options", "a quadrature needs at least 2 probes and 4 steps"));
        }
        let steps = options.steps.min(dim);
        let mut density = Self { rules: Vec::new(), coarse: Vec::new(), dim, products: 0 };
        // Several iterations advance together so that their products are batched, as far as their bases fit.
        let together = batch_rows(dim.saturating_mul(steps) / 4);
        let task = Task::start("probes", options.probes);
        while density.rules.len() < options.probes {
            let probes =
                options.distribution.draw(together.min(options.probes - density.rules.len()), dim, rng)?;
            task.next(probes.nrows())?;
            for (run, z) in krylov_runs(operator, &probes, steps, rng)?.iter().zip(probes.rows()) {
                density.products += run.len();
                density.rules.push(Rule::new(run, run.len(), z.dot(&z))?);
                density.coarse.push(Rule::new(run, run.coarse_len(), z.dot(&z))?);
            }
        }
        Ok(density)
    }

    /// The least and the greatest node. The spectrum reaches at least this far.
    pub fn range(&self) -> (f64, f64) {
        let nodes = self.rules.iter().flat_map(|rule| &rule.nodes);
        nodes.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &x| (low.min(x), high.max(x)))
    }

    /// An estimate of tr f(A) = Σ f(λ). It is accurate for an f that is smooth on the spectrum.
    pub fn trace_of(&self, f: impl Fn(f64) -> f64) -> Result<Estimate> {
        let samples = self.samples(&f);
        validate::finite("the function's sum over the spectrum", &samples)?;
        let Mean { value, error } = Mean::of(&samples);
        let coarse = self.coarse.iter().map(|rule| rule.integrate(&f)).sum::<f64>() / samples.len() as f64;
        let residual = (value - coarse).abs();
        let converged = residual <= (0.1 * error).max(1e-10 * value.abs());
        let estimate = Estimate::new(value, error, self.products, converged.then_some(samples.len()));
        Ok(Estimate { residual: Some(residual), converged, ..estimate })
    }

    /// An estimate of log det A. Too few steps make it too large: see [`Estimate::converged`]. A node that is
    /// not positive beyond rounding is [`Error::Indefinite`].
    pub fn log_determinant(&self) -> Result<Estimate> {
        let (least_eigenvalue, greatest) = self.range();
        if least_eigenvalue <= 1e-14 * greatest.max(0.0) {
            return Err(Error::Indefinite {
                what: "the matrix of a log-determinant".into(),
                least_eigenvalue,
            });
        }
        self.trace_of(f64::ln)
    }

    /// The density of the eigenvalues at each point, smoothed by a Gaussian with standard deviation `width`.
    /// It integrates to one. A width below the spacing of the nodes does not converge.
    pub fn density(&self, points: &ArrayRef1<f64>, width: f64) -> Result<Estimate<Array1<f64>>> {
        validate::finite("points", points)?;
        validate::positive("width", width)?;
        let height = (self.dim as f64 * width * std::f64::consts::TAU.sqrt()).recip();
        let bump = |x: f64| self.trace_of(|node| height * (-0.5 * ((x - node) / width).powi(2)).exp());
        let bumps = points.iter().map(|&x| bump(x)).collect::<Result<Vec<_>>>()?;
        let collect = |field: fn(&Estimate) -> f64| bumps.iter().map(field).collect::<Array1<f64>>();
        let (error, residual) = (collect(|e| e.standard_error), collect(|e| e.residual.unwrap_or(0.0)));
        let value = collect(|e| e.value);
        let converged = residual.sum() <= (0.1 * error.sum()).max(1e-10 * value.sum());
        let estimate = Estimate::new(value, error, self.products, None);
        Ok(Estimate { residual: Some(residual), converged, ..estimate })
    }

    /// zᵀ f(A) z for each probe.
    pub(crate) fn samples(&self, f: &dyn Fn(f64) -> f64) -> Array1<f64> {
        self.rules.iter().map(|rule| rule.integrate(f)).collect()
    }
}

/// A Lanczos iteration from each probe. They advance together, so that their products are batched.
pub(crate) fn krylov_runs(
    operator: &dyn LinearOperator,
    probes: &ArrayRef2<f64>,
    steps: usize,
    rng: &mut dyn Rng,
) -> Result<Vec<Krylov>> {
    let starts = probes.axis_chunks_iter(Axis(0), 1);
    let mut runs = starts.map(|z| Krylov::new(z.to_owned(), steps)).collect::<Result<Vec<_>>>()?;
    let task = Task::start("Lanczos steps", steps);
    for _ in 0..steps {
        task.next(1)?;
        advance(operator, &mut runs, rng)?;
    }
    Ok(runs)
}

/// One more step of each iteration that has not yet found an invariant subspace.
fn advance(operator: &dyn LinearOperator, runs: &mut [Krylov], rng: &mut dyn Rng) -> Result<()> {
    let mut live: Vec<_> = runs.iter_mut().filter(|run| run.len() == 0 || !run.is_invariant()).collect();
    let mut vectors = Array2::zeros((live.len(), operator.dim()));
    for (index, run) in live.iter_mut().enumerate() {
        vectors.slice_mut(s![index..=index, ..]).assign(&run.extend(rng)?);
    }
    for (run, product) in live.iter_mut().zip(products(operator, &vectors)?.axis_chunks_iter(Axis(0), 1)) {
        run.absorb(product.to_owned())?;
    }
    Ok(())
}
