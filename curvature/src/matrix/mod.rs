//! The curvature matrices of a problem at a point, as operators.

mod constructors;
mod dense;
mod diagonal;
mod gram;
mod piece;
mod sample;
mod term;

use std::fmt;
use std::sync::OnceLock;

use ad_core::ndarray::{ArcArray, Array1, Array2, ArrayD, ArrayRef1, ArrayRef2, ArrayViewD, IxDyn};
use ad_core::transform::{pushforward, vmap_last};
use ad_core::{Error, Held, Layout, LinearOperator, Params, Plan, Result, Var, validate};

pub use self::diagonal::ggn_diagonal;
pub(crate) use self::diagonal::squares;
pub(crate) use self::sample::Sample;
use crate::kind::{Head, Kind};
use crate::layer::Traced;
use crate::model::with_rank;
use crate::problem::Job;
use crate::{Loss, Point, Problem};

/// One of a [`Point`]'s matrices: H, the GGN, the residual or one of its terms, or a Fisher matrix.
///
/// It is a [`LinearOperator`], and stores no matrix. Its products share one forward pass, and its
/// [`to_dense`](LinearOperator::to_dense) and [`diagonal`](LinearOperator::diagonal) are exact and use each
/// layer's structure.
pub struct Curvature {
    point: Point,
    pub(crate) kind: Kind,
    /// The Monte Carlo Fisher's sampled gradients, as outputs × draws × rows.
    drawn: Option<ArcArray<f64, IxDyn>>,
    products: OnceLock<Result<Held>>,
}

/// What a matrix's plan is recorded from.
pub(crate) struct Recording<'a> {
    matrix: &'a Curvature,
    pub params: Params,
    /// The inputs, targets, weights and any draws, with the samples along the last axis.
    batches: Vec<Var>,
    /// The plan's own further inputs.
    pub extra: &'a [Var],
}

/// One layer of a factored matrix, with the samples along the last axis.
pub(crate) struct Factors {
    /// BᵀU and BᵀV, each rows × positions × K × samples, where B = ∂f/∂z and W = U Vᵀ.
    pub adjoints: [Var; 2],
    /// Columns × positions × samples.
    pub input: Var,
}

impl Recording<'_> {
    fn head(&self, output: Var, sample: &[Var]) -> Head<'_> {
        let loss = self.matrix.problem().loss();
        Head { loss, output, target: sample[1], weight: sample[2], drawn: sample.get(3).copied() }
    }

    /// Records `each` for one sample, and batches its results along a last axis.
    pub fn samples(&self, each: impl FnOnce(&Sample) -> Vec<Var>) -> Vec<Var> {
        let model = self.matrix.problem().model();
        vmap_last(&self.batches, |sample| {
            let output = model.forward(&self.params, sample[0]);
            let layers = Traced::all(model.layout(), &self.params, output);
            each(&Sample { kind: &self.matrix.kind, head: self.head(output, sample), layers })
        })
    }

    /// Each layer's factors, with the form of its input that `input` gives.
    pub fn factors(&self, input: impl Fn(&Sample, &Traced) -> Var) -> Vec<Factors> {
        let batched = self.samples(|sample| {
            let layers = sample.layers.iter().zip(sample.factors());
            layers.flat_map(|(layer, [left, right])| [left, right, input(sample, layer)]).collect()
        });
        batched.chunks(3).map(|own| Factors { adjoints: [own[0], own[1]], input: own[2] }).collect()
    }

    /// The outputs of all samples, and `each` of their heads. Batching before differentiating makes a weight's
    /// gradient one matrix product.
    fn heads(&self, each: impl FnOnce(Head) -> Var) -> (Var, Var) {
        let model = self.matrix.problem().model();
        let outputs = vmap_last(&self.batches[..1], |x| vec![model.forward(&self.params, x[0])])[0];
        let batches = [&[outputs], &self.batches[1..]].concat();
        (outputs, vmap_last(&batches, |sample| vec![each(self.head(sample[0], sample))])[0])
    }
}

