//! Predictive densities and moments against brute-force integrals, and calibration against simulated data.

use std::f64::consts::{PI, TAU};

use approx::assert_relative_eq;
use gp::ad_core::random::rand_distr::{Poisson, StudentT};
use gp::ad_core::random::{RngExt, normal, seeded};
use gp::ndarray::{Array1, array};
use gp::*;

use crate::support::{assert_close, labels, refused, wave};

/// E g(f) under N(mean, variance), by the midpoint rule.
fn integral(mean: f64, variance: f64, g: impl Fn(f64) -> f64) -> f64 {
    const NODES: i32 = 60_000;
    let step = 24.0 / f64::from(NODES);
    let nodes = (0..NODES).map(|k| (f64::from(k) + 0.5) * step - 12.0);
    nodes.map(|t| step * (-0.5 * t * t).exp() / TAU.sqrt() * g(mean + variance.sqrt() * t)).sum()
}

/// p(y | f), with the default parameters.
fn density(name: &str, y: f64) -> Box<dyn Fn(f64) -> f64> {
    let log_factorial: f64 = (1..=y as u32).map(|k| f64::from(k).ln()).sum();
    match name {
        "gaussian" => Box::new(move |f| (-0.5 * (y - f).powi(2)).exp() / TAU.sqrt()),
        "bernoulli" => Box::new(move |f| 1.0 / (1.0 + ((1.0 - 2.0 * y) * f).exp())),
        "poisson" => Box::new(move |f| (y * f - f.exp() - log_factorial).exp()),
        "student-t" => Box::new(move |f| 0.375 * (1.0 + (y - f).powi(2) / 4.0).powf(-2.5)),
        other => panic!("{other} has no reference density"),
    }
}

#[test]
fn log_densities_hold_when_the_likelihood_is_much_narrower_or_wider_than_the_latent() -> Result<()> {
    for name in Likelihood::NAMES.into_iter().filter(|&name| name != "probit") {
        let likelihood: Likelihood = name.parse()?;
        let targets = if likelihood.is_binary() { [0.0, 1.0] } else { [0.0, 1000.0] };
        for (y, variance) in targets.into_iter().flat_map(|y| [0.0, 1e-4, 1.0, 900.0].map(|v| (y, v))) {
            let mean = if name == "poisson" { (y + 0.5f64).ln() + 0.05 } else { y - 1.5 };
            let latent = Prediction { mean: array![mean], variance: array![variance] };
            let (found, expected) = (
                likelihood.log_density(&latent, &array![y])?[0],
                integral(mean, variance, density(name, y)).ln(),
            );
            assert!(
                (found - expected).abs() < 1e-6,
                "{name} at {y}, variance {variance}: {found} for {expected}"
            );
        }
    }
    Ok(())
}

#[test]
fn label_probabilities_match_their_integrals() -> Result<()> {
    let latent = Prediction { mean: array![-1.0, 0.7], variance: array![0.3, 50.0] };
    let logit = Likelihood::bernoulli().observe(&latent)?;
    let expected = array![
        integral(-1.0, 0.3, density("bernoulli", 1.0)),
        integral(0.7, 50.0, density("bernoulli", 1.0))
    ];
    assert_close(&logit.mean, &expected, 1e-10);
    assert_close(&logit.variance, &(&expected * (1.0 - &expected)), 1e-10);
    // Φ(μ / √(1 + v)) = Φ(1).
    let probit = Likelihood::probit().observe(&Prediction { mean: array![2.0], variance: array![3.0] })?;
    assert_relative_eq!(probit.mean[0], 0.8413447460685429, max_relative = 1e-14);
    Ok(())
}

#[test]
fn a_users_own_likelihood_matches_the_built_in_one() -> Result<()> {
    let (x, y) = wave(40, 1, 0);
    let own = Likelihood::custom(|p, y, f| {
        -0.5 * ((2.0 * PI * p.get("noise")).log() + (y - f).square() / p.get("noise"))
    })
    .parameter("noise", Domain::Positive, 0.1)?;
    let fit = |likelihood: &Likelihood| {
        Gp::svgp()
            .likelihood(likelihood.clone())
            .estimate(Estimate::Evidence)
            .tolerance(1e-9)
            .fix_inducing()
            .inducing_points(&wave(6, 1, 1).0)
            .fit(&x, &y)
    };
    let expected = fit(&Likelihood::gaussian())?;
    refused(fit(&own)?.predict(&x), "give it `moments`");
    let found = fit(&own.moments(|p, f| tape::Prediction { mean: f, variance: p.get("noise") })?)?;
    assert_relative_eq!(found.report().objective, expected.report().objective, epsilon = 1e-6);
    assert_close(&found.predict(&x)?.variance, &expected.predict(&x)?.variance, 1e-3);
    let [found, expected] = [found, expected].map(|model| model.log_density(&x, Output::Observed, &y));
    assert_close(&found?, &expected?, 1e-3);
    Ok(())
}

