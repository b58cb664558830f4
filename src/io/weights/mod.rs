//! A perceptron's parameters, as PyTorch keeps them in a safetensors file.

mod state_dict;

use std::collections::HashMap;
use std::path::Path;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, Axis};
use ad_core::validate;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::json;
use state_dict::{EXPORT, Layer};

use super::{Encoding, Error, Result, Standardizer, quoted, read_file, tensors};

/// One entry holds all of the metadata, since several would be written in any order.
const METADATA_KEY: &str = "curvlab";

#[derive(Default, Serialize, Deserialize)]
struct Metadata {
    encoding: Option<Encoding>,
    activation: Option<String>,
}

/// The state dict of a chain of `torch.nn.Linear` layers with activations between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    layers: Vec<Layer>,
    /// The columns that the network was trained on, where the file says.
    pub encoding: Option<Encoding>,
    /// The name of its activation, where the file says.
    pub activation: Option<String>,
}

impl Weights {
    /// Cuts a flat vector, ordered as [`Weights::params`], into layers with biases. `widths` runs from inputs to outputs.
    pub fn new(widths: &[usize], params: &ArrayRef1<f64>) -> Result<Self> {
        if widths.len() < 2 || widths.contains(&0) {
            let reason = format!("needs two or more, all above zero, found {widths:?}");
            return Err(ad_core::Error::invalid("widths", reason).into());
        }
        validate::shape("params", params.shape(), &[Self::count(widths)])?;
        validate::finite("params", params)?;
        let mut values = params.iter().copied();
        let layers = widths.windows(2).enumerate().map(|(index, pair)| Layer {
            name: (2 * index).to_string(),
            weight: Array2::from_shape_simple_fn((pair[1], pair[0]), || values.next().unwrap_or_default()),
            bias: Some(values.by_ref().take(pair[1]).collect()),
        });
        Ok(Self { layers: layers.collect(), encoding: None, activation: None })
    }

    /// The number of parameters in layers of these widths, or `usize::MAX` if it is greater.
    pub(crate) fn count(widths: &[usize]) -> usize {
        let sizes = widths.windows(2).map(|pair| pair[0].saturating_add(1).saturating_mul(pair[1]));
        sizes.fold(0, usize::saturating_add)
    }

