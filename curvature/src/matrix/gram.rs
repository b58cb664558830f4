//! The top eigenpairs of a matrix. For G = VᵀV with few rows in V, they come from the small Gram matrix V Vᵀ.

use ad_core::linalg::{norm, symmetric_eigen};
use ad_core::ndarray::{Array1, Array2, Axis, s};
use ad_core::operator::checked_products;
use ad_core::random::Rng;
use ad_core::transform::{pullback, vmap_last};
use ad_core::{CACHE_BUDGET_BYTES, Layout, LinearOperator, Result, Var, einsum};

use super::Curvature;
use crate::estimate::{Eigenpairs, End, LanczosOptions, lanczos};
use crate::layer::{Factors, Term};
use crate::model::with_rank;
use crate::problem::Trace;

/// About how many products Lanczos iteration takes for each eigenpair.
const LANCZOS_PRODUCTS: f64 = 30.0;
/// No residual can be asked to be smaller than this many roundings of the greatest eigenvalue.
pub(super) const ROUNDINGS: f64 = 256.0;

impl Curvature {
    /// The `count` greatest eigenvalues, and their eigenvectors.
    ///
    /// For the GGN and the Fisher matrices they come from the Gram matrix over samples and outputs, when that is
    /// cheaper than [`lanczos`], fits in [`CACHE_BUDGET_BYTES`], and the data are one batch. Then one product checks each pair.
    pub fn eigenpairs(&self, count: usize, rng: &mut impl Rng) -> Result<Eigenpairs> {
        match if self.gram_is_cheaper(count) { self.gram_eigenpairs(count)? } else { None } {
            Some(pairs) => Ok(pairs),
            None => lanczos(self, count, End::Largest, self.lanczos_options(), rng),
        }
    }

    fn lanczos_options(&self) -> LanczosOptions {
        let (default, epsilon) = (LanczosOptions::default(), self.problem().computes_in().epsilon());
        LanczosOptions { tolerance: default.tolerance.max(ROUNDINGS * epsilon), ..default }
    }

    fn gram_is_cheaper(&self, count: usize) -> bool {
        let problem = self.problem();
        let side = (problem.rows() * self.kind.rank(problem.outputs())) as f64;
        let (general, simple) = self.tangent_counts();
        let bytes = 8.0 * side * (4.0 * side + general + simple);
        let flops = side * side * (10.0 * side + general + simple);
        self.has_root()
            && problem.kept().len() == 1
            && (1..=self.dim().min(side as usize)).contains(&count)
            && bytes <= CACHE_BUDGET_BYTES as f64
            && flops < LANCZOS_PRODUCTS * count as f64 * self.product_flops()
    }

    /// V Vᵀ, over (column of W's root, sample). A layer with one product adds (δᵀδ) ∘ (aᵀa).
    fn gram(&self, trace: &Trace) -> Vec<Var> {
        let term = |own: Factors| match own.single() {
            Some(Term { adjoints: [adjoint, _], input, .. }) => {
                einsum("oskn,oslm->knlm", adjoint, adjoint)
                    * einsum("isn,ism->nm", input, input).insert_axis(1)
            }
            None => einsum("oikn,oilm->knlm", own.gradients(0), own.gradients(0)),
        };
        let factors = trace.factors(|head| self.kind.columns(head, None));
        let gram = factors.iter().fold(Var::scalar(0.0), |sum, own| sum + term(own.augmented()));
        vec![gram.reshape([gram.dim(0) * gram.dim(1); 2])]
    }

    /// `None` if the matrix's rank is below `count`.
    fn gram_eigenpairs(&self, count: usize) -> Result<Option<Eigenpairs>> {
        let gram: Array2<f64> =
            with_rank(self.run(("gram", [0; 4]), &[], |trace| self.gram(trace))?.swap_remove(0));
        let eigen = symmetric_eigen(&gram)?;
        let top = s![gram.nrows() - count..;-1];
        let values = eigen.values.slice(top).to_owned();
        // An eigenvector Vᵀu / √λ loses its accuracy where λ is far below the greatest.
        if values[count - 1] <= self.problem().computes_in().epsilon().sqrt() * values[0].max(0.0) {
            return Ok(None);
        }
        // V holds the square root of the reduction's factor, and a sum over the data all of it.
        let lengths = (&values * self.problem().scale()).sqrt();
        let weights = &eigen.vectors.slice(s![.., gram.nrows() - count..;-1]) / &lengths;
        let record = |trace: &Trace| {
            let (outputs, roots) = trace.heads(|head| self.kind.columns(head, None).0);
            vmap_last(&[trace.extra[0]], |weights| {
                let cotangent = einsum("ckn,kn->cn", roots, weights[0].reshape([roots.dim(1), roots.dim(2)]));
                vec![Layout::flatten(&pullback(
                    &[(outputs, cotangent.reshape(outputs.shape()))],
                    trace.params.vars(),
                ))]
            })
        };
        let mut vectors =
            self.run(("eigenvectors", [count, 0, 0, 0]), &[weights.view().into_dyn()], record)?;
        let (values, vectors): (_, Array2<f64>) = (values + self.decay(), with_rank(vectors.swap_remove(0)));
        let misfit = checked_products(self, &vectors.t())?.reversed_axes() - &vectors * &values;
        let residuals: Array1<f64> = misfit.map_axis(Axis(0), |column| norm(&column));
        let converged =
            residuals.iter().all(|&residual| residual <= self.lanczos_options().tolerance * values[0]);
        Ok(Some(Eigenpairs { values, vectors, residuals, converged, products: count }))
    }
}
