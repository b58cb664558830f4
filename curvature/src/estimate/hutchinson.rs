//! Estimators that are plain means over independent probes.

use ad_core::linalg::{add_product, matmul, norm, qr};
use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2, Zip, aview1};
use ad_core::random::Rng;
use ad_core::{LinearOperator, Task, validate};

use super::probes::{batch_rows, products};
use super::result::{Entries, judge};
use super::sketch::{exact_trace, redrawing};
use super::statistics::{Mean, unit};
use super::{Budget, Estimate};
use crate::Result;

/// Hutchinson's estimate of the trace: the mean of zᵀA z over probes z.
///
/// With m Rademacher probes its variance is 2 Σ_{i≠j} A_ij² / m, and with Gaussian ones 2 ‖A‖²_F / m.
pub fn hutchinson_trace(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate> {
    average(operator, budget.into(), rng, &mut Scalars::new(|z, product| z.dot(product), Mean::of))
}

/// An estimate of the Frobenius norm: the square root of the mean of ‖A z‖².
pub fn frobenius_norm(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate> {
    average(
        operator,
        budget.into(),
        rng,
        &mut Scalars::new(|_, product| norm(product), Mean::root_mean_square),
    )
}

/// Hutchinson's estimate of the diagonal: the mean of z ⊙ A z over probes z.
///
/// With m Rademacher probes, entry i has variance Σ_{j≠i} A_ij² / m; Gaussian probes add 2 A_ii² / m. The
/// operator is usually a Hessian. For a product closure, pass [`from_fn`](ad_core::operator::from_fn).
///
/// ```
/// use curvature::ad_core::{operator::from_fn, random::seeded};
/// use curvature::{estimate::hutchinson_hessian_diag, ndarray::array};
///
/// let hessian = array![[2.0, 1.0], [1.0, 3.0]];
/// let diagonal = hutchinson_hessian_diag(&from_fn(2, |v| Ok(hessian.dot(v))), 100, &mut seeded(0))?;
/// assert!((diagonal.value[1] - 3.0).abs() < 4.0 * diagonal.standard_error[1]);
/// # Ok::<(), curvature::Error>(())
/// ```
pub fn hutchinson_hessian_diag(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate<Array1<f64>>> {
    average(operator, budget.into(), rng, &mut Entrywise::new(operator.dim())?)
}

/// The Hutch++ estimate of the trace. A third of the products finds a basis Q for the dominant eigenvectors, a
/// third gives tr QᵀA Q exactly, and the rest is Hutchinson's estimate of what Q leaves out.
///
/// It needs six products or more. With as many products as rows, it returns the exact trace. Under a tolerance
/// it starts afresh with twice the products until that is met.
pub fn hutchpp_trace(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate> {
    hutchpp(operator, budget.into(), rng)
}

fn hutchpp(operator: &dyn LinearOperator, budget: Budget, rng: &mut dyn Rng) -> Result<Estimate> {
    let dim = operator.dim();
    redrawing(operator, budget.require(6)?, exact_trace, &mut |count| {
        let (rank, samples) = (count / 3, count - 2 * (count / 3));
        let sketch = products(operator, &budget.probes.draw(rank, dim, rng)?)?;
        let basis = qr(&(&sketch.t() / unit(&sketch)))?.q.reversed_axes();
        let captured = (products(operator, &basis)? * &basis).sum();
        let mut probes = budget.probes.draw(samples, dim, rng)?;
        let inside = matmul(&probes, &basis.t())?;
        add_product(&mut probes, -1.0, &inside, &basis)?;
        let rest = Mean::of(&row_dots(&probes, &products(operator, &probes)?));
        Ok(Estimate::new(captured + rest.value, rest.error, count, Some(samples)))
    })
}

fn row_dots(a: &ArrayRef2<f64>, b: &ArrayRef2<f64>) -> Array1<f64> {
    Zip::from(a.rows()).and(b.rows()).map_collect(|a, b| a.dot(&b))
}

/// A running mean of some function of a probe and its product.
trait Average<T> {
    fn add(&mut self, probe: &ArrayRef1<f64>, product: &ArrayRef1<f64>);
    fn estimate(&self) -> Estimate<T>;
}

/// Feeds probes to an average until the budget is met or spent.
fn average<T: Entries>(
    operator: &dyn LinearOperator,
    budget: Budget,
    rng: &mut dyn Rng,
    average: &mut dyn Average<T>,
) -> Result<Estimate<T>> {
    let (budget, dim, mut used) = (budget.require(1)?, operator.dim(), 0);
    let task = Task::start("probes", budget.products);
    for checkpoint in budget.checkpoints(1.25) {
        while used < checkpoint {
            let probes = budget.probes.draw(batch_rows(dim).min(checkpoint - used), dim, rng)?;
            task.next(probes.nrows())?;
            // A product that is not finite shows in the estimate, so it needs no pass of its own.
            let products: Array2<f64> = operator.apply_rows(&probes)?;
            validate::shape("the operator's products", products.shape(), probes.shape())?;
            Zip::from(probes.rows()).and(products.rows()).for_each(|z, product| average.add(&z, &product));
            used += probes.nrows();
        }
        if used < budget.products && judge(average.estimate(), budget)?.converged {
            break;
        }
    }
    judge(average.estimate(), budget)
}

type Integrand = fn(&ArrayRef1<f64>, &ArrayRef1<f64>) -> f64;

/// One number for each probe, and the statistic of those numbers.
struct Scalars {
    integrand: Integrand,
    finish: fn(&ArrayRef1<f64>) -> Mean,
    samples: Vec<f64>,
}

impl Scalars {
    fn new(integrand: Integrand, finish: fn(&ArrayRef1<f64>) -> Mean) -> Self {
        Self { integrand, finish, samples: Vec::new() }
    }
}

impl Average<f64> for Scalars {
    fn add(&mut self, probe: &ArrayRef1<f64>, product: &ArrayRef1<f64>) {
        self.samples.push((self.integrand)(probe, product));
    }

    fn estimate(&self) -> Estimate {
        let (Mean { value, error }, count) = ((self.finish)(&aview1(&self.samples)), self.samples.len());
        Estimate::new(value, error, count, Some(count))
    }
}

/// Welford's running mean and sum of squared deviations of z ⊙ A z, in one pass for each probe.
struct Entrywise {
    mean: Array1<f64>,
    /// In units of `unit`², so that they stay in range.
    deviations: Array1<f64>,
    /// The length of the first product that is not zero.
    unit: f64,
    count: usize,
}

impl Entrywise {
    fn new(dim: usize) -> Result<Self> {
        validate::fits("a diagonal", &[dim], "estimate the trace")?;
        Ok(Self { mean: Array1::zeros(dim), deviations: Array1::zeros(dim), unit: 0.0, count: 0 })
    }
}

impl Average<Array1<f64>> for Entrywise {
    fn add(&mut self, probe: &ArrayRef1<f64>, product: &ArrayRef1<f64>) {
        self.count += 1;
        if self.unit == 0.0 {
            self.unit = norm(product);
        }
        let (weight, scale) = ((self.count as f64).recip(), self.unit.max(f64::MIN_POSITIVE).recip());
        Zip::from(&mut self.mean).and(&mut self.deviations).and(probe).and(product).for_each(
            |mean, deviations, z, product| {
                let step = z * product - *mean;
                *mean += weight * step;
                *deviations += (1.0 - weight) * (step * scale).powi(2);
            },
        );
    }

    fn estimate(&self) -> Estimate<Array1<f64>> {
        let pairs = (self.count * (self.count - 1)) as f64;
        let error = self
            .deviations
            .mapv(|sum| if pairs > 0.0 { self.unit * (sum / pairs).sqrt() } else { f64::INFINITY });
        Estimate::new(self.mean.clone(), error, self.count, Some(self.count))
    }
}
