//! The covariance J P⁻¹ Jᵀ of each row's outputs.

use ad_core::linalg::gram;
use ad_core::ndarray::{Array2, Array3, ArrayRef, ArrayViewD, Axis, IxDyn};
use ad_core::transform::vmap_last;
use ad_core::{Var, einsum, evaluate, validate};

use super::Laplace;
use super::precision::Root;
use super::structure::{Form, Spectral};
use crate::layer::{Layer, Traced, adjoints};
use crate::model::with_rank;
use crate::structure::EigenBlock;
use crate::{Error, Result};

/// The entries that one batch's Jacobians, or their factors, may have: 32 MiB.
const BATCH_ENTRIES: usize = 1 << 22;

/// Rows × outputs × outputs.
pub(super) fn covariances(laplace: &Laplace, inputs: &ArrayRef<f64, IxDyn>) -> Result<Array3<f64>> {
    let problem = laplace.point.problem();
    let shape = [inputs.shape()[0], problem.outputs(), problem.outputs()];
    validate::fits("the outputs' covariances", &shape, "predict fewer rows at a time")?;
    let in_batches = |entries: usize, each: &dyn Fn(ArrayViewD<f64>) -> Result<Array3<f64>>| {
        let (mut covariances, rows) = (Array3::zeros(shape), (BATCH_ENTRIES / entries).max(1));
        let batches =
            inputs.axis_chunks_iter(Axis(0), rows).zip(covariances.axis_chunks_iter_mut(Axis(0), rows));
        for (inputs, mut covariances) in batches {
            covariances.assign(&each(inputs)?);
        }
        Ok(covariances)
    };

    if let Form::Spectral(spectral @ (Spectral::Diagonal(_) | Spectral::Kronecker(_))) =
        &laplace.precision.curvature.form
    {
        let entries = |layer: &Layer| {
            let shared = if layer.positions > 1 { layer.block.indices.len() } else { 0 };
            (layer.rows * shape[1] + layer.columns()) * layer.positions.max(1) + shared * shape[1]
        };
        return in_batches(problem.layers().iter().map(entries).sum(), &|x| {
            from_factors(laplace, spectral, &x)
        });
    }
    let (root, _) = laplace.precision.root(Root::Transposed)?;
    in_batches(problem.outputs() * problem.dim(), &|x| {
        let jacobians = problem.model().jacobians(laplace.mean(), &x)?;
        let (rows, outputs, dim) = jacobians.dim();
        let whitened = root(&jacobians.to_shape((rows * outputs, dim)).expect("the same number of entries"))?;
        let mut covariances = Array3::zeros((rows, outputs, outputs));
        for (own, mut covariance) in
            whitened.axis_chunks_iter(Axis(0), outputs).zip(covariances.outer_iter_mut())
        {
            covariance.assign(&gram(&own.t())?);
        }
        Ok(covariances)
    })
}

/// A layer's Jacobian is Σₛ δ aᵀ over its positions. In an eigenbasis U ⊗ V it is Σₛ (Uᵀδ)(Vᵀa)ᵀ, and the
/// covariance weights each entry's products with that entry's variance.
fn from_factors(laplace: &Laplace, spectral: &Spectral, inputs: &ArrayViewD<f64>) -> Result<Array3<f64>> {
    let (model, precision) = (laplace.point.problem().model(), &laplace.precision);
    let variances = |values: &Array2<f64>| Var::constant(&values.mapv(|a| precision.eigenvalue(a).recip()));
    let term = |layer: &Layer, adjoint: Var, input: Var| {
        if let Spectral::Diagonal(values) = spectral {
            weighted_products(adjoint, input, variances(&layer.read(values)))
        } else if let Spectral::Kronecker(blocks) = spectral
            && let Some(block) = blocks.iter().find(|block| belongs(block, layer))
        {
            let adjoint = einsum("op,oskn->pskn", Var::constant(&block.output_basis), adjoint);
            let input = einsum("ij,isn->jsn", Var::constant(&block.input_basis), input);
            weighted_products(adjoint, input, variances(&block.values))
        } else {
            Var::fail(Error::invalid("curvature", format!("has no block for the layer {}", layer.block.name)))
        }
    };
    let [covariances] = evaluate(|| {
        let params = model.layout().split(Var::constant(laplace.mean()));
        let mut layers = Vec::new();
        let factors = vmap_last(&[Var::constant(inputs).move_axis(0, inputs.ndim() - 1)], |x| {
            let output = model.forward(&params, x[0]);
            layers = Traced::all(model.layout(), &params, output);
            let adjoints = adjoints(&layers, output, Var::eye(output.size()));
            layers
                .iter()
                .zip(adjoints)
                .flat_map(|(layer, adjoint)| [adjoint, layer.augmented_input()])
                .collect()
        });
        let terms =
            layers.iter().zip(factors.chunks(2)).map(|(traced, own)| term(&traced.layer, own[0], own[1]));
        let sum = terms.fold(Var::scalar(0.0), |sum, term| sum + term).move_axis(2, 0);
        [0.5 * (sum + sum.t())]
    })?;
    Ok(with_rank(covariances))
}

fn belongs(block: &EigenBlock, layer: &Layer) -> bool {
    let place = |layer: &Layer| (layer.weight, layer.bias, layer.rows, layer.inputs, layer.strides);
    place(&block.layer) == place(layer)
}

/// Outputs × outputs × samples, from δ (rows × positions × outputs × samples) and a (columns × positions × samples).
fn weighted_products(adjoint: Var, input: Var, variances: Var) -> Var {
    if input.dim(1) == 1 {
        let (adjoint, spread) = (adjoint.sum_axis(1), variances.matmul(input.sum_axis(1).square()));
        return einsum("okn,oln->kln", adjoint * spread.insert_axis(1), adjoint);
    }
    let jacobian = einsum("oskn,isn->oikn", adjoint, input);
    einsum("oikn,oiln->kln", jacobian * variances.insert_axis(2).insert_axis(3), jacobian)
}
