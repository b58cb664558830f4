//! Checks on arguments, shared by the three libraries so that they refuse bad input in the same words.

use ndarray::{ArrayRef, Dimension, RemoveAxis};

use crate::{Error, Result};

/// The most memory that one dense result may take: 8 GiB, a square matrix of 32,768 rows.
pub const DENSE_LIMIT_BYTES: u128 = 8 << 30;

/// Refuses an `f64` array of this shape if it would pass [`DENSE_LIMIT_BYTES`] or the system cannot supply it.
pub fn fits(what: &str, shape: &[usize], alternatives: &'static str) -> Result<()> {
    let bytes = shape.iter().fold(8u128, |bytes, &length| bytes.saturating_mul(length as u128));
    if bytes > DENSE_LIMIT_BYTES {
        return Err(Error::TooLarge { what: what.into(), bytes, limit: DENSE_LIMIT_BYTES, alternatives });
    }
    // Reserving touches no page, and turns a cap on the process's memory into an error in place of an abort.
    if bytes > 64 << 20 && Vec::<u8>::new().try_reserve_exact(bytes as usize).is_err() {
        let reason = format!("needs {bytes} bytes, which the system refused; {alternatives}");
        return Err(Error::invalid(what, reason));
    }
    Ok(())
}

/// Requires an array to have the expected shape.
pub fn shape(name: &str, found: &[usize], expected: &[usize]) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(Error::invalid(name, format!("has shape {found:?}, expected {expected:?}")))
}

pub(crate) fn all_finite<D: Dimension>(array: &ArrayRef<f64, D>) -> bool {
    array
        .as_slice_memory_order()
        .map_or_else(|| array.iter().all(|x| x.is_finite()), crate::hardware::all_finite)
}

/// Requires every entry to be finite. The error gives the first bad entry's position in row-major order.
pub fn finite<D: Dimension>(name: &str, array: &ArrayRef<f64, D>) -> Result<()> {
    if all_finite(array) {
        return Ok(());
    }
    match array.iter().enumerate().find(|(_, x)| !x.is_finite()) {
        Some((index, x)) => Err(Error::invalid(name, format!("entry {index} is {x}"))),
        None => Ok(()),
    }
}

/// Requires every entry of a data array to be finite. The error names the first bad row.
pub fn finite_rows<D: RemoveAxis>(name: &'static str, array: &ArrayRef<f64, D>) -> Result<()> {
    let per_row = array.shape().iter().skip(1).product::<usize>();
    if all_finite(array) {
        return Ok(());
    }
    match array.iter().enumerate().find(|(_, x)| !x.is_finite()) {
        Some((index, x)) => {
            Err(Error::InvalidRow { name, row: index / per_row, reason: format!("holds {x}") })
        }
        None => Ok(()),
    }
}

/// Requires a finite number above zero.
pub fn positive(name: &str, value: f64) -> Result<()> {
    if value.is_finite() && value > 0.0 {
        return Ok(());
    }
    Err(Error::invalid(name, format!("must be finite and above zero, found {value}")))
}

/// Requires a finite number that is zero or more.
pub fn non_negative(name: &str, value: f64) -> Result<()> {
    if value.is_finite() && value >= 0.0 {
        return Ok(());
    }
    Err(Error::invalid(name, format!("must be finite and not negative, found {value}")))
}
