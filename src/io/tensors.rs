//! The tensors of a safetensors file, as `f64`.

use std::path::Path;

use ad_core::ndarray::Array1;
use ad_core::validate;
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{Error, Result, quoted};

/// The file's tensors, if they are whole and fit in memory as `f64`. `path` only names it in messages.
pub(super) fn open<'a>(path: &Path, bytes: &'a [u8]) -> Result<SafeTensors<'a>> {
    let tensors = SafeTensors::deserialize(bytes).map_err(|error| damaged(path, &error))?;
    let values = tensors.iter().map(|(_, tensor)| 8 * tensor.data().len() / tensor.dtype().bitsize()).sum();
    validate::fits(&path.display().to_string(), &[values], "use smaller tensors")?;
    Ok(tensors)
}

pub(super) fn damaged(path: &Path, error: &SafeTensorError) -> Error {
    let (error, hint) =
        (quoted(&error.to_string()), "save it with safetensors.torch.save_file, not torch.save");
    Error::file(path, format!("is cut short or is not a safetensors file ({error}); {hint}"))
}

fn decode<const N: usize>(tensor: &TensorView, value: impl Fn([u8; N]) -> f64) -> Array1<f64> {
    tensor.data().as_chunks().0.iter().copied().map(value).collect()
}

/// The entries of a floating-point tensor, or what is wrong with them.
pub(super) fn reals(name: &str, tensor: &TensorView) -> Result<Array1<f64>, String> {
    let values = match tensor.dtype() {
        Dtype::F16 => decode(tensor, |bytes| f16::from_le_bytes(bytes).to_f64()),
        Dtype::BF16 => decode(tensor, |bytes| bf16::from_le_bytes(bytes).to_f64()),
        Dtype::F32 => decode(tensor, |bytes| f32::from_le_bytes(bytes).into()),
        Dtype::F64 => decode(tensor, f64::from_le_bytes),
        other => {
            return Err(format!("{} has the type {other}; save it as f16, bf16, f32 or f64", quoted(name)));
        }
    };
    validate::finite(&quoted(name), &values).map_err(|error| error.to_string())?;
    Ok(values)
}
