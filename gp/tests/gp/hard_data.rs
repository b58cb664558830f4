//! Data in awkward units, and degenerate data.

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
            let model = Gp::default().method(method).max_iterations(60).fit(&x, &y)?;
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
