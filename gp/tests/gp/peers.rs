//! Objectives, gradients and predictions against JAX and GPyTorch. `fixtures/make_peers.py` writes the values.

use approx::assert_relative_eq;
use gp::ndarray::Array1;
use gp::{Gp, Jitter, Kernel, Mean, Method, Output, Result};
use serde_json::Value;

use crate::support::{assert_close, matrix, numbers};

#[test]
fn every_method_kernel_and_likelihood_agrees_with_its_peer() -> Result<()> {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/peers.json")).unwrap();
    let (x, x_new) = (matrix(&fixture["x"], 3), matrix(&fixture["x_new"], 3));
    for case in fixture["cases"].as_array().unwrap() {
        let text = |field: &str| case[field].as_str().unwrap();
        println!("{}", ["peer", "method", "kernel", "likelihood"].map(text).join(" "));
        let (method, mut kernel): (Method, Kernel) = (text("method").parse()?, text("kernel").parse()?);
        if text("kernel").contains("linear") {
            kernel = kernel.with("offset", 0.0)?;
        }
        let mut gp = Gp::default().method(method).kernel(kernel).likelihood(text("likelihood").parse()?);
        if method != Method::Exact {
            let points = matrix(&case["parameters"]["inducing.points"], 3);
            gp = gp.inducing_points(&points).jitter(Jitter::Absolute(1e-6));
        }
        let y = numbers(&fixture["targets"][text("likelihood")]);
        let objective = gp.mean(Mean::linear().with("offset", 0.0)?).objective(&x, &y)?;
        let flat = |field: &str| -> Array1<f64> {
            objective.layout().arrays().iter().flat_map(|entry| numbers(&case[field][&entry.name])).collect()
        };

        let (value, gradient) = objective.value_and_grad(&flat("parameters"))?;
        assert_relative_eq!(value, case["value"].as_f64().unwrap(), max_relative = 1e-11);
        assert_close(&gradient, &flat("gradient"), 1e-10);

        let model = objective.model(&flat("parameters"))?;
        let (latent, covariance) = (model.predict_latent(&x_new)?, matrix(&case["covariance"], 3));
        assert_close(&latent.mean, &numbers(&case["mean"]), 1e-10);
        assert_close(&latent.variance, &covariance.diag(), 1e-10);
        assert_close(&model.covariance(&x_new, Output::Latent)?, &covariance, 1e-10);
    }
    Ok(())
}
