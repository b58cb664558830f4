//! Operators whose results may share memory with their first argument.

use std::collections::HashMap;

use ad_core::{Var, Window};

use super::Rule::{Many, One, Unary};
use super::call::{position, to_size};
use super::{Call, Table, from_end, lengths, merged, refuse, spliced, table, volume};
use crate::archive::schema::{Meta, Size};
use crate::graph::Scale;

pub(super) const RULES: Table = &[
    ("alias contiguous lift_fresh positive", Unary(|x| x)),
    ("detach", Unary(Var::stop_gradient)),
    ("to type_as", One(|c| c.ignore("other").cast("self"))),
    ("dropout feature_dropout alpha_dropout feature_alpha_dropout", One(|c| c.ignore("p train").x())),
    ("view reshape _unsafe_view", One(|c| reshape(c, 0..c.x().ndim(), "size shape"))),
    ("unflatten", One(|c| reshape(c, c.along(0).1..c.along(0).1 + 1, "sizes"))),
    ("view_as reshape_as", One(|c| c.x().reshape(c.y().shape()))),
    ("flatten", One(flatten)),
    ("squeeze", One(squeeze)),
    ("unsqueeze", One(|c| c.x().insert_axis(position(c.number("dim", 0.0), c.x().ndim() + 1)))),
    ("permute", One(|c| c.x().permute(c.axes("dims", c.x())))),
    ("transpose swapaxes swapdims", One(transpose)),
    ("t mT", Unary(Var::t)),
    ("numpy_T", Unary(|x| x.permute((0..x.ndim()).rev().collect::<Vec<_>>()))),
    ("movedim moveaxis", One(move_axes)),
    ("expand broadcast_to", One(expand)),
    ("expand_as", One(|c| c.x().broadcast_to(c.y().shape()))),
    ("slice", One(|c| slice(c, c.x()))),
    ("select", One(|c| select(c, c.x()))),
    ("narrow", One(narrow)),
    ("diagonal", One(|c| diagonal(c, c.x()))),
    ("unfold", One(unfold)),
    ("as_strided", One(|c| as_strided(c, c.x()))),
    ("split split_with_sizes unsafe_split chunk unsafe_chunk", Many(split)),
    ("unbind", Many(|c| pieces(c, |_| 1).into_iter().map(|piece| piece.remove_axis(c.along(0).1)).collect())),
    ("resize", One(|c| c.x().flatten().slice(0, ..volume(&c.sizes("size"))).reshape(c.sizes("size")))),
];

/// Gives `axes` new lengths, of which one may be −1 for what the others leave.
fn reshape(c: &Call, axes: std::ops::Range<usize>, names: &str) -> Var {
    let (x, asked) = (c.x(), c.numbers(names));
    if let (Scale::OneRowOf(rows), Some(from), Some(to)) =
        (c.scale, c.meta("self").and_then(Meta::shape), c.result().and_then(Meta::shape))
    {
        return x.reshape(for_one_row(&x.shape(), &from, to, rows));
    }
    let known: Vec<_> =
        asked.iter().filter(|&&length| length != -1.0).map(|&length| to_size(length)).collect();
    let rest = volume(&lengths(x, axes.clone())).checked_div(volume(&known)).unwrap_or(0);
    let new: Vec<_> =
        asked.iter().map(|&length| if length == -1.0 { rest } else { to_size(length) }).collect();
    x.reshape(spliced(x, axes, &new))
}

/// The shape `to` for one row, where the export reshaped `from` and the replay has `found` in its place.
///
/// The rows go to an axis that overlaps theirs in row-major order. Where several could take them this is a guess,
/// which the import checks.
fn for_one_row(found: &[usize], from: &[usize], mut to: Vec<usize>, rows: usize) -> Vec<usize> {
    let Some(shrunk) = from.iter().zip(found).position(|(from, found)| from != found) else { return to };
    let span = |shape: &[usize], axis: usize| (volume(&shape[..axis]), volume(&shape[..=axis]));
    let (start, end) = span(from, shrunk);
    let overlaps = |&axis: &usize| span(&to, axis).0 < end && start < span(&to, axis).1;
    let possible = (0..to.len()).filter(overlaps).filter(|&axis| to[axis].is_multiple_of(rows));
    if let Some(axis) = possible.min_by_key(|&axis| to[axis] != rows) {
        to[axis] /= rows;
    }
    to
}

