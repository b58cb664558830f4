//! Kernels: their algebra, their text, and their behaviour where points meet.

use approx::assert_relative_eq;
use gp::ad_core::linalg::symmetric_eigenvalues;
use gp::ad_core::{Function, Var};
use gp::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use gp::*;

use crate::support::{assert_close, given, methods, refused, wave};

#[test]
fn every_kernel_is_positive_semidefinite_with_the_diagonal_that_it_claims() -> Result<()> {
    for (name, columns) in Kernel::NAMES.into_iter().flat_map(|name| [(name, 1), (name, 4)]) {
        let (kernel, x): (Kernel, _) = (name.parse()?, wave(20, columns, 0).0);
        let covariance = kernel.covariance(&x)?;
        assert_eq!(kernel.to_string(), name);
        assert!(symmetric_eigenvalues(&covariance)?[0] > -1e-12, "{name}");
        assert_close(&covariance.diag(), &kernel.diagonal(&x)?, 1e-14);
        let expected = if name == "white" { Array2::zeros((20, 20)) } else { covariance };
        assert_close(&kernel.cross(&x, &x)?, &expected, 1e-14);
    }
    Ok(())
}

#[test]
fn the_matern_hessian_at_zero_distance_is_exact() -> Result<()> {
    for (kernel, curvature) in
        [(Kernel::matern52(), 5.0 / 3.0), (Kernel::matern32(), 3.0), (Kernel::rbf(), 1.0)]
    {
        let kernel = kernel.with("length_scale", 0.7)?.with("variance", 2.0)?;
        for columns in [1, 3] {
            let point = wave(1, columns, 0).0;
            let k = Function::trace([1, columns], |x| kernel.cross_on_tape(Var::constant(&point), x).sum())?;
            assert_close(&k.hessian(&point)?, &(Array2::eye(columns) * (-curvature * 2.0 / 0.49)), 1e-13);
        }
    }
    Ok(())
}

#[test]
fn matern_gradients_are_finite_with_inducing_points_among_the_inputs() -> Result<()> {
    let (x, y) = wave(30, 3, 0);
    for name in ["matern12", "matern32", "matern52"] {
        for method in methods() {
            let gp = given(method)?.kernel(name.parse()?).inducing_points(&x.slice(s![..6, ..]));
            let objective = gp.objective(&x, &y)?;
            assert!(objective.value_and_grad(objective.start())?.1.iter().all(|slope| slope.abs() < 1e5));
        }
    }
    Ok(())
}

#[test]
fn rows_that_nearly_coincide_keep_their_distance() -> Result<()> {
    for columns in [1, 4] {
        let mut x = wave(3, columns, 0).0 + 31.5;
        let near = &x.row(0) + 1e-8;
        x.row_mut(1).assign(&near);
        let r = (&x.row(1) - &x.row(0)).pow2().sum().sqrt();
        assert_relative_eq!(1.0 - Kernel::matern12().covariance(&x)?[[0, 1]], r, max_relative = 1e-6);
        for name in ["rbf", "matern32", "matern52", "rational_quadratic", "periodic"] {
            assert_relative_eq!(name.parse::<Kernel>()?.covariance(&x)?[[0, 1]], 1.0, epsilon = 2e-14);
        }
    }
    Ok(())
}

#[test]
fn points_that_span_many_length_scales_keep_their_near_neighbours() -> Result<()> {
    let near = wave(8, 3, 0).0;
    let x = concatenate![Axis(0), near, &near + 1e7];
    let expected = Kernel::rbf().covariance(&near)?;
    // Numbers near 1e7 are 2e-9 apart.
    assert_close(&Kernel::rbf().covariance(&x)?.slice(s![8.., 8..]), &expected, 1e-8);
    let evidence = |x: &Array2<f64>| {
        let gp = given(Method::Exact)?.mean(Mean::zero()).max_iterations(0);
        Ok::<_, Error>(gp.fit(x, &Array1::ones(x.nrows()))?.report().objective)
    };
    assert_relative_eq!(evidence(&x)?, 2.0 * evidence(&near)?, max_relative = 1e-8);
    Ok(())
}

#[test]
fn a_users_own_kernel_matches_the_built_in_one() -> Result<()> {
    let (x, y) = wave(30, 2, 0);
    let built_in = Kernel::rbf().with_each("length_scale", &[0.8, 1.5])?.with("variance", 1.3)?;
    let profile = Kernel::stationary(|_, r2| (-0.5 * r2).exp());
    let pairwise =
        Kernel::custom(|p, a, b| p.get("size") * (-0.5 * ((a - b) / p.get("width")).square().sum()).exp());
    let evaluate = |kernel: Kernel| {
        let gp = given(Method::Sgpr(Bound::Collapsed))?.kernel(kernel).inducing_points(&wave(5, 2, 1).0);
        gp.objective(&x, &y).and_then(|objective| objective.value_and_grad(objective.start()))
    };
    let expected = evaluate(built_in)?;
    for kernel in [
        profile.with_each("length_scale", &[0.8, 1.5])?.with("variance", 1.3)?,
        pairwise.parameter("width", Domain::Positive, &[0.8, 1.5])?.parameter(
            "size",
            Domain::Positive,
            &[1.3],
        )?,
    ] {
        let found = evaluate(kernel.clone())?;
        assert_relative_eq!(found.0, expected.0, max_relative = 1e-12);
        assert_close(&found.1, &expected.1, 1e-10);
        let model = Gp::sgpr().kernel(kernel).inducing(10).fit(&x, &y)?;
        assert!(model.metrics(&x, &y)?.rmse < 0.3);
        refused(model.to_json(), "cannot be saved");
    }
    Ok(())
}

#[test]
fn expressions_keep_their_precedence_and_their_values() -> Result<()> {
    let x = array![[0.0], [1.0]];
    for (text, printed, expected) in [
        (
            " constant(variance=2) + Constant(variance = 3)*constant(variance=4e0)",
            "constant+constant*constant",
            14.0,
        ),
        (
            "((constant(variance=2)+constant(variance=3)))*constant(variance=4)",
            "(constant+constant)*constant",
            20.0,
        ),
        ("rational-quadratic(alpha=2, length_scale=0.5)", "rational_quadratic", 0.25),
    ] {
        let kernel: Kernel = text.parse()?;
        assert_eq!(kernel.to_string(), printed);
        assert_relative_eq!(kernel.covariance(&x)?[[0, 1]], expected, max_relative = 1e-15);
    }
    let second = (Kernel::constant() + Kernel::constant()).with("constant_2.variance", 5.0)?;
    assert_eq!(second.diagonal(&x)?[0], 6.0);
    assert_eq!(second.get("constant_2.variance")?, [5.0]);
    refused(second.get("variance"), "several terms");
    Ok(())
}

#[test]
fn a_bad_expression_says_what_was_expected() {
    for (text, words) in [
        ("", "expected a name, found the end"),
        ("rbf+", "expected a name"),
        ("rbf matern32", "expected `+` or `*`"),
        ("(rbf", "expected `)`"),
        ("gaussian", "is not one of rbf, matern12"),
        ("rbf(period=1)", "is not among the parameters"),
        ("rbf(variance=one)", "expected a number"),
        ("rbf(variance=-1)", "above zero"),
        ("rbf(variance=nan)", "finite"),
        (&"(".repeat(100_000), "more than 100"),
        (&"rbf+".repeat(100_000), "more than 100"),
    ] {
        refused(text.parse::<Kernel>(), words);
    }
}
