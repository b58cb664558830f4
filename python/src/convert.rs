//! Arrays, options and results between the two languages.
//!
//! A result becomes plain dicts, lists and arrays, from which the package builds the dataclass of the same name.

use curvlab::ndarray::{Array, ArrayD, ArrayViewD, Dimension, IxDyn};
use pyo3::buffer::PyBuffer;
use pyo3::conversion::FromPyObjectOwned;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::Result;

pub type Object<'py> = Bound<'py, PyAny>;

/// A NumPy array of doubles. An argument is copied, since Python may change it while the work runs. A result is not.
pub struct Doubles<D>(pub Array<f64, D>);

impl<'py, D: Dimension> FromPyObject<'_, 'py> for Doubles<D> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::<f64>::get(&object)?;
        let array = Array::from_shape_vec(buffer.shape(), buffer.to_vec(object.py())?);
        array
            .and_then(Array::into_dimensionality)
            .map(Self)
            .map_err(|error| PyValueError::new_err(error.to_string()))
    }
}

pub fn views(arrays: &[Doubles<IxDyn>]) -> Vec<ArrayViewD<'_, f64>> {
    arrays.iter().map(|array| array.0.view()).collect()
}

/// Owns a result's memory for NumPy, which finds it through the array interface. Rust only ever frees it.
#[pyclass(frozen)]
struct Owner {
    _array: ArrayD<f64>,
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyAny>,
}

impl<'py, D: Dimension> IntoPyObject<'py> for Doubles<D> {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Object<'py>> {
        let mut array = self.0.into_dyn();
        let interface = record!(py;
            version: 3,
            typestr: "=f8",
            shape: PyTuple::new(py, array.shape())?,
            strides: PyTuple::new(py, array.strides().iter().map(|stride| 8 * stride))?,
            data: (array.as_mut_ptr().expose_provenance(), false),
        );
        py.import("numpy")?.call_method1("asarray", (Owner { _array: array, interface: interface.unbind() },))
    }
}

/// Anything that serde can write.
pub fn plain<'py>(py: Python<'py>, value: &impl serde::Serialize) -> Result<Object<'py>> {
    Ok(pythonize::pythonize(py, value).map_err(PyErr::from)?)
}

/// A dict of `name: value` pairs, for a result that holds arrays.
macro_rules! record {
    ($py:expr; $($name:ident: $value:expr),* $(,)?) => {{
        let record = pyo3::types::PyDict::new($py);
        $(record.set_item(stringify!($name), $value)?;)*
        record.into_any()
    }};
}
pub(crate) use record;

/// An enum whose variants Python spells as words.
pub trait Named: Copy + 'static {
    const NAMES: &[(&str, Self)];
}

/// An argument that is one of an enum's words.
pub struct Word<T>(pub T);

impl<'py, T: Named> FromPyObject<'_, 'py> for Word<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let word: String = object.extract()?;
        T::NAMES.iter().find(|(name, _)| *name == word).map(|known| Self(known.1)).ok_or_else(|| {
            let names: Vec<_> = T::NAMES.iter().map(|(name, _)| name).collect();
            PyValueError::new_err(format!("{word:?} is not among {names:?}"))
        })
    }
}

/// Keyword options. One that is missing or `None` keeps the library's default, so defaults are written once.
pub struct Options<'py> {
    given: Bound<'py, PyDict>,
    known: Vec<&'static str>,
}

impl<'py> Options<'py> {
    /// What `read` makes of the options. Any that it does not ask for is an error.
    pub fn read<T>(given: &Bound<'py, PyDict>, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut options = Self { given: given.clone(), known: Vec::new() };
        let value = read(&mut options)?;
        for name in given.keys().extract::<Vec<String>>()? {
            if !options.known.contains(&name.as_str()) {
                let message = format!("there is no option {name:?}; the options are {:?}", options.known);
                return Err(PyTypeError::new_err(message).into());
            }
        }
        Ok(value)
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let Some(value) = self.given.get_item(name)?.filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        value.extract().map(Some).map_err(|error| {
            let (py, error): (_, PyErr) = (value.py(), Into::into(error));
            let message = format!("{name}: {}", error.value(py));
            match error.is_instance_of::<PyTypeError>(py) {
                true => PyTypeError::new_err(message).into(),
                false => PyValueError::new_err(message).into(),
            }
        })
    }

    pub fn word<T: Named>(&mut self, name: &'static str) -> Result<Option<T>> {
        Ok(self.get(name)?.map(|Word(value)| value))
    }
}

/// Sets each listed field of `$target` from the option of the same name, if that was given.
macro_rules! fill {
    ($options:expr => $target:expr; $($field:ident),*) => {{
        let mut target = $target;
        $(if let Some(value) = $options.get(stringify!($field))? { target.$field = value; })*
        target
    }};
}
pub(crate) use fill;