fn flatten(c: &Call) -> Var {
    let x = c.x();
    merged(x, c.axis("start_dim", 0, x)..c.axis("end_dim", -1, x) + 1)
}

/// Only axes that had length 1 in the export go, so that an axis of rows stays.
fn squeeze(c: &Call) -> Var {
    let (x, recorded) = (c.x(), c.meta("self").map_or(&[][..], |meta| &meta.sizes));
    let axes = if c.has("dim") { c.axes("dim", x) } else { (0..x.ndim()).collect() };
    let stays = |axis: &usize| !axes.contains(axis) || recorded.get(*axis) != Some(&Size::Fixed(1));
    x.reshape((0..x.ndim()).filter(stays).map(|axis| x.dim(axis)).collect::<Vec<_>>())
}

fn transpose(c: &Call) -> Var {
    let x = c.x();
    let (a, b) = (c.axis("dim0 axis0", 0, x), c.axis("dim1 axis1", 0, x));
    x.permute(
        (0..x.ndim())
            .map(|axis| if axis == a || axis == b { a + b - axis } else { axis })
            .collect::<Vec<_>>(),
    )
}

fn move_axes(c: &Call) -> Var {
    let x = c.x();
    let (from, to) = (c.axes("source", x), c.axes("destination", x));
    let mut others = (0..x.ndim()).filter(|axis| !from.contains(axis));
    let source = |axis: usize| {
        to.iter().zip(&from).find(|moved| *moved.0 == axis).map(|moved| *moved.1).or_else(|| others.next())
    };
    x.permute((0..x.ndim()).filter_map(source).collect::<Vec<_>>())
}

fn expand(c: &Call) -> Var {
    let (x, asked) = (c.x(), c.numbers("size"));
    let own = std::iter::repeat_n(1, asked.len().saturating_sub(x.ndim())).chain(x.shape());
    let (mut own, recorded): (Vec<_>, _) = (own.collect(), c.meta("self").and_then(Meta::shape));
    own.truncate(asked.len());
    let mut shape: Vec<_> =
        asked.iter().zip(&own).map(|(&to, &own)| if to == -1.0 { own } else { to_size(to) }).collect();
    match (c.scale, recorded.filter(|recorded| *recorded != x.shape())) {
        (Scale::AsExported, _) => {}
        // The argument has the rows already.
        (_, Some(recorded)) => {
            let axes = shape.iter_mut().rev().zip(own.iter().rev().zip(recorded.iter().rev()));
            axes.filter(|(_, (own, recorded))| own != recorded).for_each(|(length, (own, _))| *length = *own);
        }
        (Scale::OneRowOf(rows), None) => {
            let new = shape.iter_mut().zip(own).find(|(length, own)| **length == rows && *own == 1);
            new.into_iter().for_each(|(length, _)| *length = 1);
        }
    }
    x.broadcast_to(shape)
}

pub(super) fn slice(c: &Call, x: Var) -> Var {
    let axis = c.axis("dim", 0, x);
    let length = x.dim(axis) as f64;
    let bound = |at: f64| (if at < 0.0 { at + length } else { at }).clamp(0.0, length) as usize;
    let (start, end) = (bound(c.number("start", 0.0)), bound(c.number("end", length)));
    x.slice_step(axis, start..end.max(start), c.number("step", 1.0) as usize)
}

pub(super) fn select(c: &Call, x: Var) -> Var {
    let axis = c.axis("dim", 0, x);
    let index = position(c.number("index", 0.0), x.dim(axis));
    x.slice(axis, index..=index).remove_axis(axis)
}

