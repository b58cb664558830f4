//! The curvature matrices of a problem at a point, as operators.

mod constructors;
mod dense;
mod diagonal;
mod gated;
mod gram;
mod piece;
mod product;
mod sample;
mod term;

use std::fmt;
use std::sync::OnceLock;

use ad_core::ndarray::{Array1, Array2, ArrayD, ArrayRef1, ArrayRef2, ArrayViewD, aview0};
use ad_core::{Error, LinearOperator, Result, Task, Var, validate};

pub use self::diagonal::ggn_diagonal;
use self::product::Kept;
use crate::data::{Draws, Rows, Shared};
use crate::kind::Kind;
use crate::layer::{Factors, Role};
use crate::model::with_rank;
use crate::problem::{Job, Trace, add, with_decay};
use crate::{Loss, Point, Problem};

/// One of a [`Point`]'s matrices: H, the GGN, the residual or one of its terms, or a Fisher matrix.
///
/// It is a [`LinearOperator`], and stores no matrix. Its products share one forward pass, and its
/// [`to_dense`](LinearOperator::to_dense) and [`diagonal`](LinearOperator::diagonal) are exact and use each
/// layer's structure.
pub struct Curvature {
    point: Point,
    pub(crate) kind: Kind,
    /// The Monte Carlo Fisher's, at the start of a pass.
    draws: Option<Draws>,
    products: OnceLock<Kept>,
}

