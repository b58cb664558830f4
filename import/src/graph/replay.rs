//! Records a graph's steps on the tape.

use ad_core::{Var, custom_jvp, scope, written_at};

use super::{Graph, Slot, Step};
use crate::archive::schema::Meta;
use crate::rules::{Call, refuse};

#[derive(Clone, Copy)]
pub(crate) enum Value {
    Tensor(Var),
    Number(f64),
}

/// How the rows of a replay relate to those of the export.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scale {
    AsExported,
    /// One row, where the export has this fixed number of them written into its sizes.
    OneRowOf(usize),
}

impl Graph {
    /// The output, from a `Var` for each parameter, buffer, constant and input.
    pub fn replay(&self, sources: impl Iterator<Item = (Slot, Var)>, scale: Scale) -> Var {
        let mut values = vec![None; self.metas.len()];
        sources.for_each(|(slot, var)| values[slot] = Some(Value::Tensor(var)));
        for step in &self.steps {
            let record = || {
                let results = Call::new(step, &values, &self.metas, scale).apply();
                for (&slot, mut result) in step.outputs.iter().zip(results) {
                    let Some(slot) = slot else { continue };
                    if let (Value::Tensor(var), Some(meta)) = (&mut result, &self.metas[slot]) {
                        *var = as_recorded(step.with_derivative(*var, &values), meta, scale);
                    }
                    values[slot] = Some(result);
                }
            };
            scope(&step.place.module, || written_at(&step.operator, &step.place.to_string(), record));
        }
        match values[self.output] {
            Some(Value::Tensor(output)) => output,
            _ => refuse("the program's output is not a tensor that it computes"),
        }
    }
}

impl Step {
    /// Under `torch.no_grad()` a result has no derivative, but a tensor that is changed in place keeps its old one.
    fn with_derivative(&self, result: Var, values: &[Option<Value>]) -> Var {
        match self.target.and_then(|slot| values[slot]) {
            _ if !self.detached => result,
            Some(Value::Tensor(old)) if self.name != "detach" => {
                custom_jvp([old], |_| result, |_, _, [tangent]| tangent)
            }
            _ => result.stop_gradient(),
        }
    }
}

/// Holds a rule to the shape that PyTorch found. Rules may treat a number as a vector with one entry.
fn as_recorded(result: Var, meta: &Meta, scale: Scale) -> Var {
    if meta.sizes.is_empty() {
        return result.reshape([]);
    }
    let (shape, recorded) = (result.shape(), meta.sizes.iter().map(|size| size.fixed()));
    let agrees = |(&found, recorded): (&usize, Option<usize>)| match (recorded, scale) {
        (Some(recorded), Scale::OneRowOf(rows)) => {
            found == recorded || found.saturating_mul(rows) == recorded
        }
        _ => recorded.is_none_or(|recorded| found == recorded),
    };
    if shape.len() == meta.sizes.len() && shape.iter().zip(recorded).all(agrees) {
        return result;
    }
    let recorded: Vec<_> = meta.sizes.iter().filter_map(|size| size.example()).collect();
    refuse(format!("the result has shape {shape:?}, but the program says {recorded:?}"))
}