fn narrow(c: &Call) -> Var {
    let ((x, axis), start) = (c.along(0), c.number("start", 0.0));
    let start = to_size(if start < 0.0 { start + x.dim(axis) as f64 } else { start });
    x.slice(axis, start..start + c.size("length", 0))
}

pub(super) fn diagonal(c: &Call, x: Var) -> Var {
    let (axes, offset) = ([c.axis("dim1", 0, x), c.axis("dim2", 1, x)], c.number("offset", 0.0));
    let x = x.permute((0..x.ndim()).filter(|axis| !axes.contains(axis)).chain(axes).collect::<Vec<_>>());
    let first = from_end(x, 2);
    let [rows, columns] = [first, first + 1].map(|axis| x.dim(axis));
    let (row, column) = (((-offset) as usize).min(rows), (offset as usize).min(columns));
    let count = (rows - row).min(columns - column);
    let start = if count == 0 { 0 } else { row * columns + column };
    merged(x, first..first + 2).slice_step(first, start.., columns + 1).slice(first, ..count)
}

fn unfold(c: &Call) -> Var {
    let (x, axis) = c.along(0);
    let window = Window { size: c.size("size", 1), stride: c.size("step", 1), dilation: 1 };
    let windows = x.windows(axis, window).move_axis(axis, x.ndim());
    if c.x().ndim() == 0 { windows.flatten() } else { windows }
}

/// Its strides refer to memory, so each entry is found through the strides that PyTorch recorded for the argument.
pub(super) fn as_strided(c: &Call, x: Var) -> Var {
    let long = |shape: &[usize], strides: Vec<Option<usize>>| -> Option<Vec<(usize, usize)>> {
        shape
            .iter()
            .zip(strides)
            .filter(|(length, _)| **length != 1)
            .map(|(&length, stride)| Some((length, stride?)))
            .collect()
    };
    let (shape, meta) = (super::create::shape(c), c.meta("self"));
    let from = meta.and_then(|meta| long(&x.shape(), meta.strides.iter().map(Size::fixed).collect()));
    let to = long(&shape, c.sizes("stride").into_iter().map(Some).collect());
    let (Some(from), Some(to), Some(own)) = (from, to, meta.and_then(|meta| meta.storage_offset.fixed()))
    else {
        return refuse("its argument has dynamic strides");
    };
    let offset = c.size("storage_offset", own);
    if (&from, own) == (&to, offset) {
        return x.reshape(shape);
    }
    if x.size().max(volume(&shape)) > 1 << 24 {
        return refuse("it has more than 2²⁴ entries; use `unfold`, `expand` or slices");
    }
    let address = |axes: &[(usize, usize)], offset: usize, entry: usize| {
        let step = |(address, rest): (usize, usize), &(length, stride): &(usize, usize)| {
            (address.wrapping_add(stride.wrapping_mul(rest % length)), rest / length)
        };
        axes.iter().rev().fold((offset, entry), step).0
    };
    let entries: HashMap<_, _> = (0..x.size()).map(|entry| (address(&from, own, entry), entry)).collect();
    let found: Option<Vec<_>> =
        (0..volume(&shape)).map(|entry| entries.get(&address(&to, offset, entry))).collect();
    match found {
        Some(found) => x.flatten().gather(table(found.len(), |entry| *found[entry])).reshape(shape),
        None => refuse("it reads memory outside its argument"),
    }
}

fn split(c: &Call) -> Vec<Var> {
    let ((x, axis), sizes) = (c.along(0), c.sizes("split_size split_sizes"));
    let chunk = x.dim(axis).div_ceil(c.size("chunks", 1).max(1));
    pieces(c, |piece| sizes.get(piece).or(sizes.first()).copied().unwrap_or(chunk))
}

/// One run along `dim` after another, for each result. The last may be short.
fn pieces(c: &Call, length: impl Fn(usize) -> usize) -> Vec<Var> {
    let ((x, axis), mut end) = (c.along(0), 0);
    let piece = |piece: usize| {
        let start = end;
        end = x.dim(axis).min(start + length(piece));
        x.slice(axis, start..end)
    };
    (0..c.result_count()).map(piece).collect()
}
