//! Matrix products and attention.

use ad_core::{Var, einsum, select};
use curvature::nn;

use super::Rule::{Binary, One};
use super::assemble::copies;
use super::{Call, Table, from_end, merged, refuse, scaled};
use crate::archive::Kind;

pub(super) const RULES: Table = &[
    ("matmul mm bmm mv dot", Binary(Var::matmul)),
    ("outer", Binary(|x, y| x.insert_axis(1) * y)),
    ("linear", One(|c| nn::linear(c.x(), c.y(), c.optional("bias")))),
    ("addmm baddbmm addmv", One(add_product)),
    ("einsum", One(|c| einstein(c).unwrap_or_else(|| refuse("its equation does not fit its operands")))),
    ("scaled_dot_product_attention", One(attention)),
];

fn add_product(c: &Call) -> Var {
    let product = scaled(c.y().matmul(c.var("mat2 batch2 vec")), c.number("alpha", 1.0));
    match (c.x(), c.number("beta", 1.0)) {
        (_, 0.0) => product,
        (term, beta) => product + scaled(term, beta),
    }
}

/// Any number of operands, from left to right.
fn einstein(c: &Call) -> Option<Var> {
    let (equation, operands) = (c.text("equation")?.replace(' ', ""), c.vars("tensors"));
    let (terms, output) =
        equation.split_once("->").map_or((&*equation, None), |(terms, output)| (terms, Some(output)));
    // The axes of an ellipsis get Greek labels, counted from its end.
    let dots =
        |count: usize| ('α'..='ω').take(count).collect::<Vec<_>>().into_iter().rev().collect::<String>();
    let spelt =
        |(term, x): (&str, &Var)| term.replace("...", &dots((x.ndim() + 3).saturating_sub(term.len())));
    let labels: Vec<Vec<char>> =
        terms.split(',').zip(&operands).map(|term| spelt(term).chars().collect()).collect();
    let all = labels.concat();
    let broadcast = dots(('α'..='ω').filter(|label| all.contains(label)).count());
    let once = ('A'..='z').filter(|label| all.iter().filter(|other| *other == label).count() == 1);
    let output = output
        .map_or_else(|| broadcast.chars().chain(once).collect(), |output| output.replace("...", &broadcast));

    let is_long = |label: char| {
        labels
            .iter()
            .zip(&operands)
            .any(|(own, x)| own.iter().zip(x.shape()).any(|(&own, n)| own == label && n != 1))
    };
    let mut result: Option<(Var, String)> = None;
    for (at, (own, &x)) in labels.iter().zip(&operands).enumerate() {
        let (x, own) = distinct(x, own.clone(), is_long)?;
        let Some((so_far, before)) = result else {
            result = Some((x, own));
            continue;
        };
        let wanted = |label: &char| {
            output.contains(*label) || labels[at + 1..].iter().any(|later| later.contains(label))
        };
        let kept: String = before
            .chars()
            .chain(own.chars().filter(|&label| !before.contains(label)))
            .filter(wanted)
            .collect();
        result = Some((einsum(&format!("{before},{own}->{kept}"), so_far, x), kept));
    }
    let (mut x, own) = result.filter(|_| terms.split(',').count() == operands.len())?;
    let mut own: Vec<_> = own.chars().collect();
    while let Some(axis) = own.iter().position(|&label| !output.contains(label)) {
        x = x.sum_axis(axis);
        own.remove(axis);
    }
    let order: Option<Vec<_>> =
        output.chars().map(|label| own.iter().position(|&own| own == label)).collect();
    Some(x.permute(order?))
}

/// An operand with a diagonal for each label that repeats, and without the axes along which it is broadcast.
fn distinct(mut x: Var, mut labels: Vec<char>, is_long: impl Fn(char) -> bool) -> Option<(Var, String)> {
    (labels.len() == x.ndim()).then_some(())?;
    for axis in (0..labels.len()).rev() {
        if let Some(first) = labels[..axis].iter().position(|&other| other == labels[axis]) {
            x = merged(x.move_axis(axis, first + 1), first..first + 2).slice_step(first, .., x.dim(axis) + 1);
        } else if x.dim(axis) == 1 && is_long(labels[axis]) {
            x = x.remove_axis(axis);
        } else {
            continue;
        }
        labels.remove(axis);
    }
    Some((x, labels.into_iter().collect()))
}

fn attention(c: &Call) -> Var {
    let query = c.ignore("dropout_p").x();
    let [key, value] = ["key", "value"].map(|name| c.var(name)).map(|x| {
        let heads = |x: Var| x.dim(from_end(x, 3));
        if c.is("enable_gqa") {
            copies(x, from_end(x, 3), from_end(x, 3) + 1, heads(query) / heads(x).max(1))
        } else {
            x
        }
    });
    let is_boolean = c.meta("attn_mask").is_some_and(|meta| meta.dtype.kind() == Some(Kind::Boolean));
    let given = c
        .optional("attn_mask")
        .map(|mask| if is_boolean { select(mask, 0.0, f64::NEG_INFINITY) } else { mask });
    let causal =
        c.is("is_causal").then(|| nn::causal_mask(query.dim(from_end(query, 2)), key.dim(from_end(key, 2))));
    let mask = given.into_iter().chain(causal).reduce(|given, causal| given + causal);
    nn::attention(query, key, value, mask, c.has("scale").then(|| c.number("scale", 1.0)))
}
