//! A softmax at each position of the outputs.
//!
//! With the targets as weights q over the classes, ℓ = −Σ q log p. So Λ is block diagonal, and a position's block
//! is m (diag p − p pᵀ), where m = Σ q is that position's mass.

use ad_core::ndarray::Array1;
use ad_core::{Error, Result, Var, einsum, select, validate};

use super::label::{surprise, total};
use super::weighted;

/// Which axis of one sample's outputs counts the classes. The others count positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClassAxis {
    /// \[classes, …\], as PyTorch's loss takes them and segmentation models give them.
    First,
    /// \[…, classes\], as language models give them.
    Last,
}

/// −Σ w_c ((1 − ε) t_c + ε / C) log p_c over the C classes, summed over one sample's positions.
///
/// A sample's target is a class index for each position, or probabilities t in the shape of its outputs.
///
/// ```
/// use curvature::ad_core::{Var, evaluate, ndarray::array};
/// use curvature::{ClassAxis, CrossEntropy, Loss};
///
/// let per_token = Loss::CrossEntropy(CrossEntropy { ignored: Some(-100), ..CrossEntropy::new(ClassAxis::Last) });
/// let [loss] = evaluate(|| [per_token.value(Var::zeros([3, 5]), Var::constant(&array![4.0, 0.0, -100.0]))])?;
/// assert!((loss.sum() - 2.0 * 5f64.ln()).abs() < 1e-15);
/// # Ok::<(), curvature::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct CrossEntropy {
    /// Where the classes are.
    pub classes: ClassAxis,
    /// A label whose positions count for nothing: PyTorch's `ignore_index`.
    pub ignored: Option<i64>,
    /// w: PyTorch's `weight`.
    pub class_weights: Option<Array1<f64>>,
    /// ε: PyTorch's `label_smoothing`.
    pub smoothing: f64,
}

impl CrossEntropy {
    /// With no ignored label, no weights and no smoothing.
    pub const fn new(classes: ClassAxis) -> Self {
        Self { classes, ignored: None, class_weights: None, smoothing: 0.0 }
    }

    pub(super) fn on(&self, outputs: &[usize]) -> Classes<'_> {
        let (axis, split) = match self.classes {
            ClassAxis::First => (0, outputs.split_first()),
            ClassAxis::Last => (1, outputs.split_last()),
        };
        let (&classes, others) = split.unwrap_or((&1, &[]));
        let positions = others.iter().product();
        Classes { loss: self, classes, positions, axis: if positions == 1 { 0 } else { axis } }
    }
}

/// The loss for outputs of one shape, which it takes as a matrix with the classes along `axis`.
#[derive(Clone, Copy)]
pub(crate) struct Classes<'a> {
    pub loss: &'a CrossEntropy,
    pub classes: usize,
    pub positions: usize,
    pub axis: usize,
}

