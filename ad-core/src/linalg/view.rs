//! ndarray's arrays seen as faer's matrices, without copying.

use faer::{MatMut, MatRef};
use ndarray::{Array2, ArrayRef2, ShapeBuilder};

/// The same entries as a faer matrix.
pub(crate) fn as_faer(array: &ArrayRef2<f64>) -> MatRef<'_, f64> {
    let ((rows, columns), strides) = (array.dim(), array.strides());
    // SAFETY: the pointer, shape and strides are those of a live array, which stays borrowed.
    unsafe { MatRef::from_raw_parts(array.as_ptr(), rows, columns, strides[0], strides[1]) }
}

/// The same entries as a mutable faer matrix.
pub(crate) fn as_faer_mut(array: &mut ArrayRef2<f64>) -> MatMut<'_, f64> {
    let pointer = array.as_mut_ptr();
    let ((rows, columns), strides) = (array.dim(), array.strides());
    // SAFETY: as above; the borrow is exclusive, and ndarray lets no two entries of a mutable array overlap.
    unsafe { MatMut::from_raw_parts_mut(pointer, rows, columns, strides[0], strides[1]) }
}

/// A copy whose columns are contiguous, which faer's factorisations prefer.
pub(super) fn column_major(array: &ArrayRef2<f64>) -> Array2<f64> {
    let mut copy = Array2::zeros(array.raw_dim().f());
    copy.assign(array);
    copy
}
