//! Exact diagonals. A layer's is Σₙ Dₙ (aₙ²)ᵀ, where Dₙ is the matrix's diagonal in the coordinates of z.

use ad_core::ndarray::{Array1, ArrayD, ArrayRef3, s};
use ad_core::{LinearOperator, Plan, Result, Task, Var, concatenate, einsum, validate};

use super::Curvature;
use super::sample::chunks;
use crate::layer::{Factors, Layer, Role};
use crate::model::with_rank;
use crate::problem::Trace;

/// The tangents of z that are carried through the model together hold about this many entries for each sample.
const TANGENT_ENTRIES: usize = 256;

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
        let squares = |own: &Factors| {
            concatenate(&Vec::from_iter([own].into_iter().chain(&own.bias()).map(Factors::squares)), 1)
        };
        let sums =
            self.run_on_factors(("diagonal", [0; 4]), &[], |_, all| all.iter().map(squares).collect())?;
        Ok(self.gathered(sums))
    }

    /// Dᵢ = ∂δᵢ/∂zᵢ, from one tangent for each coordinate of z. Other layers take one product for each parameter.
    pub(super) fn tangent_diagonal(&self) -> Result<Array1<f64>> {
        let layers = self.problem().layers();
        let (simple, general) = layers.split_at(layers.partition_point(|layer| layer.role == Role::Single));
        let record = |trace: &Trace| {
            let widest = simple.iter().map(|layer| layer.rows).max().unwrap_or(1);
            let batched = self.samples(trace, |sample| {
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
                let weight = einsum("on,isn->oi", own[0], own[1].square());
                let bias = layer.bias.map(|_| own[0].sum_axis(1).insert_axis(1));
                concatenate(&Vec::from_iter([weight].into_iter().chain(bias)), 1)
            };
            simple.iter().zip(batched.chunks(2)).map(diagonal).collect()
        };
        let mut diagonal = self.gathered(self.run(("diagonal", [0; 4]), &[], record)?);
        let task =
            Task::start("diagonal entries", general.iter().map(|layer| layer.block.indices.len()).sum());
        for layer in general {
            task.next(layer.block.indices.len())?;
            self.by_products(layer.block.indices.clone(), |rows, products| {
                diagonal.slice_mut(s![rows.clone()]).assign(&products.slice(s![.., rows]).diag());
            })?;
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
