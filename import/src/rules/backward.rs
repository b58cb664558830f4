//! The core set's backward operators, which models that take a gradient inside `forward` contain. Each is the
//! engine's reverse mode on the forward rule.

use ad_core::{Var, vjp};

use super::Rule::{Many, One};
use super::{Call, Table, aligned, convolution, from_end, index, lengths, merged, pooling};

pub(super) const RULES: Table = &[
    ("avg_pool2d_backward", One(|c| vjp(|x| pooling::average(c, x), c.y(), c.x()))),
    ("_adaptive_avg_pool2d_backward", One(adaptive_average)),
    ("max_pool2d_with_indices_backward", One(maximum)),
    ("embedding_dense_backward", One(embedding)),
    ("convolution_backward", Many(convolution)),
    ("native_layer_norm_backward", Many(layer_norm)),
    ("native_group_norm_backward", Many(group_norm)),
];

fn adaptive_average(c: &Call) -> Var {
    let counts = lengths(c.x(), from_end(c.x(), 2)..c.x().ndim());
    vjp(|x| pooling::adaptive_average(x, &counts), c.y(), c.x())
}

fn maximum(c: &Call) -> Var {
    let (x, first) = (c.ignore("kernel_size stride padding dilation ceil_mode").y(), from_end(c.y(), 2));
    let plane = |x: Var| merged(x, first..first + 2);
    plane(c.x()).scatter_add(first, plane(c.var("indices")), plane(x).dim(first)).reshape(x.shape())
}

fn embedding(c: &Call) -> Var {
    let table = Var::zeros([c.size("num_weights", 0), c.x().dim(from_end(c.x(), 1))]);
    vjp(|table| index::embedding(c, table), table, c.x())
}

/// The cotangents of a layer's input, weight and bias.
fn each_of(c: &Call, [x, weight, bias]: [Var; 3], layer: impl Fn(Var, Var, Var) -> Var) -> Vec<Var> {
    let cotangent = c.ignore("output_mask").x();
    vec![
        vjp(|x| layer(x, weight, bias), x, cotangent),
        vjp(|weight| layer(x, weight, bias), weight, cotangent),
        vjp(|bias| layer(x, weight, bias), bias, cotangent),
    ]
}

fn convolution(c: &Call) -> Vec<Var> {
    let arrays = [c.ignore("bias_sizes").y(), c.var("weight"), Var::zeros([c.x().dim(1)])];
    each_of(c, arrays, |x, weight, bias| convolution::convolution(c, [x, weight], Some(bias)))
}

/// These are not given ε, but the reciprocal deviation r = (σ² + ε)^(−½) of each row. So the rows are scaled by r
/// as a function of σ² whose ε is held at r⁻² − σ².
fn normalised(c: &Call, rows: Var) -> Var {
    let last = from_end(rows, 1);
    let centred = rows - rows.mean_axis(last).insert_axis(last);
    let variance = |centred: Var| centred.square().mean_axis(last).insert_axis(last);
    let epsilon = c.ignore("mean").var("rstd").reshape(variance(centred).shape()).powi(-2)
        - variance(centred).stop_gradient();
    centred * (variance(centred) + epsilon.stop_gradient()).sqrt().recip()
}

fn layer_norm(c: &Call) -> Vec<Var> {
    let (x, shape) = (c.ignore("bias").y(), c.sizes("normalized_shape"));
    let arrays = [x, c.optional("weight").unwrap_or(Var::ones(&shape)), Var::zeros(&shape)];
    let axes = from_end(x, shape.len())..x.ndim();
    each_of(c, arrays, |x, weight, bias| {
        normalised(c, merged(x, axes.clone())).reshape(x.shape()) * weight + bias
    })
}

fn group_norm(c: &Call) -> Vec<Var> {
    let (x, groups) = (c.ignore("N C HxW").y(), c.size("group", 1));
    let arrays = [x, c.optional("weight").unwrap_or(Var::ones([x.dim(1)])), Var::zeros([x.dim(1)])];
    each_of(c, arrays, |x, weight, bias| {
        let rows = x.reshape([x.dim(0), groups, x.size() / x.dim(0).saturating_mul(groups).max(1)]);
        normalised(c, rows).reshape(x.shape()) * aligned(weight, x, 1) + aligned(bias, x, 1)
    })
}