    /// Reads each layer's `weight` as (outputs, inputs) and its `bias`, as f16, bf16, f32 or f64. Layers go in the order
    /// of their numbers, as in `0`, `2` or `fc1`, `fc2`, and otherwise in the one order that their shapes allow.
    ///
    /// Fails if the file is damaged, holds any other tensor or a value that is not finite, uses a tensor twice, or its
    /// layers do not chain.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&path, &read_file(path.as_ref())?)
    }

    /// Reads a file's contents. `path` only names it in messages.
    pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        let invalid = |reason: String| Error::file(path.as_ref(), reason);
        let tensors = tensors::open(path.as_ref(), bytes)?;
        let (_, header) =
            SafeTensors::read_metadata(bytes).map_err(|error| tensors::damaged(path.as_ref(), &error))?;
        let entries = header.metadata().iter().flatten();
        // `save_model` leaves out a shared tensor's other names, and lists each here beside the one that it kept.
        let is_alias = |(alias, kept): &(&String, &String)| {
            tensors.tensor(kept).is_ok() && matches!(alias.rsplit('.').next(), Some("weight" | "bias"))
        };
        if let Some((alias, kept)) = entries.filter(is_alias).min() {
            return Err(invalid(format!("uses {} again as {}; {EXPORT}", quoted(kept), quoted(alias))));
        }
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY));
        let Metadata { encoding, activation } = text
            .map_or(Ok(Metadata::default()), |text| serde_json::from_str(text))
            .map_err(|_| invalid(format!("its metadata `{METADATA_KEY}` is damaged")))?;
        Ok(Self { layers: state_dict::layers(&tensors).map_err(invalid)?, encoding, activation })
    }

    /// The contents of a safetensors file in f64, with the layers named as they were read, or else 0, 2, 4, ….
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut arrays = Vec::new();
        for layer in &self.layers {
            arrays.push((layer.tensor("weight"), layer.weight.view().into_dyn()));
            arrays.extend(layer.bias.iter().map(|bias| (layer.tensor("bias"), bias.view().into_dyn())));
        }
        let bytes: Vec<Vec<u8>> =
            arrays.iter().map(|(_, a)| a.iter().flat_map(|x| x.to_le_bytes()).collect()).collect();
        let views = arrays.iter().zip(&bytes).map(|((name, array), bytes)| {
            TensorView::new(Dtype::F64, array.shape().to_vec(), bytes).map(|view| (name, view))
        });
        let metadata = Metadata { encoding: self.encoding.clone(), activation: self.activation.clone() };
        let metadata = Some(HashMap::from([(METADATA_KEY.to_owned(), json!(metadata).to_string())]));
        let file =
            views.collect::<Result<Vec<_>, _>>().and_then(|views| safetensors::serialize(views, metadata));
        Ok(file.map_err(|error| ad_core::Error::invalid("weights", error.to_string()))?)
    }

    /// The number of inputs, then each layer's number of outputs.
    pub fn widths(&self) -> Vec<usize> {
        let outputs = self.layers.iter().map(|layer| layer.weight.nrows());
        std::iter::once(self.layers[0].weight.ncols()).chain(outputs).collect()
    }

    /// Each layer's weight, row by row, and then its bias: the order of PyTorch's `parameters_to_vector`.
    /// A layer with no bias gets zeros.
    pub fn params(&self) -> Array1<f64> {
        let mut params = Vec::new();
        for Layer { weight, bias, .. } in &self.layers {
            params.extend(weight);
            params.extend(bias.clone().unwrap_or_else(|| Array1::zeros(weight.nrows())));
        }
        params.into()
    }

    /// Whether each layer has a bias.
    pub fn biases(&self) -> Vec<bool> {
        self.layers.iter().map(|layer| layer.bias.is_some()).collect()
    }

    /// The network that the tensors are taken for, with this activation, and whatever their names leave in doubt.
    pub(crate) fn assumptions(&self, activation: &str) -> Vec<String> {
        let describe = |Layer { name, weight, bias }: &Layer| {
            let name = if name.is_empty() { String::new() } else { format!("{}: ", quoted(name)) };
            let bias = if bias.is_some() { "" } else { ", bias=False" };
            format!("{name}Linear({}, {}{bias})", weight.ncols(), weight.nrows())
        };
        let chain = self.layers.iter().map(describe).collect::<Vec<_>>().join(&format!(" → {activation} → "));
        let previous = std::iter::once(None).chain(self.layers.iter().map(Some));
        let gaps = self.layers.iter().zip(previous).filter_map(|(layer, previous)| {
            let (count, name) = (layer.modules_after(previous)?, quoted(&layer.name));
            let idle = "to change nothing, as Flatten does, or Dropout in eval mode";
            match previous {
                None if count > 0 => Some(format!("whatever stands before {name} is assumed {idle}")),
                Some(_) if count > 1 => Some(format!(
                    "of the {count} modules before {name}, one is assumed to be {activation} and the rest {idle}"
                )),
                _ => None,
            }
        });
        let network =
            format!("the network is assumed to be {chain}, with no activation after the last layer");
        std::iter::once(network).chain(gaps).collect()
    }

    /// Makes a network of standardised inputs take raw ones: W ← W / scale, then b ← b − W mean.
    pub fn fold(mut self, standardizer: &Standardizer) -> Result<Self> {
        let Layer { weight, bias, .. } = &mut self.layers[0];
        validate::shape("standardizer", standardizer.mean().shape(), &[weight.ncols()])?;
        *weight /= standardizer.scale();
        *bias.get_or_insert_with(|| Array1::zeros(weight.nrows())) -= &weight.dot(standardizer.mean());
        validate::finite("the weights for raw inputs", &self.params())?;
        Ok(self)
    }

    /// Makes a network of standardised targets give raw ones: W ← scale W and b ← scale b + mean, for each output.
    pub fn fold_targets(mut self, standardizer: &Standardizer) -> Result<Self> {
        let last = self.layers.len() - 1;
        let Layer { weight, bias, .. } = &mut self.layers[last];
        let (mean, scale) = (standardizer.mean(), standardizer.scale());
        validate::shape("standardizer", mean.shape(), &[weight.nrows()])?;
        *weight *= &scale.view().insert_axis(Axis(1));
        *bias = Some(bias.as_ref().map_or_else(|| mean.clone(), |bias| bias * scale + mean));
        validate::finite("the weights for raw targets", &self.params())?;
        Ok(self)
    }
}
