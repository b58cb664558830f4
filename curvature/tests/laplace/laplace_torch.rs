//! Agreement with laplace-torch. `fixtures/make.py` writes the expected values.

use approx::assert_relative_eq;
use curvature::ad_core::Layout;
use curvature::laplace::{Hyperparameters, Laplace, Structure};
use curvature::ndarray::{Array1, Array2};
use curvature::{Loss, Model, Problem, Result};
use serde_json::Value;

use crate::assert_close;

fn vector(numbers: &Value) -> Array1<f64> {
    numbers.as_array().unwrap().iter().map(|x| x.as_f64().unwrap()).collect()
}

fn matrix(numbers: &Value, rows: usize) -> Array2<f64> {
    let numbers = vector(numbers);
    numbers.to_shape((rows, numbers.len() / rows)).unwrap().to_owned()
}

fn check(name: &str, loss: Loss) -> Result<()> {
    let fixture: Value = serde_json::from_str(include_str!("fixtures/laplace_torch.json")).unwrap();
    let case = &fixture[name];
    let layout = Layout::new().with("first", [4, 2]).with("last", [3, 4]);
    let model = Model::new(layout, |p, x| p.get("last").matmul(p.get("first").matmul(x).tanh()));
    let problem = Problem::new(&model, loss, &matrix(&case["inputs"], 8), &matrix(&case["targets"], 8))?;
    let [prior_precision, noise_variance] =
        ["prior_precision", "noise_variance"].map(|key| case[key].as_f64().unwrap());
    let hyperparameters = Hyperparameters { prior_precision, noise_variance };

    let here = problem.at(&vector(&case["params"]))?;
    let (last, own) = problem.subset(&["last"], here.params())?;
    let last = last.at(&own)?;
    for (name, laplace) in [
        ("ggn", Laplace::new(&here.ggn(), Structure::Dense, hyperparameters)?),
        ("hessian", Laplace::new(&here.hessian(), Structure::Dense, hyperparameters)?),
        ("empirical_fisher", Laplace::new(&here.empirical_fisher(), Structure::Dense, hyperparameters)?),
        ("diagonal", Laplace::new(&here.ggn(), Structure::Diagonal, hyperparameters)?),
        ("kfac", Laplace::new(&here.ggn(), Structure::Kfac, hyperparameters)?),
        ("last_layer", Laplace::new(&last.ggn(), Structure::Dense, hyperparameters)?),
    ] {
        let (expected, predictive) =
            (&case["results"][name], laplace.predict(&matrix(&case["new_inputs"], 2))?);
        assert_relative_eq!(
            laplace.log_evidence(),
            expected["log_evidence"].as_f64().unwrap(),
            max_relative = 1e-12
        );
        assert_close(&predictive.covariance().flatten(), &vector(&expected["covariance"]), 1e-12);
        if let Some(probit) = expected.get("probit") {
            assert_close(&predictive.probit()?, &matrix(probit, 2), 1e-12);
        }
    }
    Ok(())
}

#[test]
fn regression_agrees() -> Result<()> {
    check("regression", Loss::Squared)
}

#[test]
fn classification_agrees() -> Result<()> {
    check("classification", Loss::Softmax)
}
