//! Layers for one sample, as compositions of the engine's primitives. Shapes and conventions are PyTorch's.
//!
//! None has a derivative rule or a curvature formula of its own. Each weight enters through one matrix product,
//! so KFAC finds its Kronecker factors on the tape. A shape that does not fit fails the trace, at the caller's line.

use std::panic::Location;

use ad_core::ndarray::Array;
use ad_core::{Error, Var, einsum, validate};

/// What [`layer_norm`] adds to the variance.
const VARIANCE_FLOOR: f64 = 1e-5;

#[track_caller]
fn refuse(operation: &'static str, detail: String) -> Var {
    Var::fail(Error::Shape { operation: operation.into(), detail, location: Location::caller().to_string() })
}

/// The windows of a [channels, height, width] image, as [channels, entries of a window, rows, columns].
#[track_caller]
fn windows(operation: &'static str, image: Var, window: [usize; 2], stride: usize) -> Var {
    let shape = image.shape();
    let &[channels, height, width] = shape.as_slice() else {
        return refuse(operation, format!("an image of shape {shape:?} is not [channels, height, width]"));
    };
    if stride == 0 || !(1..=height).contains(&window[0]) || !(1..=width).contains(&window[1]) {
        return refuse(operation, format!("a window {window:?} with stride {stride} does not fit {shape:?}"));
    }
    let [rows, columns] = [height - window[0], width - window[1]].map(|room| room / stride + 1);
    let grid = [channels, window[0] * window[1], rows, columns];
    if let Err(error) = validate::fits(operation, &grid, "use a smaller image or window, or a longer stride")
    {
        return Var::fail(error);
    }
    let positions = Array::from_shape_fn(grid, |(channel, entry, row, column)| {
        let (y, x) = (row * stride + entry / window[1], column * stride + entry % window[1]);
        ((channel * height + y) * width + x) as f64
    });
    image.flatten().gather(Var::shared(positions.into_shared()))
}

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
    let (Conv2d { stride, padding }, bias) = (options, bias.into());
    let (outputs, inputs, kernel) = match (&image.shape()[..], &weight.shape()[..]) {
        (&[channels, _, _], &[outputs, inputs, height, width]) if channels == inputs => {
            (outputs, inputs * height * width, [height, width])
        }
        (image, weight) => {
            let expected = "[in, height, width] and [out, in, kernel height, kernel width]";
            return refuse("conv2d", format!("shapes {image:?} and {weight:?} are not {expected}"));
        }
    };
    if let Some(shape) = bias.map(Var::shape).filter(|shape| *shape != [outputs]) {
        return refuse("conv2d", format!("a bias of shape {shape:?} does not fit {outputs} channels"));
    }
    let patches = windows("conv2d", image.pad(1, padding, padding).pad(2, padding, padding), kernel, stride);
    let (rows, columns) = (patches.dim(2), patches.dim(3));
    let mut product = weight.reshape([outputs, inputs]).matmul(patches.reshape([inputs, rows * columns]));
    if let Some(bias) = bias {
        product += bias.insert_axis(1);
    }
    product.reshape([outputs, rows, columns])
}

/// The mean of each `size` × `size` window of a \[channels, height, width\] image. Partial windows are dropped.
#[track_caller]
pub fn avg_pool2d(image: Var, size: usize, stride: usize) -> Var {
    windows("avg_pool2d", image, [size; 2], stride).mean_axis(1)
}

/// The largest entry of each window, as in [`avg_pool2d`]. Tied entries share the derivative equally.
#[track_caller]
pub fn max_pool2d(image: Var, size: usize, stride: usize) -> Var {
    windows("max_pool2d", image, [size; 2], stride).max_axis(1)
}

/// gain · (x − μ) / √(σ² + 10⁻⁵) + bias, with the mean μ and the variance σ² taken along the last axis.
///
/// The gain and the bias are vectors as long as that axis.
#[track_caller]
pub fn layer_norm(x: Var, gain: Var, bias: Var) -> Var {
    let [shape, gains, biases] = [x.shape(), gain.shape(), bias.shape()];
    let Some(last) = shape.len().checked_sub(1).filter(|&last| gains == shape[last..] && biases == gains)
    else {
        let detail = format!("a gain {gains:?} and a bias {biases:?} do not fit the last axis of {shape:?}");
        return refuse("layer_norm", detail);
    };
    let centred = x - x.mean_axis(last).insert_axis(last);
    let variance = centred.square().mean_axis(last).insert_axis(last);
    centred * (variance + VARIANCE_FLOOR).sqrt().recip() * gain + bias
}

/// The weights of [`self_attention`], each stored as \[out, in\].
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    /// Gives the queries Q.
    pub query: Var,
    /// Gives the keys K. It has the shape of `query`.
    pub key: Var,
    /// Gives the values V.
    pub value: Var,
    /// Mixes the heads' results.
    pub output: Var,
    /// The number of heads, which share the rows of `query`, `key` and `value` equally.
    pub heads: usize,
}

/// softmax(Q Kᵀ / √d) V for each head of width d, side by side, times the output weight.
///
/// `tokens` is \[length, features\], and every token attends to every other.
#[track_caller]
pub fn self_attention(tokens: Var, weights: Attention) -> Var {
    let Attention { query, key, value, output, heads } = weights;
    let shapes = [tokens.shape(), query.shape(), key.shape(), value.shape(), output.shape()];
    let (length, keys, values) = match shapes.each_ref().map(Vec::as_slice) {
        [&[length, features], &[keys, q], key, &[values, v], &[_, mixed]]
            if [q, v, mixed] == [features, features, values] && key == [keys, q] =>
        {
            (length, keys, values)
        }
        [tokens, weights @ ..] => {
            let detail =
                format!("query, key, value and output weights {weights:?} do not fit tokens {tokens:?}");
            return refuse("self_attention", detail);
        }
    };
    if heads == 0 || keys == 0 || keys % heads != 0 || values % heads != 0 {
        return refuse(
            "self_attention",
            format!("{heads} heads cannot share {keys} keys and {values} values"),
        );
    }
    let width = keys / heads;
    let q = query.matmul(tokens.t()).reshape([heads, width, length]);
    let k = key.matmul(tokens.t()).reshape([heads, width, length]);
    let v = value.matmul(tokens.t()).reshape([heads, values / heads, length]);
    let attention = (einsum("hdi,hdj->hij", q, k) * (width as f64).sqrt().recip()).softmax(2);
    output.matmul(einsum("hij,hdj->hdi", attention, v).reshape([values, length])).t()
}
