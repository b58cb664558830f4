//! KFAC and EKFAC, by the identities that define them.

use ad_core::ndarray::{Array2, s};
use ad_core::{LinearOperator, vmap};
use curvature::{Activation, Curvature, Loss, Mlp, Model, Point, Reduction};

use crate::cases::{Case, convolutional, for_each_case, model, transformer};
use crate::exact::assert_operator;
use crate::{assert_close, assert_refused, assert_within, norm};

const FACTORED: [fn(&Point) -> Curvature; 2] = [Point::ggn, Point::empirical_fisher];

fn blocks(matrix: &Curvature) -> Array2<f64> {
    matrix.block_diagonal().unwrap().to_dense().unwrap()
}

#[test]
fn with_one_sample_kfac_and_ekfac_are_the_exact_blocks() {
    for_each_case(|case, _, _| {
        for matrix in FACTORED.iter().filter(|_| !case.shared).map(|of| of(&case.rows(&[0]).point())) {
            let expected = blocks(&matrix);
            assert_operator(&matrix.kfac().unwrap(), &expected, norm(&expected));
            assert_operator(&matrix.ekfac().unwrap(), &expected, norm(&expected));
        }
    });
}

#[test]
fn the_factors_are_a_weighted_mean_and_a_weighted_sum_of_the_samples_own() {
    for_each_case(|case, here, oracle| {
        if oracle.weights.len() > 10 {
            return;
        }
        let each =
            |n: usize| case.rows(&[n]).with("", |case| case.reduction = Reduction::Sum).point().ggn().kfac();
        let samples: Vec<_> = (0..oracle.weights.len()).map(|n| each(n).unwrap()).collect();
        for (layer, found) in here.ggn().kfac().unwrap().factors().iter().enumerate() {
            let (mut input, mut output) = (0.0 * &found.input, 0.0 * &found.output);
            for (sample, &weight) in samples.iter().zip(&oracle.weights) {
                input.scaled_add(weight / oracle.weights.sum(), &sample.factors()[layer].input);
                output.scaled_add(weight, &sample.factors()[layer].output);
            }
            assert_close(&found.input, &input, "A");
            assert_close(&found.output, &output, "B");
        }
    });
}

#[test]
fn ekfac_projects_the_matrix_onto_the_eigenvectors_of_kfac() {
    for_each_case(|_, here, oracle| {
        for (of, exact) in FACTORED.iter().zip([&oracle.ggn, &oracle.empirical_fisher]) {
            let (kfac, ekfac, size) = (of(here).kfac().unwrap(), of(here).ekfac().unwrap(), norm(exact));
            let (k, e) = (kfac.to_dense().unwrap(), ekfac.to_dense().unwrap());
            assert_operator(&kfac, &k, norm(&k));
            assert_operator(&ekfac, &e, size);
            assert_within(&k.dot(&e), &e.dot(&k), size * norm(&k), "the commutator");
            // What a projection leaves is orthogonal to all matrices with those eigenvectors.
            for other in [&k, &e, &Array2::eye(k.nrows())] {
                assert!(((exact - &e) * other).sum().abs() <= 1e-12 * size * norm(other));
            }
            assert_eq!(kfac.exact_blocks(), ekfac.exact_blocks());
            for block in kfac.exact_blocks() {
                let own = s![block.indices.clone(), block.indices.clone()];
                assert_within(&k.slice(own), &exact.slice(own), size, &block.name);
            }
        }
    });
}

#[test]
fn the_damped_inverses_undo_the_damped_matrices() {
    for_each_case(|_, here, _| {
        let (kfac, ekfac) = (here.ggn().kfac().unwrap(), here.ggn().ekfac().unwrap());
        let (k, e) = (kfac.to_dense().unwrap(), ekfac.to_dense().unwrap());
        // A custom loss may be indefinite, and this much damping outweighs that.
        let (damping, identity) = (2.0 * norm(&k).max(norm(&e)) + 1.0, Array2::eye(k.nrows()));
        for (matrix, inverse) in [(k, kfac.inverse(damping)), (e, ekfac.inverse(damping))] {
            let product = inverse.unwrap().apply_rows(&(matrix + damping * &identity)).unwrap();
            assert_close(&product, &identity, "the product with the inverse");
        }
    });
}

#[test]
fn a_singular_kronecker_product_has_no_inverse() {
    // Adding a constant to every logit changes nothing.
    let ggn = Case::mlp(&[3, 4], Activation::Tanh, Loss::Softmax, 30).point().ggn();
    assert_refused(ggn.kfac().unwrap().inverse(0.0), &["raise the damping", "least eigenvalue"]);
    assert_refused(ggn.ekfac().unwrap().inverse(0.0), &["raise the damping"]);
    for damping in [-1.0, f64::NAN, f64::INFINITY] {
        assert_refused(ggn.kfac().unwrap().inverse(damping), &["damping: must be finite"]);
    }
}

#[test]
fn kfac_is_exact_for_a_deep_linear_network_with_the_squared_loss() {
    let linear =
        model(&[("a", &[4, 3]), ("b", &[4]), ("c", &[5, 4]), ("d", &[2, 5]), ("e", &[2])], |p, x| {
            p[3].matmul(p[2].matmul(p[0].matmul(x) + p[1])) + p[4]
        });
    let ggn = Case::new("linear", linear, Loss::Squared, &[9, 3]).point().ggn();
    let kfac = ggn.kfac().unwrap();
    assert_eq!((kfac.factors().len(), kfac.exact_blocks().len()), (3, 0));
    assert_close(&kfac.to_dense().unwrap(), &blocks(&ggn), "KFAC");
}

#[test]
fn the_expand_form_treats_positions_as_samples() {
    let flat = Case::mlp(&[3, 4, 2], Activation::Tanh, Loss::Logistic, 12);
    let grouped = flat.with("in sequences", |case| {
        let each = Mlp::new([3, 4, 2], Activation::Tanh).unwrap().model();
        case.model = Model::new(each.layout().clone(), move |p, tokens| vmap(|x| each.forward(p, x), tokens));
        case.inputs = flat.inputs.to_shape(vec![3, 4, 3]).unwrap().to_owned();
        case.targets = flat.targets.to_shape((3, 8)).unwrap().to_owned();
    });
    let [found, expected] =
        [grouped, flat].map(|case| case.point().ggn().kfac().unwrap().to_dense().unwrap());
    assert_close(&found, &expected, "KFAC");
}

#[test]
fn only_the_arrays_without_kronecker_structure_get_exact_blocks() {
    let exact = |model: Model, inputs: &[usize]| {
        let kfac = Case::new("layers", model, Loss::Squared, inputs).point().ggn().kfac().unwrap();
        (kfac.factors().len(), Vec::from_iter(kfac.exact_blocks().iter().map(|block| block.name.clone())))
    };
    assert_eq!(exact(convolutional(), &[2, 2, 5, 4]), (3, vec![]));
    assert_eq!(exact(transformer(), &[2, 4, 3]), (6, vec!["gain".into(), "shift".into()]));
}