impl Classes<'_> {
    pub(super) fn check(self) -> Result<()> {
        let CrossEntropy { class_weights, smoothing, .. } = self.loss;
        if self.classes < 2 {
            return Err(Error::invalid(
                "loss",
                "softmax needs two or more classes; with one output, use logistic",
            ));
        }
        if !(0.0..=1.0).contains(smoothing) {
            return Err(Error::invalid("label smoothing", format!("must be from 0 to 1, found {smoothing}")));
        }
        let Some(weights) = class_weights else { return Ok(()) };
        validate::shape("class weights", weights.shape(), &[self.classes])?;
        weights.iter().try_for_each(|&weight| validate::non_negative("class weights", weight))
    }

    /// The shape of a matrix with these lengths along the classes and along the positions.
    pub fn shape(self, classes: usize, positions: usize) -> [usize; 2] {
        if self.axis == 0 { [classes, positions] } else { [positions, classes] }
    }

    fn matrix(self, outputs: Var) -> Var {
        outputs.reshape(self.shape(self.classes, self.positions))
    }

    fn by_class(self, x: Var) -> Var {
        x.reshape(self.shape(self.classes, 1))
    }

    /// The labels, if the targets are labels, with class 0 for those that are ignored; and whether each counts, if
    /// any may not.
    fn labels(self, target: Var) -> Option<(Var, Option<Var>)> {
        let labels =
            (target.size() == self.positions).then(|| target.reshape(self.shape(1, self.positions)))?;
        let counts = self.loss.ignored.map(|ignored| 1.0 - labels.equal(ignored as f64));
        Some((counts.map_or(labels, |counts| select(counts, labels, 0.0)), counts))
    }

    /// q.
    fn weights(self, target: Var) -> Var {
        let (labels, smoothing) = (self.labels(target), self.loss.smoothing);
        let one_hot = |(labels, _)| self.by_class(Var::arange(self.classes)).equal(labels);
        let q = (1.0 - smoothing) * labels.map_or_else(|| self.matrix(target), one_hot)
            + smoothing / self.classes as f64;
        let factors =
            [self.class_weights().map(|weights| self.by_class(weights)), labels.and_then(|own| own.1)];
        factors.into_iter().flatten().fold(q, |q, factor| q * factor)
    }

    fn class_weights(self) -> Option<Var> {
        self.loss.class_weights.as_ref().map(|weights| Var::constant(weights))
    }

    /// The logits, and m unless it is 1. A position of no mass gets logits of zero, whatever it had.
    fn logits(self, outputs: Var, target: Var) -> (Var, Option<Var>) {
        let mass = match self.labels(target) {
            Some((_, counts)) if self.loss.class_weights.is_none() => counts,
            _ => Some(total(self.weights(target), self.axis)),
        };
        let logits = self.matrix(outputs);
        (mass.map_or(logits, |mass| select(mass.gt(0.0), logits, 0.0)), mass)
    }

    pub(super) fn value(self, outputs: Var, target: Var) -> Var {
        let (logits, mass) = self.logits(outputs, target);
        match self.labels(target).filter(|_| self.loss.smoothing == 0.0) {
            Some((labels, _)) => (mass.unwrap_or(1.0.into()) * surprise(logits, labels, self.axis)).sum(),
            None => -weighted(self.weights(target), logits.log_softmax(self.axis)).sum(),
        }
    }

    /// S times `units`, where Λ = S Sᵀ. The column of S for class c is √(m p_c) (e_c − p) at its own position.
    ///
    /// Where 1 − p_c loses its digits, that column's share of Λ is of second order, so Λ keeps its own.
    pub(super) fn root(self, outputs: Var, target: Var, units: Var) -> Var {
        let (logits, mass) = self.logits(outputs, target);
        let (p, count) = (logits.softmax(self.axis), units.dim(1));
        let lengths = mass.map_or(p, |mass| mass * p).sqrt().flatten();
        let mut lengths = if count == outputs.size() { lengths } else { einsum("ck,c->k", units, lengths) };
        let units = units.reshape([p.dim(0), p.dim(1), count]);
        if self.positions > 1 {
            lengths *= total(units, self.axis);
        }
        ((units - p.insert_axis(2)) * lengths).reshape([outputs.size(), count])
    }

    /// √m (p − e_c) for drawn classes c. `noise` is positions × draws × 2, uniform on (0, 1].
    pub(super) fn sampled_gradients(self, outputs: Var, target: Var, noise: Var) -> Var {
        let (logits, mass) = self.logits(outputs, target);
        let p = logits.softmax(self.axis).move_axis(self.axis, 0);
        let drawn = draw(p, noise.move_axis(2, 0));
        let others = select(drawn, 0.0, p.insert_axis(2));
        let gradients = select(drawn, -others.sum_axis(0), others).move_axis(0, self.axis);
        mass.map_or(gradients, |mass| mass.sqrt().insert_axis(2) * gradients)
            .reshape([outputs.size(), noise.dim(1)])
    }
}

/// One-hot draws from `p` (classes × positions), as classes × positions × draws.
///
/// One number picks a run of about √C classes and a second picks within it, so that cumulative sums, which are
/// products with a triangular matrix, cost no more than the softmax.
fn draw(p: Var, uniforms: Var) -> Var {
    let pick = |weights: Var, uniform: Var| {
        let count = weights.dim(0);
        let cumulative = einsum("ij,jsk->isk", Var::ones([count, count]).tril(), weights);
        let passed = cumulative.lt(uniform * cumulative.at(count - 1)).sum_axis(0);
        Var::arange(count).reshape([count, 1, 1]).equal(passed)
    };
    let (classes, positions, draws) = (p.dim(0), p.dim(1), uniforms.dim(2));
    let (length, count) = (classes.isqrt(), classes.div_ceil(classes.isqrt()));
    let runs = p.pad(0, 0, count * length - classes).reshape([count, length, positions]);
    let run = pick(runs.sum_axis(1).insert_axis(2), uniforms.at(0));
    let within = pick(einsum("rcs,rsk->csk", runs, run), uniforms.at(1));
    (run.insert_axis(1) * within).reshape([count * length, positions, draws]).slice(0, ..classes)
}
