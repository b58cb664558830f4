//! Kernels as text.
//!
//! ```text
//! sum     = product { "+" product }
//! product = factor { "*" factor }
//! factor  = ( "(" sum ")" | name [ columns ] [ "(" name "=" number { "," name "=" number } ")" ] ) [ columns ]
//! columns = "[" column { "," column } "]"
//! ```

use std::fmt;
use std::str::FromStr;

use ad_core::{Error, Result};

use super::{Family, Kernel, Operator};
use crate::data::choose;

/// The most terms, and the deepest nesting, in one expression.
const LIMIT: usize = 100;

impl Kernel {
    /// The names that an expression may use.
    pub const NAMES: [&str; 10] = [
        "rbf",
        "matern12",
        "matern32",
        "matern52",
        "rational_quadratic",
        "periodic",
        "linear",
        "constant",
        "white",
        "coregion",
    ];

    /// Parses an expression whose columns have names, as in `rbf[age, height]`. `find` gives the inputs that a name
    /// stands for, which for a category may be several.
    pub fn parse_named(text: &str, find: impl Fn(&str) -> Result<Vec<usize>>) -> Result<Self> {
        let mut parser = Parser { rest: text, terms: 0, find: &find };
        let kernel = parser.sum(0)?;
        if parser.rest.trim().is_empty() { Ok(kernel) } else { Err(parser.expected("`+` or `*`")) }
    }

    /// The expression, without the parameters' values, and with a name for each column that a term chooses.
    pub fn to_string_named(&self, name: impl Fn(usize) -> String) -> String {
        type Text = (String, Option<Operator>);
        let bracket = |(text, outermost): Text, needed: &dyn Fn(Operator) -> bool| {
            if outermost.is_some_and(needed) { format!("({text})") } else { text }
        };
        let list =
            |columns: &[usize]| columns.iter().map(|&column| name(column)).collect::<Vec<_>>().join(",");
        let (text, _) = self.fold(
            |term| match &term.columns {
                Some(columns) => (format!("{}[{}]", term.family.name(), list(columns)), None),
                None => (term.family.name().to_string(), None),
            },
            |operator, left, right| {
                // a + (b + c) keeps its brackets, so that the text gives back the same rounding.
                let left = bracket(left, &|inner| inner < operator);
                let right = bracket(right, &|inner| inner <= operator);
                let sign = if operator == Operator::Sum { '+' } else { '*' };
                (format!("{left}{sign}{right}"), Some(operator))
            },
        );
        text
    }
}

/// Parses sums and products of [`Kernel::NAMES`], with brackets, columns from 0 and starting values, up to 100
/// terms: `rbf + periodic[0](period=1) * matern32[1, 2]`.
impl FromStr for Kernel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown =
            |name: &str| Error::invalid("kernel", format!("expected a column's number, found {name:?}"));
        Self::parse_named(text, |name| Ok(vec![name.parse().map_err(|_| unknown(name))?]))
    }
}

/// The expression, without the parameters' values.
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.to_string_named(|column| column.to_string()))
    }
}

struct Parser<'a> {
    rest: &'a str,
    terms: usize,
    find: &'a dyn Fn(&str) -> Result<Vec<usize>>,
}

impl<'a> Parser<'a> {
    fn sum(&mut self, depth: usize) -> Result<Kernel> {
        let mut kernel = self.product(depth)?;
        while self.take('+') {
            kernel = kernel + self.product(depth)?;
        }
        Ok(kernel)
    }

    fn product(&mut self, depth: usize) -> Result<Kernel> {
        let mut kernel = self.factor(depth)?;
        while self.take('*') {
            kernel = kernel * self.factor(depth)?;
        }
        Ok(kernel)
    }

    fn factor(&mut self, depth: usize) -> Result<Kernel> {
        if depth >= LIMIT || self.terms >= LIMIT {
            return Err(Error::invalid("kernel", format!("has more than {LIMIT} terms or nested brackets")));
        }
        if self.take('(') {
            let kernel = self.sum(depth + 1)?;
            self.require(')')?;
            return self.columns(kernel);
        }
        self.terms += 1;
        let kernel = Kernel::of(choose("kernel", self.name()?, &Kernel::NAMES, &Family::BUILT_IN)?);
        let mut kernel = self.columns(kernel)?;
        if self.take('(') {
            loop {
                let name = self.name()?;
                self.require('=')?;
                kernel = kernel.with(name, self.number()?)?;
                if !self.take(',') {
                    break;
                }
            }
            self.require(')')?;
        }
        self.columns(kernel)
    }

    fn columns(&mut self, kernel: Kernel) -> Result<Kernel> {
        if !self.take('[') {
            return Ok(kernel);
        }
        let names = self.token(|c| c != ']').split(',');
        self.require(']')?;
        kernel.on(&names.map(|name| (self.find)(name.trim())).collect::<Result<Vec<_>>>()?.concat())
    }

    fn name(&mut self) -> Result<&'a str> {
        let name = self.token(|c| c.is_alphanumeric() || c == '_' || c == '-');
        if name.is_empty() { Err(self.expected("a name")) } else { Ok(name) }
    }

    fn number(&mut self) -> Result<f64> {
        let text = self.token(|c| c != ',' && c != ')').trim();
        text.parse().map_err(|_| Error::invalid("kernel", format!("expected a number, found {text:?}")))
    }

    fn token(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (token, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
        self.rest = rest;
        token
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, sign: char) -> Result<()> {
        if self.take(sign) { Ok(()) } else { Err(self.expected(&format!("`{sign}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        let next: String = self.rest.trim().chars().take(20).collect();
        let found = if next.is_empty() { "the end".into() } else { format!("{next:?}") };
        Error::invalid("kernel", format!("expected {what}, found {found}"))
    }
}
