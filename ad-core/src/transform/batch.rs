//! Batching: record a function for one sample, then replay its nodes through their batch rules.

use smallvec::SmallVec;

use super::sweep::{Slots, Visit, between};
use crate::ops::Batch;
use crate::tape::{Var, on_behalf_of, operation, shape_error};

fn replay(samples: &[Var], batches: &[Var], outputs: &[Var], size: usize) -> Option<Vec<Var>> {
    let (start, nodes) = between(samples, outputs, |node| &node.args)?;
    let mut known = Slots::from(start);
    samples.iter().zip(batches).for_each(|(&sample, &batch)| known.set(sample, Some(batch)));
    let batched_shape = |x: Var| [x.dims().as_slice(), &[size]].concat();
    for id in nodes {
        let visit = Visit::of(id)?;
        let batched: SmallVec<[bool; 4]> = visit.args.iter().map(|&arg| known.get(arg).is_some()).collect();
        if batched.contains(&true) {
            let args: SmallVec<[Var; 4]> =
                visit.args.iter().map(|&arg| known.get(arg).unwrap_or(arg)).collect();
            let batch = Batch { args: &args, batched: &batched, size, shape: &batched_shape(visit.output) };
            known.set(visit.output, Some(on_behalf_of(visit.origin, || visit.op.batch(&batch))));
        }
    }
    let repeated = |x: Var| x.insert_axis(x.ndim()).broadcast_to(batched_shape(x));
    Some(outputs.iter().map(|&output| known.get(output).unwrap_or_else(|| repeated(output))).collect())
}

/// Applies `f` to each slice of `batches` along their **last** axis, and stacks its results along a last axis.
///
/// This is the engine's own layout, and the form of [`vmap`](crate::vmap) for any number of arrays. `f` is
/// traced once. What it captures is shared by all samples.
#[track_caller]
pub fn vmap_last(batches: &[Var], f: impl FnOnce(&[Var]) -> Vec<Var>) -> Vec<Var> {
    let (size, samples) = operation("vmap", || {
        let shapes: Vec<_> = batches.iter().map(|batch| batch.dims()).collect();
        let size = shapes.first().and_then(|shape| shape.last().copied());
        if size.is_none() || shapes.iter().any(|shape| shape.last().copied() != size) {
            shape_error("vmap", format!("shapes {shapes:?} do not share a batch axis"));
        }
        let sample = |shape: &[usize]| Var::placeholder(&shape[..shape.len().saturating_sub(1)]);
        (size.unwrap_or(0), shapes.iter().map(|shape| sample(shape)).collect::<Vec<_>>())
    });
    let outputs = f(&samples);
    operation("vmap", || replay(&samples, batches, &outputs, size))
        .unwrap_or(vec![Var::POISON; outputs.len()])
}