impl Curvature {
    fn new(point: &Point, kind: Kind, drawn: Option<ArcArray<f64, IxDyn>>) -> Self {
        Self { point: point.clone(), kind, drawn, products: OnceLock::new() }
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
    fn has_root(&self) -> bool {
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

    fn point_inputs(&self) -> Vec<ArcArray<f64, IxDyn>> {
        [self.point.params().clone().into_dyn()].into_iter().chain(self.drawn.clone()).collect()
    }

    fn record(&self, inputs: &[Var], record: impl FnOnce(&Recording) -> Vec<Var>) -> Vec<Var> {
        let (point, extra) = inputs.split_at(1 + usize::from(self.drawn.is_some()));
        let batches = [&self.problem().batches(), &point[1..]].concat();
        record(&Recording { matrix: self, params: self.problem().split(point[0]), batches, extra })
    }

    /// Runs the plan that `job` and `piece` name, tracing it with `record` on first use.
    pub(crate) fn run(
        &self,
        (job, piece): (&'static str, [usize; 3]),
        extra: &[ArrayViewD<f64>],
        record: impl FnOnce(&Recording) -> Vec<Var>,
    ) -> Result<Vec<ArrayD<f64>>> {
        let point = self.point_inputs();
        let inputs: Vec<_> =
            point.iter().map(|array| array.view()).chain(extra.iter().map(|a| a.view())).collect();
        let shapes: Vec<&[usize]> = inputs.iter().map(|input| input.shape()).collect();
        let trace = || Plan::trace(&shapes, |inputs| self.record(inputs, record));
        self.problem().plan(Job::Matrix(self.kind.clone(), job, piece), trace)?.run(&inputs)
    }

    fn product_plan(&self) -> Result<Plan> {
        let record = |recording: &Recording| {
            let (arrays, v) = (recording.params.vars(), recording.extra[0]);
            let (outputs, cotangents) = recording.heads(|head| self.kind.cotangent(head));
            let seeds: Vec<_> =
                arrays.iter().copied().zip(self.problem().split(v).vars().iter().copied()).collect();
            let product =
                Layout::flatten(&pushforward(&seeds, &self.kind.adjoints(outputs, cotangents, arrays)));
            vec![if self.decay() > 0.0 { product + self.decay() * v } else { product }]
        };
        self.problem().plan(Job::Matrix(self.kind.clone(), "product", [0; 3]), || {
            let point = self.point_inputs();
            let shapes: Vec<&[usize]> = point.iter().map(|array| array.shape()).collect();
            Plan::trace_at_point(&shapes, &[&[self.dim()]], |inputs| self.record(inputs, record))
        })
    }

    fn held(&self) -> Result<&Held> {
        self.products
            .get_or_init(|| self.product_plan()?.hold(self.point_inputs()))
            .as_ref()
            .map_err(Error::clone)
    }

    /// The product with the unit vector along parameter `index`, without weight decay.
    fn column(&self, index: usize) -> Result<Array1<f64>> {
        let mut unit = Array1::zeros(self.dim());
        unit[index] = 1.0;
        let mut column = self.apply(&unit)?;
        column[index] -= self.decay();
        Ok(column)
    }

    /// The parameters outside the layers that have one product, and the coordinates of z in those that do.
    fn tangent_counts(&self) -> (f64, f64) {
        self.problem().layers().iter().fold((0.0, 0.0), |(general, simple), layer| match layer.positions {
            1 => (general, simple + layer.rows as f64),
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
        Ok(with_rank(self.held()?.run(&[v.view().into_dyn()])?.swap_remove(0)))
    }

    fn apply_rows(&self, vectors: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("vectors", vectors.shape(), &[vectors.nrows(), self.dim()])?;
        validate::finite("vectors", vectors)?;
        self.held()?.run_rows(vectors)
    }

    fn to_dense(&self) -> Result<Array2<f64>> {
        self.dense(0..self.dim())
    }

    fn diagonal(&self) -> Result<Array1<f64>> {
        let diagonal =
            if self.kind.is_factored() { self.factored_diagonal() } else { self.tangent_diagonal() };
        Ok(diagonal? + self.decay())
    }

    fn product_flops(&self) -> f64 {
        // A plan that cannot be made fails the first product, with its reason.
        self.product_plan().map_or(0.0, |plan| plan.flops())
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
