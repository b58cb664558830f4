//! 200 noisy points of sin 2x + 0.3 cos 5x, with an RBF kernel and 15 inducing points. The values are JAX's.

use approx::assert_abs_diff_eq;
use gp::ad_core::linalg::{gram, symmetric_eigenvalues};
use gp::ad_core::{Function, Layout, Var};
use gp::ndarray::{Array1, Array2, Axis, array, s};
use gp::*;
use serde_json::Value;

use crate::support::{assert_close, matrix, numbers};

const NOISE: f64 = 0.1;
const COLLAPSED_BOUND: f64 = -125.7023011234;
const FORMS: [Form; 2] = [Form::Whitened, Form::Unwhitened];

pub struct Sine {
    x: Array2<f64>,
    pub y: Array1<f64>,
    z: Array2<f64>,
    kernel: Kernel,
    /// tanh(tanh(x w1) w2).
    pub features: Array2<f64>,
}

impl Sine {
    pub fn load() -> Result<Self> {
        let file: Value = serde_json::from_str(include_str!("../fixtures/sine.json")).unwrap();
        let x = matrix(&file["x"], 1);
        let hidden = x.dot(&matrix(&file["w1"], 32)).mapv(f64::tanh);
        let features = hidden.dot(&matrix(&file["w2"], 20)).mapv(f64::tanh);
        let z = Array1::linspace(-3.8, 3.8, 15).insert_axis(Axis(1));
        let kernel = Kernel::rbf().with("length_scale", 0.8)?.with("variance", 1.0)?;
        Ok(Self { x, y: numbers(&file["y"]), z, kernel, features })
    }

    fn k_zz(&self) -> Result<Array2<f64>> {
        Ok(self.kernel.covariance(&self.z)? + 1e-6 * Array2::eye(15))
    }

    /// The objective in q alone, from mean 0 and factor I.
    fn objective(&self, method: Method) -> Result<Objective> {
        let gp = Gp::default()
            .method(method)
            .kernel(self.kernel.clone().fix("length_scale")?.fix("variance")?)
            .mean(Mean::zero())
            .likelihood(Likelihood::gaussian().with("noise", NOISE)?.fix("noise")?);
        let sparse = gp.clone().inducing_points(&self.z).fix_inducing().jitter(Jitter::Absolute(1e-6));
        match method {
            Method::Exact => gp,
            Method::Sgpr(_) => sparse,
            Method::Svgp(_) => sparse.q(Normal::standard(15)?),
        }
        .objective(&self.x, &self.y)
    }

    /// The ELBO before each step of clipped gradient ascent, built from the blocks with a full square factor.
    fn ascent(&self, form: Form, steps: usize) -> Result<Vec<f64>> {
        let (k_zz, k_zx) = (self.k_zz()?, self.kernel.cross(&self.z, &self.x)?);
        let elbo = Function::trace_named(&Layout::new().with("mean", [15]).with("factor", [15, 15]), |p| {
            let (k_zz, root) = (Var::constant(&k_zz), p.get("factor"));
            let q = tape::Normal::new(p.get("mean"), root.matmul(root.t()).cholesky());
            let (whitened, prior) = match form {
                Form::Whitened => (q, Var::eye(15)),
                Form::Unwhitened => (q.whiten(k_zz), k_zz.cholesky()),
            };
            let f = tape::whitened_svgp_predict(k_zz, Var::constant(&k_zx), Var::ones([200]), whitened);
            let kl = tape::dist_kl_divergence(q, tape::Normal::new(Var::zeros([15]), prior));
            tape::variational_elbo_gaussian(Var::constant(&self.y), f, Var::scalar(NOISE), kl)
        })?;
        let mut parameters: Array1<f64> = [0.0; 15].into_iter().chain(Array2::eye(15)).collect();
        let step = |_| {
            let (value, gradient) = elbo.value_and_grad(&parameters)?;
            parameters.scaled_add(0.005, &gradient.clamp(-10.0, 10.0));
            Ok(value)
        };
        (0..steps).map(step).collect()
    }
}

