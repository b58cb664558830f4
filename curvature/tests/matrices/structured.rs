//! KFAC and EKFAC, by the identities that define them.

use ad_core::ndarray::{Array1, Array2, array, s};
use ad_core::random::{normal, seeded};
use ad_core::{LinearOperator, Var, einsum, vmap};
use curvature::structure::{Factor, KroneckerFactors, KroneckerOptions, Sharing};
use curvature::{
    Activation, ClassAxis, CrossEntropy, Curvature, Loss, Mlp, Model, Point, Problem, Reduction,
};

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
        let kfac = here.ggn().kfac().unwrap();
        for (layer, found) in kfac.factors().iter().enumerate().filter(|(_, found)| !found.is_mixed()) {
            let dense =
                |own: &KroneckerFactors| [&own.input, &own.output].map(|side| side.to_dense().unwrap());
            let [found_input, found_output] = dense(found);
            let (mut input, mut output) = (0.0 * &found_input, 0.0 * &found_output);
            for (sample, &weight) in samples.iter().zip(&oracle.weights) {
                let [own_input, own_output] = dense(&sample.factors()[layer]);
                input.scaled_add(weight / oracle.weights.sum(), &own_input);
                output.scaled_add(weight, &own_output);
            }
            assert_close(&found_input, &input, "A");
            assert_close(&found_output, &output, "B");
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
        let blocks = here.hessian().block_diagonal().unwrap();
        let (dense, damping) = (blocks.to_dense().unwrap(), 2.0 * norm(&blocks.to_dense().unwrap()) + 1.0);
        let product = blocks.inverse(damping).unwrap().apply_rows(&(dense + damping * &identity)).unwrap();
        assert_close(&product, &identity, "the product with the blocks' inverse");
    });
}

