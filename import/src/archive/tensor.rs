//! A stored tensor: a strided view of raw bytes, read as `f64`.

use std::sync::{Arc, OnceLock};

use ad_core::ndarray::{ArcArray, ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use half::{bf16, f16};
use serde::Deserialize;

use super::schema::{Meta, Size};
use crate::error::{Error, Result, damaged};

/// What a tensor's entries stand for. All are held as `f64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Floating-point numbers of any width.
    Real,
    /// Whole numbers.
    Integer,
    /// 1 for true and 0 for false.
    Boolean,
}

/// PyTorch's number for a type of entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Dtype(u32);

impl Dtype {
    pub const BYTE: Self = Self(1);
    pub const DOUBLE: Self = Self(8);

    /// `None` for complex numbers, and others that are not read.
    pub fn kind(self) -> Option<Kind> {
        match self.0 {
            1..=5 => Some(Kind::Integer),
            6..=8 | 13 => Some(Kind::Real),
            12 => Some(Kind::Boolean),
            _ => None,
        }
    }
}

pub(crate) struct Tensor {
    pub shape: Vec<usize>,
    pub requires_grad: bool,
    dtype: Dtype,
    strides: Vec<usize>,
    offset: usize,
    storage: Arc<Vec<u8>>,
    shared: OnceLock<ArcArray<f64, IxDyn>>,
}

/// Calls the tensor's method `$method` with the function that reads one of its entries.
macro_rules! with_reader {
    ($tensor:ident.$method:ident) => {
        match $tensor.dtype.0 {
            1 | 12 => $tensor.$method(|bytes| u8::from_le_bytes(bytes).into()),
            2 => $tensor.$method(|bytes| i8::from_le_bytes(bytes).into()),
            3 => $tensor.$method(|bytes| i16::from_le_bytes(bytes).into()),
            4 => $tensor.$method(|bytes| i32::from_le_bytes(bytes).into()),
            5 => $tensor.$method(|bytes| i64::from_le_bytes(bytes) as f64),
            6 => $tensor.$method(|bytes| f16::from_le_bytes(bytes).into()),
            7 => $tensor.$method(|bytes| f32::from_le_bytes(bytes).into()),
            13 => $tensor.$method(|bytes| bf16::from_le_bytes(bytes).into()),
            _ => $tensor.$method(f64::from_le_bytes),
        }
    };
}

impl Tensor {
    /// Checks that every entry lies within `storage`.
    pub fn new(name: &str, storage: Arc<Vec<u8>>, meta: &Meta) -> Result<Self> {
        if meta.dtype.kind().is_none() {
            let remedy = "only real, integer and boolean tensors of the common widths are read";
            return Err(Error::Refused(format!("`{name}` is complex or quantised; {remedy}")));
        }
        let tensor = || {
            let tensor = Self {
                shape: meta.shape()?,
                requires_grad: meta.requires_grad,
                dtype: meta.dtype,
                strides: meta.strides.iter().map(Size::fixed).collect::<Option<_>>()?,
                offset: meta.storage_offset.fixed()?,
                storage,
                shared: OnceLock::new(),
            };
            with_reader!(tensor.fits).then_some(tensor)
        };
        tensor().ok_or_else(|| damaged(format!("`{name}` does not fit the bytes that are stored for it")))
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// A new array in row-major order.
    pub fn to_array(&self) -> ArrayD<f64> {
        with_reader!(self.read)
    }

    /// The same array, made once however many recordings hold it.
    pub fn shared(&self) -> ArcArray<f64, IxDyn> {
        self.shared.get_or_init(|| self.to_array().into_shared()).clone()
    }

    fn view<const N: usize>(&self) -> Option<ArrayViewD<'_, [u8; N]>> {
        if self.shape.contains(&0) {
            return ArrayViewD::from_shape(&self.shape[..], &[]).ok();
        }
        // Larger strides would be taken for negative ones.
        let plain = self.strides.len() == self.shape.len() && self.strides.iter().all(|&s| (s as isize) >= 0);
        let entries = self.storage.as_chunks().0.get(self.offset..).filter(|_| plain)?;
        ArrayViewD::from_shape(IxDyn(&self.shape).strides(IxDyn(&self.strides)), entries).ok()
    }

    fn fits<const N: usize>(&self, _: impl Fn([u8; N]) -> f64) -> bool {
        self.view::<N>().is_some()
    }

    fn read<const N: usize>(&self, entry: impl Fn([u8; N]) -> f64) -> ArrayD<f64> {
        self.view().expect("the view was checked").as_standard_layout().mapv(entry)
    }
}
