//! Normalisation within one sample.

use ad_core::Var;

use super::per_channel;

/// gain · (x − μ) / √(σ² + 10⁻⁵) + bias, with the mean μ and the variance σ² taken along the last axis.
///
/// The gain and the bias are vectors as long as that axis.
#[track_caller]
pub fn layer_norm(x: Var, gain: Var, bias: Var) -> Var {
    Norm::new(gain, bias).layer(x, 1)
}

/// gain · (x − μ) / √(σ² + ε) + bias. Its methods differ in where μ and σ² come from.
///
/// The default has no gain, no bias, and ε = 10⁻⁵.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    /// Multiplies the normalised entries.
    pub gain: Option<Var>,
    /// Is added last.
    pub bias: Option<Var>,
    /// ε.
    pub epsilon: f64,
}

impl Default for Norm {
    fn default() -> Self {
        Self { gain: None, bias: None, epsilon: 1e-5 }
    }
}

impl Norm {
    /// With a gain and a bias, either of which may be `None`.
    pub fn new(gain: impl Into<Option<Var>>, bias: impl Into<Option<Var>>) -> Self {
        Self { gain: gain.into(), bias: bias.into(), ..Self::default() }
    }

    /// Layer normalisation, over the last `axes` axes. The gain and the bias have their shape.
    #[track_caller]
    pub fn layer(self, x: Var, axes: usize) -> Var {
        let rows = self.rows("layer_norm", x, axes);
        self.affine(self.rescaled(centred(rows)).reshape(x.shape()))
    }

    /// RMS normalisation: [`layer`](Self::layer) with μ = 0, and the mean square for σ².
    #[track_caller]
    pub fn rms(self, x: Var, axes: usize) -> Var {
        self.affine(self.rescaled(self.rows("rms_norm", x, axes)).reshape(x.shape()))
    }

    /// Group normalisation of \[channels, …\], over each of `groups` equal runs of channels. The gain and the
    /// bias are \[channels\]. With a group for each channel it is instance normalisation.
    #[track_caller]
    pub fn group(self, x: Var, groups: usize) -> Var {
        if x.dim(0).checked_rem(groups) != Some(0) {
            return Var::refuse("group_norm", format!("{groups} groups cannot share {} channels", x.dim(0)));
        }
        let normalised = self.rescaled(centred(x.reshape([groups, x.size() / groups])));
        self.per_channel("group_norm", x).affine(normalised.reshape(x.shape()))
    }

    /// Batch normalisation of \[channels, …\] in evaluation mode, with a stored mean and variance for each
    /// channel. It is one scale and one shift.
    #[track_caller]
    pub fn batch(self, x: Var, mean: Var, variance: Var) -> Var {
        const OPERATION: &str = "batch_norm";
        let Self { gain, bias, epsilon } = self.per_channel(OPERATION, x);
        let deviation = (per_channel(OPERATION, "variance", variance, x) + epsilon).sqrt();
        let scale = gain.unwrap_or(Var::scalar(1.0)) / deviation;
        x * scale + (bias.unwrap_or(Var::scalar(0.0)) - per_channel(OPERATION, "mean", mean, x) * scale)
    }

    /// `x` with its last `axes` axes as one, if the gain and the bias fit them.
    #[track_caller]
    fn rows(self, operation: &'static str, x: Var, axes: usize) -> Var {
        let shape = x.shape();
        let own: Vec<_> = [self.gain, self.bias].into_iter().flatten().map(Var::shape).collect();
        match shape.len().checked_sub(axes).map(|first| shape.split_at(first)) {
            Some((leading, last)) if own.iter().all(|own| own == last) => {
                x.reshape([leading, &[last.iter().product()]].concat())
            }
            _ => {
                let detail =
                    format!("a gain and a bias {own:?} do not fit the last {axes} of the axes {shape:?}");
                Var::refuse(operation, detail)
            }
        }
    }

    #[track_caller]
    fn per_channel(mut self, operation: &'static str, x: Var) -> Self {
        for (name, vector) in [("gain", &mut self.gain), ("bias", &mut self.bias)] {
            if let Some(vector) = vector {
                *vector = per_channel(operation, name, *vector, x);
            }
        }
        self
    }

    #[track_caller]
    fn rescaled(self, rows: Var) -> Var {
        rows * (row_means(rows.square()) + self.epsilon).sqrt().recip()
    }

    #[track_caller]
    fn affine(self, mut x: Var) -> Var {
        if let Some(gain) = self.gain {
            x *= gain;
        }
        if let Some(bias) = self.bias {
            x += bias;
        }
        x
    }
}

#[track_caller]
fn centred(rows: Var) -> Var {
    rows - row_means(rows)
}

#[track_caller]
fn row_means(rows: Var) -> Var {
    let last = rows.ndim().saturating_sub(1);
    rows.mean_axis(last).insert_axis(last)
}
