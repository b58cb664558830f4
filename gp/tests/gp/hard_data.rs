//! Data in awkward units, and degenerate data.

use gp::ad_core::random::{RngExt, normal, seeded};
use gp::ndarray::{Array1, Array2, Axis, array, concatenate, s};
use gp::*;

use crate::support::{assert_close, given, labels, methods, wave};

/// A fit of a few iterations, so that its path is not yet sensitive to rounding.
fn predictions(method: Method, x: &Array2<f64>, y: &Array1<f64>) -> Result<Prediction> {
    let gp = Gp::default().method(method).kernel("matern52+linear".parse()?).mean(Mean::linear());
    gp.inducing(10).max_iterations(8).fit(x, y)?.predict(x)
}

#[test]
fn predictions_follow_the_units_of_the_targets() -> Result<()> {
    let (x, y) = wave(50, 3, 0);
    for method in methods() {
        let expected = predictions(method, &x, &y)?;
        for scale in [1e-6, 1e6] {
            let found = predictions(method, &x, &((&y + 50.0) * scale))?;
            assert_close(&(found.mean / scale - 50.0), &expected.mean, 1e-7);
            assert_close(&(found.variance / scale / scale), &expected.variance, 1e-7);
        }
    }
    Ok(())
}

#[test]
fn predictions_ignore_the_units_and_the_origin_of_the_inputs() -> Result<()> {
    let (x, y) = wave(50, 3, 0);
    for method in methods() {
        let expected = predictions(method, &x, &y)?.mean;
        assert_close(&predictions(method, &(&x * &array![1e-9, 1.0, 1e9]), &y)?.mean, &expected, 1e-7);
        // Numbers near 1.7e9 are 2.4e-7 apart.
        assert_close(&predictions(method, &(&x + 1.7e9), &y)?.mean, &expected, 1e-4);
    }
    Ok(())
}

#[test]
fn degenerate_data_still_fit() -> Result<()> {
    let (x, y) = wave(24, 2, 0);
    let few: Vec<usize> = (0..24).map(|row| row % 4).collect();
    let crowded =
        Array2::from_shape_fn((24, 1), |(row, _)| 31.5 + (row / 2) as f64 * 0.3 + (row % 2) as f64 * 1e-8);
    let cases = [
        ("repeated rows", x.select(Axis(0), &few), y.select(Axis(0), &few), 1e-3),
        ("a constant column", concatenate![Axis(1), x, Array2::from_elem((24, 1), 0.1)], y.clone(), 0.3),
        ("only a constant column", Array2::from_elem((24, 1), 0.1), y.clone(), 1.001 * y.std(0.0)),
        ("constant targets", x.clone(), Array1::from_elem(24, 7.3), 1e-6),
        ("zero targets", x.clone(), Array1::zeros(24), 1e-6),
        ("one row", array![[1.0, 2.0]], array![3.0], 1e-6),
        ("rows 1e-8 apart", crowded.clone(), crowded.column(0).sin(), 1e-2),
        ("no noise", x.clone(), x.column(0).to_owned(), 1e-2),
    ];
    for (name, x, y, allowed) in cases {
        for method in [Method::Exact, Method::Sgpr(Bound::Collapsed), Method::Svgp(Form::Whitened)] {
            println!("{name} {method}");
            let gp = Gp::default().method(method).max_iterations(60);
            assert!(gp.clone().estimate(Estimate::Evidence).fit(&x, &y)?.metrics(&x, &y)?.rmse <= allowed);
            // Up to four distinct rows cannot overrule the priors, so they are met only within the spread.
            let model = gp.fit(&x, &y)?;
            let is_few = matches!(name, "repeated rows" | "one row");
            let allowed = if is_few { model.predict(&x)?.variance[0].sqrt() } else { allowed };
            assert!(model.metrics(&x, &y)?.rmse <= allowed);
        }
    }
    Ok(())
}

#[test]
fn there_are_no_more_inducing_points_than_distinct_rows() -> Result<()> {
    let (x, y) = wave(5, 1, 0);
    let rows: Vec<usize> = (0..40).map(|row| row % 5).collect();
    for kernel in ["rbf", "linear", "rbf+white"] {
        let gp = Gp::sgpr().kernel(kernel.parse()?).max_iterations(0);
        let model = gp.fit(&x.select(Axis(0), &rows), &y.select(Axis(0), &rows))?;
        assert_eq!(model.inducing_points().unwrap().nrows(), 5);
    }
    Ok(())
}

#[test]
fn labels_of_one_class_or_cleanly_split_still_fit() -> Result<()> {
    let x = wave(30, 1, 0).0;
    for y in [Array1::ones(30), labels(&x.column(0).to_owned())] {
        let model =
            Gp::default().likelihood(Likelihood::bernoulli()).inducing(6).max_iterations(30).fit(&x, &y)?;
        assert_eq!(model.metrics(&x, &y)?.accuracy, Some(1.0));
    }
    Ok(())
}

