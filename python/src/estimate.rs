//! Estimators, eigenpairs and solvers.

use curvlab::ad_core::LinearOperator;
use curvlab::ad_core::operator::{SolveOptions, conjugate_gradient, minres};
use curvlab::ad_core::random::seeded;
use curvlab::curvature::estimate::{
    self, Budget, Eigenpairs, End, Estimate, LanczosOptions, Probes, QuadratureOptions, Tolerance,
};
use curvlab::ndarray::{Array, Dimension, Ix1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::call;
use crate::convert::{Doubles, Named, Object, Options, Word, fill, plain, record};
use crate::error::Result;
use crate::operator::Operator;

impl Named for Probes {
    const NAMES: &[(&str, Self)] = &[("rademacher", Self::Rademacher), ("gaussian", Self::Gaussian)];
}

impl Named for End {
    const NAMES: &[(&str, Self)] =
        &[("largest", Self::Largest), ("smallest", Self::Smallest), ("magnitude", Self::Magnitude)];
}

fn number<'py>(py: Python<'py>, estimate: Estimate) -> Result<Object<'py>> {
    let fields = plain(py, &estimate)?;
    fields.set_item("margin_of_error", estimate.margin_of_error())?;
    Ok(fields)
}

pub fn entries<D: Dimension>(py: Python, estimate: Estimate<Array<f64, D>>) -> Result<Object> {
    Ok(record!(py;
        margin_of_error: estimate.margin_of_error().map(Doubles),
        value: Doubles(estimate.value),
        standard_error: Doubles(estimate.standard_error),
        residual: estimate.residual.map(Doubles),
        products: estimate.products,
        converged: estimate.converged,
    ))
}

fn pairs(py: Python, pairs: Eigenpairs) -> Result<Object> {
    Ok(record!(py;
        values: Doubles(pairs.values),
        vectors: Doubles(pairs.vectors),
        residuals: Doubles(pairs.residuals),
        converged: pairs.converged,
        products: pairs.products,
    ))
}

fn seed(options: &mut Options) -> Result<u64> {
    Ok(options.get("seed")?.unwrap_or(0))
}

fn budget(products: usize, options: &mut Options) -> Result<Budget> {
    let budget = Budget::from(products).probes(options.word("probes")?.unwrap_or_default());
    match (options.get("relative_tolerance")?, options.get("absolute_tolerance")?) {
        (None, None) => Ok(budget),
        (Some(fraction), None) => Ok(budget.until(Tolerance::Relative(fraction))),
        (None, Some(bound)) => Ok(budget.until(Tolerance::Absolute(bound))),
        _ => Err(PyValueError::new_err("give a relative or an absolute tolerance, and not both").into()),
    }
}

/// The estimator of this name that takes a [`Budget`].
#[pyfunction]
pub fn stochastic<'py>(
    name: &str,
    operator: Operator,
    products: usize,
    options: &Bound<'py, PyDict>,
) -> Result<Object<'py>> {
    let py = options.py();
    let (budget, seed) = Options::read(options, |options| Ok((budget(products, options)?, seed(options)?)))?;
    macro_rules! by_name {
        ($($estimator:ident => $convert:ident),*) => {
            match name {
                $(stringify!($estimator) => {
                    $convert(py, operator.call(py, name, move |a| estimate::$estimator(a, budget, &mut seeded(seed)))?)
                })*
                _ => Err(PyValueError::new_err(format!("there is no estimator {name:?}")).into()),
            }
        };
    }
    by_name!(
        hutchinson_trace => number, hutchpp_trace => number, xtrace => number, frobenius_norm => number,
        hutchinson_hessian_diag => entries, xdiag => entries
    )
}

fn lanczos_options(options: &mut Options) -> Result<(LanczosOptions, u64)> {
    Ok((fill!(options => LanczosOptions::default(); tolerance, max_steps), seed(options)?))
}

