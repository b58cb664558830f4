//! Several classes, and several outputs.

use approx::assert_relative_eq;
use gp::ad_core::random::{RngExt, normal, seeded};
use gp::ndarray::{Array1, Array2, Axis, array, linalg::kron, s, stack};
use gp::*;

use crate::support::{assert_close, dense_posterior, labels, refused, wave};

fn softmax(f: Array2<f64>) -> Array2<f64> {
    f.exp() / f.exp().sum_axis(Axis(1)).insert_axis(Axis(1))
}

#[test]
fn three_classes_match_their_integrals_and_the_truth() -> Result<()> {
    let (x, rng) = (wave(240, 1, 0).0, &mut seeded(1));
    let truth = softmax(stack![Axis(1), 2.0 * &x.column(0), -2.0 * &x.column(0), Array1::ones(240)]);
    let index = truth.map_axis(Axis(1), |p| {
        let u: f64 = rng.random();
        usize::from(u > p[0]) + usize::from(u > p[0] + p[1])
    });
    let y = index.mapv(|index| [-1.0, 4.0, 7.0][index]);
    let fitted = Gp::default().fit_classes(&x, &y)?;
    let (classifier, found) = (Classifier::from_json(&fitted.to_json()?)?, fitted.probabilities(&x)?);
    assert!(classifier.probabilities(&x)? == found && classifier.latents()[0].report().converged);
    assert_close(&found.sum_axis(Axis(1)), &Array1::ones(240), 1e-12);
    // About 80 rows bear on each probability, which gives a standard error of 0.05.
    assert!((&found - &truth).pow2().mean().unwrap().sqrt() < 0.1);
    assert_close(&classifier.probabilities(&x.slice(s![5..6, ..]))?, &found.slice(s![5..6, ..]), 1e-10);

    // The probabilities and the bound, with each expectation by the trapezoid rule in three dimensions.
    let f = classifier.latents().iter().map(|model| model.predict_latent(&x)).collect::<Result<Vec<_>>>()?;
    let nodes = Array2::from_shape_fn((729, 3), |(node, c)| (node / 9usize.pow(c as u32) % 9) as f64 - 4.0);
    let weights = (-0.5 * nodes.pow2().sum_axis(Axis(1))).exp();
    let (weights, mut bound) = (&weights / weights.sum(), 0.0);
    for row in 0..240 {
        let each = softmax(Array2::from_shape_fn((729, 3), |(node, c)| {
            f[c].mean[row] + f[c].variance[row].sqrt() * nodes[[node, c]]
        }));
        assert_close(&found.row(row), &weights.dot(&each), 5e-3);
        bound += weights.dot(&each.column(index[row]).ln());
    }
    for model in classifier.latents() {
        let q = model.q(Form::Whitened)?;
        bound -= dist_kl_divergence(&q, &Normal::standard(q.mean().len())?)?;
    }
    assert_relative_eq!(classifier.latents()[0].report().objective, bound, epsilon = 0.1);

    let (metrics, own) = (classifier.metrics(&x, &y)?, (0..240).map(|row| found[[row, index[row]]].ln()));
    assert_relative_eq!(metrics.mean_log_density, own.sum::<f64>() / 240.0, max_relative = 1e-12);
    assert_eq!(metrics.accuracy, (classifier.predict(&x)? - &y).mapv(|miss| f64::from(miss == 0.0)).mean());
    refused(classifier.metrics(&x, &(&y + 0.5)), "no class");
    refused(classifier.latents()[0].predict(&x), "needs every class");
    Ok(())
}

#[test]
fn every_optimiser_learns_several_classes() -> Result<()> {
    let (x, y) = wave(120, 1, 0);
    let (y, gp) = (y.round().clamp(-1.0, 1.0), Gp::default().inducing(6));
    let bound = |gp: Gp| gp.fit_classes(&x, &y).map(|classifier| classifier.latents()[0].report().objective);
    let best = bound(gp.clone())?;
    let batches = Training::NaturalAdam { step: 0.2, learning_rate: 0.05, batch_size: Some(60) };
    for other in
        [gp.clone().training(Training::Lbfgs), gp.method(Method::Svgp(Form::Unwhitened)).training(batches)]
    {
        // A hundredth of a nat for each row.
        assert_relative_eq!(bound(other)?, best, epsilon = 1.2);
    }
    Ok(())
}

#[test]
fn two_classes_are_the_binary_model() -> Result<()> {
    let (x, y) = wave(40, 1, 0);
    let gp = Gp::default().likelihood(Likelihood::probit());
    let (classifier, binary) = (gp.fit_classes(&x, &y.signum())?, gp.fit(&x, &labels(&y))?.predict(&x)?.mean);
    assert_close(&classifier.probabilities(&x)?, &stack![Axis(1), 1.0 - &binary, binary], 1e-12);
    refused(gp.fit_classes(&x, &y.round()), "probit cannot tell");
    refused(gp.fit_classes(&x, &Array1::ones(40)), "found 1 class");
    refused(Gp::exact().fit_classes(&x, &y.round()), "use svgp");
    Ok(())
}

