//! Which columns of a table are inputs and targets, and how their cells become numbers.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use ad_core::ndarray::{Array1, Array2};
use ad_core::validate;
use serde::{Deserialize, Serialize};

use super::field::Field;
use super::table::suspects::refuse_totals;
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
/// One of dates and times becomes days since 1970.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoding {
    inputs: Vec<Field>,
    targets: Vec<Field>,
    /// For a table with no header, the names of all its columns: another such table is matched by position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    positions: Option<Vec<String>>,
    /// The file that it was just learned from. Only there can a message offer to read a column otherwise.
    #[serde(skip)]
    source: Option<PathBuf>,
}

impl PartialEq for Encoding {
    fn eq(&self, other: &Self) -> bool {
        (&self.inputs, &self.targets, &self.positions) == (&other.inputs, &other.targets, &other.positions)
    }
}

impl Encoding {
    /// The key under which a saved model's metadata holds its encoding.
    pub(crate) const METADATA_KEY: &str = "curvlab.encoding";

    /// Takes every column that is neither a target nor ignored as an input. Columns are given as to [`Table::column`].
    ///
    /// Fails, with the line and the column, on identifiers, and on text that is neither dates nor a set of categories.
    pub fn learn(table: &Table, targets: &[&str], kind: Targets, ignore: &[&str]) -> Result<Self> {
        let find = |names: &[&str]| names.iter().map(|name| table.column(name)).collect::<Result<Vec<_>>>();
        let targets = find(targets)?;
        let mut taken: HashSet<usize> = find(ignore)?.into_iter().map(Column::number).collect();
        if let Some(twice) = targets.iter().find(|column| !taken.insert(column.number())) {
            let reason = format!("the target {} is also ignored, or is given twice", quoted(twice.name()));
            return Err(Error::file(table.path(), reason));
        }
        let inputs: Vec<Column> =
            table.columns().filter(|column| !taken.contains(&column.number())).collect();
        let field = |column: &Column| {
            column.optional().refuse_identifier(inputs.len())?;
            Field::input(column.optional())
        };
        let inputs: Vec<Field> = inputs.iter().map(field).collect::<Result<_>>()?;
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
            source: Some(table.path().into()),
        })
    }

    /// The inputs, with one row for each of the table's and the columns of [`Encoding::input_names`].
    ///
    /// Fails, with the line, on a cell that cannot be read, a code for a missing value and a row of totals.
    pub fn inputs(&self, table: &Table) -> Result<Array2<f64>> {
        let mut array = zeros(table, self.inputs.iter().map(Field::width).sum())?;
        let is_source = self.source.as_deref() == Some(table.path());
        let mut numeric = Vec::new();
        let mut offset = 0;
        for field in &self.inputs {
            let column = self.column(table, field)?;
            let column = if is_source { column.optional() } else { column };
            if let Some(categories) = &field.categories {
                for (row, index) in column.indices(categories)?.into_iter().enumerate() {
                    array[[row, offset + index]] = 1.0;
                }
            } else if field.calendar.is_some() {
                array.column_mut(offset).assign(&column.days(field.calendar)?.0);
            } else {
                numeric.push((offset, column));
            }
            offset += field.width();
        }
        // Row by row is the order of the text and of the array, and finds the earliest bad line first.
        for (row, mut values) in array.rows_mut().into_iter().enumerate() {
            for &(offset, column) in &numeric {
                values[offset] = column.number_at(row)?;
            }
        }

        let mut measured: Vec<_> =
            numeric.iter().map(|&(offset, column)| (column, array.column(offset))).collect();
        measured.iter().try_for_each(|(column, values)| column.refuse_codes(values))?;
        // Targets help to tell a row of totals. Their own faults are for `targets` to report.
        let targets = self.targets.iter().filter(|field| field.categories.is_none());
        let targets = targets.filter_map(|field| self.column(table, field).ok());
        let targets: Vec<_> = targets.filter_map(|column| Some((column, column.numbers().ok()?))).collect();
        measured.extend(targets.iter().map(|(column, values)| (*column, values.view())));
        refuse_totals(&measured)?;
        Ok(array)
    }

    /// The targets, with one column for each: numbers, or the indices of classes.
    pub fn targets(&self, table: &Table) -> Result<Array2<f64>> {
        self.targets_by(table, |column| column.numbers())
    }

    /// The same, with NaN for each number that is missing.
    pub(crate) fn targets_with_gaps(&self, table: &Table) -> Result<Array2<f64>> {
        self.targets_by(table, |column| column.numbers_with_gaps())
    }

    fn targets_by(&self, table: &Table, numbers: fn(Column) -> Result<Array1<f64>>) -> Result<Array2<f64>> {
        let mut array = zeros(table, self.targets.len())?;
        for (field, mut values) in self.targets.iter().zip(array.columns_mut()) {
            let column = self.column(table, field)?;
            values.assign(&match &field.categories {
                None => numbers(column)?,
                Some(classes) => column.indices(classes)?.into_iter().map(|index| index as f64).collect(),
            });
            if field.categories.is_none() {
                column.refuse_codes(&values)?;
            }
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

    /// Where a column of the table that this was learned from stands among the [inputs](Self::inputs), if it does.
    pub(crate) fn places(&self, column: Column) -> Option<Range<usize>> {
        let index = self.inputs.iter().position(|field| field.name == column.name())?;
        let start = self.inputs[..index].iter().map(Field::width).sum();
        Some(start..start + self.inputs[index].width())
    }

    /// Makes such a column, which must hold numbers, the last input.
    pub(crate) fn put_last(&mut self, column: Column) -> Result<()> {
        column.numbers()?;
        let index =
            self.inputs.iter().position(|field| field.name == column.name() && field.categories.is_none());
        let unused =
            || ad_core::Error::invalid(quoted(column.name()), "is a target, is ignored or holds categories");
        let field = self.inputs.remove(index.ok_or_else(unused)?);
        self.inputs.push(field);
        Ok(())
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
            // Version 0.1 saved a name that was not in UTF-8 with U+FFFD for each letter outside ASCII.
            _ if field.name.contains(char::REPLACEMENT_CHARACTER) => {
                let ascii = |name: &str| name.replace(|c: char| !c.is_ascii(), "?");
                let mut alike = table.columns().filter(|column| ascii(column.name()) == ascii(&field.name));
                alike.next().filter(|_| alike.next().is_none())
            }
            _ => table.find(&field.name)?,
        };
        found.ok_or_else(|| table.no_such_column(&field.name))
    }

    /// The name of each column of [`Encoding::inputs`]. A category's is `column=category`.
    pub fn input_names(&self) -> Vec<String> {
        self.inputs.iter().flat_map(Field::names).collect()
    }

    /// The name of each target column.
    pub fn target_names(&self) -> Vec<String> {
        self.targets.iter().map(|field| field.name.clone()).collect()
    }

    /// The labels of the first target in the order of their indices, if it holds classes.
    pub fn classes(&self) -> Option<&[String]> {
        self.targets.first()?.categories.as_deref()
    }

    /// Which columns were turned into categories, days or classes, one sentence each, for showing to the file's owner.
    pub fn notes(&self) -> Vec<String> {
        let inputs = self.inputs.iter().filter_map(Field::input_note);
        inputs.chain(self.targets.iter().filter_map(Field::target_note)).collect()
    }

    /// What the owner of this table should know about the numbers that are taken from it.
    pub(crate) fn remarks(&self, table: &Table) -> Vec<String> {
        let numbers = |fields: &[Field]| -> Vec<Column> {
            let numeric = fields.iter().filter(|field| field.categories.is_none());
            numeric.filter_map(|field| self.column(table, field).ok()).collect()
        };
        let (inputs, targets) = (numbers(&self.inputs), numbers(&self.targets));
        let percentages = inputs.iter().chain(&targets).filter(|column| column.has_percentages);
        let counters = inputs.iter().filter(|column| self.inputs.len() > 1 && column.counts_rows());
        let remark = |column: &Column, text| format!("{} {text}", quoted(column.name()));
        percentages
            .map(|column| remark(column, "holds percentages, so 5% is 0.05"))
            .chain(counters.map(|column| remark(column, "is an input, though it only counts the rows")))
            .collect()
    }
}

fn zeros(table: &Table, width: usize) -> Result<Array2<f64>> {
    let what = format!("the array of {} rows and {width} columns", table.rows());
    validate::fits(&what, &[table.rows(), width], "use fewer rows, columns or categories")?;
    Ok(Array2::zeros((table.rows(), width)))
}