#[test]
fn a_singular_kronecker_product_has_no_inverse() {
    // Adding a constant to every logit changes nothing.
    let ggn = Case::mlp(&[3, 4], Activation::Tanh, Loss::Softmax, 30).point().ggn();
    assert_refused(ggn.kfac().unwrap().inverse(0.0), &["raise the damping", "least eigenvalue"]);
    assert_refused(ggn.ekfac().unwrap().inverse(0.0), &["raise the damping"]);
    assert_refused(ggn.block_diagonal().unwrap().inverse(0.0), &["linear0", "raise the damping"]);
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

const REDUCE: KroneckerOptions =
    KroneckerOptions { sharing: Sharing::Reduce, most_exact_outputs: 128, widest_factor: 8192, seed: 0 };

#[test]
fn the_reduce_form_is_exact_for_a_linear_network_that_pools_its_positions() {
    let pooled = model(&[("a", &[4, 3]), ("b", &[4]), ("c", &[2, 4])], |p, x| {
        (x.matmul(p[0].t()) + p[1]).matmul(p[2].t()).mean_axis(0)
    });
    let ggn = Case::new("pooled", pooled, Loss::Squared, &[6, 5, 3]).point().ggn();
    assert_close(&ggn.kfac_with(REDUCE).unwrap().to_dense().unwrap(), &blocks(&ggn), "KFAC");
    assert_close(&ggn.ekfac_with(REDUCE).unwrap().to_dense().unwrap(), &blocks(&ggn), "EKFAC");
    assert!(norm(&(ggn.kfac().unwrap().to_dense().unwrap() - blocks(&ggn))) > 0.1);
}

#[test]
fn an_embedding_has_the_diagonal_of_counts() {
    let embedding =
        model(&[("table", &[4, 2]), ("head", &[3, 2])], |p, tokens| p[0].gather(tokens).matmul(p[1].t()));
    let (tokens, targets) = (array![[0.0, 3.0, 3.0], [1.0, 3.0, 0.0]], Array2::zeros((2, 9)));
    let problem = Problem::new(&embedding, Loss::Squared, &tokens, &targets).unwrap();
    let ggn = problem.at(&normal(14, &mut seeded(0))).unwrap().ggn();
    let kfac = ggn.kfac().unwrap();
    let Factor::Diagonal(counts) = &kfac.factors()[0].input else { panic!("A is dense") };
    assert_close(counts, &(array![2.0, 1.0, 0.0, 3.0] / 6.0), "the counts");
    assert_close(&kfac.to_dense().unwrap(), &blocks(&ggn), "KFAC of a linear network");
}

#[test]
fn a_tied_weight_keeps_the_partial_traces_of_its_untied_uses() {
    fn forward(table: Var, head: Var, tokens: Var) -> Var {
        table.gather(tokens).tanh().matmul(head.t())
    }
    let tied = model(&[("table", &[4, 2])], |p, x| forward(p[0], p[0], x));
    let untied = model(&[("table", &[4, 2]), ("head", &[4, 2])], |p, x| forward(p[0], p[1], x));
    let (tokens, table) = (array![[0.0, 3.0, 3.0], [1.0, 2.0, 0.0]], normal(8, &mut seeded(0)));
    let kfac = |model: &Model| {
        let problem =
            Problem::new(model, Loss::CrossEntropy(CrossEntropy::new(ClassAxis::Last)), &tokens, &tokens)
                .unwrap();
        let params = Array1::from_iter(table.iter().copied().cycle().take(problem.dim()));
        problem.at(&params).unwrap().ggn().kfac().unwrap().to_dense().unwrap()
    };
    let (found, apart) = (kfac(&tied), kfac(&untied));
    let sum = &apart.slice(s![..8, ..8]) + &apart.slice(s![8.., 8..]);
    let over_tokens = |k: &Array2<f64>| {
        (0..4).fold(Array2::zeros((2, 2)), |sum, v| sum + k.slice(s![2 * v..2 * v + 2, 2 * v..2 * v + 2]))
    };
    let over_features = |k: &Array2<f64>| &k.slice(s![..;2, ..;2]) + &k.slice(s![1..;2, 1..;2]);
    assert_close(&over_tokens(&found), &over_tokens(&sum), "the trace over tokens");
    assert_close(&over_features(&found), &over_features(&sum), "the trace over features");
}

#[test]
fn groups_share_the_mean_of_their_inputs_and_keep_their_bias() {
    let grouped = model(&[("a", &[4, 3]), ("b", &[4])], |p, x| {
        einsum("goi,gi->go", p[0].reshape([2, 2, 3]), x).flatten() + p[1]
    });
    let case = Case::new("groups", grouped, Loss::Squared, &[1, 2, 3]);
    let kfac = case.point().ggn().kfac().unwrap();
    let mean = Array2::from_shape_fn((1, 4), |(_, i)| {
        if i < 3 { f64::midpoint(case.inputs[[0, 0, i]], case.inputs[[0, 1, i]]) } else { 1.0 }
    });
    assert_eq!(kfac.factors().len(), 1);
    assert_close(&kfac.factors()[0].input.to_dense().unwrap(), &mean.t().dot(&mean), "A");
}

#[test]
fn wide_factors_and_large_arrays_keep_their_exact_diagonals() {
    let ggn = Case::new("layers", transformer(), Loss::Squared, &[2, 4, 3]).point().ggn();
    let narrow = KroneckerOptions { widest_factor: 2, ..KroneckerOptions::default() };
    let (kfac, ekfac) = (ggn.kfac_with(narrow).unwrap(), ggn.ekfac_with(narrow).unwrap());
    assert_eq!((kfac.exact_blocks().len(), kfac.diagonal_blocks().len()), (0, 2));
    assert_eq!(kfac.diagonal_blocks(), ekfac.diagonal_blocks());
    for (found, expected) in
        [(&kfac as &dyn LinearOperator, ggn.kfac().unwrap().diagonal()), (&ekfac, ggn.diagonal())]
    {
        let expected = Array2::from_diag(&expected.unwrap());
        assert_operator(found, &expected, norm(&expected));
    }
}

#[test]
fn many_outputs_get_sampled_factors_unless_exact_ones_are_asked_for() {
    // The exact factors take these outputs in two passes, the second with a column to spare.
    let here = Case::mlp(&[1, 301], Activation::Tanh, Loss::Softmax, 1).point();
    let (kfac, ekfac) = (here.ggn().kfac().unwrap(), here.ggn().ekfac().unwrap());
    let fisher = here.monte_carlo_fisher(1, &mut seeded(0)).unwrap();
    assert!(kfac.is_sampled() && ekfac.is_sampled() && kfac.inverse(1.0).unwrap().is_sampled());
    assert_close(&kfac.to_dense().unwrap(), &fisher.to_dense().unwrap(), "sampled KFAC");
    let exact = here
        .ggn()
        .kfac_with(KroneckerOptions { most_exact_outputs: 301, ..KroneckerOptions::default() })
        .unwrap();
    let expected = here.ggn().to_dense().unwrap();
    assert!(!exact.is_sampled() && !fisher.kfac().unwrap().is_sampled());
    assert_close(&exact.to_dense().unwrap(), &expected, "exact KFAC");
    assert_close(&here.ggn().diagonal().unwrap(), &expected.diag(), "the diagonal");
}

#[test]
fn a_tied_vocabulary_of_fifty_thousand_needs_no_square_of_it() {
    const WORDS: usize = 50_257;
    let decoder = model(&[("table", &[WORDS, 2]), ("gain", &[2]), ("bias", &[WORDS])], |p, tokens| {
        (p[0].gather(tokens).tanh() * p[1]).matmul(p[0].t()) + p[2]
    });
    let (tokens, loss) =
        (array![[7.0, 50_256.0], [7.0, 0.0]], Loss::CrossEntropy(CrossEntropy::new(ClassAxis::Last)));
    let problem = Problem::new(&decoder, loss, &tokens, &tokens).unwrap();
    let here = problem.at(&normal(problem.dim(), &mut seeded(0))).unwrap();
    let (ekfac, fisher) = (here.ggn().ekfac().unwrap(), here.monte_carlo_fisher(1, &mut seeded(0)).unwrap());
    assert!(ekfac.stored() < 2 * problem.dim());
    assert_eq!((&*ekfac.exact_blocks()[0].name, &*ekfac.diagonal_blocks()[0].name), ("gain", "bias"));
    let traces = [ekfac.diagonal(), fisher.diagonal()].map(|diagonal| array![diagonal.unwrap().sum()]);
    assert_close(&traces[0], &traces[1], "the trace");
}