#[test]
fn data_from_the_model_are_calibrated() -> Result<()> {
    const ROWS: usize = 3000;
    let rng = &mut seeded(0);
    let latent = Prediction { mean: normal(ROWS, rng), variance: Array1::from_elem(ROWS, 0.25) };
    let f = &latent.mean + 0.5 * normal(ROWS, rng);
    for name in Likelihood::NAMES {
        let y = match name {
            "gaussian" => &f + normal(ROWS, rng),
            "student-t" => f.mapv(|f| f + rng.sample(StudentT::new(4.0).unwrap())),
            "poisson" => f.mapv(|f| rng.sample(Poisson::new(f.exp()).unwrap())),
            "bernoulli" => f.mapv(|f| f64::from(rng.random::<f64>() < 1.0 / (1.0 + (-f).exp()))),
            "probit" => (&f + normal(ROWS, rng)).mapv(|f| f64::from(f > 0.0)),
            other => panic!("{other} has no simulation"),
        };
        let likelihood: Likelihood = name.parse()?;
        let (curve, metrics) = (likelihood.calibration(&latent, &y)?, likelihood.metrics(&latent, &y)?);
        let observed = likelihood.observe(&latent)?;
        for (&expected, found) in curve.expected.iter().zip(&curve.observed) {
            let in_bin =
                observed.mean.iter().filter(|&&p| (10.0 * p).floor() == (10.0 * expected).floor()).count();
            let count = if likelihood.is_binary() { in_bin } else { ROWS } as f64;
            assert!((found - expected).abs() < 4.0 * (expected * (1.0 - expected) / count).sqrt(), "{name}");
        }
        assert_eq!(metrics.coverage, (!likelihood.is_binary()).then(|| curve.observed[18]));
        assert_eq!(metrics.accuracy.is_some(), likelihood.is_binary());
        let excess = (&y - &observed.mean).pow2() - &observed.variance;
        assert!((excess.sum() / ROWS as f64).abs() < 4.0 * excess.std(1.0) / (ROWS as f64).sqrt(), "{name}");
        assert_relative_eq!(
            metrics.rmse.powi(2) * ROWS as f64,
            (excess + observed.variance).sum(),
            max_relative = 1e-12
        );
    }
    Ok(())
}

#[test]
fn the_covariance_of_observations_matches_a_double_integral() -> Result<()> {
    let (x, y) = wave(6, 1, 0);
    let x_new = array![[0.3], [0.5], [-2.0]];
    let counts = Likelihood::custom(|_, y, f| y * f - f.exp())
        .moments(|_, f| tape::Prediction { mean: f.exp(), variance: f.exp() })?;
    let sigmoid: fn(f64) -> f64 = |f| 1.0 / (1.0 + (-f).exp());
    for (likelihood, variance, link) in [
        (Likelihood::bernoulli(), 1.0, sigmoid),
        (Likelihood::bernoulli(), 200.0, sigmoid),
        (counts, 0.8, f64::exp),
    ] {
        let gp = Gp::svgp().kernel(Kernel::rbf().with("variance", variance)?).likelihood(likelihood);
        let objective = gp.objective(&x, &labels(&y))?;
        let model = objective.model(objective.start())?;
        let (mean, latent) = (model.predict_latent(&x_new)?.mean, model.covariance(&x_new, Output::Latent)?);
        let (observed, found) = (model.predict(&x_new)?, model.covariance(&x_new, Output::Observed)?);
        assert_close(&found.diag(), &observed.variance, 1e-12);
        let grid = Array1::<f64>::linspace(-10.0, 10.0, 1001);
        let expect =
            |g: &dyn Fn(f64) -> f64| grid.mapv(|t| g(t) * (-0.5 * t * t).exp()).sum() * 0.02 / TAU.sqrt();
        for (i, j) in [(0, 1), (2, 0)] {
            let (own, shared) = (latent[[i, i]].sqrt(), latent[[i, j]] / latent[[i, i]].sqrt());
            let rest = (latent[[j, j]] - shared * shared).sqrt();
            let other = |s: f64| expect(&|t| link(mean[j] + shared * s + rest * t));
            let product = expect(&|s| link(mean[i] + own * s) * other(s));
            let expected = product - expect(&|s| link(mean[i] + own * s)) * expect(&other);
            assert_relative_eq!(found[[i, j]], expected, epsilon = 1e-8);
            assert_eq!(found[[i, j]], found[[j, i]]);
        }
    }
    Ok(())
}
