//! The mean and the covariance J P⁻¹ Jᵀ of each row's outputs.

use ad_core::linalg::gram;
use ad_core::ndarray::{Array1, Array2, Array3, ArrayViewD, Axis, s};
use ad_core::{Task, Var, einsum, validate};

use super::precision::{Precision, Root, RowMap};
use super::structure::{Form, Spectral};
use super::{Laplace, Marginals};
use crate::data::{check_inputs, sample_shapes, samples};
use crate::layer::{Factors, Layer, Term};
use crate::model::with_rank;
use crate::problem::Runs;
use crate::{Result, jacobian};

/// The entries that one batch's Jacobians, or their factors, may have: 32 MiB.
const BATCH_ENTRIES: usize = 1 << 22;
/// A low-rank covariance is the prior's minus a correction. Past this ratio between the precision's eigenvalues,
/// that subtraction could lose too many digits, in `f64` and in `f32`.
const LOW_RANK_CONDITION: [f64; 2] = [1e6, 1e2];

/// How much of each row's covariance to find.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Spread {
    Covariance,
    /// Its diagonal, as one column.
    Variances,
}

impl Spread {
    /// Σ aₖ bₗ over the axes `summed` of two arrays with the further axes k and n, as k × l × n.
    fn contract(self, summed: &str, a: Var, b: Var) -> Var {
        match self {
            Self::Covariance => einsum(&format!("{summed}kn,{summed}ln->kln"), a, b),
            Self::Variances => einsum(&format!("{summed}kn,{summed}kn->kn"), a, b).insert_axis(1),
        }
    }
}

/// One batch's outputs, and the other array that `record` makes of its Jacobians' factors.
fn run(
    laplace: &Laplace,
    spread: Spread,
    batch: &[ArrayViewD<f64>],
    record: impl FnOnce(&[Factors]) -> Var,
) -> Result<(Array2<f64>, Array3<f64>)> {
    let (problem, params) = (laplace.point.problem(), laplace.mean().view().into_dyn());
    let inputs: Vec<_> = [params].into_iter().chain(batch.iter().map(|array| array.view())).collect();
    let shapes: Vec<_> = inputs.iter().map(|array| array.shape().to_vec()).collect();
    let plan = laplace.plans.get_or_make((spread, shapes.clone()), || {
        problem.compile(&shapes, &[], Runs::Alone, |inputs| {
            let (model, samples) = (problem.model(), samples(&inputs[1..]));
            let params = model.layout().split(inputs[0]);
            vec![
                model.outputs(&params, &samples),
                record(&jacobian::factors(model, problem.layers(), &params, &samples)),
            ]
        })
    })?;
    let mut results = plan.run(&inputs)?;
    let other = with_rank(results.swap_remove(1));
    Ok((with_rank(results.swap_remove(0)), other))
}

/// The marginals, and that much of each row's covariance.
pub(super) fn predict(
    laplace: &Laplace,
    inputs: &[ArrayViewD<f64>],
    spread: Spread,
) -> Result<(Marginals, Array3<f64>)> {
    let (problem, precision, rows) = (laplace.point.problem(), &laplace.precision, check_inputs(inputs)?);
    let outline = problem.model().outline(&sample_shapes(inputs))?;
    let outputs: usize = outline.output.iter().product();
    let columns = if spread == Spread::Covariance { outputs } else { 1 };
    validate::fits(
        "the outputs' covariances",
        &[rows, outputs, columns],
        "use `marginals`, or fewer rows at a time",
    )?;

    let (spectral, low_rank) = match &precision.curvature.form {
        Form::Spectral(spectral @ Spectral::LowRank { values, .. }) => {
            let is_single = problem.computes_in() == ad_core::Precision::Single;
            let limit = LOW_RANK_CONDITION[usize::from(is_single)] * precision.eigenvalue(0.0, 0);
            (values.iter().all(|&a| precision.eigenvalue(a, 0) <= limit).then_some(spectral), values.len())
        }
        Form::Spectral(spectral) => (Some(spectral), 0),
        Form::Blocks(_) => (None, 0),
    };
    let factor_entries = |(layer, &positions): (&Layer, &usize)| {
        let shared = if positions > 1 { layer.block.indices.len() } else { 0 };
        (layer.rows * (outputs + low_rank) + layer.columns()) * positions + shared * outputs
    };
    let (entries, root) = match spectral {
        Some(_) => (outline.layers.iter().zip(&outline.positions).map(factor_entries).sum(), None),
        None => (outputs * problem.dim(), Some(precision.root(Root::Transposed)?.0)),
    };

    let (mut mean, mut covariance) =
        (Array2::zeros((rows, outputs)), Array3::zeros((rows, outputs, columns)));
    let (step, task) = ((BATCH_ENTRIES / entries.max(1)).max(1), Task::start("rows", rows));
    for own in (0..rows).step_by(step).map(|start| start..rows.min(start + step)) {
        task.next(own.len())?;
        let batch: Vec<_> =
            inputs.iter().map(|input| input.slice_axis(Axis(0), own.clone().into())).collect();
        let (means, result) = run(laplace, spread, &batch, |factors| match spectral {
            Some(spectral) => from_factors(precision, spectral, factors, spread),
            None => jacobian::rows(factors, 0),
        })?;
        let covariances = match &root {
            Some(root) => from_jacobians(root, &result, spread)?,
            None => result,
        };
        mean.slice_mut(s![own.clone(), ..]).assign(&means);
        covariance.slice_mut(s![own, .., ..]).assign(&covariances);
    }
    let (loss, noise_variance) = (problem.loss().clone(), laplace.hyperparameters().noise_variance);
    let variance =
        Array2::from_shape_fn(mean.raw_dim(), |(row, output)| covariance[[row, output, output % columns]]);
    Ok((Marginals { mean, variance, shape: outline.output.clone(), loss, noise_variance }, covariance))
}

