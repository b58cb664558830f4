//! How do I get gradients, Hessian-vector products and my own operation? A first tour of the engine.
//!
//! It fits a line to data with outliers by Newton's method, under a robust loss whose derivative we supply.

use curvlab::ad_core::linalg::Cholesky;
use curvlab::ad_core::ndarray::{Array1, array, s};
use curvlab::ad_core::random::{normal, seeded};
use curvlab::ad_core::{Function, Layout, Var, check_derivatives, custom_jvp};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

/// log cosh r, written so that it cannot overflow. Differentiating that form would meet the kink of |r| and give a
/// second derivative of 0 at r = 0, so we give the rule. One forward rule serves every mode and every order.
fn log_cosh(r: Var) -> Var {
    custom_jvp([r], |[r]| r.abs() + (-2.0 * r.abs()).softplus() - 2f64.ln(), |[r], _, [dr]| r.tanh() * dr)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Test a rule of your own before you trust it.
    check_derivatives(log_cosh, &array![-3.0, 0.0, 0.4])?;

    let x = Array1::<f64>::linspace(-2.0, 2.0, 60);
    let mut y: Array1<f64> = 0.5 + 1.5 * &x + 0.3 * normal(60, &mut seeded(0));
    y.slice_mut(s![45..;3]).fill(-4.0);

    // The closure runs once, to record the function. Every derivative below comes from that recording.
    let layout = Layout::new().with("offset", []).with("slope", []);
    let loss = Function::trace_named(&layout, |p| {
        log_cosh(p.get("offset") + p.get("slope") * Var::constant(&x) - Var::constant(&y)).sum()
    })?;

    let (mut params, mut norms) = (array![0.0, 1.0], Vec::new());
    let mut table = Table::new(["step", "offset", "slope", "loss", "‖gradient‖", "curvature along it"]);
    for step in 0..5 {
        let (value, gradient) = loss.value_and_grad(&params)?;
        let norm = gradient.dot(&gradient).sqrt();
        // A product with the Hessian costs about two gradients, and forms no matrix.
        let direction = &gradient / norm;
        let curvature = direction.dot(&loss.hvp(&params, &direction)?);
        table.row(step).cells([params[0], params[1], value, norm, curvature]);
        norms.push(norm);
        params -= &Cholesky::new(&loss.hessian(&params)?)?.solve(&gradient)?;
    }
    println!("{table}");

    // A mistake comes back as an error with the operation, the shapes and the line.
    if let Err(error) = Function::trace([3], |w| Var::constant(&x).dot(w)) {
        println!("\nWhat a mistake looks like: {error}");
    }

    let fit = Plot::new("A robust fit", Scale::linear("x"), Scale::linear("y"))
        .with(Series::points(&x, &y).label("data"))
        .with(Series::line(&x, params[0] + params[1] * &x).label("log-cosh fit"));
    let progress = Plot::new("Newton's method", Scale::linear("step"), Scale::log("norm of the gradient"))
        .with(Series::marked_line(Array1::range(0.0, norms.len() as f64, 1.0), norms));
    println!("\nFigure: {}", Figure::new([fit, progress]).save("autodiff")?.display());
    Ok(())
}
