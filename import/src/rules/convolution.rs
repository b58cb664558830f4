//! Convolutions, and the patches that they see.

use ad_core::{Var, Window, vjp};
use curvature::nn::{self, Slide};

use super::Rule::One;
use super::{Call, Table, each_row, from_end, lengths, merged, spliced, volume};

pub(super) const RULES: Table = &[
    ("convolution conv1d conv2d conv3d", One(|c| convolution(c, [c.x(), c.y()], c.optional("bias")))),
    (
        "conv_transpose1d conv_transpose2d conv_transpose3d",
        One(|c| convolution(c, [c.x(), c.y()], c.optional("bias"))),
    ),
    ("im2col", One(|c| patches(c, c.x()))),
    ("col2im", One(sum_of_patches)),
];

/// The arguments `stride`, `dilation` and `padding`, for a window of these sizes.
pub(super) fn slides(c: &Call, sizes: &[usize]) -> Vec<Slide> {
    let (count, named) = (sizes.len(), c.text("padding"));
    let padding = if named.is_some() { vec![0; count] } else { c.per_axis("padding", count, 0) };
    let (strides, dilations) = (c.per_axis("stride", count, 1), c.per_axis("dilation", count, 1));
    let slide = |axis: usize| {
        let lost = dilations[axis].saturating_mul(sizes[axis].saturating_sub(1));
        let padding = if named == Some("same") { [lost / 2, lost - lost / 2] } else { [padding[axis]; 2] };
        Slide { stride: strides[axis], dilation: dilations[axis], padding }
    };
    (0..count).map(slide).collect()
}

pub(super) fn convolution(c: &Call, [x, weight]: [Var; 2], bias: Option<Var>) -> Var {
    let (slides, groups) = (slides(c, &lengths(weight, 2..weight.ndim())), c.size("groups", 1));
    let more = c.per_axis("output_padding", slides.len(), 0);
    let layer = |image: Var| {
        if c.is("transposed") || c.name().contains("transpose") {
            nn::conv_transpose(image, weight, bias, &slides, groups, &more)
        } else {
            nn::conv(image, weight, bias, &slides, groups)
        }
    };
    if x.ndim() == weight.ndim() { each_row(x, layer) } else { layer(x) }
}

/// From […, channels, height, width] to […, channels · entries of a window, windows].
fn patches(c: &Call, mut x: Var) -> Var {
    let (sizes, first) = (c.per_axis("kernel_size", 2, 1), from_end(x, 3));
    for (at, Slide { stride, dilation, padding: [before, after] }) in
        slides(c, &sizes).into_iter().enumerate().rev()
    {
        let axis = first + 1 + at;
        x = x.pad(axis, before, after).windows(axis, Window { size: sizes[at], stride, dilation });
    }
    merged(merged(x.move_axis(first + 3, first + 2), first + 3..first + 5), first..first + 3)
}

fn sum_of_patches(c: &Call) -> Var {
    let (x, first) = (c.x(), from_end(c.x(), 2));
    let channels = x.dim(first) / volume(&c.per_axis("kernel_size", 2, 1)).max(1);
    let shape = spliced(x, first..first + 2, &[vec![channels], c.per_axis("output_size", 2, 1)].concat());
    vjp(|image| patches(c, image), Var::zeros(shape), x)
}
