//! The covariance J P⁻¹ Jᵀ of each row's outputs.

use ad_core::linalg::gram;
use ad_core::ndarray::{Array1, Array2, Array3, ArrayRef, ArrayViewD, Axis, IxDyn};
use ad_core::transform::vmap_last;
use ad_core::{Var, einsum, evaluate, validate};

use super::Laplace;
use super::precision::{Precision, Root};
use super::structure::{Form, Spectral};
use crate::layer::{Layer, Traced, adjoints};
use crate::model::with_rank;
use crate::{Error, Result};

/// The entries that one batch's Jacobians, or their factors, may have: 32 MiB.
const BATCH_ENTRIES: usize = 1 << 22;
/// A low-rank covariance is the prior's minus a correction. Past this ratio between the precision's eigenvalues,
/// that subtraction could lose too many digits.
const LOW_RANK_CONDITION: f64 = 1e6;

/// Rows × outputs × outputs.
pub(super) fn covariances(laplace: &Laplace, inputs: &ArrayRef<f64, IxDyn>) -> Result<Array3<f64>> {
    let (problem, precision) = (laplace.point.problem(), &laplace.precision);
    let shape = [inputs.shape()[0], problem.outputs(), problem.outputs()];
    validate::fits("the outputs' covariances", &shape, "predict fewer rows at a time")?;
    let in_batches = |entries: usize, each: &dyn Fn(ArrayViewD<f64>) -> Result<Array3<f64>>| {
        let (mut covariances, rows) = (Array3::zeros(shape), (BATCH_ENTRIES / entries).max(1));
        let batches = inputs.axis_chunks_iter(Axis(0), rows);
        for (inputs, mut covariances) in batches.zip(covariances.axis_chunks_iter_mut(Axis(0), rows)) {
            covariances.assign(&each(inputs)?);
        }
        Ok(covariances)
    };

    let (spectral, low_rank) = match &precision.curvature.form {
        Form::Spectral(spectral @ Spectral::LowRank { values, .. }) => {
            let limit = LOW_RANK_CONDITION * precision.eigenvalue(0.0);
            (values.iter().all(|&a| precision.eigenvalue(a) <= limit).then_some(spectral), values.len())
        }
        Form::Spectral(spectral) => (Some(spectral), 0),
        Form::Blocks(_) => (None, 0),
    };
    let Some(spectral) = spectral else {
        let (root, _) = precision.root(Root::Transposed)?;
        return in_batches(problem.outputs() * problem.dim(), &|x| {
            let jacobians = problem.model().jacobians(laplace.mean(), &x)?;
            let (rows, outputs, dim) = jacobians.dim();
            let whitened = root(&jacobians.to_shape((rows * outputs, dim)).expect("as many entries"))?;
            let mut covariances = Array3::zeros((rows, outputs, outputs));
            for (own, mut covariance) in
                whitened.axis_chunks_iter(Axis(0), outputs).zip(covariances.outer_iter_mut())
            {
                covariance.assign(&gram(&own.t())?);
            }
            Ok(covariances)
        });
    };
    let entries = |layer: &Layer| {
        let shared = if layer.positions > 1 { layer.block.indices.len() } else { 0 };
        (layer.rows * (shape[1] + low_rank) + layer.columns()) * layer.positions.max(1) + shared * shape[1]
    };
    in_batches(problem.layers().iter().map(entries).sum(), &|x| from_factors(laplace, spectral, &x))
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

fn from_factors(laplace: &Laplace, spectral: &Spectral, inputs: &ArrayViewD<f64>) -> Result<Array3<f64>> {
    let model = laplace.point.problem().model();
    let [covariances] = evaluate(|| {
        let params = model.layout().split(Var::constant(laplace.mean()));
        let mut layers = Vec::new();
        let batched = vmap_last(&[Var::constant(inputs).move_axis(0, inputs.ndim() - 1)], |x| {
            let output = model.forward(&params, x[0]);
            layers = Traced::all(model.layout(), &params, output);
            let adjoints = adjoints(&layers, output, Var::eye(output.size()));
            layers
                .iter()
                .zip(adjoints)
                .flat_map(|(layer, adjoint)| [adjoint, layer.augmented_input()])
                .collect()
        });
        let pairs = layers.iter().zip(batched.chunks(2));
        let factors: Vec<_> = pairs
            .map(|(traced, own)| Factors { layer: &traced.layer, adjoint: own[0], input: own[1] })
            .collect();
        let covariances = record(&laplace.precision, spectral, &factors).move_axis(2, 0);
        [0.5 * (covariances + covariances.t())]
    })?;
    Ok(with_rank(covariances))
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
            let adjoint = einsum("op,oskn->pskn", Var::constant(&block.output_basis), own.adjoint);
            let input = einsum("ij,isn->jsn", Var::constant(&block.input_basis), own.input);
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
