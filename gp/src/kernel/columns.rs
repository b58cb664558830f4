//! Terms that read only some of the input columns.

use std::collections::HashSet;

use ad_core::ndarray::{Array1, Axis, aview1};
use ad_core::{Error, Result, Var, concatenate};

use super::{Kernel, Term};

impl Kernel {
    /// Makes every term read only these input columns, numbered from 0. A term that has chosen its own keeps them.
    ///
    /// ```
    /// use gp::Kernel;
    ///
    /// let kernel = Kernel::periodic().on(&[0])? + Kernel::rbf().on(&[1, 2])?;
    /// assert_eq!(kernel.to_string(), "periodic[0]+rbf[1,2]");
    /// # Ok::<(), gp::Error>(())
    /// ```
    pub fn on(mut self, columns: &[usize]) -> Result<Self> {
        if columns.is_empty() || columns.iter().collect::<HashSet<_>>().len() < columns.len() {
            return Err(Error::invalid(
                "kernel",
                format!("needs one or more different columns, found {columns:?}"),
            ));
        }
        self.terms_mut()
            .filter(|term| term.columns.is_none())
            .for_each(|term| term.columns = Some(columns.into()));
        Ok(self)
    }

    /// Requires terms and values that suit inputs with this many columns.
    pub(crate) fn check_columns(&self, count: usize) -> Result<()> {
        self.terms().try_for_each(|term| {
            let chosen = term.chosen(count);
            if let Some(column) = chosen.iter().find(|&&column| column >= count) {
                let reason = format!("reads column {column}, but the inputs have {count} columns, from 0");
                return Err(Error::invalid(&term.group.label, reason));
            }
            term.group.parameters.iter().try_for_each(|p| p.check_columns(chosen.len()))
        })
    }

    /// For each column, the shortest length that a stationary term divides it by, or else its entry in `others`.
    pub(crate) fn shortest_lengths(&self, others: &Array1<f64>) -> Array1<f64> {
        let mut shortest = Array1::from_elem(others.len(), f64::INFINITY);
        for term in self.terms().filter(|term| term.group.find("period").is_none()) {
            let lengths = term.group.find("length_scale").into_iter().flat_map(|p| p.value.iter().cycle());
            for (column, length) in term.chosen(others.len()).into_iter().zip(lengths) {
                shortest[column] = length.min(shortest[column]);
            }
        }
        shortest
            .iter()
            .zip(others)
            .map(|(&length, &other)| if length.is_finite() { length } else { other })
            .collect()
    }
}

impl Term {
    /// Its columns, among this many.
    pub fn chosen(&self, count: usize) -> Vec<usize> {
        self.columns.clone().unwrap_or_else(|| (0..count).collect())
    }

    /// Its entries in a list that has one for each column, or none at all.
    pub fn pick(&self, each: &[f64]) -> Array1<f64> {
        let chosen = if each.is_empty() { Vec::new() } else { self.chosen(each.len()) };
        aview1(each).select(Axis(0), &chosen)
    }

    /// Its rows of a D × N array.
    pub(super) fn select(&self, x: Var) -> Var {
        let Some(columns) = &self.columns else { return x };
        let runs = columns.chunk_by(|a, b| a + 1 == *b).map(|run| x.slice(0, run[0]..run[0] + run.len()));
        concatenate(&runs.collect::<Vec<_>>(), 0)
    }
}
