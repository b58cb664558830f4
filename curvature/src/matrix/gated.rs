//! A quadratic form of every term of the residual, from one pass.

use ad_core::ndarray::{Array2, ArrayRef1};
use ad_core::transform::{Operation, pullback_gated, pushforward};
use ad_core::{Result, Var, gradients};

use crate::Point;
use crate::model::with_rank;
use crate::problem::Trace;

impl Point {
    /// wᵀT z for the term T of each part and each kind of operation in it, as parts × [`Operation::ALL`].
    ///
    /// With a gate s on each term, wᵀR(s) z is linear in s, and these are its gradient. The form itself is never
    /// computed, so this costs about one product.
    pub(crate) fn term_forms(&self, w: &ArrayRef1<f64>, z: &ArrayRef1<f64>) -> Result<Array2<f64>> {
        let (residual, problem) = (self.residual(), self.problem());
        let record = |trace: &Trace| {
            let [w, z] = [0, 1].map(|index| trace.params.layout().split(trace.extra[index]));
            let (arrays, gates) = (trace.params.vars(), trace.extra[2]);
            let gate = |scope: &str, kind: Operation| {
                problem.part_of(scope).map_or(Var::scalar(1.0), |part| gates.at(part).at(kind as usize))
            };
            let seed = trace.heads(|head| residual.kind.cotangent(head));
            let seeds: Vec<_> = arrays.iter().copied().zip(z.vars().iter().copied()).collect();
            let products = pushforward(&seeds, &pullback_gated(&[seed], arrays, gate));
            let form = products
                .iter()
                .zip(w.vars())
                .fold(Var::scalar(0.0), |sum, (&product, &w)| sum + (product * w).sum());
            gradients(form, &[gates])
        };
        let gates = Array2::ones((problem.parts().len(), Operation::ALL.len()));
        if gates.is_empty() {
            return Ok(gates);
        }
        let extra = [w.view().into_dyn(), z.view().into_dyn(), gates.view().into_dyn()];
        Ok(with_rank(residual.run(("gated", [0; 4]), &extra, record)?.swap_remove(0)))
    }
}