#[test]
fn trace_correction_and_first_elbo_on_plain_arrays() -> Result<()> {
    let sine = Sine::load()?;
    let (k_zz, k_zx) = (sine.k_zz()?, sine.kernel.cross(&sine.z, &sine.x)?);
    let k_diagonal = sine.kernel.diagonal(&sine.x)?;
    assert_abs_diff_eq!(trace_correction(&k_zz, &k_zx, &k_diagonal)?, 0.024516009390, epsilon = 1e-11);

    let standard = Normal::standard(15)?;
    for (q, expected) in [(standard.clone(), -1618.7062632282), (standard.whiten(&k_zz)?, -3295.9774326999)] {
        let f = whitened_svgp_predict(&k_zz, &k_zx, &k_diagonal, &q)?;
        let elbo = variational_elbo_gaussian(&sine.y, &f, NOISE, dist_kl_divergence(&q, &standard)?)?;
        assert_abs_diff_eq!(elbo, expected, epsilon = 1e-8);
    }
    Ok(())
}

#[test]
fn every_objective() -> Result<()> {
    let sine = Sine::load()?;
    for (method, expected) in [
        (Method::Exact, -125.0543758459),
        (Method::Sgpr(Bound::Collapsed), COLLAPSED_BOUND),
        (Method::Sgpr(Bound::Tighter), -125.7013905190),
        (Method::Svgp(Form::Whitened), -1618.7062632282),
        (Method::Svgp(Form::Unwhitened), -3295.9774326999),
    ] {
        let objective = sine.objective(method)?;
        assert_abs_diff_eq!(objective.value(objective.start())?, expected, epsilon = 1e-8);
    }
    Ok(())
}

#[test]
fn gradient_ascent_follows_the_reference() -> Result<()> {
    let sine = Sine::load()?;
    let (whitened, unwhitened) = (sine.ascent(Form::Whitened, 10)?, sine.ascent(Form::Unwhitened, 300)?);
    assert_abs_diff_eq!(whitened[9], -303.92989008, epsilon = 1e-7);
    assert_abs_diff_eq!(unwhitened[9], -854.36542235, epsilon = 1e-7);
    assert_abs_diff_eq!(unwhitened[299], -611.05724643, epsilon = 1e-6);
    Ok(())
}

#[test]
fn one_natural_step_reaches_the_collapsed_bound_in_both_forms() -> Result<()> {
    for form in FORMS {
        let objective = Sine::load()?.objective(Method::Svgp(form))?;
        for factor in [1.0, 1e-4] {
            let taken = objective.natural_step(&mut (factor * objective.start()), 1.0)?;
            assert_eq!(taken.step, 1.0);
            assert_abs_diff_eq!(taken.objective, COLLAPSED_BOUND, epsilon = 1e-9);
        }
    }
    Ok(())
}

#[test]
fn whitening_worsens_the_conditioning_of_the_mean() -> Result<()> {
    for (form, expected) in FORMS.into_iter().zip([464.54, 28.51]) {
        let objective = Sine::load()?.objective(Method::Svgp(form))?;
        let hessian = objective.function().hessian(objective.start())?;
        let spectrum = symmetric_eigenvalues(&hessian.slice(s![..15, ..15]))?;
        assert_abs_diff_eq!(spectrum[0] / spectrum[14], expected, epsilon = 0.005);
    }
    Ok(())
}

#[test]
fn last_layer_regression() -> Result<()> {
    let Sine { features, y, .. } = Sine::load()?;
    let squares = gram(&features)?;
    let expected = array![135.07625653, 46.44496623, 29.18385740, 3.02410062, 3.60572277];
    assert_close(&squares.diag().slice(s![..5]), &expected, 1e-10);
    // Hutchinson's diagonal from m probes has the mean squared error Σ_{i≠j} H_ij² / m.
    let (all, diagonal) = (squares.pow2().sum(), squares.diag().pow2().sum());
    assert_abs_diff_eq!(((all - diagonal) / 10.0 / diagonal).sqrt(), 0.8087, epsilon = 5e-5);

    let full = LinearRegression::full(FullNatural::isotropic(20, 1.0)?, NOISE)?;
    for mut model in [full, LinearRegression::diagonal(DiagonalNatural::isotropic(20, 1.0)?, NOISE)?] {
        model.update(&features, &y)?;
        assert_abs_diff_eq!(model.mean().dot(model.mean()).sqrt(), 11.2581808009, epsilon = 1e-8);
        assert_close(&model.mean().slice(s![..3]), &array![-0.8468984196, 2.0039575114, 3.0345383647], 1e-8);
    }
    Ok(())
}
