//! Named parameters: their values, whether they are learned, and the coordinates in which they are.

use std::collections::HashMap;

use ad_core::ndarray::{ArrayD, Zip, arr0, arr1};
use ad_core::{Error, Result, Var, validate};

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
    /// As many as it was declared with.
    Declared,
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
    pub coordinates: Coordinates,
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
            coordinates: domain.into(),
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

    /// Sets one number, or one for each column.
    pub fn set(&mut self, values: &[f64]) -> Result<()> {
        self.value = match (self.extent, values) {
            (Extent::Declared, _) => ArrayD::from_shape_vec(self.value.raw_dim(), values.to_vec())
                .map_err(|_| self.wrong_count(values.len(), self.value.len()))?,
            (_, [value]) => arr0(*value).into_dyn(),
            (Extent::Scalar, _) | (_, []) => return Err(self.wrong_count(values.len(), 1)),
            (Extent::Columns, _) => arr1(values).into_dyn(),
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
        if self.extent == Extent::Columns && count != 1 && count != columns {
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

/// The parameters of one part of a model. The full name of each is `label.name`.
#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub label: String,
    pub parameters: Vec<Parameter>,
}

impl Group {
    pub fn new(label: &str, parameters: Vec<Parameter>) -> Self {
        Self { label: label.into(), parameters }
    }

    pub fn named(&self) -> impl Iterator<Item = (String, &Parameter)> {
        self.parameters.iter().map(|p| (format!("{}.{}", self.label, p.name), p))
    }

    pub fn named_mut(&mut self) -> impl Iterator<Item = (String, &mut Parameter)> {
        self.parameters.iter_mut().map(|p| (format!("{}.{}", self.label, p.name), p))
    }

    pub fn find(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|p| p.name == name)
    }

    /// The first number of a parameter, or NaN if there is none of that name.
    pub fn scalar(&self, name: &str) -> f64 {
        self.find(name).and_then(|p| p.value.first()).map_or(f64::NAN, |&x| x)
    }

    /// Adds a user's own parameter: a scalar if there is one value, and otherwise a vector.
    pub fn declare(&mut self, name: &str, domain: Domain, start: &[f64]) -> Result<()> {
        if start.is_empty() || self.find(name).is_some() {
            return Err(Error::invalid(name, "needs a name of its own and at least one value"));
        }
        let value = if let [value] = start { arr0(*value).into_dyn() } else { arr1(start).into_dyn() };
        let parameter = Parameter::given(name, domain, value);
        parameter.check_domain()?;
        self.parameters.push(parameter);
        Ok(())
    }
}

/// Edits every parameter with this short or full name. There must be one.
pub(crate) fn edit<'a>(
    groups: impl Iterator<Item = &'a mut Group>,
    name: &str,
    mut change: impl FnMut(&mut Parameter) -> Result<()>,
) -> Result<()> {
    let (mut others, mut found) = (Vec::new(), false);
    for (full_name, parameter) in groups.flat_map(Group::named_mut) {
        if name == full_name || name == parameter.name {
            change(parameter)?;
            found = true;
        } else {
            others.push(full_name);
        }
    }
    if found { Ok(()) } else { Err(Error::invalid(name, format!("is not among the parameters {others:?}"))) }
}

/// The accessors that kernels, means and likelihoods share. The type supplies `groups_mut`.
macro_rules! setters {
    () => {
        /// Sets the starting value of every parameter with this name. A parameter that could have one value for
        /// each input column then has one that the columns share.
        pub fn with(self, name: &str, value: f64) -> Result<Self> {
            self.with_each(name, &[value])
        }

        /// Sets one starting value for each input column.
        pub fn with_each(mut self, name: &str, values: &[f64]) -> Result<Self> {
            crate::parameter::edit(self.groups_mut(), name, |p| p.set(values))?;
            Ok(self)
        }

        /// Keeps every parameter with this name at its starting value.
        pub fn fix(self, name: &str) -> Result<Self> {
            self.edited(name, |p| p.fixed = true)
        }

        /// Lets a fit learn a parameter that was fixed.
        pub fn learn(self, name: &str) -> Result<Self> {
            self.edited(name, |p| p.fixed = false)
        }

        /// The values of the one parameter with this name. Those of a model's parts are the fitted ones.
        pub fn get(&self, name: &str) -> Result<Vec<f64>> {
            let mut found = Vec::new();
            crate::parameter::edit(self.clone().groups_mut(), name, |p| {
                found.push(p.value.iter().copied().collect());
                Ok(())
            })?;
            let ambiguous =
                |_| Error::invalid(name, "is in several terms; use a full name such as `rbf.variance`");
            found.try_into().map(|[values]: [Vec<f64>; 1]| values).map_err(ambiguous)
        }

        fn edited(mut self, name: &str, change: fn(&mut Parameter)) -> Result<Self> {
            crate::parameter::edit(self.groups_mut(), name, |p| {
                change(p);
                Ok(())
            })?;
            Ok(self)
        }
    };
}
pub(crate) use setters;

/// Every parameter of a model on the tape, by full name.
pub(crate) struct Values(HashMap<String, Var>);

impl Values {
    pub fn new<'a>(
        groups: impl IntoIterator<Item = &'a Group>,
        mut record: impl FnMut(&str, &Parameter) -> Var,
    ) -> Self {
        let entry = |(name, parameter): (String, &Parameter)| {
            let var = record(&name, parameter);
            (name, var)
        };
        Self(groups.into_iter().flat_map(Group::named).map(entry).collect())
    }

    pub fn constants<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Self {
        Self::new(groups, |_, parameter| Var::constant(&parameter.value))
    }

    pub fn of<'a>(&'a self, group: &'a Group) -> Hyperparameters<'a> {
        Hyperparameters { values: self, label: &group.label }
    }
}

/// The parameters of a user's own kernel or likelihood, on the tape.
#[derive(Clone, Copy)]
pub struct Hyperparameters<'a> {
    values: &'a Values,
    label: &'a str,
}

impl Hyperparameters<'_> {
    /// The parameter's value. An unknown name makes the trace fail.
    pub fn get(&self, name: &str) -> Var {
        let full_name = format!("{}.{name}", self.label);
        let found = self.values.0.get(&full_name).copied();
        found.unwrap_or_else(|| Var::fail(Error::invalid(full_name, "was never declared with `parameter`")))
    }
}
