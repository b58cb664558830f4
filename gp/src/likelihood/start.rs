//! How each kind of likelihood starts, and its weak priors, in the data's own units.

use ad_core::ndarray::{Array1, Array2, arr1};

use super::{ByRow, Family, Likelihood};
use crate::data::{Data, Scale};
use crate::parameter::{Coordinates, Extent, scalar};

/// The least noise variance that a fit learns, as a share of the targets' variance.
const NOISE_FLOOR: f64 = 1e-10;
/// The [tails](crate::Prior::tails) of the noise's prior. Below its mode it is weak enough for data with no noise.
const TAILS: [f64; 2] = [0.5, 2.0];

impl Likelihood {
    /// A rough value of one latent function at each row.
    pub(crate) fn latent_guess(&self, data: &Data, latent: usize) -> Array1<f64> {
        let y = &data.targets;
        match self.family {
            Family::Gaussian => y.to_owned(),
            Family::Logit => y.mapv(|label| 4.0 * label - 2.0),
            Family::Probit => y.mapv(|label| 2.5 * label - 1.25),
            Family::Softmax => {
                y.mapv(|class| 4.0 * (f64::from(class == latent as f64) - 1.0 / self.latents() as f64))
            }
            Family::Poisson if self.by_row == ByRow::Exposure => {
                ((y + 0.5) / data.inputs.row(data.columns() - 1)).ln()
            }
            Family::Poisson => (y + 0.5).ln(),
            Family::StudentT => {
                // Outliers are pulled in to four times the median distance from the median.
                let middle = median(y.to_vec());
                let reach = 4.0 * median(y.iter().map(|y| (y - middle).abs()).collect());
                if reach > 0.0 { y.mapv(|y| y.max(middle - reach).min(middle + reach)) } else { y.to_owned() }
            }
            Family::Custom { .. } => {
                let Scale { centre, spread } = Scale::of(y);
                (y - centre) / spread
            }
        }
    }

    /// Whether f is in the targets' units. Otherwise it is a logarithm or the like, and has none.
    pub(crate) fn has_units(&self) -> bool {
        matches!(self.family, Family::Gaussian | Family::StudentT)
    }

    /// Starts from the spread of the latent function, and from a noise variance that suits a Gaussian regression.
    pub(crate) fn start(&mut self, spread: f64, noise: &Array1<f64>) {
        let usual = 0.1 * spread * spread;
        let noise = &noise.mapv(|noise| noise.max(100.0 * NOISE_FLOOR * spread * spread));
        match (&self.family, &mut self.group.parameters[..]) {
            (Family::Gaussian, [level, ..]) => {
                level.start_positive(noise.mapv(|_| usual), TAILS);
                level.suggest(level.shaped(noise.clone()));
                level.bound_below(NOISE_FLOOR * spread * spread);
            }
            (Family::StudentT, [scale, freedom]) => {
                scale.start_positive(arr1(&[(0.5 * usual).sqrt()]), TAILS.map(|slope| 2.0 * slope));
                scale.suggest(scale.shaped((0.5 * noise).sqrt()));
                scale.bound_below(NOISE_FLOOR.sqrt() * spread);
                freedom.start_positive(arr1(&[10.0]), [1.0, 1.0]);
                // An observation has a variance only above 2.
                if freedom.value.sum() > 2.01 {
                    freedom.coordinates = Coordinates::Above { floor: Box::new(scalar(2.01)) };
                }
            }
            (Family::Softmax, [intercepts]) => {
                let zeros = Array1::zeros(intercepts.value.len());
                intercepts.start_real(zeros.clone(), zeros + spread);
            }
            _ => {}
        }
    }

    /// The number of noise variances that it learns.
    pub(crate) fn noise_levels(&self) -> usize {
        self.group.find("noise").filter(|p| p.extent == Extent::Any).map_or(1, |p| p.value.len())
    }

    /// Starts a varying noise as a constant one, with its function held at these points, M × D.
    pub(crate) fn start_noise_function(&mut self, at: Array2<f64>, spreads: &Array1<f64>) {
        if let [_, length, weights, points] = &mut self.group.parameters[..] {
            length.start_positive(spreads * (spreads.len() as f64).sqrt(), [4.0, 1.0]);
            weights.suggest(Array1::zeros(at.nrows()).into_dyn());
            points.suggest(at.into_iter().collect::<Array1<f64>>().into_dyn());
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}
