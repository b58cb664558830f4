//! Saved models: whole, damaged, and from another version.

use std::path::Path;
use std::{env, fs, process};

use gp::ad_core::random::{RngExt, seeded};
use gp::ndarray::array;
use gp::*;
use serde_json::{Value, json};

use crate::support::{assert_close, labels, matrix, methods, numbers, refused, wave};

/// An SGPR model that an earlier process saved. Its metadata holds some inputs, and its predictions there.
const VERSION_1: &str = include_str!("../fixtures/model-version-1.json");

#[test]
fn a_loaded_model_predicts_the_same_bits() -> Result<()> {
    let ((x, y), x_new) = (wave(30, 3, 0), wave(6, 3, 1).0);
    let kernel: Kernel = "rbf+(periodic*matern12+linear)+white".parse()?;
    let regressions = methods().map(|method| (Gp::default().method(method), y.clone()));
    let classifier = Gp::default().likelihood(Likelihood::bernoulli().quadrature(11)?);
    let robust = Gp::default().likelihood(Likelihood::student_t());
    let path = env::temp_dir().join(format!("curvlab-gp-test-{}.json", process::id()));
    for (gp, y) in regressions.chain([(classifier, labels(&y)), (robust, y.clone())]) {
        let mut model =
            gp.kernel(kernel.clone()).mean(Mean::linear()).inducing(5).max_iterations(2).fit(&x, &y)?;
        model.metadata.insert("target".into(), "größe \"<b>\"".into());
        model.save(&path)?;
        let loaded = Model::load(&path)?;
        assert_eq!(loaded.predict(&x_new)?, model.predict(&x_new)?);
        assert_eq!(loaded.to_json()?, model.to_json()?);
    }
    fs::remove_file(&path).unwrap();
    refused(Model::load(&path), "cannot be read");
    refused(Model::from_json(VERSION_1)?.save(path.join("model.json")), "cannot be written");
    Ok(())
}

#[test]
fn a_loaded_linear_regression_resumes_its_stream() -> Result<()> {
    let ((x, y), (more_x, more_y)) = (wave(9, 3, 0), wave(7, 3, 1));
    let full = LinearRegression::full(FullNatural::isotropic(3, 1.0)?, 0.3)?;
    for mut model in [full, LinearRegression::diagonal(DiagonalNatural::isotropic(3, 1.0)?, 0.3)?] {
        model.update(&x, &y)?;
        let text = model.to_json()?;
        let mut loaded = LinearRegression::from_json(&text)?;
        assert_eq!(loaded.predict(&x)?, model.predict(&x)?);
        model.update(&more_x, &more_y)?;
        loaded.update(&more_x, &more_y)?;
        assert_close(loaded.mean(), model.mean(), 1e-14);
        refused(LinearRegression::from_json(&text.replace("\"mean\":[", "\"mean\":[1,")), "precision");
        refused(Model::from_json(&text), "has the format \"curvlab-linear\"");
    }
    Ok(())
}

#[test]
fn the_first_format_still_loads() -> Result<()> {
    let model = Model::from_json(VERSION_1)?;
    let stored = |key: &str| serde_json::from_str::<Value>(&model.metadata[key]).unwrap();
    let prediction = model.predict(&matrix(&stored("inputs"), 2))?;
    // Another processor may round differently.
    assert_close(&prediction.mean, &numbers(&stored("mean")), 1e-12);
    assert_close(&prediction.variance, &numbers(&stored("variance")), 1e-12);
    assert_eq!(Model::from_json(&format!("\u{feff}{VERSION_1}\r\n"))?.to_json()?, model.to_json()?);
    Ok(())
}

/// Release 0.1.0 wrote these files, and what each model predicted.
#[test]
fn every_kind_of_model_from_the_first_release_predicts_what_it_did() -> Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1");
    let stored: Value = serde_json::from_str(include_str!("../fixtures/version-1/predictions.json")).unwrap();
    let x = matrix(&stored["inputs"], 3);
    for (name, expected) in stored.as_object().unwrap().iter().filter(|(name, _)| *name != "inputs") {
        let path = folder.join(format!("{name}.json"));
        let (observed, latent, covariance) = if name.starts_with("linear") {
            let model = LinearRegression::load(path)?;
            (model.predict(&x)?, model.predict_latent(&x)?, model.covariance(&x, Output::Latent)?)
        } else {
            let model = Model::load(path)?;
            assert_eq!(Model::from_json(&model.to_json()?)?.predict(&x)?, model.predict(&x)?);
            (model.predict(&x)?, model.predict_latent(&x)?, model.covariance(&x, Output::Latent)?)
        };
        assert_close(&observed.mean, &numbers(&expected["mean"]), 1e-11);
        assert_close(&observed.variance, &numbers(&expected["variance"]), 1e-11);
        assert_close(&latent.mean, &numbers(&expected["latent_mean"]), 1e-11);
        assert_close(&covariance, &matrix(&expected["latent_covariance"], 4), 1e-11);
    }
    Ok(())
}

