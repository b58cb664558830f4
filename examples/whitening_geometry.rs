//! When does whitening make an SVGP easier to optimise?
//!
//! In the mean of q, the ELBO's Hessian is −(I + AAᵀ/σ²) when whitened, with A = L⁻¹K_zx and K_zz = L Lᵀ, and L⁻ᵀ
//! times that times L⁻¹ when not. Whitening removes the prior's conditioning and exposes the data's. This script
//! takes both Hessians from the tape, and varies one setting at a time. Near 10⁶ the unwhitened number levels off
//! only because of the jitter on K_zz.

use curvlab::ad_core::linalg::symmetric_eigenvalues;
use curvlab::gp::{Form, Gp, Kernel, Likelihood, Mean, Method, Result};
use curvlab::ndarray::{Array1, Axis, s};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

#[derive(Clone, Copy)]
struct Setting {
    length_scale: f64,
    points: usize,
    noise: f64,
}

const BASE: Setting = Setting { length_scale: 0.8, points: 15, noise: 0.1 };

/// The condition number of the Hessian in the mean of q. It does not depend on q or on the targets.
fn condition_number(setting: Setting, form: Form) -> Result<f64> {
    let x = Array1::<f64>::linspace(-4.0, 4.0, 200);
    let z = Array1::linspace(-3.8, 3.8, setting.points).insert_axis(Axis(1));
    let kernel = Kernel::rbf().with("length_scale", setting.length_scale)?.with("variance", 1.0)?;
    let objective = (Gp::default().method(Method::Svgp(form)).kernel(kernel).mean(Mean::zero()))
        .likelihood(Likelihood::gaussian().with("noise", setting.noise)?)
        .inducing_points(&z)
        .objective(&x.view().insert_axis(Axis(1)), &x.sin())?;
    let mean = objective.layout().range("q.mean")?;
    let hessian = objective.function().hessian(objective.start())?;
    let spectrum = symmetric_eigenvalues(&-&hessian.slice(s![mean.clone(), mean]))?;
    Ok(spectrum[setting.points - 1] / spectrum[0])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let lengths = [0.2, 0.4, 0.6, 0.8, 1.0, 1.3, 1.6, 2.4].map(|v| (v, Setting { length_scale: v, ..BASE }));
    let counts = [4, 6, 9, 12, 15, 18, 22, 28].map(|points| (points as f64, Setting { points, ..BASE }));
    let noises = [1e-3, 1e-2, 0.1, 1.0, 3.0, 10.0, 100.0, 1e3].map(|v| (v, Setting { noise: v, ..BASE }));

    let mut table = Table::new(["varied", "value", "whitened", "unwhitened", "better"]);
    let (mut panels, mut findings) = (Vec::new(), Vec::new());
    for (name, sweep) in [("length scale", lengths), ("inducing points", counts), ("noise variance", noises)]
    {
        let values = sweep.map(|(value, _)| value);
        let numbers = |form| {
            sweep.iter().map(|&(_, setting)| condition_number(setting, form)).collect::<Result<Vec<_>>>()
        };
        let (whitened, unwhitened) = (numbers(Form::Whitened)?, numbers(Form::Unwhitened)?);
        let mut losses = Vec::new();
        for ((value, &with), &without) in values.into_iter().zip(&whitened).zip(&unwhitened) {
            let better = if with < without { "whitened" } else { "unwhitened" };
            table.row(name).cell(value.to_string()).cells([with, without]).cell(better);
            losses.extend((with >= without).then_some(value));
        }
        findings.push(format!("Whitening loses at {name} {losses:?}."));
        panels.push(
            Plot::new(
                format!("Against the {name}"),
                Scale::log(name),
                Scale::log("condition number in the mean"),
            )
            .with(Series::marked_line(values, whitened).label("whitened"))
            .with(Series::marked_line(values, unwhitened).label("unwhitened")),
        );
    }
    println!("{table}\n{}", findings.join("\n"));
    println!("{}", Figure::new(panels).save("whitening_geometry")?.display());
    Ok(())
}
