//! Users' files: tables, the encoding of their columns as arrays, network weights, and saving results.
//!
//! | Item | Job |
//! | --- | --- |
//! | [`Dataset`] | a table's inputs and targets as arrays, in one call |
//! | [`Table`], [`Column`] | a delimited text file as people save it |
//! | [`Format`], [`Meaning`] | the last word on how a table is written, and on what a column holds |
//! | [`Encoding`] | which columns are inputs and targets, with their categories; applies by name to another table |
//! | [`Standardizer`] | each column's mean and standard deviation |
//! | [`Weights`] | a perceptron's parameters in a safetensors file |
//! | [`save`], [`save_report`] | files into a folder, all or none, with nothing replaced |
//!
//! ```
//! use curvlab::io::{Dataset, Table, Targets};
//! use curvlab::ndarray::array;
//!
//! let text = "Field trial\n\nlength;soil;Result\n1,5;clay;good\n2,25;sand;poor\n3;clay;good\n";
//! let table = Table::parse("trial.csv", text.as_bytes())?;
//! let data = Dataset::from_table(&table, "result", Targets::Classes)?;
//! assert_eq!(data.encoding.input_names(), ["length", "soil=clay", "soil=sand"]);
//! assert_eq!(data.inputs.row(1), array![2.25, 0.0, 1.0]);
//! assert_eq!(data.targets, array![0.0, 1.0, 0.0]);
//! # Ok::<(), curvlab::io::Error>(())
//! ```

mod dataset;
mod encoding;
mod error;
mod field;
pub(crate) mod output;
mod standardize;
mod table;
mod tensors;
mod weights;

use std::fs::File;
use std::io::Read;
use std::path::Path;

pub use dataset::Dataset;
pub use encoding::{Encoding, Targets};
pub use error::{Error, Result};
pub(crate) use error::{listed, quoted};
pub use output::{Saved, save, save_report};
pub use standardize::Standardizer;
pub use table::{Column, DecimalMark, Format, Header, Meaning, Table};
pub(crate) use tensors::read_arrays;
pub use weights::Weights;

/// The largest file that is read: 2 GiB.
pub const FILE_LIMIT_BYTES: u64 = 2 << 30;

/// A file's bytes, unless it passes [`FILE_LIMIT_BYTES`].
pub(crate) fn read_file(path: &Path) -> Result<Vec<u8>> {
    let failed = |source| Error::system("read", path, source);
    let check = |size: u64| match size {
        0..=FILE_LIMIT_BYTES => Ok(()),
        _ => Err(Error::file(path, format!("is larger than the limit of {} GiB", FILE_LIMIT_BYTES >> 30))),
    };
    let file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    check(size)?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|_| Error::out_of_memory(path))?;
    // A pipe has no size to check beforehand.
    file.take(FILE_LIMIT_BYTES + 1).read_to_end(&mut bytes).map_err(failed)?;
    check(bytes.len() as u64)?;
    Ok(bytes)
}
