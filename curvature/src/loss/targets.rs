//! Which targets a loss takes, and how much each row of them counts.

use ad_core::{Error, Result};

use super::{ClassAxis, Family, Loss};

/// A probability vector may miss a sum of 1 by this much, as one saved in single precision does.
const PROBABILITY_TOLERANCE: f64 = 1e-6;

fn long_axes(shape: &[usize]) -> Vec<usize> {
    shape.iter().copied().filter(|&length| length != 1).collect()
}

/// Whether two shapes list their entries in one order. A vector is in the row-major order of any shape.
fn agree(a: &[usize], b: &[usize]) -> bool {
    let (a, b) = (long_axes(a), long_axes(b));
    a == b || (a.len().min(b.len()) == 1 && a.iter().product::<usize>() == b.iter().product::<usize>())
}

impl Loss {
    /// Requires options, and a shape of one row's target, that suit one sample's outputs.
    pub(crate) fn check_shapes(&self, outputs: &[usize], target: &[usize]) -> Result<()> {
        let size: usize = outputs.iter().product();
        if size == 0 {
            return Err(Error::invalid("model", "has no outputs"));
        }
        if matches!(self, Self::Softmax) && long_axes(outputs).len() > 1 {
            let reason = format!(
                "softmax takes a vector of logits, and the model gives shape {outputs:?}; use \
                 Loss::CrossEntropy for a softmax at each position, or flatten the outputs for a single one"
            );
            return Err(Error::invalid("loss", reason));
        }
        let labels = match (self.family(outputs), self) {
            (Family::Custom(_), _) => return Ok(()),
            (Family::Gaussian(_), _) => None,
            (Family::Binary(loss), _) => loss.check(outputs).map(|()| None)?,
            (Family::Classes(loss), Self::CrossEntropy(_)) => {
                loss.check().map(|()| match loss.loss.classes {
                    ClassAxis::First => Some(&outputs[1..]),
                    ClassAxis::Last => Some(&outputs[..outputs.len() - 1]),
                })?
            }
            (Family::Classes(loss), _) => loss.check().map(|()| Some(&[][..]))?,
        };
        if agree(target, outputs) || labels.is_some_and(|labels| agree(target, labels)) {
            return Ok(());
        }
        let labels = labels.map(|labels| format!(", whose labels have shape {labels:?}")).unwrap_or_default();
        let reason = format!(
            "have rows of shape {target:?}, but the model gives {size} outputs of shape {outputs:?}{labels}"
        );
        Err(Error::invalid("targets", reason))
    }

    /// The label that is ignored, if targets of this many numbers a row are labels.
    pub(crate) fn ignored_label(&self, outputs: &[usize], width: usize) -> Option<f64> {
        match self.family(outputs) {
            Family::Classes(classes) if classes.positions == width => Some(classes.loss.ignored? as f64),
            _ => None,
        }
    }

    /// What one row adds to the divisor of [`Reduction::MeanOfTerms`](crate::Reduction::MeanOfTerms), or why its
    /// target is unusable. The shapes have been checked.
    pub(crate) fn count_terms(&self, outputs: &[usize], target: &[f64]) -> Result<f64, String> {
        let require_probabilities = || match target.iter().find(|t| !(0.0..=1.0).contains(*t)) {
            Some(t) => Err(format!("{t} is not between 0 and 1")),
            None => Ok(()),
        };
        match self.family(outputs) {
            Family::Custom(_) => Ok(1.0),
            Family::Gaussian(_) => Ok(target.len() as f64),
            Family::Binary(_) => require_probabilities().map(|()| target.len() as f64),
            Family::Classes(own) if own.positions == target.len() => {
                let ignored = self.ignored_label(outputs, target.len());
                let weight = |&label: &f64| {
                    if label.fract() != 0.0 || !(0.0..own.classes as f64).contains(&label) {
                        return Err(format!("{label} is not a class index from 0 to {}", own.classes - 1));
                    }
                    Ok(own.loss.class_weights.as_ref().map_or(1.0, |weights| weights[label as usize]))
                };
                target.iter().filter(|&&label| Some(label) != ignored).map(weight).sum()
            }
            Family::Classes(own) => {
                require_probabilities()?;
                let sum: f64 = target.iter().sum();
                if matches!(self, Self::Softmax) && (sum - 1.0).abs() > PROBABILITY_TOLERANCE {
                    return Err(format!("the probabilities sum to {sum}, not 1"));
                }
                Ok(own.positions as f64)
            }
        }
    }
}
