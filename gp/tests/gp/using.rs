//! What a fitted model does beyond predicting: slopes, more rows, and leaving rows out.

use approx::assert_relative_eq;
use gp::ad_core::{Function, Var, check_derivatives, evaluate};
use gp::ndarray::{Axis, array, concatenate, s};
use gp::*;

use crate::support::{assert_close, given, labels, methods, refused, wave};

#[test]
fn predictions_on_the_tape_are_the_same_and_have_the_right_derivatives() -> Result<()> {
    let ((x, y), x_new) = (wave(15, 2, 0), wave(2, 2, 1).0);
    let classifier = Gp::default().likelihood(Likelihood::probit()).inducing(5).fit(&x, &labels(&y))?;
    for model in
        [Gp::default().fit(&x, &y)?, given(Method::Exact)?.max_iterations(0).fit(&x, &y)?, classifier]
    {
        for (output, expected) in
            [(Output::Latent, model.predict_latent(&x_new)?), (Output::Observed, model.predict(&x_new)?)]
        {
            let both = |x| {
                let prediction = model.predict_on_tape(x, output);
                prediction.mean + prediction.variance.sqrt()
            };
            let [found] = evaluate(|| [both(Var::constant(&x_new))])?;
            assert_close(&found, &(expected.mean + expected.variance.sqrt()).into_dyn(), 1e-12);
            if output == Output::Observed {
                check_derivatives(both, &x_new)?;
            }
        }
        refused(Function::trace([2], |x| model.predict_on_tape(x, Output::Latent).mean), "must be N × 2");
    }
    Ok(())
}

#[test]
fn conditioning_on_more_rows_is_the_same_as_having_had_them() -> Result<()> {
    let ((x, y), x_new) = (wave(40, 1, 0), wave(5, 1, 1).0);
    let points = gp::ndarray::Array1::linspace(-3.0, 3.0, 25).insert_axis(Axis(1));
    for method in methods() {
        let gp = given(method)?
            .mean(Mean::constant().with("constant", 0.3)?)
            .inducing_points(&points)
            .max_iterations(0);
        let first = Model::from_json(&gp.fit(&x.slice(s![..25, ..]), &y.slice(s![..25]))?.to_json()?)?;
        let (found, expected) =
            (first.condition(&x.slice(s![25.., ..]), &y.slice(s![25..]))?, gp.fit(&x, &y)?);
        assert_close(&found.predict(&x_new)?.mean, &expected.predict(&x_new)?.mean, 1e-9);
        assert_close(
            &found.covariance(&x_new, Output::Latent)?,
            &expected.covariance(&x_new, Output::Latent)?,
            1e-8,
        );
        assert_relative_eq!(found.report().objective, expected.report().objective, epsilon = 1e-5);
        assert_eq!(Model::from_json(&found.to_json()?)?.predict(&x_new)?, found.predict(&x_new)?);

        // Far from every inducing point, one row with the variance 0.9 + 0.05 is all that is known.
        let far = first.condition(&array![[100.0]], &array![2.2])?;
        assert_relative_eq!(far.predict(&array![[100.0]])?.mean[0], 0.3 + 1.9 * 0.9 / 0.95, epsilon = 1e-6);
        assert_close(&far.predict(&x_new)?.mean, &first.predict(&x_new)?.mean, 1e-9);
        refused(first.condition(&array![[0.0, 1.0]], &array![0.0]), "inputs");
    }
    Ok(())
}

#[test]
fn averaged_models_and_classifiers_take_more_rows() -> Result<()> {
    let (x, y) = wave(300, 1, 0);
    let (head, tail) = (s![..150], s![150..]);
    let (first, second) = (x.slice(s![..150, ..]), x.slice(s![150.., ..]));
    let averaged =
        Gp::default().fit(&x.slice(s![..8, ..]), &y.slice(s![..8]))?.condition(&second, &y.slice(tail))?;
    assert!(averaged.hyperparameter_draws() > 0 && averaged.metrics(&first, &y.slice(head))?.rmse < 0.25);

    let y = labels(&y);
    let model = Gp::default().likelihood(Likelihood::probit()).fit(&first, &y.slice(head))?;
    let all = (Gp::svgp()
        .likelihood(Likelihood::probit())
        .kernel(model.kernel().clone().fix("variance")?.fix("length_scale")?))
    .mean(model.mean().clone().fix("constant")?)
    .fit(&x, &y)?;
    // q stands in for the earlier rows, so the two agree only to a fraction of the posterior's spread.
    let (found, expected) =
        (model.condition(&second, &y.slice(tail))?.predict_latent(&x)?, all.predict_latent(&x)?);
    assert!(((found.mean - expected.mean) / expected.variance.sqrt()).iter().all(|z| z.abs() < 0.5));
    refused(model.leave_one_out(&x, &y), "only for Gaussian noise");
    Ok(())
}

#[test]
fn leaving_one_out_in_closed_form_is_the_same_as_doing_it() -> Result<()> {
    let ((x, y), z) = (wave(9, 2, 0), wave(4, 2, 1).0);
    let with_noise = concatenate![Axis(1), x, (0.1 + x.slice(s![.., ..1]).pow2())];
    for method in [Method::Exact, Method::Sgpr(Bound::Collapsed), Method::Svgp(Form::Unwhitened)] {
        let gp = given(method)?
            .mean(Mean::constant().with("constant", 0.3)?)
            .inducing_points(&z)
            .max_iterations(0);
        for (gp, x) in [(gp.clone(), &x), (gp.likelihood(Likelihood::known_noise()), &with_noise)] {
            let found = gp.fit(x, &y)?.leave_one_out(x, &y)?;
            for row in 0..9 {
                let others = Vec::from_iter((0..9).filter(|&other| other != row));
                let model = gp.fit(&x.select(Axis(0), &others), &y.select(Axis(0), &others))?;
                let expected = model.predict(&x.slice(s![row..=row, ..]))?;
                assert_relative_eq!(found.mean[row], expected.mean[0], epsilon = 1e-10);
                assert_relative_eq!(found.variance[row], expected.variance[0], epsilon = 1e-10);
            }
        }
    }
    Ok(())
}
