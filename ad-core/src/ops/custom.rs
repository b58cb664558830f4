//! Values whose derivative is not that of the nodes that compute them.

use std::sync::Arc;

use super::{Batch, ByAddress, Call, Primitive};
use crate::tape::{Var, operation, record, shape_error};
use crate::transform::vmap_last;

/// The output's tangent from the inputs, the output and the inputs' tangents.
type Rule = Box<dyn Fn(&[Var], Var, &[Option<Var>]) -> Option<Var> + Send + Sync>;

/// Has the value of its first argument, and a tangent that a rule computes from the other arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Custom(ByAddress<Rule>);

impl Custom {
    pub fn record(
        value: Var,
        inputs: &[Var],
        rule: impl Fn(&[Var], Var, &[Option<Var>]) -> Option<Var> + Send + Sync + 'static,
    ) -> Var {
        record(Self(ByAddress(Arc::new(Box::new(rule)))), &[&[value], inputs].concat(), &value.dims())
    }
}

impl Primitive for Custom {
    fn name(&self) -> &'static str {
        "custom_jvp"
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        (self.0.0)(&call.args[1..], call.output, &tangents[1..])
    }

    fn transpose(&self, _: &Call, index: usize, cotangent: Var) -> Option<Var> {
        (index == 0).then_some(cotangent)
    }

    /// The batched node's rule is the batch of this node's rule.
    fn batch(&self, batch: &Batch) -> Var {
        let (rule, batched) = (self.0.clone(), batch.batched[1..].to_vec());
        Self::record(batch.full(0), &batch.args[1..], move |inputs, output, tangents| {
            let flagged = || (0..inputs.len()).filter(|&index| batched[index]);
            let mut mapped = vec![output];
            mapped.extend(
                flagged().map(|index| inputs[index]).chain(flagged().filter_map(|index| tangents[index])),
            );
            let tangent = vmap_last(&mapped, |samples| {
                let (mut inputs, mut tangents) = (inputs.to_vec(), tangents.to_vec());
                let (values, mut moved) = (&samples[1..], samples[1 + flagged().count()..].iter().copied());
                for (index, &value) in flagged().zip(values) {
                    inputs[index] = value;
                    tangents[index] = tangents[index].and_then(|_| moved.next());
                }
                (rule.0)(&inputs, samples[0], &tangents).into_iter().collect()
            });
            tangent.first().copied()
        })
    }
}

/// Your own operation, from its value and one forward rule. It then works under every transform, to any order.
///
/// `rule(inputs, output, tangents)` gives the output's tangent, and must be linear in `tangents`. Only `inputs`
/// are differentiated: whatever else `value` uses counts as constant. For a function that the tape cannot
/// express, see [`Var::map`].
///
/// ```
/// use ad_core::{Function, custom_jvp, ndarray::array};
///
/// // The sign, with the straight-through derivative 1.
/// let f = Function::trace([2], |x| custom_jvp([x], |[x]| x.sign(), |_, _, [dx]| dx).sum())?;
/// assert_eq!(f.value_and_grad(&array![3.0, 0.5])?, (2.0, array![1.0, 1.0]));
/// # Ok::<(), ad_core::Error>(())
/// ```
#[track_caller]
pub fn custom_jvp<const N: usize>(
    inputs: [Var; N],
    value: impl FnOnce([Var; N]) -> Var,
    rule: impl Fn([Var; N], Var, [Var; N]) -> Var + Send + Sync + 'static,
) -> Var {
    let value = value(inputs);
    operation("custom_jvp", || {
        Custom::record(value, &inputs, move |inputs, output, tangents| {
            let tangents =
                std::array::from_fn(|i| tangents[i].unwrap_or_else(|| Var::zeros(inputs[i].dims())));
            let tangent = rule(std::array::from_fn(|i| inputs[i]), output, tangents);
            let (found, expected) = (tangent.dims(), output.dims());
            if found != expected {
                shape_error(
                    "custom_jvp",
                    format!("the rule gives shape {found:?} for an output of {expected:?}"),
                );
            }
            Some(tangent)
        })
    })
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct StopGradient;

impl Primitive for StopGradient {
    fn name(&self) -> &'static str {
        "stop_gradient"
    }

    fn jvp(&self, _: &Call, _: &[Option<Var>]) -> Option<Var> {
        None
    }

    fn batch(&self, batch: &Batch) -> Var {
        batch.args[0].stop_gradient()
    }
}

impl Var {
    /// The same value, which every derivative treats as a constant.
    #[track_caller]
    pub fn stop_gradient(self) -> Self {
        record(StopGradient, &[self], &self.dims())
    }
}
