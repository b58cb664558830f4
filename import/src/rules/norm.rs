//! Normalisation.

use ad_core::Var;
use curvature::nn::Norm;

use super::Rule::{Many, One};
use super::{Call, Table, each_row, from_end, lengths, merged, volume};
use crate::archive::Dtype;

pub(super) const RULES: Table = &[
    ("layer_norm native_layer_norm", Many(layer)),
    ("rms_norm", One(rms)),
    ("group_norm native_group_norm", Many(group)),
    ("instance_norm", One(instance)),
    ("batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_functional", One(batch)),
    ("_native_batch_norm_legit_no_training _batch_norm_no_update", One(batch)),
];

fn norm(c: &Call) -> Norm {
    Norm { gain: c.optional("weight"), bias: c.optional("bias"), epsilon: c.number("eps", 1e-5) }
}

/// The means along the last axis and the reciprocal deviations, which the native operators also return.
fn statistics(c: &Call, rows: Var, shape: &[usize]) -> [Var; 2] {
    let last = from_end(rows, 1);
    let means = rows.mean_axis(last);
    let variances = (rows - means.insert_axis(last)).square().mean_axis(last);
    [means, (variances + norm(c).epsilon).sqrt().recip()].map(|x| x.reshape(shape))
}

fn layer(c: &Call) -> Vec<Var> {
    let (x, axes) = (c.x(), c.list("normalized_shape").len());
    let first = from_end(x, axes);
    let [means, scales] =
        statistics(c, merged(x, first..x.ndim()), &[lengths(x, 0..first), vec![1; axes]].concat());
    vec![norm(c).layer(x, axes), means.stop_gradient(), scales.stop_gradient()]
}

fn rms(c: &Call) -> Var {
    let is_double = c.result().is_some_and(|meta| meta.dtype == Dtype::DOUBLE);
    let epsilon = c.number("eps", if is_double { f64::EPSILON } else { f32::EPSILON.into() });
    Norm { epsilon, ..norm(c) }.rms(c.x(), c.list("normalized_shape").len())
}

fn group(c: &Call) -> Vec<Var> {
    let (x, groups) = (c.ignore("N C HxW").x(), c.size("num_groups group", 1));
    let rows = x.reshape([x.dim(0), groups, volume(&lengths(x, 1..x.ndim())) / groups.max(1)]);
    let [means, scales] = statistics(c, rows, &[x.dim(0), groups]);
    vec![each_row(x, |x| norm(c).group(x, groups)), means, scales]
}

/// With the stored statistics.
fn stored(c: &Call) -> Var {
    each_row(c.x(), |x| norm(c).batch(x, c.var("running_mean"), c.var("running_var")))
}

fn instance(c: &Call) -> Var {
    let own = |x: Var| norm(c.ignore("running_mean running_var")).group(x, x.dim(0));
    if c.is("use_input_stats") { each_row(c.x(), own) } else { stored(c) }
}

/// Statistics of the batch get here only from a decomposed instance normalisation.
fn batch(c: &Call) -> Var {
    if !c.is("training") {
        return stored(c);
    }
    let channels = c.ignore("running_mean running_var").x().move_axis(1, 0);
    norm(c).group(channels, channels.dim(0)).move_axis(0, 1)
}
