//! The parameters of one part of a model, by name: their setters, and their values on the tape.

use std::collections::HashMap;

use ad_core::ndarray::{arr0, arr1};
use ad_core::{Error, Result, Var};

use super::{Domain, Parameter};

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

        /// Replaces the default prior of every parameter with this name.
        pub fn prior(mut self, name: &str, prior: crate::Prior) -> Result<Self> {
            crate::parameter::edit(self.groups_mut(), name, |p| {
                prior.check(p).map(|()| p.prior = Some(prior.clone()))
            })?;
            Ok(self)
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
        let unknown =
            || Error::invalid(format!("{}.{name}", self.label), "was never declared with `parameter`");
        self.find(name).unwrap_or_else(|| Var::fail(unknown()))
    }

    pub(crate) fn find(&self, name: &str) -> Option<Var> {
        self.values.0.get(&format!("{}.{name}", self.label)).copied()
    }
}
