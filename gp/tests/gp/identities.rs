//! Things that must be equal, whatever the data.

use approx::assert_relative_eq;
use gp::ndarray::{Array1, s};
use gp::*;
use rayon::prelude::*;

use crate::support::{assert_close, given, labels, methods, wave};

#[test]
fn every_method_agrees_when_the_inducing_points_are_the_inputs() -> Result<()> {
    let ((x, y), x_new) = (wave(25, 2, 0), wave(5, 2, 1).0);
    for level in [0.0, 100.0] {
        let condition = |method| {
            let gp = given(method)?.mean(Mean::constant().with("constant", level)?).inducing_points(&x);
            gp.jitter(Jitter::Relative(0.0)).max_iterations(0).fit(&x, &(&y + level))
        };
        let exact = condition(Method::Exact)?;
        for model in methods().map(condition) {
            let model = model?;
            assert_relative_eq!(model.report().objective, exact.report().objective, max_relative = 1e-9);
            assert_close(
                &(model.predict(&x_new)?.mean - level),
                &(exact.predict(&x_new)?.mean - level),
                1e-9,
            );
            let [found, expected] = [&model, &exact].map(|model| model.covariance(&x_new, Output::Observed));
            assert_close(&found?, &expected?, 1e-9);
        }
    }
    Ok(())
}

#[test]
fn the_bounds_are_in_order() -> Result<()> {
    let (x, y) = wave(80, 2, 0);
    let value = |method| given(method)?.inducing(8).objective(&x, &y).and_then(|o| o.value(o.start()));
    let chain = ["svgp", "sgpr", "sgpr-tighter", "exact"].map(|name| value(name.parse()?));
    let chain = chain.into_iter().collect::<Result<Vec<_>>>()?;
    assert!(chain.windows(2).all(|pair| pair[0] < pair[1]), "{chain:?}");
    Ok(())
}

#[test]
fn a_model_converts_between_the_forms() -> Result<()> {
    let (x, y) = wave(60, 2, 0);
    let base = |form| Ok::<_, Error>(given(Method::Svgp(form))?.likelihood(Likelihood::probit()));
    for (from, to) in [(Form::Whitened, Form::Unwhitened), (Form::Unwhitened, Form::Whitened)] {
        let fitted = base(from)?.inducing(8).max_iterations(3).fit(&x, &labels(&y))?;
        let converted = (base(to)?.kernel(fitted.kernel().clone()).mean(fitted.mean().clone()))
            .inducing_points(&fitted.inducing_points().unwrap())
            .q(fitted.q(to)?)
            .objective(&x, &labels(&y))?;
        let converted = converted.model(converted.start())?;
        assert_relative_eq!(converted.report().objective, fitted.report().objective, max_relative = 1e-10);
        assert_close(&converted.predict(&x)?.mean, &fitted.predict(&x)?.mean, 1e-10);
    }
    Ok(())
}

#[test]
fn minibatches_weighted_by_size_average_to_the_whole() -> Result<()> {
    let (x, y) = wave(70, 2, 0);
    for (likelihood, y) in [("gaussian", y.clone()), ("bernoulli", labels(&y))] {
        let objective = Gp::svgp().likelihood(likelihood.parse()?).inducing(6).objective(&x, &y)?;
        let mut parameters = objective.start().clone();
        objective.natural_step(&mut parameters, 0.3)?;
        let (mut value, mut gradient) = (0.0, Array1::zeros(parameters.len()));
        for rows in (0..70).collect::<Vec<_>>().chunks(32) {
            let (estimate, slope) = objective.minibatch(&parameters, rows)?;
            value += estimate * rows.len() as f64 / 70.0;
            gradient.scaled_add(rows.len() as f64 / 70.0, &slope);
        }
        let whole = objective.value_and_grad(&parameters)?;
        assert_relative_eq!(value, whole.0, max_relative = 1e-12);
        assert_close(&gradient, &whole.1, 1e-10);
    }
    Ok(())
}

#[test]
fn natural_steps_back_off_and_end_where_the_gradient_in_q_is_zero() -> Result<()> {
    let (x, y) = wave(80, 1, 0);
    let mut with_outliers = y.clone();
    with_outliers.slice_mut(s![..;7]).mapv_inplace(|y| y + 8.0);
    let wide = Kernel::rbf().with("length_scale", 0.7)?.with("variance", 400.0)?;
    for (likelihood, kernel, y) in [
        (Likelihood::bernoulli(), wide, labels(&x.column(0).to_owned())),
        (Likelihood::student_t().with("scale", 0.3)?, Kernel::rbf().with("variance", 1.0)?, with_outliers),
        (Likelihood::poisson(), Kernel::rbf().with("variance", 1.0)?, (y + 4.0).exp().floor()),
    ] {
        let gp = Gp::svgp().kernel(kernel).mean(Mean::zero()).likelihood(likelihood.clone());
        let objective = gp.inducing(8).objective(&x, &y)?;
        let mut parameters = objective.start().clone();
        let (mut value, mut shortest) = (objective.value(&parameters)?, 1.0f64);
        for _ in 0..150 {
            let taken = objective.natural_step(&mut parameters, 1.0)?;
            assert!(taken.objective >= value - 1e-8);
            (value, shortest) = (taken.objective, shortest.min(taken.step));
        }
        assert!(shortest < 1.0, "{likelihood} never backed off");
        assert!(
            objective.model(&parameters)?.q(Form::Whitened)?.factor().diag().iter().all(|&entry| entry > 0.0)
        );
        let slope = objective.value_and_grad(&parameters)?.1;
        let in_q = slope.slice(s![objective.layout().range("q.mean")?.start..]);
        assert!(in_q.iter().all(|slope| slope.abs() < 1e-2), "{likelihood}: {in_q}");
    }
    Ok(())
}

#[test]
fn a_hessian_product_is_the_slope_of_the_gradient() -> Result<()> {
    let (x, y) = wave(60, 3, 0);
    for method in methods() {
        let objective = given(method)?.inducing(5).objective(&x, &y)?;
        let (start, direction) = (objective.start(), wave(objective.start().len(), 1, 1).1);
        let gradient = |step: f64| objective.value_and_grad(&(start + step * &direction)).map(|pair| pair.1);
        let difference = (gradient(1e-6)? - gradient(-1e-6)?) / 2e-6;
        assert_close(&objective.function().hvp(start, &direction)?, &difference, 1e-6);
    }
    Ok(())
}

#[test]
fn the_number_of_threads_changes_no_bit() -> Result<()> {
    let (x, y) = wave(3000, 3, 0);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| Gp::default().inducing(32).max_iterations(3).fit(&x, &y)?.to_json())
    });
    assert_eq!(one?, three?);
    Ok(())
}

#[test]
fn the_threads_of_one_pool_can_take_the_first_natural_step_together() -> Result<()> {
    let (x, y) = wave(300, 3, 0);
    let objective = given(Method::Svgp(Form::Whitened))?.inducing(300).objective(&x, &y)?;
    let step = |_| objective.natural_step(&mut objective.start().clone(), 1.0);
    let steps: Vec<_> = (0..6).into_par_iter().map(step).collect::<Result<_>>()?;
    assert!(steps.iter().all(|taken| *taken == steps[0] && taken.step == 1.0));
    Ok(())
}