#[test]
fn with_tiny_noise_variances_are_not_negative_and_rows_do_not_interact() -> Result<()> {
    let x = wave(40, 1, 0).0;
    let y = x.column(0).sin();
    for method in methods() {
        let gp = given(method)?.kernel(Kernel::rbf()).likelihood(Likelihood::gaussian().with("noise", 1e-8)?);
        let model = gp.max_iterations(0).fit(&x, &y)?;
        let batch = model.predict_latent(&x)?;
        assert!(batch.variance.iter().all(|variance| (0.0..1e-6).contains(variance)), "{method}");
        for row in (0..40).step_by(4) {
            let alone = model.predict_latent(&x.slice(s![row..=row, ..]))?;
            assert!((alone.mean[0] - batch.mean[row]).abs() < 1e-10);
            assert!((alone.variance[0] - batch.variance[row]).abs() < 1e-13);
        }
    }
    Ok(())
}

/// Inputs that are uniform on ±3, and `f` of the first column with noise of this size.
fn uniform(shape: (usize, usize), noise: f64, f: fn(f64) -> f64) -> (Array2<f64>, Array1<f64>) {
    let rng = &mut seeded(0);
    let x = Array2::from_shape_simple_fn(shape, || rng.random_range(-3.0..3.0));
    let y = x.column(0).mapv(f) + noise * normal(shape.0, rng);
    (x, y)
}

/// The fitted noise, over the one that made the data. Its logarithm has a standard error of about √(2 / rows).
#[track_caller]
fn assert_noise(model: &Model, deviation: f64, rows: usize) {
    let ratio = model.likelihood().get("noise").unwrap()[0] / deviation.powi(2);
    assert!(ratio.ln().abs() < 4.0 * (2.0 / rows as f64).sqrt(), "{}: {ratio}", model.method());
}

#[test]
fn a_signal_is_not_taken_for_noise_among_idle_columns_or_under_a_trend() -> Result<()> {
    let (x, y) = uniform((600, 12), 0.1, |x| (2.0 * x).sin());
    assert_noise(&Gp::default().inducing(30).fit(&x, &y)?, 0.1, 600);
    let (x, y) = uniform((600, 1), 0.05, |x| 10.0 * x + (20.0 * x).sin());
    assert_noise(&Gp::default().fit(&x, &y)?, 0.05, 600);
    Ok(())
}

#[test]
fn copies_of_rows_do_not_drive_the_noise_to_zero() -> Result<()> {
    let (x, y) = uniform((80, 1), 0.3, |x| (2.0 * x).sin());
    let (x, y) = (concatenate![Axis(0), x, x], concatenate![Axis(0), y, y]);
    for method in methods() {
        let model = Gp::default().method(method).fit(&x, &y)?;
        assert_noise(&model, 0.3, 80);
        // Its posterior is still that of all the rows.
        let same = Gp::exact().kernel(model.kernel().clone()).mean(model.mean().clone());
        let same = same.likelihood(model.likelihood().clone()).max_iterations(0).fit(&x, &y)?;
        assert_close(&model.predict_latent(&x)?.variance, &same.predict_latent(&x)?.variance, 1e-5);
        assert!((model.report().objective - same.report().objective).abs() < 1e-3, "{method}");
    }
    Ok(())
}

#[test]
fn a_fit_never_climbs_its_rounding_errors() -> Result<()> {
    // Whole-number inputs make the evidence level as a length scale goes to zero, so L-BFGS strides far that way.
    // With no floor on the length scales, these seeds reach "bounds" of 10⁴ and far more.
    for seed in [134, 192, 332, 450] {
        let rng = &mut seeded(seed);
        let x = (2.0 * normal((30, 12), rng)).round();
        let y = (5.0 * &x.column(0)).sin() + 0.1 * normal(30, rng);
        let model = Gp::default().fit(&x, &y)?;
        let exact = Gp::exact().kernel(model.kernel().clone()).mean(model.mean().clone());
        let exact = exact.likelihood(model.likelihood().clone()).max_iterations(0).fit(&x, &y)?;
        let highest = model.report().trace.iter().fold(f64::MIN, |highest, bound| bound.max(highest));
        assert!(highest <= exact.report().objective + 1e-3, "seed {seed}: the bound reached {highest}");
    }
    Ok(())
}

#[test]
fn a_length_scale_can_shrink_past_the_reach_of_the_first_trace() -> Result<()> {
    // One far row stretches the first column's range to 2,000 of its true length scales.
    let (mut x, y) = uniform((200, 3), 0.1, |x| (2.0 * x).sin());
    x[[0, 0]] = 2500.0;
    let fit = |start: f64| {
        Gp::exact().kernel(Kernel::rbf().with_each("length_scale", &[start, 50.0, 50.0])?).fit(&x, &y)
    };
    let (far, near) = (fit(13.0)?, fit(1.0)?);
    assert!((far.report().objective - near.report().objective).abs() < 0.1);
    Ok(())
}
