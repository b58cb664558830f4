//! Finds a perceptron in the tensors of a state dict, which keeps their names and not their order.

use std::collections::BTreeMap;

use ad_core::ndarray::{Array1, Array2};
use safetensors::SafeTensors;
use safetensors::tensor::TensorView;

use crate::io::{listed, quoted, tensors};

/// For a network that is not a chain of `Linear` layers.
pub(super) const EXPORT: &str = "save the module with torch.export, and give it as --model";

/// The most differently named groups of layers whose order is worked out from their shapes.
const GROUP_LIMIT: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layer {
    /// The module's name, such as `net.2` or `fc1`. A bare `Linear` has none.
    pub(super) name: String,
    /// Outputs × inputs.
    pub(super) weight: Array2<f64>,
    pub(super) bias: Option<Array1<f64>>,
}

impl Layer {
    /// The name of its tensor `weight` or `bias`.
    pub(super) fn tensor(&self, role: &str) -> String {
        if self.name.is_empty() { role.into() } else { format!("{}.{role}", self.name) }
    }

    /// The name without its last number, and that number.
    fn stem_and_number(&self) -> (&str, Option<usize>) {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem, self.name[stem.len()..].parse().ok())
    }

    /// Its index in a `Sequential`, after that container's own name.
    fn place(&self) -> Option<(&str, usize)> {
        let (stem, number) = self.stem_and_number();
        (stem.is_empty() || stem.ends_with('.')).then_some((stem, number?))
    }

    /// How many modules with no tensors stand before it in its `Sequential`, after the previous layer.
    pub(super) fn modules_after(&self, previous: Option<&Self>) -> Option<usize> {
        let (container, index) = self.place()?;
        match previous.and_then(Self::place) {
            Some((same, before)) if same == container => Some(index.saturating_sub(before).saturating_sub(1)),
            _ => Some(index),
        }
    }
}

/// The file's layers from the inputs to the outputs, or what is wrong with them.
pub(super) fn layers(file: &SafeTensors) -> Result<Vec<Layer>, String> {
    let sorted: BTreeMap<_, _> = file.iter().collect();
    let mut modules = BTreeMap::<&str, [Option<_>; 2]>::new();
    for (&name, tensor) in &sorted {
        let (module, role) =
            name.rsplit_once('.').filter(|(module, _)| !module.is_empty()).unwrap_or(("", name));
        let Some(slot) = ["weight", "bias"].iter().position(|known| *known == role) else {
            return Err(format!("holds the tensor {}, which no Linear layer has; {EXPORT}", quoted(name)));
        };
        modules.entry(module).or_default()[slot] = Some((name, tensor));
    }
    let layers = modules.into_iter().map(|(name, [weight, bias])| layer(name, weight, bias));
    let mut layers = layers.collect::<Result<Vec<_>, _>>()?;
    layers.sort_by(|a, b| a.stem_and_number().cmp(&b.stem_and_number()));

    let groups: Vec<&[Layer]> =
        layers.chunk_by(|a, b| a.stem_and_number().0 == b.stem_and_number().0).collect();
    groups.iter().flat_map(|group| group.windows(2)).try_for_each(|pair| check_link(&pair[0], &pair[1]))?;
    let mut orders = Vec::new();
    if groups.len() <= GROUP_LIMIT {
        find_orders(&groups, &mut Vec::new(), &mut orders);
    }
    match &orders[..] {
        _ if layers.is_empty() => Err("holds no tensors".into()),
        [order] => Ok(order.iter().flat_map(|&index| groups[index]).cloned().collect()),
        _ => {
            let names = listed(layers.iter().map(|layer| &layer.name));
            Err(format!("the names and shapes of {names} do not give them one order; {EXPORT}"))
        }
    }
}

/// Extends a chain of groups in each way that their shapes allow, until two whole chains are found.
fn find_orders(groups: &[&[Layer]], chain: &mut Vec<usize>, orders: &mut Vec<Vec<usize>>) {
    if chain.len() == groups.len() {
        return orders.push(chain.clone());
    }
    let outputs = chain.last().and_then(|&index| groups[index].last()).map(|layer| layer.weight.nrows());
    for (index, group) in groups.iter().enumerate() {
        if orders.len() < 2
            && !chain.contains(&index)
            && outputs.is_none_or(|count| count == group[0].weight.ncols())
        {
            chain.push(index);
            find_orders(groups, chain, orders);
            chain.pop();
        }
    }
}

fn check_link(previous: &Layer, next: &Layer) -> Result<(), String> {
    let (outputs, inputs) = (previous.weight.nrows(), next.weight.ncols());
    let names = || format!("{} and {}", quoted(&previous.name), quoted(&next.name));
    if outputs != inputs {
        let name = quoted(&next.tensor("weight"));
        Err(format!("{name} takes {inputs} inputs, but the layer before it gives {outputs}"))
    } else if previous.stem_and_number() == next.stem_and_number() {
        Err(format!("the layers {} have the same number", names()))
    } else if next.modules_after(Some(previous)) == Some(0) {
        Err(format!(
            "the layers {} have no activation between them; if `forward` applies one, {EXPORT}",
            names()
        ))
    } else {
        Ok(())
    }
}

type Named<'a> = Option<(&'a str, &'a TensorView<'a>)>;

fn layer(module: &str, weight: Named, bias: Named) -> Result<Layer, String> {
    let (name, weight) =
        weight.ok_or_else(|| format!("the layer {} has a bias and no weight", quoted(module)))?;
    let &[outputs @ (1..), inputs @ (1..)] = weight.shape() else {
        let (name, shape) = (quoted(name), weight.shape());
        return Err(format!(
            "{name} has shape {shape:?}, but a Linear layer's weight is [outputs, inputs]; {EXPORT}"
        ));
    };
    if let Some((name, bias)) = bias.filter(|(_, bias)| bias.shape() != [outputs]) {
        return Err(format!("{} has shape {:?}, expected [{outputs}]", quoted(name), bias.shape()));
    }
    Ok(Layer {
        name: module.into(),
        weight: tensors::reals(name, weight)?
            .into_shape_with_order((outputs, inputs))
            .map_err(|e| e.to_string())?,
        bias: bias.map(|(name, bias)| tensors::reals(name, bias)).transpose()?,
    })
}
