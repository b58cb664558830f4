//! The multilayer perceptron.

use std::fmt;
use std::str::FromStr;

use ad_core::ndarray::{Array1, s};
use ad_core::random::{Rng, normal};
use ad_core::{Error, Layout, Result, Var, scope, validate};

use crate::{Model, nn};

/// The function between a perceptron's layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activation {
    /// tanh x.
    Tanh,
    /// max(x, 0).
    Relu,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// log(1 + eˣ).
    Softplus,
    /// x Φ(x), exactly and not by the tanh approximation.
    Gelu,
}

impl Activation {
    /// Every activation.
    pub const ALL: [Self; 5] = [Self::Tanh, Self::Relu, Self::Sigmoid, Self::Softplus, Self::Gelu];

    /// Applies it to each entry.
    pub fn apply(self, x: Var) -> Var {
        match self {
            Self::Tanh => x.tanh(),
            Self::Relu => x.relu(),
            Self::Sigmoid => x.sigmoid(),
            Self::Softplus => x.softplus(),
            Self::Gelu => nn::gelu(x),
        }
    }
}

impl fmt::Display for Activation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|known| known.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = Self::ALL.map(|known| known.to_string()).join(", ");
            Error::invalid("activation", format!("{name:?} is not one of {known}"))
        })
    }
}

/// Linear layers with an activation between them, laid out as PyTorch's `nn.Sequential` would be.
///
/// Its arrays are `0.weight` as (out, in), `0.bias`, `2.weight`, …, and its parts are `linear0`, `tanh1`,
/// `linear2`, …
///
/// ```
/// use curvature::{Activation, Mlp, ad_core::random::seeded};
///
/// let mlp = Mlp::new([4, 8, 3], Activation::Tanh)?;
/// assert_eq!(mlp.init(&mut seeded(0)).len(), 8 * 5 + 3 * 9);
/// # Ok::<(), curvature::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Mlp {
    model: Model,
}

impl Mlp {
    /// `widths` runs from the inputs, through the hidden layers, to the outputs.
    pub fn new(widths: impl AsRef<[usize]>, activation: Activation) -> Result<Self> {
        let widths = widths.as_ref();
        if widths.len() < 2 || widths.contains(&0) {
            return Err(Error::invalid(
                "widths",
                format!("must be two or more numbers above zero, found {widths:?}"),
            ));
        }
        let layout = (0..).step_by(2).zip(widths.windows(2)).fold(Layout::new(), |layout, (index, pair)| {
            layout
                .with(format!("{index}.weight"), [pair[1], pair[0]])
                .with(format!("{index}.bias"), [pair[1]])
        });
        validate::fits("the perceptron's parameter vector", &[layout.len()], "use narrower layers")?;
        let model = Model::new(layout, move |params, x| {
            (0..).step_by(2).zip(params.vars().chunks(2)).fold(x.flatten(), |mut x, (index, layer)| {
                if index > 0 {
                    x = scope(&format!("{activation}{}", index - 1), || activation.apply(x));
                }
                scope(&format!("linear{index}"), || layer[0].matmul(x) + layer[1])
            })
        });
        Ok(Self { model })
    }

    /// The perceptron as a model.
    pub fn model(&self) -> Model {
        self.model.clone()
    }

    /// Starting parameters: weights from N(0, 1 / inputs), and biases from N(0, 0.01).
    pub fn init(&self, rng: &mut impl Rng) -> Array1<f64> {
        let mut params = normal(self.model.layout().len(), rng);
        for array in self.model.layout().arrays() {
            let scale = array.shape.get(1).map_or(0.1, |&inputs| (inputs as f64).sqrt().recip());
            params.slice_mut(s![array.range.clone()]).mapv_inplace(|x| scale * x);
        }
        params
    }
}
