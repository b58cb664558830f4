//! Which of a program's results is the model's output.

use crate::archive::schema::{Argument, Module, Tree};
use crate::{Error, Result};

/// The name of the only tensor that the module returns, or else of the one under the key `logits`.
pub(super) fn output(module: &Module) -> Result<&str> {
    let returned = module.signature.output_specs.iter().filter_map(|spec| spec.user_output.as_ref());
    let names: Vec<_> = returned
        .map(
            |output| {
                if let Argument::Tensor(tensor) = &output.arg { Some(tensor.name.as_str()) } else { None }
            },
        )
        .collect();
    match names.iter().flatten().collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        ref all => logits(module).and_then(|position| *names.get(position)?).ok_or_else(|| {
            let remedy = "export a module that returns the one tensor that the loss takes";
            Error::Refused(format!(
                "the program returns {} tensors, and none is named `logits`; {remedy}",
                all.len()
            ))
        }),
    }
}

fn logits(module: &Module) -> Option<usize> {
    let spec = &module.module_call_graph.first()?.signature.as_ref()?.out_spec;
    let (_, tree): (u32, Tree) = serde_json::from_str(spec).ok()?;
    let keys: Vec<String> = serde_json::from_str(tree.context.as_str()?).ok()?;
    let key = keys.iter().position(|key| key == "logits")?;
    tree.children_spec
        .get(key)?
        .container
        .is_none()
        .then(|| tree.children_spec[..key].iter().map(leaves).sum())
}

fn leaves(tree: &Tree) -> usize {
    if tree.container.is_none() { 1 } else { tree.children_spec.iter().map(leaves).sum() }
}
