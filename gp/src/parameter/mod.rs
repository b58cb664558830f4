//! Named parameters: their values, whether they are learned, and the coordinates in which they are.

mod group;
mod prior;

use ad_core::ndarray::{Array1, ArrayD, Zip, arr0, arr1};
use ad_core::{Error, Result, Var, validate};
pub use group::Hyperparameters;
pub(crate) use group::{Group, Values, edit, setters};
pub use prior::Prior;

/// The values that a parameter may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// Any finite number.
    Real,
    /// A number above zero, learned as its logarithm.
    Positive,
}

/// How many numbers a parameter holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    Scalar,
    /// One for each input column, or one that they share.
    Columns,
    /// The rows of a lower triangle with a side for each input column, or one number for its diagonal.
    Triangle,
    /// As many as it was declared with.
    Declared,
    /// A vector whose length a fit chooses.
    Any,
}

/// What a parameter is to the search for starting values, which moves all but the last kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Length,
    Variance,
    Noise,
    Other,
}

/// The map from a free coordinate u to a value.
#[derive(Clone, Debug)]
pub(crate) enum Coordinates {
    /// u.
    Identity,
    /// offset + scale · u, so that an optimiser does not see the data's units.
    Affine { offset: Box<ArrayD<f64>>, scale: Box<ArrayD<f64>> },
    /// eᵘ.
    Log,
    /// floor + eᵘ.
    Above { floor: Box<ArrayD<f64>> },
}

impl From<Domain> for Coordinates {
    fn from(domain: Domain) -> Self {
        match domain {
            Domain::Real => Self::Identity,
            Domain::Positive => Self::Log,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: String,
    pub value: ArrayD<f64>,
    pub domain: Domain,
    pub extent: Extent,
    pub role: Role,
    pub coordinates: Coordinates,
    /// The prior that somebody chose.
    pub prior: Option<Prior>,
    /// The prior that a fit took from the data, for where nobody chose one.
    pub weak_prior: Option<Prior>,
    /// Whether somebody chose the value. If not, a fit takes it from the data.
    pub given: bool,
    pub fixed: bool,
}

impl Parameter {
    /// A parameter whose value is left to the data. Until then it is 1 if positive, and otherwise 0.
    pub fn unset(name: &str, domain: Domain, extent: Extent) -> Self {
        let value = arr0(if domain == Domain::Positive { 1.0 } else { 0.0 }).into_dyn();
        Self {
            name: name.into(),
            value,
            domain,
            extent,
            role: Role::Other,
            coordinates: domain.into(),
            prior: None,
            weak_prior: None,
            given: false,
            fixed: false,
        }
    }

    pub fn given(name: &str, domain: Domain, value: ArrayD<f64>) -> Self {
        Self { value, given: true, ..Self::unset(name, domain, Extent::Declared) }
    }

    pub fn held_fixed(self) -> Self {
        Self { fixed: true, ..self }
    }

    pub fn in_role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    /// Sets one number, or one for each column.
    pub fn set(&mut self, values: &[f64]) -> Result<()> {
        self.value = match (self.extent, values) {
            (Extent::Declared, _) => ArrayD::from_shape_vec(self.value.raw_dim(), values.to_vec())
                .map_err(|_| self.wrong_count(values.len(), self.value.len()))?,
            (Extent::Any, [_, ..]) => arr1(values).into_dyn(),
            (_, [value]) => arr0(*value).into_dyn(),
            (Extent::Scalar, _) | (_, []) => return Err(self.wrong_count(values.len(), 1)),
            _ => arr1(values).into_dyn(),
        };
        self.given = true;
        self.check_domain()
    }

    fn wrong_count(&self, found: usize, expected: usize) -> Error {
        Error::invalid(&self.name, format!("has {found} values, expected {expected}"))
    }

    fn check_domain(&self) -> Result<()> {
        match self.domain {
            Domain::Real => validate::finite(&self.name, &self.value),
            Domain::Positive => self.value.iter().try_for_each(|&x| validate::positive(&self.name, x)),
        }
    }

    /// Requires a value that suits inputs with this many columns.
    pub fn check_columns(&self, columns: usize) -> Result<()> {
        let count = self.value.len();
        let expected = match self.extent {
            Extent::Columns => columns,
            Extent::Triangle => columns * (columns + 1) / 2,
            _ => count,
        };
        if count != 1 && count != expected {
            let reason = format!("has {count} values, but the inputs have {columns} columns");
            return Err(Error::invalid(&self.name, reason));
        }
        Ok(())
    }

    /// Takes this value unless one was given.
    pub fn suggest(&mut self, value: ArrayD<f64>) {
        if !self.given {
            self.value = value;
        }
    }

    /// These numbers, one for each column, in the parameter's shape: their mean if the columns share it.
    pub fn shaped(&self, each: Array1<f64>) -> ArrayD<f64> {
        let is_shared = self.extent == Extent::Scalar || (self.given && self.value.ndim() == 0);
        if is_shared { scalar(each.sum() / each.len() as f64) } else { each.into_dyn() }
    }

    /// Starts a positive parameter at `usual`, which is also the mode of a prior with these [`Prior::tails`].
    pub fn start_positive(&mut self, usual: Array1<f64>, tails: [f64; 2]) {
        let usual = self.shaped(usual);
        self.weak_prior = Some(Prior::tails(usual.clone(), tails));
        self.suggest(usual);
    }

    /// Starts a real parameter at `centre`. It is learned in units of `spread`, under a prior three of them wide.
    pub fn start_real(&mut self, centre: Array1<f64>, spread: Array1<f64>) {
        let (centre, spread) = (self.shaped(centre), self.shaped(spread));
        self.weak_prior = Some(Prior::normals(centre.clone(), 3.0 * &spread));
        self.measure_from(centre.clone(), spread);
        self.suggest(centre);
    }

    /// Lets an optimiser see (value − offset) / scale.
    pub fn measure_from(&mut self, offset: ArrayD<f64>, scale: ArrayD<f64>) {
        self.coordinates = Coordinates::Affine { offset: Box::new(offset), scale: Box::new(scale) };
    }

    /// Keeps the value, and forgets the prior and the coordinates that a fit took from its data.
    pub fn settle(&mut self) {
        (self.given, self.coordinates, self.weak_prior) = (true, self.domain.into(), None);
    }

    /// Keeps an optimiser above `floor`, or above a hundredth of the present value if that is less.
    pub fn bound_below(&mut self, floor: f64) {
        let floor = Box::new(self.value.mapv(|x| floor.min(0.01 * x)));
        self.coordinates = Coordinates::Above { floor };
    }

    /// The free coordinates of the value.
    pub fn encode(&self) -> ArrayD<f64> {
        match &self.coordinates {
            Coordinates::Identity => self.value.clone(),
            Coordinates::Affine { offset, scale } => (&self.value - &**offset) / &**scale,
            Coordinates::Log => self.value.ln(),
            Coordinates::Above { floor } => Zip::from(&self.value)
                .and_broadcast(&**floor)
                .map_collect(|x, floor| (x - floor).max(f64::EPSILON * floor).ln()),
        }
    }

    /// The value at these free coordinates.
    pub fn decode(&self, free: Var) -> Var {
        match &self.coordinates {
            Coordinates::Identity => free,
            Coordinates::Affine { offset, scale } => Var::constant(offset) + Var::constant(scale) * free,
            Coordinates::Log => free.exp(),
            Coordinates::Above { floor } => free.exp() + Var::constant(floor),
        }
    }
}

pub(crate) fn scalar(value: f64) -> ArrayD<f64> {
    arr0(value).into_dyn()
}