/// (J C)(J C)ᵀ for each row's Jacobian J.
fn from_jacobians(root: &RowMap, jacobians: &Array3<f64>, spread: Spread) -> Result<Array3<f64>> {
    let (rows, outputs, dim) = jacobians.dim();
    let whitened = root(&jacobians.to_shape((rows * outputs, dim)).expect("as many entries"))?;
    if spread == Spread::Variances {
        let squares = whitened.map_axis(Axis(1), |row| row.dot(&row));
        return Ok(squares.into_shape_with_order((rows, outputs, 1)).expect("as many entries"));
    }
    let mut covariances = Array3::zeros((rows, outputs, outputs));
    for (own, mut covariance) in whitened.axis_chunks_iter(Axis(0), outputs).zip(covariances.outer_iter_mut())
    {
        covariance.assign(&gram(&own.t())?);
    }
    Ok(covariances)
}

/// Records the covariances, with the rows first.
fn from_factors(precision: &Precision, spectral: &Spectral, factors: &[Factors], spread: Spread) -> Var {
    let variance = |curvature: f64| precision.eigenvalue(curvature, 0).recip();
    let in_layer = |values: &Array2<f64>, layer: &Layer| {
        values.mapv(|a| precision.eigenvalue(a, layer.block.indices.start).recip())
    };
    let covariance = |factors: &Factors, variances: &Array2<f64>| covariance(factors, variances, spread);
    let over_layers = |term: &dyn Fn(usize, Factors) -> Var| {
        factors
            .iter()
            .enumerate()
            .fold(Var::scalar(0.0), |sum, (index, own)| sum + term(index, own.augmented()))
    };
    let covariances = match spectral {
        Spectral::Diagonal(values) => {
            over_layers(&|_, own| covariance(&own, &in_layer(&own.layer.read(values), own.layer)))
        }
        // In the basis U ⊗ V, the Jacobian is Σₛ (Uᵀδ)(Vᵀa)ᵀ.
        Spectral::Kronecker(blocks) => over_layers(&|index, own| {
            let constant = |basis: &Array2<f64>| Var::constant(&basis.t()).t();
            let bases = blocks[index].bases.each_ref().map(|basis| basis.as_ref().map(constant));
            covariance(&own.rotated(bases), &in_layer(&blocks[index].values, own.layer))
        }),
        // J Jᵀ / τ, corrected along each eigenvector v by a multiple of (J v)(J v)ᵀ.
        Spectral::LowRank { values, vectors } => {
            let prior = over_layers(&|_, own| {
                covariance(&own, &Array2::from_elem((own.layer.rows, own.layer.columns()), variance(0.0)))
            });
            let along = over_layers(&|_, own| {
                let shape = (values.len(), own.layer.rows, own.layer.columns());
                let entry = |(r, o, i)| vectors[[own.layer.index(o, i), r]];
                let vectors = Var::constant(&Array3::from_shape_fn(shape, entry));
                match own.single() {
                    Some(term) => einsum(
                        "oskn,rosn->rkn",
                        term.adjoints[0],
                        einsum("roi,isn->rosn", vectors, term.input),
                    ),
                    None => einsum("roi,oikn->rkn", vectors, own.gradients(0)),
                }
            });
            let changes: Array1<f64> = values.mapv(variance) - variance(0.0);
            prior + spread.contract("r", along * Var::constant(&changes).reshape([values.len(), 1, 1]), along)
        }
    };
    let covariances = covariances.move_axis(2, 0);
    if spread == Spread::Covariance { 0.5 * (covariances + covariances.t()) } else { covariances }
}

/// The outputs' covariance, as outputs × outputs × samples, when the entries of a layer's matrix are independent and
/// have these variances.
fn covariance(factors: &Factors, variances: &Array2<f64>, spread: Spread) -> Var {
    let variances = Var::constant(variances);
    if let Some(Term { adjoints: [adjoint, _], input, .. }) = factors.single() {
        let (adjoint, weights) = (adjoint.sum_axis(1), variances.matmul(input.sum_axis(1).square()));
        return spread.contract("o", adjoint * weights.insert_axis(1), adjoint);
    }
    let jacobian = factors.gradients(0);
    spread.contract("oi", jacobian * variances.insert_axis(2).insert_axis(3), jacobian)
}
