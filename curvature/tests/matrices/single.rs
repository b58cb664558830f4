//! Problems that are computed in `f32`.

use ad_core::ndarray::{Array2, array};
use ad_core::random::seeded;
use ad_core::{LinearOperator, Precision};
use approx::assert_relative_eq;
use curvature::{Activation, Batch, Loss, Point};

use crate::cases::{Case, for_each_case};
use crate::losses::{at_logits, summary};
use crate::{assert_refused, norm};

fn single(here: &Point) -> Point {
    here.problem().clone().precision(Precision::Single).at(here.params()).unwrap()
}

#[test]
fn every_matrix_agrees_with_double_precision_to_rounding() {
    for_each_case(|case, here, _| {
        if ["tokens", "tanh [2, 4, 3]", "convolutions"].iter().any(|name| case.name.starts_with(name)) {
            let expected = summary(here);
            let gap = norm(&(summary(&single(here)) - &expected)) / norm(&expected);
            assert!((1e-9..1e-5).contains(&gap), "{gap:e}");
        }
    });
}

#[test]
fn a_saturated_softmax_keeps_its_relative_accuracy() {
    let e = (-20f64).exp();
    for here in at_logits(&Loss::Softmax, array![20.0, 0.0], array![[0.0, 0.0]]).iter().map(single) {
        let (loss, gradient) = here.value_and_grad().unwrap();
        let mut all = Vec::from_iter([loss].into_iter().chain(array![-1.0, 1.0] * gradient));
        for matrix in [here.hessian(), here.ggn()] {
            let forms = [matrix.to_dense().unwrap(), matrix.apply_rows(&Array2::eye(2)).unwrap()];
            all.extend(forms.into_iter().flat_map(|form| form * array![[1.0, -1.0], [-1.0, 1.0]]));
            all.extend(matrix.diagonal().unwrap());
        }
        all.into_iter().for_each(|found| assert_relative_eq!(found, e, epsilon = 0.0, max_relative = 1e-5));
    }
}

#[test]
fn inverses_and_eigenpairs_allow_for_the_rounding() {
    let case = Case::mlp(&[3, 4], Activation::Tanh, Loss::Softmax, 30);
    let here = single(&case.point());
    let (kfac, blocks) = (here.ggn().kfac().unwrap(), here.ggn().block_diagonal().unwrap());
    assert_refused(kfac.inverse(0.0), &["raise the damping"]);
    assert_refused(here.ggn().ekfac().unwrap().inverse(0.0), &["raise the damping"]);
    assert_refused(blocks.inverse(0.0), &["raise the damping"]);
    assert!(kfac.inverse(1e-9).unwrap().diagonal().unwrap().iter().all(|&entry| entry > 0.0));
    for matrix in [here.empirical_fisher(), here.hessian()] {
        assert!(matrix.eigenpairs(2, &mut seeded(0)).unwrap().converged);
    }
    let other = here.problem().with_batch(Batch::new(&case.inputs, &case.targets).unwrap()).unwrap();
    assert_eq!(other.computes_in(), Precision::Single);
}
