//! Prior mean functions.

use std::str::FromStr;
use std::{fmt, iter};

use ad_core::ndarray::{Array1, arr1};
use ad_core::{Error, Result, Var};

use crate::data::{Scale, choose, column};
use crate::parameter::{Domain, Extent, Group, Parameter, Values, setters};

/// The prior mean m(x) of the latent function. A fit takes any starting value that was not set from the data.
#[derive(Clone, Debug)]
pub struct Mean {
    name: &'static str,
    pub(crate) group: Group,
}

impl Mean {
    /// The names that [`FromStr`] takes.
    pub const NAMES: [&str; 3] = ["zero", "constant", "linear"];

    /// 0.
    pub fn zero() -> Self {
        Self { name: "zero", group: Group::new("mean", Vec::new()) }
    }

    /// c, the parameter `constant`.
    pub fn constant() -> Self {
        let constant = Parameter::unset("constant", Domain::Real, Extent::Scalar);
        Self { name: "constant", group: Group::new("mean", vec![constant]) }
    }

    /// c + wᵀ(x − o), where w is `weights`. The `offset` o is fixed, and a fit takes it to be the inputs' mean.
    pub fn linear() -> Self {
        let each = |name| Parameter::unset(name, Domain::Real, Extent::Columns);
        let mut group = Self::constant().group;
        group.parameters.extend([each("weights"), each("offset").held_fixed()]);
        Self { name: "linear", group }
    }

    setters!();

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        iter::once(&mut self.group)
    }

    /// Starts from where the latent function lies, and from the inputs' centres and spreads.
    pub(crate) fn start(&mut self, latent: Scale, centres: &Array1<f64>, spreads: &Array1<f64>) {
        let [constant, linear @ ..] = &mut self.group.parameters[..] else { return };
        constant.start_real(arr1(&[latent.centre]), arr1(&[latent.spread]));
        if let [weights, offset] = linear {
            weights.start_real(Array1::zeros(spreads.len()), latent.spread / spreads);
            offset.start_real(centres.clone(), spreads.clone());
        }
    }

    /// m(x) for each column of a D × N array.
    pub(crate) fn at(&self, values: &Values, x: Var) -> Var {
        let p = values.of(&self.group);
        let mut mean = Var::zeros([x.dim(1)]);
        if self.group.find("constant").is_some() {
            mean = p.get("constant").broadcast_to([x.dim(1)]);
        }
        if self.group.find("weights").is_some() {
            mean += ((x - column(p.get("offset"))) * column(p.get("weights"))).sum_axis(0);
        }
        mean
    }
}

impl FromStr for Mean {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose("mean", text, &Self::NAMES, &[Self::zero(), Self::constant(), Self::linear()])
    }
}

impl fmt::Display for Mean {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