/// A plan's name, and the numbers that tell its pieces apart.
type Name = (&'static str, [usize; 4]);

impl Curvature {
    fn new(point: &Point, kind: Kind, draws: Option<Draws>) -> Self {
        Self { point: point.clone(), kind, draws, products: OnceLock::new() }
    }

    /// The point that this matrix belongs to.
    pub fn point(&self) -> &Point {
        &self.point
    }

    pub(crate) fn problem(&self) -> &Problem {
        self.point.problem()
    }

    /// The multiple of the identity that weight decay adds to this matrix.
    pub(crate) fn decay(&self) -> f64 {
        if self.kind.has_weight_decay() { self.problem().decay() } else { 0.0 }
    }

    /// Whether the matrix is VᵀV, for a V that is known in closed form.
    pub(crate) fn has_root(&self) -> bool {
        self.kind.is_factored()
            && !(self.kind == Kind::Ggn && matches!(self.problem().loss(), Loss::Custom(_)))
    }

    /// Requires a matrix of the form Jᵀ W J.
    pub(crate) fn require_factored(&self, what: &str) -> Result<()> {
        if self.kind.is_factored() {
            return Ok(());
        }
        Err(Error::invalid(
            what,
            "is defined for the GGN and the Fisher matrices, and not for H or its residual",
        ))
    }

    fn job(&self, (name, piece): Name) -> Job {
        Job { kind: Some(self.kind.clone()), name, piece }
    }

    fn noise(&self, draws: &mut Option<Draws>, rows: &Rows) -> Result<Option<Shared>> {
        draws.as_mut().map(|draws| draws.next(rows, self.problem().loss())).transpose()
    }

    /// The problem's [sum](Problem::sum) of `each`, which gets a batch and a way to run this plan on it.
    fn sum(
        &self,
        name: Name,
        record: impl Fn(&Trace) -> Vec<Var>,
        each: impl Fn(&Rows, &dyn Fn(&[ArrayViewD<f64>]) -> Result<Vec<ArrayD<f64>>>) -> Result<Vec<ArrayD<f64>>>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let (job, mut draws) = (self.job(name), self.draws.clone());
        self.problem().sum(|rows| {
            let noise = self.noise(&mut draws, rows)?;
            each(rows, &|extra| {
                self.point.run(
                    &job,
                    (&rows.counted, noise.as_ref().map(|noise| noise.view())),
                    extra,
                    &record,
                )
            })
        })
    }

    /// What `record` gives for each batch, summed over all the data with the reduction's factor.
    pub(crate) fn run(
        &self,
        name: Name,
        extra: &[ArrayViewD<f64>],
        record: impl Fn(&Trace) -> Vec<Var>,
    ) -> Result<Vec<ArrayD<f64>>> {
        self.sum(name, record, |_, run| run(extra))
    }

    /// Like [`run`](Self::run), on each layer's factors. It also sums over the [passes](Kind::passes) that take the
    /// columns of W.
    pub(crate) fn run_on_factors(
        &self,
        name: Name,
        extra: &[ArrayViewD<f64>],
        record: impl Fn(&Trace, Vec<Factors>) -> Vec<Var>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let record = |trace: &Trace| {
            let pass = trace.extra.get(extra.len()).copied();
            record(trace, trace.factors(|head| self.kind.columns(head, pass)))
        };
        self.sum(name, record, |rows, run| {
            let passes = self.kind.passes(rows.counted.shapes.outputs());
            if passes == 1 {
                return run(extra);
            }
            let (task, mut totals) = (Task::start("outputs", passes), Vec::new());
            for pass in (0..passes).map(|pass| pass as f64) {
                task.next(1)?;
                let inputs = extra.iter().map(|array| array.view()).chain([aview0(&pass).into_dyn()]);
                add(&mut totals, run(&Vec::from_iter(inputs))?)?;
            }
            Ok(totals)
        })
    }

    /// The parameters outside the layers that have one product, and the coordinates of z in those that do.
    fn tangent_counts(&self) -> (f64, f64) {
        self.problem().layers().iter().fold((0.0, 0.0), |(general, simple), layer| match layer.role {
            Role::Single => (general, simple + layer.rows as f64),
            _ => (general + layer.block.indices.len() as f64, simple),
        })
    }
}

impl LinearOperator for Curvature {
    fn dim(&self) -> usize {
        self.problem().dim()
    }

    fn apply(&self, v: &ArrayRef1<f64>) -> Result<Array1<f64>> {
        validate::shape("vector", v.shape(), &[self.dim()])?;
        validate::finite("vector", v)?;
        with_decay(with_rank(self.products(|held| held.run(&[v.view().into_dyn()]))?), self.decay(), v)
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("vectors", vectors.shape(), &[vectors.nrows(), self.dim()])?;
        validate::finite("vectors", vectors)?;
        with_decay(self.products_of_rows(vectors)?, self.decay(), vectors)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        self.dense(0..self.dim())
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let diagonal =
            if self.kind.is_factored() { self.factored_diagonal() } else { self.tangent_diagonal() };
        Ok(diagonal? + self.decay())
    }

    fn least_tolerance(&self) -> f64 {
        match self.problem().computes_in() {
            ad_core::Precision::Double => 0.0,
            single => gram::ROUNDINGS * single.epsilon(),
        }
    }

    fn product_flops(&self) -> f64 {
        let census = self.problem().census();
        // A plan that cannot be made fails the first product, with its reason.
        self.product_plan(&census.typical).map_or(0.0, |plan| census.batches * plan.flops())
    }

    fn dense_flops(&self) -> f64 {
        let ((general, simple), dim) = (self.tangent_counts(), self.dim() as f64);
        let rows = if self.kind.is_factored() { self.row_flops() } else { self.product_flops() };
        general * rows
            + 0.25 * simple * self.product_flops()
            + self.problem().rows() as f64 * (dim - general).powi(2)
    }

    fn diagonal_flops(&self) -> f64 {
        let (general, simple) = self.tangent_counts();
        let passes = match self.kind.is_factored() {
            true => 1.0 + 0.25 * self.kind.rank(self.problem().outputs()) as f64,
            false => 1.0 + general + 0.25 * simple,
        };
        passes * self.product_flops()
    }
}

impl fmt::Debug for Curvature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Curvature")
            .field("kind", &self.kind)
            .field("dim", &self.dim())
            .finish_non_exhaustive()
    }
}
