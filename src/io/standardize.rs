//! Centres and scales the columns of an array.

use ad_core::ndarray::{Array1, Array2, ArrayRef2, Axis};
use ad_core::{Error, Result, validate};

/// The map x ↦ (x − mean) / scale, for each column.
#[derive(Clone, Debug, PartialEq)]
pub struct Standardizer {
    mean: Array1<f64>,
    scale: Array1<f64>,
}

impl Standardizer {
    /// Takes each column's mean and standard deviation, √(Σ (x − mean)² / N). A constant column keeps a scale of 1.
    ///
    /// Fails if there are no rows, or a value or its square is not finite.
    pub fn fit(data: &ArrayRef2<f64>) -> Result<Self> {
        validate::finite_rows("data", data)?;
        if data.nrows() == 0 {
            return Err(Error::invalid("data", "has no rows"));
        }
        // Summing distances from the first row makes a constant column's mean exact, and its deviation zero.
        let first = data.row(0);
        let mut offset = Array1::zeros(data.ncols());
        data.rows().into_iter().for_each(|row| offset += &(&row - &first));
        let mean = offset / data.nrows() as f64 + first;
        // In units of the greatest deviation, the squares of tiny values do not vanish.
        let scale = data.axis_iter(Axis(1)).zip(&mean).map(|(column, mean)| {
            let peak = column.fold(0.0, |peak, value| (value - mean).abs().max(peak));
            let squares = column.fold(0.0, |sum, value| sum + ((value - mean) / peak).powi(2));
            if peak == 0.0 { 1.0 } else { peak * (squares / data.nrows() as f64).sqrt() }
        });
        let scale: Array1<f64> = scale.collect();
        if !mean.iter().all(|mean| mean.is_finite()) || !scale.iter().all(|scale| scale.powi(2).is_finite()) {
            return Err(Error::invalid("data", "holds values too large to square; rescale them"));
        }
        Ok(Self { mean, scale })
    }

    /// The standardised rows. Fails if the number of columns differs, or a value is not finite.
    pub fn apply(&self, data: &ArrayRef2<f64>) -> Result<Array2<f64>> {
        validate::shape("data", data.shape(), &[data.nrows(), self.mean.len()])?;
        validate::fits("the standardised data", data.shape(), "use fewer rows")?;
        let standardised = (data.to_owned() - &self.mean) / &self.scale;
        validate::finite_rows("data", &standardised)?;
        Ok(standardised)
    }

    /// Each column's mean.
    pub fn mean(&self) -> &Array1<f64> {
        &self.mean
    }

    /// Each column's standard deviation, or 1 where that is zero.
    pub fn scale(&self) -> &Array1<f64> {
        &self.scale
    }
}
