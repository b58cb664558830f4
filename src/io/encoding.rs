//! Which columns of a table are inputs and targets, and how their cells become numbers.

use std::collections::HashSet;

use ad_core::ndarray::Array2;
use ad_core::validate;
use serde::{Deserialize, Serialize};

use super::{Column, Error, Result, Table, listed, quoted};

/// How the target columns are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Targets {
    /// Each cell is a number, taken as it is.
    Numbers,
    /// Each cell is a label, which becomes its index among the sorted labels.
    Classes,
    /// Each cell is a class's index, below this count.
    Indices(usize),
}

/// The map from a table's columns to arrays. It is learned from one table, and applies by name to others.
///
/// An input column of words becomes one 0/1 column for each word, in sorted order, where the column stood.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoding {
    inputs: Vec<Field>,
    targets: Vec<Field>,
    /// For a table with no header, the names of all its columns: another such table is matched by position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    positions: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Field {
    name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    categories: Option<Vec<String>>,
}

impl Encoding {
    /// The key under which a saved model's metadata holds its encoding.
    pub(crate) const METADATA_KEY: &str = "curvlab.encoding";

    /// Takes every column that is neither a target nor ignored as an input. Columns are given as to [`Table::column`].
    ///
    /// Fails, with the line and the column, on dates, identifiers and other text that is not a set of categories.
    pub fn learn(table: &Table, targets: &[&str], kind: Targets, ignore: &[&str]) -> Result<Self> {
        let find = |names: &[&str]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
        let targets = find(targets)?;
        let mut taken: HashSet<usize> = find(ignore)?.into_iter().map(Column::number).collect();
        if let Some(twice) = targets.iter().find(|column| !taken.insert(column.number())) {
            let reason = format!("the target {} is also ignored, or is given twice", quoted(twice.name()));
            return Err(Error::file(table.path(), reason));
        }
        let inputs = table.columns().filter(|column| !taken.contains(&column.number()));
        let inputs: Vec<Field> =
            inputs.map(|column| Field::input(column.optional())).collect::<Result<_>>()?;
        if inputs.is_empty() {
            let names = table.listed_names();
            return Err(Error::file(
                table.path(),
                format!("no column is left as an input; the file has {names}"),
            ));
        }
        Ok(Self {
            inputs,
            targets: targets.into_iter().map(|column| Field::target(column, kind)).collect::<Result<_>>()?,
            positions: table
                .header_line()
                .is_none()
                .then(|| table.columns().map(|c| c.name().into()).collect()),
        })
    }

    /// The inputs, with one row for each of the table's and the columns of [`Encoding::input_names`].
    pub fn inputs(&self, table: &Table) -> Result<Array2<f64>> {
        let width = self.inputs.iter().map(|field| field.categories.as_ref().map_or(1, Vec::len)).sum();
        let mut array = zeros(table, width)?;
        let mut numeric = Vec::new();
        let mut offset = 0;
        for field in &self.inputs {
            let column = self.column(table, field)?;
            match &field.categories {
                None => numeric.push((offset, column.optional())),
                Some(categories) => {
                    for (row, index) in column.indices(categories)?.into_iter().enumerate() {
                        array[[row, offset + index]] = 1.0;
                    }
                }
            }
            offset += field.categories.as_ref().map_or(1, Vec::len);
        }
        // Row by row is the order of the text and of the array, and finds the earliest bad line first.
        for (row, mut values) in array.rows_mut().into_iter().enumerate() {
            for &(offset, column) in &numeric {
                values[offset] = column.number_at(row)?;
            }
        }
        Ok(array)
    }

    /// The targets, with one column for each: numbers, or the indices of classes.
    pub fn targets(&self, table: &Table) -> Result<Array2<f64>> {
        let mut array = zeros(table, self.targets.len())?;
        for (field, mut values) in self.targets.iter().zip(array.columns_mut()) {
            let column = self.column(table, field)?;
            values.assign(&match &field.categories {
                None => column.numbers()?,
                Some(classes) => column.indices(classes)?.into_iter().map(|index| index as f64).collect(),
            });
        }
        Ok(array)
    }

    /// Whether the table has every target column, with something in it.
    pub fn has_targets(&self, table: &Table) -> bool {
        let present = |field| self.column(table, field).is_ok_and(|column| !column.is_empty());
        !self.targets.is_empty() && self.targets.iter().all(present)
    }

