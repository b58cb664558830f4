//! A sigmoid at each output.

use ad_core::ndarray::{ArrayD, ArrayViewD};
use ad_core::{Error, Result, Var, select, validate};

use super::weighted;

/// Σ w (q t softplus(−f) + (1 − t) softplus(f)) over one sample's logits f and targets t in \[0, 1\].
///
/// Both kinds of weight broadcast to the shape of one sample's outputs, and are 1 by default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BinaryCrossEntropy {
    /// w: PyTorch's `weight`.
    pub weights: Option<ArrayD<f64>>,
    /// q: PyTorch's `pos_weight`.
    pub positive_weights: Option<ArrayD<f64>>,
}

/// Without leading axes of length 1, such as one for the rows.
fn trimmed(weights: &ArrayD<f64>) -> ArrayViewD<'_, f64> {
    let mut view = weights.view();
    while view.shape().first() == Some(&1) {
        view = view.remove_axis(ad_core::ndarray::Axis(0));
    }
    view
}

impl BinaryCrossEntropy {
    pub(super) fn check(&self, outputs: &[usize]) -> Result<()> {
        for (name, weights) in [("weights", &self.weights), ("positive weights", &self.positive_weights)] {
            let Some(weights) = weights else { continue };
            weights.iter().try_for_each(|&weight| validate::non_negative(name, weight))?;
            if trimmed(weights).broadcast(outputs).is_none() {
                let reason =
                    format!("have shape {:?}, but one row's outputs have {outputs:?}", weights.shape());
                return Err(Error::invalid(name, reason));
            }
        }
        Ok(())
    }

    /// What multiplies softplus(−f), and softplus(f).
    fn coefficients(&self, outputs: Var, target: Var) -> [Var; 2] {
        let times = |x: Var, weights: &Option<ArrayD<f64>>| {
            weights.as_ref().map_or(x, |weights| x * Var::constant(&trimmed(weights)))
        };
        let t = target.reshape(outputs.shape());
        [times(t, &self.positive_weights), 1.0 - t].map(|own| times(own, &self.weights).flatten())
    }

    pub(super) fn value(&self, outputs: Var, target: Var) -> Var {
        let (f, [positive, negative]) = (outputs.flatten(), self.coefficients(outputs, target));
        // Not softplus(f) − t f, whose two terms cancel when the prediction is confident and right.
        (weighted(positive, (-f).softplus()) + weighted(negative, f.softplus())).sum()
    }

    fn mass(&self, outputs: Var, target: Var) -> Var {
        let [positive, negative] = self.coefficients(outputs, target);
        positive + negative
    }

    /// The square root of Λ's diagonal.
    pub(super) fn root(&self, outputs: Var, target: Var) -> Var {
        let f = outputs.flatten();
        (self.mass(outputs, target) * f.sigmoid() * (-f).sigmoid()).sqrt()
    }

    /// `noise` is outputs × draws, uniform on (0, 1].
    pub(super) fn sampled_gradients(&self, outputs: Var, target: Var, noise: Var) -> Var {
        let f = outputs.flatten().insert_axis(1);
        let gradients = select(noise.le(f.sigmoid()), -(-f).sigmoid(), f.sigmoid());
        self.mass(outputs, target).sqrt().insert_axis(1) * gradients
    }
}
