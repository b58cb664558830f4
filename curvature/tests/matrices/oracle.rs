//! Every matrix by its definition, one sample at a time, from a textbook form of each loss.

use ad_core::ndarray::{Array1, Array2, Array3, ArrayD, Axis, Ix2, s};
use ad_core::{Plan, Var, grad, hessian, jacobian};
use curvature::{Loss, Reduction};

use crate::cases::Case;

pub struct Oracle {
    pub loss: f64,
    pub gradient: Array1<f64>,
    pub outputs: Array2<f64>,
    pub jacobians: Array3<f64>,
    pub sample_gradients: Array2<f64>,
    /// wₙ, with the reduction.
    pub weights: Array1<f64>,
    /// wₙ Λₙ.
    pub loss_hessians: Array3<f64>,
    pub hessian: Array2<f64>,
    pub ggn: Array2<f64>,
    pub empirical_fisher: Array2<f64>,
}

fn textbook_loss(loss: &Loss, f: Var, t: Var) -> Var {
    match loss {
        Loss::Squared => 0.5 * (f - t).dot(f - t),
        Loss::Logistic => ((1.0 + f.exp()).log() - t * f).sum(),
        Loss::Softmax if t.size() == 1 => f.exp().sum().log() - f.gather(t).sum(),
        Loss::Softmax => -t.dot((f.exp() / f.exp().sum()).log()),
        Loss::Custom(loss) => loss(f, t),
    }
}

impl Oracle {
    pub fn of(case: &Case) -> Self {
        let layout = case.model.layout();
        let shapes = [case.params.shape(), &case.inputs.shape()[1..], &[case.targets.ncols()]];
        let plan = Plan::trace(&shapes, |sample| {
            let forward = |flat: Var| case.model.forward(&layout.split(flat), sample[1]).flatten();
            let loss = |f: Var| textbook_loss(&case.loss, f, sample[2]);
            let (flat, whole) = (sample[0], |flat: Var| loss(forward(flat)));
            let f = forward(flat);
            vec![
                loss(f),
                f,
                grad(whole, flat),
                jacobian(forward, flat),
                hessian(loss, f),
                hessian(whole, flat),
            ]
        });
        let (plan, rows) = (plan.unwrap(), case.targets.nrows());
        let sample = |n: usize| {
            let (x, t) = (case.inputs.index_axis(Axis(0), n), case.targets.row(n).into_dyn());
            plan.run(&[case.params.view().into_dyn(), x, t]).unwrap()
        };

        let free =
            layout.arrays().iter().filter(|a| case.subset.is_none_or(|names| names.contains(&&*a.name)));
        let free: Vec<usize> = free.flat_map(|array| array.range.clone()).collect();
        let mut weights = case.weights.clone().unwrap_or_else(|| Array1::ones(rows));
        if case.reduction == Reduction::Mean {
            weights /= weights.sum();
        }
        let (params, outputs) = (case.params.select(Axis(0), &free), sample(0)[1].len());
        let decay = case.decay * Array2::eye(free.len());
        let mut oracle = Self {
            loss: 0.5 * case.decay * params.dot(&params),
            gradient: case.decay * params,
            outputs: Array2::zeros((rows, outputs)),
            jacobians: Array3::zeros((rows, outputs, free.len())),
            sample_gradients: Array2::zeros((rows, free.len())),
            weights: weights.clone(),
            loss_hessians: Array3::zeros((rows, outputs, outputs)),
            hessian: decay.clone(),
            ggn: decay.clone(),
            empirical_fisher: decay,
        };
        for (n, w) in weights.into_iter().enumerate() {
            let [loss, f, g, j, lambda, h]: [ArrayD<f64>; 6] = sample(n).try_into().unwrap();
            let [g, j, lambda, h] =
                [g.insert_axis(Axis(0)), j, lambda, h].map(|a| a.into_dimensionality::<Ix2>().unwrap());
            let [g, j, h] = [g, j, h.select(Axis(0), &free)].map(|matrix| matrix.select(Axis(1), &free));
            oracle.loss += w * loss.sum();
            oracle.gradient.scaled_add(w, &g.row(0));
            oracle.outputs.row_mut(n).assign(&f);
            oracle.jacobians.slice_mut(s![n, .., ..]).assign(&j);
            oracle.sample_gradients.row_mut(n).assign(&g.row(0));
            oracle.loss_hessians.slice_mut(s![n, .., ..]).assign(&(w * &lambda));
            oracle.hessian.scaled_add(w, &h);
            oracle.ggn.scaled_add(w, &j.t().dot(&lambda.dot(&j)));
            oracle.empirical_fisher.scaled_add(w, &g.t().dot(&g));
        }
        oracle
    }
}
