//! A perceptron's parameters, as PyTorch keeps them in a safetensors file.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use ad_core::ndarray::{Array1, Array2, ArrayRef1};
use ad_core::validate;
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Encoding, Error, Result, Standardizer, quoted, read_file};

/// One entry holds all of the metadata, since several would be written in any order.
const METADATA_KEY: &str = "curvlab";

#[derive(Default, Serialize, Deserialize)]
struct Metadata {
    encoding: Option<Encoding>,
    activation: Option<String>,
}

/// The state dict of a `torch.nn.Sequential` of `Linear` layers with activations between them.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    layers: Vec<Layer>,
    /// The columns that the network was trained on, where the file says.
    pub encoding: Option<Encoding>,
    /// The name of its activation, where the file says.
    pub activation: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Layer {
    /// Outputs × inputs.
    weight: Array2<f64>,
    bias: Option<Array1<f64>>,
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
        let layers = widths.windows(2).map(|pair| Layer {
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

    /// Reads `0.weight` as (outputs, inputs), `0.bias`, `2.weight` and so on, in numeric order, as f16, bf16, f32 or f64.
    ///
    /// Fails if the file is damaged, holds any other tensor or a value that is not finite, or its layers do not chain.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&path, &read_file(path.as_ref())?)
    }

    /// Reads a file's contents. `path` only names it in messages.
    pub fn parse(path: impl AsRef<Path>, bytes: &[u8]) -> Result<Self> {
        let invalid = |reason: String| Error::file(path.as_ref(), reason);
        let damaged = |error: SafeTensorError| {
            let hint = "save the state dict with safetensors.torch.save_file, not torch.save";
            invalid(format!(
                "is cut short or is not a safetensors file ({}); {hint}",
                quoted(&error.to_string())
            ))
        };
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let values =
            tensors.iter().map(|(_, tensor)| 8 * tensor.data().len() / tensor.dtype().bitsize()).sum();
        validate::fits("the network", &[values], "use a smaller one")?;
        let text = header.metadata().as_ref().and_then(|metadata| metadata.get(METADATA_KEY));
        let Metadata { encoding, activation } = text
            .map_or(Ok(Metadata::default()), |text| serde_json::from_str(text))
            .map_err(|_| invalid(format!("its metadata `{METADATA_KEY}` is damaged")))?;
        Ok(Self { layers: layers(&tensors).map_err(invalid)?, encoding, activation })
    }

    /// The contents of a safetensors file in f64, with the layers numbered 0, 2, 4, ….
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut arrays = Vec::new();
        for (index, layer) in self.layers.iter().enumerate() {
            arrays.push((format!("{}.weight", 2 * index), layer.weight.view().into_dyn()));
            arrays.extend(
                layer.bias.iter().map(|bias| (format!("{}.bias", 2 * index), bias.view().into_dyn())),
            );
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
        for Layer { weight, bias } in &self.layers {
            params.extend(weight);
            params.extend(bias.clone().unwrap_or_else(|| Array1::zeros(weight.nrows())));
        }
        params.into()
    }

    /// Whether each layer has a bias.
    pub fn biases(&self) -> Vec<bool> {
        self.layers.iter().map(|layer| layer.bias.is_some()).collect()
    }

    /// Makes a network of standardised inputs take raw ones: W ← W / scale, then b ← b − W mean.
    pub fn fold(mut self, standardizer: &Standardizer) -> Result<Self> {
        let Layer { weight, bias } = &mut self.layers[0];
        validate::shape("standardizer", standardizer.mean().shape(), &[weight.ncols()])?;
        *weight /= standardizer.scale();
        *bias.get_or_insert_with(|| Array1::zeros(weight.nrows())) -= &weight.dot(standardizer.mean());
        validate::finite("the weights for raw inputs", &self.params())?;
        Ok(self)
    }
}

/// The file's layers in numeric order, or what is wrong with them.
fn layers(tensors: &SafeTensors) -> Result<Vec<Layer>, String> {
    let mut sorted = tensors.tensors();
    sorted.sort_by(|a, b| a.0.cmp(&b.0));
    let mut modules = BTreeMap::<usize, [Option<_>; 2]>::new();
    let mut common_prefix = None;
    for (name, tensor) in &sorted {
        // A `Sequential` that is an attribute of a module has that attribute's name in front.
        let mut parts = name.rsplitn(3, '.');
        let slot = parts.next().and_then(|role| ["weight", "bias"].iter().position(|known| *known == role));
        let index = parts.next().and_then(|index| index.parse().ok());
        let prefix = parts.next();
        let known = slot.zip(index).filter(|_| *common_prefix.get_or_insert(prefix) == prefix);
        if known.is_none_or(|(slot, index)| {
            modules.entry(index).or_default()[slot].replace((name, tensor)).is_some()
        }) {
            let expected = "an nn.Sequential of Linear layers has only 0.weight, 0.bias, 2.weight, …";
            return Err(format!("holds the tensor {}, but {expected}", quoted(name)));
        }
    }

    let mut layers: Vec<Layer> = Vec::new();
    for (&index, [weight, bias]) in &modules {
        let (name, weight) = weight.ok_or_else(|| format!("layer {index} has a bias and no weight"))?;
        let &[outputs @ (1..), inputs @ (1..)] = weight.shape() else {
            let (name, shape) = (quoted(name), weight.shape());
            return Err(format!(
                "{name} has shape {shape:?}, but a Linear layer's weight is [outputs, inputs]"
            ));
        };
        if let Some(previous) = layers.last().map(|layer| layer.weight.nrows()) {
            if previous != inputs {
                return Err(format!(
                    "{} takes {inputs} inputs, but the layer before it gives {previous}",
                    quoted(name)
                ));
            }
            if modules.contains_key(&(index - 1)) {
                return Err(format!("layers {} and {index} have no activation between them", index - 1));
            }
        }
        if let Some((name, bias)) = bias.filter(|(_, bias)| bias.shape() != [outputs]) {
            return Err(format!("{} has shape {:?}, expected [{outputs}]", quoted(name), bias.shape()));
        }
        layers.push(Layer {
            weight: values(name, weight)?
                .into_shape_with_order((outputs, inputs))
                .map_err(|e| e.to_string())?,
            bias: bias.map(|(name, bias)| values(name, bias)).transpose()?,
        });
    }
    if layers.is_empty() { Err("holds no tensors".into()) } else { Ok(layers) }
}

fn values(name: &str, tensor: &TensorView) -> Result<Array1<f64>, String> {
    fn decode<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f64) -> Array1<f64> {
        bytes.as_chunks().0.iter().copied().map(value).collect()
    }
    let values = match tensor.dtype() {
        Dtype::F16 => decode(tensor.data(), |bytes| f16::from_le_bytes(bytes).to_f64()),
        Dtype::BF16 => decode(tensor.data(), |bytes| bf16::from_le_bytes(bytes).to_f64()),
        Dtype::F32 => decode(tensor.data(), |bytes| f32::from_le_bytes(bytes).into()),
        Dtype::F64 => decode(tensor.data(), f64::from_le_bytes),
        other => {
            return Err(format!("{} has the type {other}; save it as f16, bf16, f32 or f64", quoted(name)));
        }
    };
    validate::finite(&quoted(name), &values).map_err(|error| error.to_string())?;
    Ok(values)
}
