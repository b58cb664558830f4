//! Several named arrays in one flat vector.

use std::ops::Range;

use ndarray::{ArrayRef1, ArrayViewD, s};

use crate::tape::{Var, operation, shape_error};
use crate::{Error, Result, concatenate, validate};

/// One array of a [`Layout`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Where its entries lie in the flat vector, in row-major order.
    pub range: Range<usize>,
}

/// The names and shapes of a model's parameter arrays, which lie one after another in a flat vector.
///
/// That is the order of PyTorch's `parameters_to_vector`.
///
/// ```
/// use ad_core::{Layout, ndarray::array};
///
/// let layout = Layout::new().with("weight", [2, 2]).with("bias", [2]);
/// assert_eq!(layout.view(&array![1.0, 2.0, 3.0, 4.0, 5.0, 6.0], "weight")?[[1, 0]], 3.0);
/// # Ok::<(), ad_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    arrays: Vec<Entry>,
}

impl Layout {
    /// A layout with no arrays.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an array. A name that is given twice is an error when it is looked up.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, shape: impl AsRef<[usize]>) -> Self {
        let (start, shape) = (self.len(), shape.as_ref().to_vec());
        let end =
            start.saturating_add(shape.iter().fold(1, |size: usize, &length| size.saturating_mul(length)));
        self.arrays.push(Entry { name: name.into(), shape, range: start..end });
        self
    }

    /// The length of the flat vector.
    pub fn len(&self) -> usize {
        self.arrays.last().map_or(0, |entry| entry.range.end)
    }

    /// Whether the flat vector is empty.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The arrays, in order.
    pub fn arrays(&self) -> &[Entry] {
        &self.arrays
    }

    /// The position of the named array among [`arrays`](Self::arrays).
    pub fn index(&self, name: &str) -> Result<usize> {
        let mut found = (0..self.arrays.len()).filter(|&index| self.arrays[index].name == name);
        let reason = match (found.next(), found.next()) {
            (Some(index), None) => return Ok(index),
            (Some(_), Some(_)) => "names more than one array".to_owned(),
            _ => {
                format!("is not among {:?}", self.arrays.iter().map(|entry| &entry.name).collect::<Vec<_>>())
            }
        };
        Err(Error::invalid(format!("parameter {name:?}"), reason))
    }

    /// Where the named array lies in the flat vector.
    pub fn range(&self, name: &str) -> Result<Range<usize>> {
        Ok(self.arrays[self.index(name)?].range.clone())
    }

    /// The named array within `flat`, in its own shape.
    pub fn view<'a>(&self, flat: &'a ArrayRef1<f64>, name: &str) -> Result<ArrayViewD<'a, f64>> {
        validate::shape("parameters", flat.shape(), &[self.len()])?;
        let Entry { shape, range, .. } = &self.arrays[self.index(name)?];
        let view = flat.slice(s![range.clone()]).into_shape_with_order(shape.as_slice());
        view.map_err(|_| Error::invalid("parameters", "must be contiguous to be viewed in another shape"))
    }

    /// Splits a flat vector on the tape into its arrays.
    #[track_caller]
    pub fn split(&self, flat: Var) -> Params {
        operation("split", || {
            if *flat.dims() != [self.len()] {
                shape_error("split", format!("found shape {:?}, expected {:?}", flat.dims(), [self.len()]));
            }
            let array = |entry: &Entry| flat.slice(0, entry.range.clone()).reshape(&entry.shape);
            Params { layout: self.clone(), vars: self.arrays.iter().map(array).collect() }
        })
    }

    /// Names arrays that are already on the tape, one for each of this layout's.
    #[track_caller]
    pub fn bind(&self, arrays: &[Var]) -> Params {
        let found: Vec<_> = arrays.iter().map(|array| array.shape()).collect();
        if !found.iter().eq(self.arrays.iter().map(|entry| &entry.shape)) {
            return self.split(shape_error("bind", format!("shapes {found:?} are not the layout's")));
        }
        Params { layout: self.clone(), vars: arrays.to_vec() }
    }

    /// Joins arrays on the tape into one flat vector: the inverse of [`split`](Self::split).
    #[track_caller]
    pub fn flatten(arrays: &[Var]) -> Var {
        operation("flatten", || match arrays {
            [] => Var::zeros([0]),
            _ => concatenate(&arrays.iter().map(|array| array.flatten()).collect::<Vec<_>>(), 0),
        })
    }
}

/// A [`Layout`]'s arrays on the tape.
#[derive(Clone, Debug)]
pub struct Params {
    layout: Layout,
    vars: Vec<Var>,
}

impl Params {
    /// The named array. An unknown name fails the trace.
    pub fn get(&self, name: &str) -> Var {
        self.layout.index(name).map_or_else(Var::fail, |index| self.vars[index])
    }

    /// Their names and shapes.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// All the arrays, in the layout's order.
    pub fn vars(&self) -> &[Var] {
        &self.vars
    }

    /// The same parameters with the named array replaced, by a constant for instance.
    #[must_use]
    pub fn replace(mut self, name: &str, array: Var) -> Self {
        let checked = self.layout.index(name).and_then(|index| {
            validate::shape(name, &array.dims(), &self.layout.arrays[index].shape).map(|()| index)
        });
        match checked {
            Ok(index) => self.vars[index] = array,
            Err(error) => _ = Var::fail(error),
        }
        self
    }
}
