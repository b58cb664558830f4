//! Adam.

use std::ops::ControlFlow;

use ndarray::{Array1, ArrayRef1, Zip};

use super::run::Run;
use super::{Minimum, Progress, Stop};
use crate::{Error, Result, validate};

/// Adam's settings. With gradient g at step t,
///
/// m ← β₁m + (1 − β₁)g,  v ← β₂v + (1 − β₂)g²,  x ← x − rate · m̂ / (√v̂ + ε),
///
/// where m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    /// The learning rate. The default is 0.01.
    pub learning_rate: f64,
    /// β₁, in [0, 1). The default is 0.9.
    pub beta1: f64,
    /// β₂, in [0, 1). The default is 0.999.
    pub beta2: f64,
    /// ε. The default is 10⁻⁸.
    pub epsilon: f64,
    /// The most steps in [`minimize`](Self::minimize). The default is 1,000.
    pub max_iterations: usize,
    /// [`minimize`](Self::minimize) stops when each entry of the gradient has fallen to this fraction of the
    /// greatest size that it has had. The default is 10⁻⁹.
    pub gradient_tolerance: f64,
}

impl Default for Adam {
    fn default() -> Self {
        Self {
            learning_rate: 0.01,
            beta1: 0.9,
            beta2: 0.999,
            epsilon: 1e-8,
            max_iterations: 1000,
            gradient_tolerance: 1e-9,
        }
    }
}

impl Adam {
    /// The state for stepping `dim` parameters by hand, as with minibatches.
    pub fn start(&self, dim: usize) -> Result<AdamState> {
        validate::positive("learning_rate", self.learning_rate)?;
        validate::positive("epsilon", self.epsilon)?;
        validate::non_negative("gradient_tolerance", self.gradient_tolerance)?;
        for (name, beta) in [("beta1", self.beta1), ("beta2", self.beta2)] {
            if !(0.0..1.0).contains(&beta) {
                return Err(Error::invalid(name, format!("must be at least 0 and below 1, found {beta}")));
            }
        }
        validate::fits("Adam's moments", &[dim], "use fewer parameters")?;
        let zeros = Array1::zeros(dim);
        Ok(AdamState { settings: *self, mean: zeros.clone(), root: zeros, decay: (1.0, 1.0) })
    }

    /// Minimises an objective from `start`. An objective that fails, or is not finite, ends it with an error.
    pub fn minimize(
        &self,
        objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
        start: &ArrayRef1<f64>,
    ) -> Result<Minimum> {
        self.minimize_with(objective, start, |_| ControlFlow::Continue(()))
    }

    /// [`minimize`](Self::minimize), with a callback that sees each iterate and may stop the run.
    pub fn minimize_with(
        &self,
        mut objective: impl FnMut(&ArrayRef1<f64>) -> Result<(f64, Array1<f64>)>,
        start: &ArrayRef1<f64>,
        mut progress: impl FnMut(&Progress) -> ControlFlow<()>,
    ) -> Result<Minimum> {
        self.descend(Run::new(&mut objective, &mut progress), start)
    }

    fn descend(&self, mut run: Run, start: &ArrayRef1<f64>) -> Result<Minimum> {
        let mut state = self.start(start.len())?;
        let mut here = run.start(start)?;
        let mut slopes = here.gradient.abs();
        loop {
            slopes.zip_mut_with(&here.gradient, |most, g| *most = g.abs().max(*most));
            let is_level = Zip::from(&here.gradient)
                .and(&slopes)
                .all(|g, most| g.abs() <= self.gradient_tolerance * most);
            let stop = run.check(&here, 0.0, self.max_iterations);
            if let Some(stop) = is_level.then_some(Stop::GradientTolerance).or(stop) {
                return Ok(run.finish(here, stop));
            }
            state.step(&mut here.x, &here.gradient)?;
            here = run.evaluate(here.x)?;
            run.iterations += 1;
        }
    }
}

/// Adam's running moments, from [`Adam::start`].
#[derive(Clone, Debug)]
pub struct AdamState {
    settings: Adam,
    mean: Array1<f64>,
    /// √v, which stays in range where v would not.
    root: Array1<f64>,
    /// β₁ᵗ and β₂ᵗ.
    decay: (f64, f64),
}

impl AdamState {
    /// Moves x one step against this gradient. On an error neither x nor the state has changed.
    pub fn step(&mut self, x: &mut ArrayRef1<f64>, gradient: &ArrayRef1<f64>) -> Result<()> {
        validate::shape("parameters", x.shape(), self.mean.shape())?;
        validate::shape("gradient", gradient.shape(), self.mean.shape())?;
        validate::finite("parameters", x)?;
        validate::finite("gradient", gradient)?;
        let Adam { learning_rate, beta1, beta2, epsilon, .. } = self.settings;
        self.decay = (self.decay.0 * beta1, self.decay.1 * beta2);
        let (rate, correction) = (learning_rate / (1.0 - self.decay.0), (1.0 - self.decay.1).sqrt().recip());
        Zip::from(x).and(gradient).and(&mut self.mean).and(&mut self.root).for_each(|x, g, m, root| {
            *m = beta1 * *m + (1.0 - beta1) * g;
            let unit = g.abs().max(*root).max(f64::MIN_POSITIVE);
            let [old, new] = [*root, *g].map(|size| size * unit.recip());
            *root = unit * (beta2 * old * old + (1.0 - beta2) * new * new).sqrt();
            *x -= rate * *m / (*root * correction + epsilon);
        });
        Ok(())
    }

    /// Changes the learning rate of the steps that follow, for a schedule.
    pub fn set_learning_rate(&mut self, learning_rate: f64) -> Result<()> {
        validate::non_negative("learning_rate", learning_rate)?;
        self.settings.learning_rate = learning_rate;
        Ok(())
    }
}