    /// Whether this column of the table is one of the inputs.
    pub(crate) fn is_input(&self, table: &Table, column: Column) -> bool {
        self.inputs
            .iter()
            .any(|field| self.column(table, field).is_ok_and(|input| input.number() == column.number()))
    }

    /// Takes the targets from these columns, with the same classes.
    pub(crate) fn rename_targets(&mut self, columns: &[Column]) -> Result<()> {
        if columns.len() != self.targets.len() {
            let reason =
                format!("the saved model predicts {}; give as many columns", listed(self.target_names()));
            return Err(ad_core::Error::invalid("--target", reason).into());
        }
        self.targets.iter_mut().zip(columns).for_each(|(field, column)| field.name = column.name().into());
        Ok(())
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The encoding, or what is wrong with the file that held it.
    pub(crate) fn from_json(text: &str) -> Result<Self, String> {
        serde_json::from_str(text).map_err(|_| format!("its metadata `{}` is damaged", Self::METADATA_KEY))
    }

    fn column<'t>(&self, table: &'t Table, field: &Field) -> Result<Column<'t>> {
        let found = match &self.positions {
            Some(names) if table.header_line().is_none() && table.columns().len() != names.len() => {
                let rest =
                    || names.iter().filter(|&name| self.targets.iter().all(|target| target.name != *name));
                let (found, all, rest_count) = (table.columns().len(), names.len(), rest().count());
                if found != rest_count {
                    let reason = format!(
                        "has no header and {found} columns; expected {all}, or {rest_count} without the target"
                    );
                    return Err(Error::file(table.path(), reason));
                }
                rest().position(|name| *name == field.name).and_then(|index| table.columns().nth(index))
            }
            _ => table.find(&field.name)?,
        };
        found.ok_or_else(|| table.no_such_column(&field.name))
    }

    /// The name of each column of [`Encoding::inputs`]. A category's is `column=category`.
    pub fn input_names(&self) -> Vec<String> {
        let names = |field: &Field| match &field.categories {
            None => vec![field.name.clone()],
            Some(categories) => {
                categories.iter().map(|category| format!("{}={category}", field.name)).collect()
            }
        };
        self.inputs.iter().flat_map(names).collect()
    }

    /// The name of each target column.
    pub fn target_names(&self) -> Vec<String> {
        self.targets.iter().map(|field| field.name.clone()).collect()
    }

    /// The labels of the first target in the order of their indices, if it holds classes.
    pub fn classes(&self) -> Option<&[String]> {
        self.targets.first()?.categories.as_deref()
    }

    /// Which columns were turned into categories or classes, one sentence each, for showing to the file's owner.
    pub fn notes(&self) -> Vec<String> {
        let inputs = self.inputs.iter().filter_map(|field| {
            let (name, categories) = (quoted(&field.name), field.categories.as_ref()?);
            Some(format!("{name} is one-hot encoded, with an input for each of {}", listed(categories)))
        });
        let targets = self.targets.iter().filter_map(|field| {
            let (name, classes) = (quoted(&field.name), field.categories.as_ref()?);
            let renumbered = classes.iter().enumerate().any(|(index, class)| *class != index.to_string());
            renumbered.then(|| format!("the classes of {name} are numbered from 0: {}", listed(classes)))
        });
        inputs.chain(targets).collect()
    }
}

impl Field {
    fn input(column: Column) -> Result<Self> {
        column.refuse_codes()?;
        let categories = if column.has_numbers() { None } else { Some(column.categories()?) };
        Ok(Self { name: column.name().into(), categories })
    }

    fn target(column: Column, kind: Targets) -> Result<Self> {
        let categories = match kind {
            Targets::Numbers => None,
            Targets::Classes => Some(column.categories()?),
            Targets::Indices(count) => {
                validate::fits("the list of classes", &[count, 4], "give the number of classes")?;
                Some((0..count).map(|index| index.to_string()).collect())
            }
        };
        Ok(Self { name: column.name().into(), categories })
    }
}

fn zeros(table: &Table, width: usize) -> Result<Array2<f64>> {
    let what = format!("the array of {} rows and {width} columns", table.rows());
    validate::fits(&what, &[table.rows(), width], "use fewer rows, columns or categories")?;
    Ok(Array2::zeros((table.rows(), width)))
}
