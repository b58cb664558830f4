//! Convolutions over one to three axes, each as one contraction of a weight with windows.

use ad_core::{Var, einsum};

use super::slide::{padded, windows};
use super::{Slide, per_channel};

/// For one to three axes, the labels of the kernel, of the places that it visits, and of both in turn.
const LABELS: [[&str; 3]; 3] = [["u", "x", "ux"], ["uv", "xy", "uxvy"], ["uvw", "xyz", "uxvywz"]];

/// How the kernel of [`conv2d`] moves. The default is a stride of 1 and no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conv2d {
    /// The step between windows, along both axes.
    pub stride: usize,
    /// The zeros added at each of the four edges.
    pub padding: usize,
}

impl Default for Conv2d {
    fn default() -> Self {
        Self { stride: 1, padding: 0 }
    }
}

/// y\[o, r, c\] = b\[o\] + Σ W\[o, i, u, v\] x\[i, s r + u − p, s c + v − p\], for stride s and padding p.
///
/// The image is \[in, height, width\], the weight \[out, in, kernel height, kernel width\], and the bias \[out\] or
/// `None`.
///
/// ```
/// use curvature::ad_core::{Var, evaluate};
/// use curvature::nn::{Conv2d, conv2d};
///
/// let options = Conv2d { stride: 2, padding: 1 };
/// let [y] = evaluate(|| [conv2d(Var::ones([1, 4, 4]), Var::ones([5, 1, 3, 3]), None, options)])?;
/// assert_eq!((y.shape(), y[[0, 0, 0]], y[[0, 1, 1]]), (&[5, 2, 2][..], 4.0, 9.0));
/// # Ok::<(), curvature::Error>(())
/// ```
#[track_caller]
pub fn conv2d(image: Var, weight: Var, bias: impl Into<Option<Var>>, options: Conv2d) -> Var {
    conv(image, weight, bias, &[Slide::new(options.stride, options.padding); 2], 1)
}

/// A convolution along one to three axes, each with its own [`Slide`].
///
/// The image is \[in, …\], the weight \[out, in / groups, kernel…\], and the bias \[out\] or `None`. The channels
/// fall into `groups` equal runs that do not mix.
#[track_caller]
pub fn conv(image: Var, weight: Var, bias: impl Into<Option<Var>>, slides: &[Slide], groups: usize) -> Var {
    let operation = ["conv", "conv1d", "conv2d", "conv3d"].get(slides.len()).unwrap_or(&"conv");
    let (shape, own) = (image.shape(), weight.shape());
    let Some([kernel, places, both]) =
        labels(&shape, &own, slides, groups).filter(|_| own[1].checked_mul(groups) == Some(shape[0]))
    else {
        let expected = format!("[in, …] and [out, in / {groups}, kernel…] with {} more axes", slides.len());
        return Var::refuse(operation, format!("shapes {shape:?} and {own:?} are not {expected}"));
    };
    let patches = windows(padded(operation, image, &own[2..], slides, 0.0), &own[2..], slides);
    let product = grouped(&format!("goi{kernel},gi{both}->go{places}"), weight, patches, groups);
    with_bias(operation, product, bias.into())
}

/// The transpose of [`conv`], which spreads each entry over a window. Padding is cut from the result.
///
/// The weight is \[in, out / groups, kernel…\]. Each axis of the result ends with `output_padding` more entries.
#[track_caller]
pub fn conv_transpose(
    image: Var,
    weight: Var,
    bias: impl Into<Option<Var>>,
    slides: &[Slide],
    groups: usize,
    output_padding: &[usize],
) -> Var {
    const OPERATION: &str = "conv_transpose";
    let (shape, own) = (image.shape(), weight.shape());
    let Some([kernel, places, both]) = labels(&shape, &own, slides, groups)
        .filter(|_| own[0] == shape[0] && output_padding.len() == slides.len())
    else {
        let expected = format!("[in, …] and [in, out / {groups}, kernel…] with {} more axes", slides.len());
        return Var::refuse(OPERATION, format!("shapes {shape:?} and {own:?} are not {expected}"));
    };
    let mut result = grouped(&format!("gio{kernel},gi{places}->go{both}"), weight, image, groups);
    for (axis, (slide, &more)) in (1..).zip(slides.iter().zip(output_padding)) {
        let (size, [before, after]) = (own[axis + 1], slide.padding);
        let covered =
            || slide.reach(size)?.checked_add(shape[axis].checked_sub(1)?.checked_mul(slide.stride)?);
        let Some(covered) = covered() else {
            return Var::refuse(
                OPERATION,
                format!("a window of {size} with {slide:?} does not fit {shape:?}"),
            );
        };
        let whole = result.overlap_add(axis, slide.window(size), covered).pad(axis, 0, more);
        result = whole.slice(axis, before..whole.dim(axis).saturating_sub(after));
    }
    with_bias(OPERATION, result, bias.into())
}

/// The labels, if the ranks fit and the groups share the weight's first axis equally.
fn labels(image: &[usize], weight: &[usize], slides: &[Slide], groups: usize) -> Option<[&'static str; 3]> {
    let fits = image.len() == slides.len() + 1 && weight.len() == slides.len() + 2;
    (fits && weight[0].checked_rem(groups)? == 0).then_some(*LABELS.get(slides.len().checked_sub(1)?)?)
}

/// A product in which the label `g` splits the first axis of each array into groups.
#[track_caller]
fn grouped(subscripts: &str, weight: Var, x: Var, groups: usize) -> Var {
    if groups == 1 {
        return einsum(&subscripts.replace('g', ""), weight, x);
    }
    let split = |array: Var| -> Vec<usize> {
        [groups, array.dim(0) / groups].into_iter().chain(array.shape().into_iter().skip(1)).collect()
    };
    let product = einsum(subscripts, weight.reshape(split(weight)), x.reshape(split(x)));
    let merged = [groups * product.dim(1)].into_iter().chain(product.shape().into_iter().skip(2));
    product.reshape(merged.collect::<Vec<_>>())
}

#[track_caller]
fn with_bias(operation: &'static str, product: Var, bias: Option<Var>) -> Var {
    let Some(bias) = bias else { return product };
    product + per_channel(operation, "bias", bias, product)
}
