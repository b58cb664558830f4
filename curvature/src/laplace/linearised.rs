//! The mean and the covariance J P⁻¹ Jᵀ of each row's outputs.

use std::sync::{Mutex, PoisonError};

use ad_core::linalg::gram;
use ad_core::ndarray::{Array1, Array2, Array3, ArrayRef, ArrayViewD, Axis, IxDyn, s};
use ad_core::transform::vmap_last;
use ad_core::{Params, Plan, Var, einsum, validate};

use super::Laplace;
use super::precision::{Precision, Root, RowMap};
use super::structure::{Form, Spectral};
use crate::layer::{Layer, Traced, adjoints};
use crate::model::with_rank;
use crate::{Error, Result, jacobian};

/// The entries that one batch's Jacobians, or their factors, may have: 32 MiB.
const BATCH_ENTRIES: usize = 1 << 22;
/// A low-rank covariance is the prior's minus a correction. Past this ratio between the precision's eigenvalues,
/// that subtraction could lose too many digits.
const LOW_RANK_CONDITION: f64 = 1e6;

/// The plans for the two latest shapes of batch: a full one, and the last of a call.
#[derive(Default)]
pub(super) struct Plans(Mutex<Vec<(Vec<usize>, Plan)>>);

impl Plans {
    /// The batch's outputs, and the other array that `record` makes of the parameters and the samples.
    fn run(
        &self,
        laplace: &Laplace,
        batch: ArrayViewD<f64>,
        record: impl FnOnce(&Params, Var) -> Var,
    ) -> Result<(Array2<f64>, Array3<f64>)> {
        let plans = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = plans().iter().find(|(shape, _)| shape == batch.shape()).map(|(_, plan)| plan.clone());
        let plan = match known {
            Some(plan) => plan,
            None => {
                let model = laplace.point.problem().model();
                let plan = Plan::trace(&[laplace.mean().shape(), batch.shape()], |inputs| {
                    let (params, samples) =
                        (model.layout().split(inputs[0]), inputs[1].move_axis(0, batch.ndim() - 1));
                    vec![model.outputs(&params, samples), record(&params, samples)]
                })?;
                let mut plans = plans();
                plans.insert(0, (batch.shape().to_vec(), plan.clone()));
                plans.truncate(2);
                plan
            }
        };
        let mut results = plan.run(&[laplace.mean().view().into_dyn(), batch.view()])?;
        let other = with_rank(results.swap_remove(1));
        Ok((with_rank(results.swap_remove(0)), other))
    }
}

/// The means as rows × outputs, and the covariances as rows × outputs × outputs.
pub(super) fn moments(
    laplace: &Laplace,
    inputs: &ArrayRef<f64, IxDyn>,
) -> Result<(Array2<f64>, Array3<f64>)> {
    let (problem, precision) = (laplace.point.problem(), &laplace.precision);
    let (model, rows, outputs) = (problem.model(), inputs.shape()[0], problem.outputs());
    validate::fits("the outputs' covariances", &[rows, outputs, outputs], "predict fewer rows at a time")?;

    let (spectral, low_rank) = match &precision.curvature.form {
        Form::Spectral(spectral @ Spectral::LowRank { values, .. }) => {
            let limit = LOW_RANK_CONDITION * precision.eigenvalue(0.0);
            (values.iter().all(|&a| precision.eigenvalue(a) <= limit).then_some(spectral), values.len())
        }
        Form::Spectral(spectral) => (Some(spectral), 0),
        Form::Blocks(_) => (None, 0),
    };
    let factor_entries = |layer: &Layer| {
        let shared = if layer.positions > 1 { layer.block.indices.len() } else { 0 };
        (layer.rows * (outputs + low_rank) + layer.columns()) * layer.positions.max(1) + shared * outputs
    };
    let (entries, root) = match spectral {
        Some(_) => (problem.layers().iter().map(factor_entries).sum(), None),
        None => (outputs * problem.dim(), Some(precision.root(Root::Transposed)?.0)),
    };

    let (mut means, mut covariances) =
        (Array2::zeros((rows, outputs)), Array3::zeros((rows, outputs, outputs)));
    let step = (BATCH_ENTRIES / entries).max(1);
    for (batch, start) in inputs.axis_chunks_iter(Axis(0), step).zip((0..).step_by(step)) {
        let own = start..start + batch.shape()[0];
        let (mean, result) = laplace.plans.run(laplace, batch, |params, samples| match spectral {
            Some(spectral) => from_factors(laplace, spectral, params, samples),
            None => jacobian::of_outputs(model, params, samples),
        })?;
        validate::shape("the model's outputs", mean.shape(), &[own.len(), outputs])?;
        let covariance = match &root {
            Some(root) => from_jacobians(root, &result)?,
            None => result,
        };
        means.slice_mut(s![own.clone(), ..]).assign(&mean);
        covariances.slice_mut(s![own, .., ..]).assign(&covariance);
    }
    Ok((means, covariances))
}

