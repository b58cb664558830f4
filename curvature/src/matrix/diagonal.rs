//! Exact diagonals. A layer's is Σₙ Dₙ (aₙ²)ᵀ, where Dₙ is the matrix's diagonal in the coordinates of z.

use ad_core::ndarray::{Array1, ArrayD, ArrayRef3};
use ad_core::{LinearOperator, Plan, Result, Var, concatenate, einsum, validate};

use super::sample::chunks;
use super::{Curvature, Recording};
use crate::layer::Layer;
use crate::model::with_rank;

/// The tangents of z that are carried through the model together hold about this many entries for each sample.
const TANGENT_ENTRIES: usize = 256;

/// Σₙ Σₖ of the entry-wise product of two per-sample gradients Σₛ δ aᵀ, as rows × inputs.
///
/// `left` and `right` are rows × positions × K × samples, and `input` is inputs × positions × samples.
pub(crate) fn squares([left, right]: [Var; 2], input: Var) -> Var {
    if input.dim(1) == 1 {
        return einsum("osn,isn->oi", einsum("oskn,oskn->osn", left, right), input.square());
    }
    let [left, right] = [left, right].map(|adjoint| einsum("oskn,isn->oikn", adjoint, input));
    einsum("oikn,oikn->oi", left, right)
}

/// A layer's diagonal, with the bias's as a last column.
fn with_bias(layer: &Layer, input: Var, diagonal: impl Fn(Var) -> Var) -> Var {
    let bias = layer.bias.map(|_| diagonal(Var::ones([1, input.dim(1), input.dim(2)])));
    concatenate(&[diagonal(input)].into_iter().chain(bias).collect::<Vec<_>>(), 1)
}

impl Curvature {
    fn gathered(&self, matrices: Vec<ArrayD<f64>>) -> Array1<f64> {
        let mut diagonal = Array1::zeros(self.dim());
        for (layer, matrix) in self.problem().layers().iter().zip(matrices) {
            layer.add_to(&mut diagonal, &with_rank(matrix));
        }
        diagonal
    }

    /// D = diag(Bᵀ W B), from one backward pass for each column of W's factor.
    pub(super) fn factored_diagonal(&self) -> Result<Array1<f64>> {
        let record = |recording: &Recording| {
            let factors = recording.factors(|_, layer| layer.input());
            let layers = self.problem().layers().iter().zip(factors);
            layers
                .map(|(layer, own)| with_bias(layer, own.input, |input| squares(own.adjoints, input)))
                .collect()
        };
        Ok(self.gathered(self.run(("diagonal", [0; 3]), &[], record)?))
    }

    /// Dᵢ = ∂δᵢ/∂zᵢ, from one tangent for each coordinate of z. Other layers take one product for each parameter.
    pub(super) fn tangent_diagonal(&self) -> Result<Array1<f64>> {
        let layers = self.problem().layers();
        let (simple, general) = layers.split_at(layers.partition_point(|layer| layer.positions == 1));
        let record = |recording: &Recording| {
            let widest = simple.iter().map(|layer| layer.rows).max().unwrap_or(1);
            let batched = recording.samples(|sample| {
                let own = |(index, delta): (usize, Var)| {
                    let piece = |coordinates: std::ops::Range<usize>| {
                        let own = delta.slice(0, coordinates.clone());
                        // `diagonal` would be a view, and keep every piece's whole tangent until they are joined.
                        let unit = Var::eye(coordinates.len());
                        (unit * sample.derivatives(index, coordinates, &[own])[0]).sum_axis(0)
                    };
                    let pieces = chunks(0..simple[index].rows, (TANGENT_ENTRIES / widest).max(4)).map(piece);
                    [concatenate(&pieces.collect::<Vec<_>>(), 0), sample.layers[index].input()]
                };
                sample.deltas().into_iter().enumerate().flat_map(own).collect()
            });
            let diagonal = |(layer, own): (&Layer, &[Var])| {
                with_bias(layer, own[1], |input| einsum("on,isn->oi", own[0], input.square()))
            };
            simple.iter().zip(batched.chunks(2)).map(diagonal).collect()
        };
        let mut diagonal = self.gathered(self.run(("diagonal", [0; 3]), &[], record)?);
        for index in general.iter().flat_map(|layer| layer.block.indices.clone()) {
            diagonal[index] = self.column(index)?[index];
        }
        Ok(diagonal)
    }
}

/// The diagonal of Σₙ Jₙᵀ Λₙ Jₙ for given Jacobians (rows × outputs × parameters) and loss Hessians
/// (rows × outputs × outputs). Without the latter, Λₙ = I as for the squared loss.
///
/// For a [`Problem`](crate::Problem), `ggn().diagonal()` gives the same without storing the Jacobians.
///
/// ```
/// use curvature::{ggn_diagonal, ndarray::array};
///
/// assert_eq!(ggn_diagonal(&array![[[1.0, 2.0]], [[3.0, 4.0]]], None)?, array![10.0, 20.0]);
/// # Ok::<(), curvature::Error>(())
/// ```
pub fn ggn_diagonal(
    jacobians: &ArrayRef3<f64>,
    loss_hessians: Option<&ArrayRef3<f64>>,
) -> Result<Array1<f64>> {
    let (rows, outputs, _) = jacobians.dim();
    validate::finite_rows("Jacobians", jacobians)?;
    if let Some(hessians) = loss_hessians {
        validate::shape("loss Hessians", hessians.shape(), &[rows, outputs, outputs])?;
        validate::finite_rows("loss Hessians", hessians)?;
    }
    let inputs: Vec<_> =
        [jacobians].into_iter().chain(loss_hessians).map(|array| array.view().into_dyn()).collect();
    let plan = Plan::trace(&inputs.iter().map(|input| input.shape()).collect::<Vec<_>>(), |inputs| {
        let weighted = inputs.get(1).map_or(inputs[0], |hessians| hessians.matmul(inputs[0]));
        vec![einsum("ncp,ncp->p", inputs[0], weighted)]
    })?;
    Ok(with_rank(plan.run(&inputs)?.swap_remove(0)))
}