#[pyfunction]
pub fn lanczos<'py>(
    operator: Operator,
    count: usize,
    end: Word<End>,
    options: &Bound<'py, PyDict>,
) -> Result<Object<'py>> {
    let (py, (options, seed)) = (options.py(), Options::read(options, lanczos_options)?);
    let work = move |a: &dyn LinearOperator| estimate::lanczos(a, count, end.0, options, &mut seeded(seed));
    pairs(py, operator.call(py, "lanczos", work)?)
}

#[pyfunction]
pub fn extreme_eigenvalues<'py>(operator: Operator, options: &Bound<'py, PyDict>) -> Result<Object<'py>> {
    let (py, (options, seed)) = (options.py(), Options::read(options, lanczos_options)?);
    let work = move |a: &dyn LinearOperator| estimate::extreme_eigenvalues(a, options, &mut seeded(seed));
    pairs(py, operator.call(py, "extreme_eigenvalues", work)?)
}

#[pyfunction]
pub fn eigenpairs(py: Python, operator: Operator, count: usize, seed: u64) -> Result<Object> {
    let work = move || match operator.downcast::<curvlab::curvature::Curvature>() {
        Some(matrix) => matrix.eigenpairs(count, &mut seeded(seed)),
        None => estimate::lanczos(&*operator.0, count, End::Largest, Default::default(), &mut seeded(seed)),
    };
    pairs(py, call(py, "eigenpairs", work)?)
}

#[pyclass(frozen)]
pub struct SpectralDensity(estimate::SpectralDensity);

#[pyfunction]
pub fn spectral_density(operator: Operator, options: &Bound<PyDict>) -> Result<SpectralDensity> {
    let (quadrature, seed) = Options::read(options, |options| {
        let distribution = options.word("distribution")?.unwrap_or_default();
        let quadrature = QuadratureOptions { distribution, ..Default::default() };
        Ok((fill!(options => quadrature; probes, steps), seed(options)?))
    })?;
    operator.call(options.py(), "spectral_density", move |a| {
        estimate::spectral_density(a, quadrature, &mut seeded(seed)).map(SpectralDensity)
    })
}

#[pymethods]
impl SpectralDensity {
    fn range(&self) -> (f64, f64) {
        self.0.range()
    }

    fn log_determinant<'py>(&self, py: Python<'py>) -> Result<Object<'py>> {
        number(py, self.0.log_determinant()?)
    }

    fn density<'py>(&self, py: Python<'py>, points: Doubles<Ix1>, width: f64) -> Result<Object<'py>> {
        entries(py, py.detach(|| self.0.density(&points.0, width))?)
    }

    fn trace_of<'py>(&self, function: &Object<'py>) -> Result<Object<'py>> {
        let raised = std::cell::OnceCell::new();
        let estimate = self.0.trace_of(|x| {
            function.call1((x,)).and_then(|y| y.extract()).unwrap_or_else(|exception| {
                raised.get_or_init(|| exception);
                f64::NAN
            })
        });
        raised
            .into_inner()
            .map_or_else(|| number(function.py(), estimate?), |exception| Err(exception.into()))
    }
}

pub fn solve_options(options: &mut Options) -> Result<SolveOptions<'static>> {
    Ok(fill!(options => SolveOptions::default(); damping, tolerance, max_products))
}

/// Solves by the method of this name.
#[pyfunction]
pub fn solve<'py>(
    name: &str,
    operator: Operator,
    b: Doubles<Ix1>,
    preconditioner: Option<Operator>,
    options: &Bound<'py, PyDict>,
) -> Result<Object<'py>> {
    let (py, solver) = (options.py(), if name == "minres" { minres } else { conjugate_gradient });
    let options = Options::read(options, solve_options)?;
    let solution = operator.call(py, name, move |a| {
        let preconditioner = preconditioner.as_ref().map(|inverse| &inverse.0 as &dyn LinearOperator);
        solver(a, &b.0, &SolveOptions { preconditioner, ..options })
    })?;
    Ok(record!(py;
        x: Doubles(solution.x),
        relative_residual: solution.relative_residual,
        converged: solution.converged,
        products: solution.products,
    ))
}
