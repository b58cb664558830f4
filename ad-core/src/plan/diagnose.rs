//! Finds where a NaN or an infinity came from, by running again with a probe on every node.

use ndarray::ArrayViewD;

use crate::ops::{Leaf, Op, Unary};
use crate::tape::{self, Graph, Id, Var};
use crate::{Error, Result, stack, validate};

/// A graph whose one output says, for each node of `graph`, whether it is finite (0), infinite (1) or NaN (2).
///
/// The probes are ordinary reductions, so its plan is tiled like any other and needs as little memory.
pub(super) fn probes(graph: &Graph) -> Result<Graph> {
    tape::extend(graph.clone(), &[], |_, _| {
        let probe = |id: Id| match tape::with(|tape| tape.var(id)) {
            Some(node) if node.size() > 0 => node.unary(Unary::Classify).max(),
            _ => Var::scalar(0.0),
        };
        vec![stack(&graph.ids().map(probe).collect::<Vec<_>>(), 0)]
    })
}

/// Walks back from `output` through ever earlier bad values, to the first whose arguments are all finite.
pub(super) fn blame(graph: &Graph, classes: &[f64], inputs: &[ArrayViewD<f64>], output: Id) -> Error {
    let class = |id: Id| classes[id as usize];
    let mut culprit = output;
    // A NaN is a likelier cause than an infinity, which may be a deliberate mask.
    while let Some(&arg) =
        [2.0, 1.0].iter().find_map(|&c| graph[culprit].args.iter().find(|&&arg| class(arg) == c))
    {
        if class(arg) < class(culprit) && matches!(graph[arg].op, Op::Leaf(Leaf::Scalar(_))) {
            break;
        }
        culprit = arg;
    }
    if let Op::Leaf(Leaf::Input(index)) = graph[culprit].op
        && let Err(error) = validate::finite(&format!("input {index}"), &inputs[index as usize])
    {
        return error;
    }
    let [operation, location] = graph.describe(graph.origin(culprit));
    Error::NonFinite {
        operation: if graph.origin(culprit).derived {
            format!("derivative of {operation}")
        } else {
            operation
        },
        value: if class(culprit) == 1.0 { "an infinity" } else { "NaN" },
        location,
    }
}
