//! The tensors of a safetensors file, as `f64`.

use std::collections::BTreeMap;
use std::path::Path;

use ad_core::ndarray::{Array1, ArrayD};
use ad_core::validate;
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};

use super::{Error, Result, quoted, read_file};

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

/// Every tensor of a file, by name.
pub(crate) fn read_arrays(path: &Path) -> Result<BTreeMap<String, ArrayD<f64>>> {
    let bytes = read_file(path)?;
    let array = |(name, tensor): (&str, TensorView)| {
        let (shown, dtype) = (quoted(name), tensor.dtype());
        let values = floats(&tensor).or_else(|| integers(&tensor));
        let values = values
            .ok_or_else(|| Error::file(path, format!("{shown} has the type {dtype}; save it as f32")))?;
        let array = values.into_shape_with_order(tensor.shape());
        Ok((name.to_owned(), array.map_err(|error| Error::file(path, format!("{shown}: {error}")))?))
    };
    open(path, &bytes)?.iter().map(array).collect()
}

/// The entries of a floating-point tensor, which must be finite, or what is wrong with them.
pub(super) fn reals(name: &str, tensor: &TensorView) -> Result<Array1<f64>, String> {
    let (name, dtype) = (quoted(name), tensor.dtype());
    let values = floats(tensor)
        .ok_or_else(|| format!("{name} has the type {dtype}; save it as f16, bf16, f32 or f64"))?;
    validate::finite(&name, &values).map_err(|error| error.to_string())?;
    Ok(values)
}

fn floats(tensor: &TensorView) -> Option<Array1<f64>> {
    Some(match tensor.dtype() {
        Dtype::F16 => decode(tensor, |bytes| f16::from_le_bytes(bytes).to_f64()),
        Dtype::BF16 => decode(tensor, |bytes| bf16::from_le_bytes(bytes).to_f64()),
        Dtype::F32 => decode(tensor, |bytes| f32::from_le_bytes(bytes).into()),
        Dtype::F64 => decode(tensor, f64::from_le_bytes),
        _ => return None,
    })
}

fn integers(tensor: &TensorView) -> Option<Array1<f64>> {
    Some(match tensor.dtype() {
        Dtype::BOOL | Dtype::U8 => decode(tensor, |[byte]| byte.into()),
        Dtype::U16 => decode(tensor, |bytes| u16::from_le_bytes(bytes).into()),
        Dtype::U32 => decode(tensor, |bytes| u32::from_le_bytes(bytes).into()),
        Dtype::I8 => decode(tensor, |bytes| i8::from_le_bytes(bytes).into()),
        Dtype::I16 => decode(tensor, |bytes| i16::from_le_bytes(bytes).into()),
        Dtype::I32 => decode(tensor, |bytes| i32::from_le_bytes(bytes).into()),
        Dtype::I64 => decode(tensor, |bytes| i64::from_le_bytes(bytes) as f64),
        _ => return None,
    })
}
