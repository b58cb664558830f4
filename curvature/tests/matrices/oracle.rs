//! Every matrix by its definition, one sample at a time, from a textbook form of each loss.

use ad_core::ndarray::{Array1, Array2, Array3, ArrayD, Axis, Ix2, s};
use ad_core::{Plan, Var, grad, hessian, jacobian};
use curvature::{BinaryCrossEntropy, ClassAxis, CrossEntropy, Loss, Reduction};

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

/// One position at a time, as PyTorch's manual writes it.
fn textbook_cross_entropy(loss: &CrossEntropy, f: Var, t: Var) -> Var {
    let by_position = |x: Var| {
        let x = if loss.classes == ClassAxis::First { x.move_axis(0, x.ndim() - 1) } else { x };
        let classes = x.dim(x.ndim() - 1);
        x.reshape([x.size() / classes, classes])
    };
    let logits = by_position(f);
    let weights = loss.class_weights.as_ref().map_or(Var::ones([logits.dim(1)]), |w| Var::constant(w));
    let position = |s: usize| {
        let costs = -weights * (logits.at(s).exp() / logits.at(s).exp().sum()).log();
        let smoothed = |own: Var| (1.0 - loss.smoothing) * own + loss.smoothing * costs.mean();
        if t.size() == f.size() {
            return smoothed(costs.dot(by_position(t.reshape(f.shape())).at(s)));
        }
        let counts = 1.0 - t.at(s).equal(loss.ignored.map_or(-1.0, |label| label as f64));
        counts * smoothed(costs.gather(counts * t.at(s)))
    };
    (1..logits.dim(0)).fold(position(0), |sum, s| sum + position(s))
}

/// What PyTorch's mean divides one row's loss by.
fn terms(case: &Case, row: usize, shape: &[usize]) -> f64 {
    let target = case.targets.row(row);
    let Loss::CrossEntropy(loss) = &case.loss else { return target.len() as f64 };
    if target.len() == shape.iter().product::<usize>() {
        return (target.len() / shape[if loss.classes == ClassAxis::First { 0 } else { shape.len() - 1 }])
            as f64;
    }
    let counted = target.iter().filter(|&&label| Some(label as i64) != loss.ignored);
    counted.map(|&label| loss.class_weights.as_ref().map_or(1.0, |w| w[label as usize])).sum()
}

fn textbook_loss(loss: &Loss, shape: &[usize], f: Var, t: Var) -> Var {
    match loss {
        Loss::Squared => 0.5 * (f - t).dot(f - t),
        Loss::Logistic => ((1.0 + f.exp()).log() - t * f).sum(),
        Loss::Softmax if t.size() == 1 => f.exp().sum().log() - f.gather(t).sum(),
        Loss::Softmax => -t.dot((f.exp() / f.exp().sum()).log()),
        Loss::SquaredError => (f - t).dot(f - t),
        Loss::Custom(loss) => loss(f, t),
        Loss::BinaryCrossEntropy(BinaryCrossEntropy { weights, positive_weights }) => {
            let [w, q] = [weights, positive_weights].map(|own| Var::constant(own.as_ref().unwrap()));
            let (f, t) = (f.reshape(shape), t.reshape(shape));
            -(w * (q * t * f.sigmoid().log() + (1.0 - t) * (1.0 - f.sigmoid()).log())).sum()
        }
        Loss::CrossEntropy(loss) => textbook_cross_entropy(loss, f.reshape(shape), t),
    }
}

impl Oracle {
    pub fn of(case: &Case) -> Self {
        let layout = case.model.layout();
        let shapes = [case.params.shape(), &case.inputs.shape()[1..], &[case.targets.ncols()]];
        let shape = case.model.output_shape(&shapes[1..2]).unwrap();
        let plan = Plan::trace(&shapes, |sample| {
            let forward = |flat: Var| case.model.forward(&layout.split(flat), sample[1]).flatten();
            let loss = |f: Var| textbook_loss(&case.loss, &shape, f, sample[2]);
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
        weights /= match case.reduction {
            Reduction::Sum => 1.0,
            Reduction::Mean => weights.sum(),
            Reduction::MeanOfTerms => (0..rows).map(|row| weights[row] * terms(case, row, &shape)).sum(),
        };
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
