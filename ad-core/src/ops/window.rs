//! Sliding windows, from which convolutions and pooling are built.

use std::sync::Arc;

use super::{Embed, Span, View};
use crate::tape::{Var, shape_error};

/// A window that slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// How many entries it holds.
    pub size: usize,
    /// From the start of one window to that of the next.
    pub stride: usize,
    /// From one of its entries to the next.
    pub dilation: usize,
}

impl Window {
    /// How many whole windows fit in `length` entries, if any do.
    pub fn count(self, length: usize) -> Option<usize> {
        let reach = self.size.checked_sub(1)?.checked_mul(self.dilation).filter(|_| self.dilation > 0)?;
        Some(length.checked_sub(reach)?.checked_sub(1)?.checked_div(self.stride)? + 1)
    }

    /// A step that is never taken is cut to `length`, so that no stride overflows.
    fn span(self, axis: usize, length: usize) -> Span {
        Span { axis, start: 0, step: self.stride.min(length), dilation: Some(self.dilation.min(length)) }
    }
}

/// Sliding windows.
impl Var {
    /// y\[…, u, r, …\] = x\[…, r · stride + u · dilation, …\]: `axis` becomes the two axes \[size, count\]. Nothing is
    /// copied, and a partial window at the end is dropped.
    ///
    /// ```
    /// use ad_core::{Var, Window, evaluate, ndarray::array};
    ///
    /// let pairs = Window { size: 2, stride: 1, dilation: 1 };
    /// let [sums] = evaluate(|| [Var::arange(4).windows(0, pairs).sum_axis(0)])?;
    /// assert_eq!(sums, array![1.0, 3.0, 5.0].into_dyn());
    /// # Ok::<(), ad_core::Error>(())
    /// ```
    #[track_caller]
    pub fn windows(self, axis: usize, window: Window) -> Self {
        let Some(mut shape) = self.dims_with_axis("windows", axis) else { return Self::POISON };
        let length = shape[axis];
        let Some(count) = window.count(length) else {
            return shape_error("windows", format!("{window:?} does not fit axis {axis} of shape {shape:?}"));
        };
        shape[axis] = count;
        shape.insert(axis, window.size);
        View::Slice(Arc::new(window.span(axis, length))).of(self, &shape)
    }

    /// The transpose of [`windows`](Self::windows): `axis` and the next, \[size, count\], are added up along one axis
    /// of `length` entries.
    #[track_caller]
    pub fn overlap_add(self, axis: usize, window: Window, length: usize) -> Self {
        let Some(mut shape) = self.dims_with_axis("overlap_add", axis.saturating_add(1)) else {
            return Self::POISON;
        };
        if shape[axis] != window.size || window.count(length).is_none_or(|count| count < shape[axis + 1]) {
            let detail =
                format!("shape {shape:?} does not hold {window:?} at axis {axis}, within {length} entries");
            return shape_error("overlap_add", detail);
        }
        shape.remove(axis);
        shape[axis] = length;
        Embed::record(&[(window.span(axis, length), self)], &shape)
    }
}
