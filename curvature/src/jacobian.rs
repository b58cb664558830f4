//! Per-sample Jacobians and gradients, from each layer's two factors.

use ad_core::ndarray::{Array3, ArrayRef, ArrayRef1, RemoveAxis};
use ad_core::transform::vmap_last;
use ad_core::{Params, Result, Var, concatenate, einsum};

use crate::Model;
use crate::layer::{Traced, adjoints};

impl Model {
    /// Jₙ = ∂fₙ/∂θ for each row of `inputs`, as rows × outputs × parameters.
    pub fn jacobians<D: RemoveAxis>(
        &self,
        params: &ArrayRef1<f64>,
        inputs: &ArrayRef<f64, D>,
    ) -> Result<Array3<f64>> {
        self.require_parameters()?;
        self.once(params, inputs, |params, inputs| of_outputs(self, params, inputs))
    }
}

/// Rows × K × parameters: uᵀ Jₙ for the K columns u that `cotangents` gives (outputs × K).
///
/// `batches` have their samples along the last axis. The first is the inputs, and `cotangents` gets the model's
/// outputs and one sample of each.
pub(crate) fn weighted(
    model: &Model,
    params: &Params,
    batches: &[Var],
    cotangents: impl FnOnce(Var, &[Var]) -> Var,
) -> Var {
    let mut layers = Vec::new();
    let factors = vmap_last(batches, |sample| {
        let output = model.forward(params, sample[0]);
        layers = Traced::all(model.layout(), params, output);
        let adjoints = adjoints(&layers, output, cotangents(output, sample));
        layers.iter().zip(adjoints).flat_map(|(layer, adjoint)| [adjoint, layer.input()]).collect()
    });
    let mut arrays = Vec::new();
    for (Traced { layer, .. }, factors) in layers.iter().zip(factors.chunks(2)) {
        let (adjoint, input) = (factors[0], factors[1]);
        let order = if layer.strides[1] == 1 { "oi" } else { "io" };
        let weight = if layer.positions > 1 {
            einsum(&format!("oskn,isn->{order}kn"), adjoint, input).permute([3, 2, 0, 1])
        } else {
            // The outer product is far larger than its factors, so it is made in the result's own order.
            einsum(&format!("okn,in->nk{order}"), adjoint.sum_axis(1), input.sum_axis(1))
        };
        arrays
            .push((layer.weight, weight.reshape([weight.dim(0), weight.dim(1), layer.rows * layer.inputs])));
        arrays.extend(layer.bias.map(|bias| (bias, adjoint.sum_axis(1).permute([2, 1, 0]))));
    }
    arrays.sort_by_key(|array| array.0);
    concatenate(&arrays.iter().map(|array| array.1).collect::<Vec<_>>(), 2)
}

/// Rows × outputs × parameters.
pub(crate) fn of_outputs(model: &Model, params: &Params, inputs: Var) -> Var {
    weighted(model, params, &[inputs], |output, _| Var::eye(output.size()))
}
