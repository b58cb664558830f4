//! Per-sample Jacobians and gradients, from each layer's two factors.

use ad_core::{Params, Var, concatenate, einsum};

use crate::Model;
use crate::layer::{Factors, Layer};

/// The factors of each sample's Jacobian, for inputs whose last axis counts the samples.
pub(crate) fn factors<'a>(
    model: &Model,
    layers: &'a [Layer],
    params: &Params,
    inputs: &[Var],
) -> Vec<Factors<'a>> {
    Factors::record(layers, params, inputs, |sample| {
        let output = model.forward_on(params, sample);
        (output, (Var::eye(output.size()), None))
    })
}

/// Samples × K × parameters: uᵀ Jₙ for the K columns u of one `side` of W = U Vᵀ.
pub(crate) fn rows(factors: &[Factors], side: usize) -> Var {
    let mut arrays = Vec::new();
    for own in factors {
        let (layer, by_rows) = (own.layer, own.layer.strides[1] == 1);
        let weight = match own.single() {
            // The outer product is far larger than its factors, so it is made in the result's own order.
            Some(term) => {
                let subscripts = if by_rows { "okn,in->nkoi" } else { "okn,in->nkio" };
                einsum(subscripts, term.adjoints[side].sum_axis(1), term.input.sum_axis(1))
            }
            None => own.gradients(side).permute(if by_rows { [3, 2, 0, 1] } else { [3, 2, 1, 0] }),
        };
        arrays
            .push((layer.weight, weight.reshape([weight.dim(0), weight.dim(1), layer.rows * layer.inputs])));
        arrays.extend(
            layer.bias.map(|bias| (bias, own.terms[0].adjoints[side].sum_axis(1).permute([2, 1, 0]))),
        );
    }
    arrays.sort_by_key(|array| array.0);
    concatenate(&arrays.iter().map(|array| array.1).collect::<Vec<_>>(), 2)
}