#[test]
fn a_sparse_file_does_not_grow_with_the_rows() -> Result<()> {
    let (x, y) = wave(5000, 2, 0);
    assert!(Gp::sgpr().inducing(4).max_iterations(0).fit(&x, &y)?.to_json()?.len() < 1500);
    Ok(())
}

#[test]
fn a_truncated_file_says_so() {
    let whole = VERSION_1.trim_end();
    for length in 0..whole.len() {
        refused(Model::from_json(&whole[..length]), "truncated");
    }
}

#[test]
fn a_mismatched_file_names_the_part() {
    for (place, value, words) in [
        ("/version", json!(3), "newer curvlab"),
        ("/format", json!("other"), "has the format"),
        ("/method", json!("exact"), "factor"),
        ("/kernel", json!("matern32"), "is not a parameter"),
        ("/kernel", json!("matern32+linear+rbf"), "rbf.length_scale: is missing"),
        ("/likelihood", json!(3), "is not a curvlab-gp model"),
        ("/quadrature", json!(1_000_000_000), "2 to 200"),
        ("/parameters/matern32.length_scale", json!([1, 2, 3]), "inputs have 2 columns"),
        ("/parameters/likelihood.noise", json!([-1]), "above zero"),
        ("/points", json!([]), "columns"),
        ("/points/1", json!([0.5]), "row 1 has 1 entries"),
        ("/weights", json!([1]), "weights"),
        ("/factor", json!([]), "has 0 rows"),
        ("/factor/0/0", json!(0), "invertible"),
        ("/report/jitter", json!({ "relative": -1 }), "jitter"),
    ] {
        let mut file: Value = serde_json::from_str(VERSION_1).unwrap();
        *file.pointer_mut(place).unwrap() = value;
        refused(Model::from_json(&file.to_string()), words);
    }
    refused(Model::from_json(r#"{"format": "curvlab-gp", "version": 7, "new": 1}"#), "newer curvlab");
    refused(Model::from_json("x,y\n1,2\n"), "is not a curvlab-gp model");
}

/// Set `GP_MUTATIONS` for a longer run.
#[test]
fn a_mutated_file_is_refused_or_predicts_finite_numbers() -> Result<()> {
    const TOKENS: [&str; 12] =
        ["", "-", "0", "e308", "e-320", "e150", "[]", ",1", "null", "+rbf", "*white", "\""];
    let (x, y) = wave(4, 2, 0);
    let exact = Gp::exact().kernel("periodic*rational_quadratic".parse()?).max_iterations(0).fit(&x, &y)?;
    let counts = Gp::svgp().likelihood(Likelihood::poisson()).max_iterations(0).fit(&x, &labels(&y))?;
    let originals = [VERSION_1.to_string(), exact.to_json()?, counts.to_json()?];
    let (rng, mut loaded) = (&mut seeded(0), 0);
    let mutations = env::var("GP_MUTATIONS").map_or(1500, |count| count.parse().unwrap());
    for original in originals.iter().cycle().take(mutations) {
        let mut text = original.clone();
        for _ in 0..rng.random_range(1..3) {
            // Half of the edits are at the end of a value, where most leave the text readable.
            let anywhere = rng.random_range(0..text.len());
            let at_end = text[anywhere..].find([',', ']']).filter(|_| rng.random());
            let start = anywhere + at_end.unwrap_or(0);
            let end = if at_end.is_some() { start } else { text.len().min(start + rng.random_range(0..4)) };
            text.replace_range(start..end, TOKENS[rng.random_range(0..TOKENS.len())]);
        }
        let Ok(model) = Model::from_json(&text) else { continue };
        loaded += 1;
        let (x, y) = (array![[0.3, -0.2], [1.0, 1.0]], array![1.0, 0.0]);
        if let Ok(Prediction { mean, variance }) = model.predict(&x) {
            assert!(
                mean.iter().chain(&variance).all(|x| x.is_finite()) && variance.iter().all(|&v| v >= 0.0),
                "{text}"
            );
        }
        if let Ok(metrics) = model.metrics(&x, &y) {
            assert!(metrics.rmse.is_finite() && metrics.mean_log_density.is_finite(), "{text}");
        }
        if let Ok(draws) = model.sample(&x, Output::Observed, 2, rng) {
            assert!(draws.iter().all(|draw| draw.is_finite()), "{text}");
        }
    }
    assert!(loaded > mutations / 10);
    Ok(())
}
