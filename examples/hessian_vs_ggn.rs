//! When is the GGN as good as the Hessian?
//!
//! H − GGN = Σₙ Σ_c r_nc ∇²f_nc is linear in the residuals r = ∇_f ℓ, so it vanishes as they do. But a classifier's
//! GGN vanishes with them, since its Λ shrinks as the predictions grow confident: there the *relative* gap stays.

use curvlab::ad_core::optim::Adam;
use curvlab::ad_core::random::{normal, seeded};
use curvlab::curvature::compare::compare;
use curvlab::curvature::{Activation, Loss, Mlp, Problem};
use curvlab::ndarray::{Array2, Axis};
use curvlab::plot::{Figure, Plot, Scale, Series, Table};

const ROWS: usize = 40;
const CHECKPOINTS: [usize; 7] = [0, 10, 30, 100, 300, 1000, 3000];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let rng = &mut seeded(0);
    let inputs = normal((ROWS, 2), rng);
    let wave = (inputs.column(0).sin() + 0.5 * inputs.column(1).cos()).insert_axis(Axis(1));
    let band = |row: usize| usize::from(wave[[row, 0]] > 0.0) + usize::from(wave[[row, 0]] > 0.7);
    let one_hot = Array2::from_shape_fn((ROWS, 3), |(row, class)| f64::from(band(row) == class));
    let tasks = [
        ("regression", Loss::Squared, wave.clone()),
        ("logistic", Loss::Logistic, wave.mapv(|y| f64::from(y > 0.3))),
        ("softmax", Loss::Softmax, one_hot),
    ];

    let residual_axis = || Scale::log("norm of the residuals r");
    let mut absolute = Plot::new("The gap follows the residuals", residual_axis(), Scale::log("‖H − GGN‖"));
    let mut relative = Plot::new("Relative to H", residual_axis(), Scale::log("‖H − GGN‖ / ‖H‖"));
    let mut gaps = Table::new(["loss", "epoch", "‖r‖", "‖H − GGN‖", "relative"]);
    let mut memory = Table::new(["loss", "parameters", "H, bytes", "GGN's factors, bytes"]);
    for (name, loss, targets) in tasks {
        let mlp = Mlp::new([2, 16, 16, targets.ncols()], Activation::Tanh)?;
        let problem = Problem::new(&mlp.model(), loss.clone(), &inputs, &targets)?;
        let mut params = mlp.init(rng);
        let mut adam = Adam { learning_rate: 0.003, ..Adam::default() }.start(params.len())?;
        let (mut residuals, mut errors) = (Vec::new(), Vec::new());
        for epoch in 0..=CHECKPOINTS[CHECKPOINTS.len() - 1] {
            let here = problem.at(&params)?;
            if CHECKPOINTS.contains(&epoch) {
                let residual = (prediction(&loss, here.outputs()?) - &targets).pow2().sum().sqrt();
                let gap = compare(&here.hessian(), &here.ggn())?;
                gaps.row(name).cell(epoch).cells([
                    residual,
                    gap.frobenius.value,
                    gap.relative_frobenius.value,
                ]);
                residuals.push(residual);
                errors.push(gap);
            }
            adam.step(&mut params, &here.value_and_grad()?.1)?;
        }
        absolute
            .add(Series::marked_line(&residuals, errors.iter().map(|gap| gap.frobenius.value)).label(name));
        relative.add(
            Series::marked_line(&residuals, errors.iter().map(|gap| gap.relative_frobenius.value))
                .label(name),
        );

        // H holds P² numbers and the factors N C (P + C), which is fewer while rows × outputs is below P.
        let factors = problem.at(&params)?.ggn_factors()?;
        let stored = factors.jacobians.len() + factors.loss_hessians.len();
        memory.row(name).cells([params.len(), 8 * params.len().pow(2), 8 * stored]);
    }
    println!("{gaps}\n\n{memory}\n");
    println!("Figure: {}", Figure::new([absolute, relative]).save("hessian_vs_ggn")?.display());
    Ok(())
}

/// The predicted mean of the targets. For these three losses the residual r is this less the target.
fn prediction(loss: &Loss, outputs: Array2<f64>) -> Array2<f64> {
    match loss {
        Loss::Logistic => (1.0 + (-outputs).exp()).recip(),
        Loss::Softmax => outputs.exp() / outputs.exp().sum_axis(Axis(1)).insert_axis(Axis(1)),
        _ => outputs,
    }
}
