//! Layers for one sample, as compositions of the engine's primitives. Shapes and conventions are PyTorch's.
//!
//! None has a derivative rule or a curvature formula of its own. Each weight enters through one matrix product,
//! so KFAC finds its Kronecker factors on the tape. A shape that does not fit fails the trace, at the caller's line.
//!
//! A decoder with one block and a tied head:
//!
//! ```
//! use curvature::ad_core::{Layout, random};
//! use curvature::nn::{Norm, attention, causal_mask, embedding, gelu, linear};
//! use curvature::{Model, ndarray::array};
//!
//! let layout = Layout::new().with("tokens", [11, 8]).with("qkv", [24, 8]).with("mlp", [8, 8]);
//! let decoder = Model::new(layout, |p, tokens| {
//!     let (length, norm) = (tokens.dim(0), |x| Norm::default().layer(x, 1));
//!     let mut x = embedding(p.get("tokens"), tokens, None);
//!     let qkv = linear(norm(x), p.get("qkv"), None).reshape([length, 3, 2, 4]).permute([1, 2, 0, 3]);
//!     let heads = attention(qkv.at(0), qkv.at(1), qkv.at(2), causal_mask(length, length), None);
//!     x += heads.move_axis(0, 1).reshape([length, 8]);
//!     x += gelu(linear(norm(x), p.get("mlp"), None));
//!     linear(norm(x), p.get("tokens"), None)
//! });
//!
//! // The first token's 11 logits do not see the second token.
//! let params = random::normal(decoder.layout().len(), &mut random::seeded(0));
//! let logits = decoder.predict(&params, &array![[3.0, 1.0], [3.0, 7.0]])?;
//! assert!((0..11).all(|class| (logits[[0, class]] - logits[[1, class]]).abs() < 1e-12));
//! # Ok::<(), curvature::Error>(())
//! ```
//!
//! | For | Use |
//! | --- | --- |
//! | Dense layers and tables | [`linear`], [`embedding`] |
//! | Convolutions | [`conv2d`]; with every option [`conv`], [`conv_transpose`] |
//! | Pooling | [`avg_pool2d`], [`max_pool2d`]; with every option [`avg_pool`], [`max_pool`] |
//! | Normalisation | [`layer_norm`]; with every option [`Norm`] |
//! | Attention | [`self_attention`]; from queries, keys and values [`attention`], [`causal_mask`] |
//! | Activations beyond [`Var`]'s own | [`gelu`], [`gelu_tanh`], [`silu`], [`elu`], [`leaky_relu`], [`hard_tanh`], [`hard_sigmoid`], [`hard_swish`] |

mod activation;
mod attend;
mod convolution;
mod dense;
mod norm;
mod pooling;
mod slide;

use ad_core::Var;

pub use activation::{elu, gelu, gelu_tanh, hard_sigmoid, hard_swish, hard_tanh, leaky_relu, silu};
pub use attend::{Attention, attention, causal_mask, self_attention};
pub use convolution::{Conv2d, conv, conv_transpose, conv2d};
pub use dense::{embedding, linear};
pub use norm::{Norm, layer_norm};
pub use pooling::{Largest, avg_pool, avg_pool2d, max_pool, max_pool2d};
pub use slide::Slide;

/// A vector with one entry for each channel, in a shape that broadcasts along the first axis of `x`.
#[track_caller]
fn per_channel(operation: &'static str, name: &str, vector: Var, x: Var) -> Var {
    let (shape, channels) = (vector.shape(), x.dim(0));
    if shape != [channels] {
        return Var::refuse(
            operation,
            format!("a {name} of shape {shape:?} does not fit {channels} channels"),
        );
    }
    let mut column = vec![1; x.ndim().max(1)];
    column[0] = channels;
    vector.reshape(column)
}
