//! How one column's cells become numbers.

use ad_core::validate;
use serde::{Deserialize, Serialize};

use super::table::Calendar;
use super::{Column, Result, Targets, listed, quoted};

/// A column of categories, of dates, or else of numbers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Field {
    pub(super) name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) categories: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) calendar: Option<Calendar>,
}

impl Field {
    pub(super) fn input(column: Column) -> Result<Self> {
        let calendar =
            column.has_dates().then(|| column.days(None)).transpose()?.map(|(_, calendar)| calendar);
        let categories =
            (calendar.is_none() && !column.has_numbers()).then(|| column.categories()).transpose()?;
        Ok(Self { name: column.name().into(), categories, calendar })
    }

    pub(super) fn target(column: Column, kind: Targets) -> Result<Self> {
        let categories = match kind {
            Targets::Numbers => None,
            Targets::Classes => Some(column.categories()?),
            Targets::Indices(count) => {
                validate::fits("the list of classes", &[count, 4], "give the number of classes")?;
                Some((0..count).map(|index| index.to_string()).collect())
            }
        };
        Ok(Self { name: column.name().into(), categories, calendar: None })
    }

    /// The number of inputs that it becomes.
    pub(super) fn width(&self) -> usize {
        self.categories.as_ref().map_or(1, Vec::len)
    }

    /// The names of those inputs.
    pub(super) fn names(&self) -> Vec<String> {
        match &self.categories {
            None => vec![self.name.clone()],
            Some(categories) => {
                categories.iter().map(|category| format!("{}={category}", self.name)).collect()
            }
        }
    }

    pub(super) fn input_note(&self) -> Option<String> {
        let name = quoted(&self.name);
        Some(match &self.categories {
            Some(categories) => {
                format!("{name} is one-hot encoded, with an input for each of {}", listed(categories))
            }
            None => format!("{name} holds {}", self.calendar?.description()),
        })
    }

    pub(super) fn target_note(&self) -> Option<String> {
        let (name, classes) = (quoted(&self.name), self.categories.as_ref()?);
        let renumbered = classes.iter().enumerate().any(|(index, class)| *class != index.to_string());
        renumbered.then(|| format!("the classes of {name} are numbered from 0: {}", listed(classes)))
    }
}