/// (J C)(J C)ᵀ for each row's Jacobian J.
fn from_jacobians(root: &RowMap, jacobians: &Array3<f64>) -> Result<Array3<f64>> {
    let (rows, outputs, dim) = jacobians.dim();
    let whitened = root(&jacobians.to_shape((rows * outputs, dim)).expect("as many entries"))?;
    let mut covariances = Array3::zeros((rows, outputs, outputs));
    for (own, mut covariance) in whitened.axis_chunks_iter(Axis(0), outputs).zip(covariances.outer_iter_mut())
    {
        covariance.assign(&gram(&own.t())?);
    }
    Ok(covariances)
}

/// One layer's Jacobian, as Σₛ δ aᵀ over its positions s.
#[derive(Clone, Copy)]
struct Factors<'a> {
    layer: &'a Layer,
    /// δ, as rows × positions × outputs × samples.
    adjoint: Var,
    /// a, as columns × positions × samples.
    input: Var,
}

/// Records the covariances, as rows × outputs × outputs.
fn from_factors(laplace: &Laplace, spectral: &Spectral, params: &Params, samples: Var) -> Var {
    let model = laplace.point.problem().model();
    let mut layers = Vec::new();
    let batched = vmap_last(&[samples], |x| {
        let output = model.forward(params, x[0]);
        layers = Traced::all(model.layout(), params, output);
        let adjoints = adjoints(&layers, output, Var::eye(output.size()));
        layers.iter().zip(adjoints).flat_map(|(layer, adjoint)| [adjoint, layer.augmented_input()]).collect()
    });
    let pairs = layers.iter().zip(batched.chunks(2));
    let factors: Vec<_> =
        pairs.map(|(traced, own)| Factors { layer: &traced.layer, adjoint: own[0], input: own[1] }).collect();
    let covariances = record(&laplace.precision, spectral, &factors).move_axis(2, 0);
    0.5 * (covariances + covariances.t())
}

/// Outputs × outputs × samples.
fn record(precision: &Precision, spectral: &Spectral, factors: &[Factors]) -> Var {
    let variance = |curvature: f64| precision.eigenvalue(curvature).recip();
    let over_layers =
        |term: &dyn Fn(Factors) -> Var| factors.iter().fold(Var::scalar(0.0), |sum, &own| sum + term(own));
    match spectral {
        Spectral::Diagonal(values) => {
            over_layers(&|own| own.covariance(&own.layer.read(values).mapv(variance)))
        }
        // In the basis U ⊗ V, the Jacobian is Σₛ (Uᵀδ)(Vᵀa)ᵀ.
        Spectral::Kronecker(blocks) => over_layers(&|own| {
            let place = |layer: &Layer| (layer.weight, layer.bias, layer.rows, layer.strides);
            let Some(block) = blocks.iter().find(|block| place(&block.layer) == place(own.layer)) else {
                return Var::fail(Error::invalid("inputs", "give the model other layers than in training"));
            };
            let adjoint = einsum("po,oskn->pskn", Var::constant(&block.output_basis.t()), own.adjoint);
            let input = einsum("ji,isn->jsn", Var::constant(&block.input_basis.t()), own.input);
            Factors { adjoint, input, ..own }.covariance(&block.values.mapv(variance))
        }),
        // J Jᵀ / τ, corrected along each eigenvector v by a multiple of (J v)(J v)ᵀ.
        Spectral::LowRank { values, vectors } => {
            let prior = over_layers(&|own| {
                own.covariance(&Array2::from_elem((own.layer.rows, own.layer.columns()), variance(0.0)))
            });
            let along = over_layers(&|Factors { layer, adjoint, input }| {
                let shape = (values.len(), layer.rows, layer.columns());
                let own = Array3::from_shape_fn(shape, |(r, o, i)| vectors[[layer.index(o, i), r]]);
                einsum("oskn,rosn->rkn", adjoint, einsum("roi,isn->rosn", Var::constant(&own), input))
            });
            let changes: Array1<f64> = values.mapv(variance) - variance(0.0);
            prior
                + einsum("rkn,rln->kln", along * Var::constant(&changes).reshape([values.len(), 1, 1]), along)
        }
    }
}

impl Factors<'_> {
    /// The outputs' covariance when the entries of the layer's matrix are independent, with these variances.
    fn covariance(self, variances: &Array2<f64>) -> Var {
        let variances = Var::constant(variances);
        if self.input.dim(1) == 1 {
            let (adjoint, spread) =
                (self.adjoint.sum_axis(1), variances.matmul(self.input.sum_axis(1).square()));
            return einsum("okn,oln->kln", adjoint * spread.insert_axis(1), adjoint);
        }
        let jacobian = einsum("oskn,isn->oikn", self.adjoint, self.input);
        einsum("oikn,oiln->kln", jacobian * variances.insert_axis(2).insert_axis(3), jacobian)
    }
}
