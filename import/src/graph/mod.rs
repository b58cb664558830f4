//! An exported graph as a flat list of the steps that its output needs.
//!
//! `read` makes the steps from the JSON, `builder` follows changes in place, `screen` refuses the steps that cannot
//! be imported, and `replay` records the rest on the tape.

mod builder;
mod place;
mod read;
mod replay;
mod screen;
mod signature;

pub(crate) use self::place::Place;
pub(crate) use self::replay::{Scale, Value};
use crate::archive::schema::Meta;
use crate::rules::Rule;

/// The number of a value: a tensor, or a size that is computed from dynamic ones.
pub(crate) type Slot = usize;

pub(crate) struct Graph {
    steps: Vec<Step>,
    /// What PyTorch recorded about each value that is a tensor.
    pub metas: Vec<Option<Meta>>,
    /// The parameters by name, in the module's order, with each name of a tied one.
    pub parameters: Vec<(String, Slot)>,
    /// Buffers and constants.
    pub fixed: Vec<(String, Slot)>,
    pub inputs: Vec<(String, Slot)>,
    output: Slot,
}

/// One use of an operator.
#[derive(Clone)]
pub(crate) struct Step {
    /// As PyTorch prints it: `aten.add_.Tensor`.
    pub operator: String,
    /// As the table of rules has it: `add`.
    pub name: String,
    pub rule: Option<Rule>,
    /// Those at their defaults may be missing.
    pub args: Vec<(String, Arg)>,
    pub outputs: Vec<Option<Slot>>,
    pub place: Place,
    /// Whether it lies in a `torch.no_grad()` block.
    detached: bool,
    /// The value that it changes in place.
    target: Option<Slot>,
}

#[derive(Clone)]
pub(crate) enum Arg {
    None,
    Value(Slot),
    /// Also an integer, or a truth value as 1 or 0.
    Number(f64),
    Text(String),
    List(Vec<Arg>),
    /// A type, a device, or anything else that no rule reads.
    Other,
}

impl Arg {
    fn slots(&self) -> Vec<Slot> {
        match self {
            Self::Value(slot) => vec![*slot],
            Self::List(items) => items.iter().flat_map(Self::slots).collect(),
            _ => Vec::new(),
        }
    }
}

impl Step {
    fn reads(&self) -> impl Iterator<Item = Slot> {
        self.args.iter().flat_map(|(_, arg)| arg.slots())
    }
}
