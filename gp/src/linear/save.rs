//! Saving and loading a linear regression.

use std::path::Path;

use ad_core::Result;
use serde::{Deserialize, Serialize};

use super::regression::Weights;
use super::{DiagonalNatural, FullNatural, LinearRegression};
use crate::file::{self, Format, from_rows, to_rows};

const FORMAT: Format = Format { name: "curvlab-linear", version: 1 };

#[derive(Serialize, Deserialize)]
struct Saved {
    noise: f64,
    mean: Vec<f64>,
    precision: Precision,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Precision {
    Full(Vec<Vec<f64>>),
    Diagonal(Vec<f64>),
}

impl LinearRegression {
    /// The noise and the distribution of the weights as JSON, with a format version. The features are not in it.
    pub fn to_json(&self) -> Result<String> {
        let precision = match &self.weights {
            Weights::Full(weights) => Precision::Full(to_rows(weights.precision(), |_| self.mean().len())),
            Weights::Diagonal(weights) => Precision::Diagonal(weights.precision().to_vec()),
        };
        let noise = self.likelihood().group.scalar("noise");
        file::encode(FORMAT, Saved { noise, mean: self.mean().to_vec(), precision })
    }

    /// Reads the text of [`to_json`](Self::to_json), ready to predict or to take more rows.
    pub fn from_json(text: &str) -> Result<Self> {
        file::decode(text, FORMAT, |Saved { noise, mean, precision }, _| match precision {
            Precision::Full(rows) => {
                let precision = from_rows("precision", &rows, [mean.len(); 2], |_| mean.len())?;
                Self::full(FullNatural::new(mean.into(), precision)?, noise)
            }
            Precision::Diagonal(entries) => {
                Self::diagonal(DiagonalNatural::new(mean.into(), entries.into())?, noise)
            }
        })
    }

    /// Writes [`to_json`](Self::to_json) to a file. A failure leaves any earlier file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::write(path.as_ref(), &self.to_json()?)
    }

    /// Reads a file that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::read(path.as_ref(), Self::from_json)
    }
}