/// Two outputs of one function, in units far apart, of which the second is missing where the first input is positive.
fn pair() -> (Array2<f64>, Array2<f64>, Array2<f64>) {
    let x = wave(70, 1, 0).0;
    let f = (2.0 * &x.column(0)).sin();
    let all = (stack![Axis(1), f, -&f] + 0.1 * normal((70, 2), &mut seeded(1))) * array![1e-2, 1e3]
        + array![1.0, -5e4];
    let mut y = all.clone();
    y.column_mut(1).zip_mut_with(&x.column(0), |y, &x| *y = if x > 0.0 { f64::NAN } else { *y });
    (x, y, all)
}

#[test]
fn independent_outputs_are_separate_fits_on_their_known_rows() -> Result<()> {
    let (x, mut y, _) = pair();
    let model = MultiOutput::from_json(&Gp::default().fit_outputs(&x, &y, Outputs::Independent)?.to_json()?)?;
    let known = Vec::from_iter((0..70).filter(|&row| !y[[row, 1]].is_nan()));
    let (inputs, targets) = (x.select(Axis(0), &known), y.column(1).select(Axis(0), &known));
    let second = Gp::default().fit(&inputs, &targets)?;
    assert_eq!(model.predict(&x)?, [Gp::default().fit(&x, &y.column(0))?.predict(&x)?, second.predict(&x)?]);
    assert_eq!(
        (model.metrics(&x, &y)?[1], model.correlations()?),
        (second.metrics(&inputs, &targets)?, Array2::eye(2))
    );

    y[[69, 1]] = f64::INFINITY;
    refused(Gp::default().fit_outputs(&x, &y, Outputs::Independent), "row 69");
    y.column_mut(1).fill(f64::NAN);
    refused(Gp::default().fit_outputs(&x, &y, Outputs::Coregionalised), "no value in column 1");
    Ok(())
}

#[test]
fn coregionalised_outputs_fill_each_others_gaps() -> Result<()> {
    let (x, y, all) = pair();
    for gp in [Gp::default(), Gp::sgpr().inducing(20)] {
        let fitted = gp.fit_outputs(&x, &y, Outputs::Coregionalised)?;
        let model = AnyModel::from_json(&fitted.to_json()?)?;
        assert_eq!(model.predict(&x)?, fitted.predict(&x)?);
        // The noise alone gives 100, and an independent model over 500.
        assert!(model.metrics(&x, &all)?[1].rmse < 200.0 && fitted.correlations()?[[0, 1]] < -0.95);

        let (far, rng) = (array![[50.0]], &mut seeded(0));
        let draws = fitted.sample(&far, Output::Latent, 1000, rng)?.remove_axis(Axis(1));
        let latent = fitted.predict_latent(&far)?;
        let [first, second] =
            [0, 1].map(|p| (&draws.column(p) - latent[p].mean[0]) / latent[p].variance[0].sqrt());
        assert_relative_eq!(first.dot(&second) / 1000.0, -1.0, epsilon = 4.0 * (2.0 / 1000f64).sqrt());
    }
    Ok(())
}

#[test]
fn coregionalised_outputs_have_the_kronecker_posterior() -> Result<()> {
    let (x, y, _) = pair();
    let x_new = array![[0.3], [-1.0], [2.0]];
    let model = Gp::default().estimate(Estimate::Mode).mean(Mean::zero()).fit_outputs(
        &x,
        &y,
        Outputs::Coregionalised,
    )?;
    let (part, flat) = (&model.parts()[0], y.t().flatten().to_owned());
    let get = |name| part.kernel().get(name);
    let k =
        Kernel::rbf().with("length_scale", get("length_scale")?[0])?.with("variance", get("variance")?[0])?;
    let columns = [0, 1].map(|p| Array1::from_iter(y.column(p).iter().copied().filter(|y| !y.is_nan())));
    let (centre, spread) =
        (columns.each_ref().map(|y| y.mean().unwrap()), columns.each_ref().map(|y| y.std(0.0)));
    let f = get("factor")?;
    let root = array![[f[0] * spread[0], 0.0], [f[1] * spread[1], f[2] * spread[1]]];
    let (b, noise) = (
        root.dot(&root.t()),
        Array1::from(part.likelihood().get("noise")?) * array![spread[0], spread[1]].pow2(),
    );

    let known = Vec::from_iter((0..140).filter(|&entry| !flat[entry].is_nan()));
    let noisy = kron(&b, &k.covariance(&x)?) + kron(&Array2::from_diag(&noise), &Array2::eye(70));
    let (_, mean, covariance) = dense_posterior(
        &noisy.select(Axis(0), &known).select(Axis(1), &known),
        &known.iter().map(|&entry| flat[entry] - centre[entry / 70]).collect(),
        &kron(&b, &k.cross(&x, &x_new)?).select(Axis(0), &known),
        &kron(&b, &k.covariance(&x_new)?),
    )?;
    for (p, found) in model.predict(&x_new)?.iter().enumerate() {
        assert_close(&(&found.mean - centre[p]), &mean.slice(s![3 * p..3 * p + 3]), 1e-8);
        assert_close(&(&found.variance - noise[p]), &covariance.diag().slice(s![3 * p..3 * p + 3]), 1e-7);
    }
    Ok(())
}
