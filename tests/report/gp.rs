use curvlab::ad_core::random::{normal, seeded};
use curvlab::ndarray::{Array1, array};
use curvlab::report::{GpCurve, GpResults, Observations, gp_report};

use crate::{MARKUP, assert_self_contained, provenance};

/// Targets of sin x with noise of 0.3, and the true predictive distribution.
fn results(rows: usize) -> GpResults {
    let x = Array1::<f64>::linspace(-3.0, 3.0, rows);
    let (mean, y) = (x.sin(), x.sin() + 0.3 * normal(rows, &mut seeded(0)));
    let (lower, upper) = (&mean - 0.6, &mean + 0.6);
    let (input, band) = (MARKUP.into(), MARKUP.into());
    let curve =
        GpCurve { input, band, x: x.clone(), y: y.clone(), grid: x, mean: mean.clone(), lower, upper };
    GpResults {
        target: MARKUP.into(),
        observations: Observations::Numbers,
        objective_name: MARKUP.into(),
        objective: vec![-9.0, -3.0, -2.5],
        split: "test".into(),
        observed: y,
        mean,
        variance: Array1::from_elem(rows, 0.09),
        curve: Some(curve),
        remarks: vec![MARKUP.into()],
    }
}

#[test]
fn the_true_model_is_reported_as_calibrated_in_a_small_page() {
    let files = gp_report(&results(200_000), &provenance()).unwrap();
    assert_self_contained(&files, &["fit", "predictions", "objective"]);
    let page = &files[0].1;
    assert!(
        page.contains("error is 0.300") && page.contains("hold 95.0%") && page.contains("200,000 test rows")
    );
}

#[test]
fn a_classifier_is_scored_by_its_probabilities() {
    let (observed, mean) = (array![1.0, 1.0, 1.0, 0.0, 0.0], array![0.75, 0.75, 0.75, 0.75, 0.25]);
    let binary = GpResults { observations: Observations::Binary, observed, mean, ..results(5) };
    let page = &gp_report(&binary, &provenance()).unwrap()[0].1;
    assert!(page.contains("accuracy is 80.0%") && page.contains("gives 60.0%") && page.contains("by 0.050"));
}

#[test]
fn what_is_unknown_is_left_out() {
    let loaded = GpResults { objective: Vec::new(), curve: None, ..results(0) };
    assert_self_contained(&gp_report(&loaded, &provenance()).unwrap(), &[]);
}

#[test]
fn bad_arrays_are_refused() {
    for variance in [array![1.0], array![1.0, f64::NAN], array![1.0, -1.0]] {
        let refusal = gp_report(&GpResults { variance, ..results(2) }, &provenance()).unwrap_err();
        assert!(refusal.to_string().starts_with("variance"));
    }
}
