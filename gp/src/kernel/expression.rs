//! Kernels as text.
//!
//! ```text
//! sum     = product { "+" product }
//! product = factor { "*" factor }
//! factor  = "(" sum ")" | name [ "(" name "=" number { "," name "=" number } ")" ]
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
    pub const NAMES: [&str; 9] = [
        "rbf",
        "matern12",
        "matern32",
        "matern52",
        "rational_quadratic",
        "periodic",
        "linear",
        "constant",
        "white",
    ];
}

/// Parses sums and products of [`Kernel::NAMES`], with brackets and starting values, up to 100 terms:
/// `rbf + periodic(period=1) * matern32`.
impl FromStr for Kernel {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parser = Parser { rest: text, terms: 0 };
        let kernel = parser.sum(0)?;
        if parser.rest.trim().is_empty() { Ok(kernel) } else { Err(parser.expected("`+` or `*`")) }
    }
}

/// The expression, without the parameters' values.
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        type Text = (String, Option<Operator>);
        let bracket = |(text, outermost): Text, needed: &dyn Fn(Operator) -> bool| {
            if outermost.is_some_and(needed) { format!("({text})") } else { text }
        };
        let (text, _) = self.fold(
            |term| (term.family.name().to_string(), None),
            |operator, left, right| {
                // a + (b + c) keeps its brackets, so that the text gives back the same rounding.
                let left = bracket(left, &|inner| inner < operator);
                let right = bracket(right, &|inner| inner <= operator);
                let sign = if operator == Operator::Sum { '+' } else { '*' };
                (format!("{left}{sign}{right}"), Some(operator))
            },
        );
        f.write_str(&text)
    }
}

struct Parser<'a> {
    rest: &'a str,
    terms: usize,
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
            return self.require(')').map(|()| kernel);
        }
        self.terms += 1;
        let mut kernel = Kernel::of(choose("kernel", self.name()?, &Kernel::NAMES, &Family::BUILT_IN)?);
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
        Ok(kernel)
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
