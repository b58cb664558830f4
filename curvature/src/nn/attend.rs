//! Scaled dot-product attention.

use ad_core::{Var, select};

/// softmax(s Q Kᵀ + mask) V over the last two axes. Earlier axes, such as heads, broadcast.
///
/// Queries are \[…, n, d\], keys \[…, m, d\] and values \[…, m, e\]. The scale s is 1 / √d unless it is given. The
/// mask broadcasts to \[…, n, m\], and −∞ in it hides a key. A query that sees no key gives zeros.
#[track_caller]
pub fn attention(query: Var, key: Var, value: Var, mask: impl Into<Option<Var>>, scale: Option<f64>) -> Var {
    let last = |x: Var| x.ndim().saturating_sub(1);
    let mut scores = query.matmul(key.t()) * scale.unwrap_or((query.dim(last(query)) as f64).sqrt().recip());
    if let Some(mask) = mask.into() {
        scores += mask;
    }
    // With the queries last in memory, the heads can then be joined without a copy.
    value.t().matmul(scores.softmax(last(scores)).t()).t()
}

/// The mask for [`attention`] that hides from query i the keys after key i.
#[track_caller]
pub fn causal_mask(queries: usize, keys: usize) -> Var {
    select(Var::arange(keys).le(Var::arange(queries).insert_axis(1)), 0.0, f64::NEG_INFINITY)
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
            return Var::refuse("self_attention", detail);
        }
    };
    if heads == 0 || keys == 0 || keys % heads != 0 || values % heads != 0 {
        return Var::refuse(
            "self_attention",
            format!("{heads} heads cannot share {keys} keys and {values} values"),
        );
    }
    let width = keys / heads;
    let q = query.matmul(tokens.t()).reshape([heads, width, length]);
    let k = key.matmul(tokens.t()).reshape([heads, width, length]);
    let v = value.matmul(tokens.t()).reshape([heads, values / heads, length]);
    let mixed = attention(q.t(), k.t(), v.t(), None, None).t();
    output.matmul(mixed.reshape([values, length])).t()
}
