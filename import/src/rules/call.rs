//! A step as its rule sees it. Arguments go by their names in PyTorch's schemas; `"a b"` asks for either name.

use std::cell::Cell;

use ad_core::Var;

use super::{Rule, refuse, truth};
use crate::archive::Kind;
use crate::archive::schema::Meta;
use crate::graph::{Arg, Scale, Step, Value};

/// Arguments that change no value here. A rule that leaves any other unread is refused, so no option is ever ignored.
const WITHOUT_EFFECT: &str = "dtype layout device pin_memory memory_format non_blocking copy implicit sparse \
    sparse_grad half_to_float cudnn_enable cudnn_enabled momentum compute_mode path stable sorted out";

/// The longest axis. The product of two lengths then fits in 64 bits.
const LONGEST: f64 = (1u64 << 31) as f64;

pub(crate) struct Call<'a> {
    step: &'a Step,
    values: &'a [Option<Value>],
    metas: &'a [Option<Meta>],
    pub(super) scale: Scale,
    read: Vec<Cell<bool>>,
}

impl<'a> Call<'a> {
    pub fn new(step: &'a Step, values: &'a [Option<Value>], metas: &'a [Option<Meta>], scale: Scale) -> Self {
        Self { step, values, metas, scale, read: vec![Cell::new(false); step.args.len()] }
    }

    pub fn apply(&self) -> Vec<Value> {
        let tensors = |vars: Vec<Var>| vars.into_iter().map(Value::Tensor).collect();
        let results = match self.step.rule {
            Some(Rule::Unary(rule)) => tensors(vec![rule(self.x())]),
            Some(Rule::Binary(rule)) => tensors(vec![rule(self.x(), self.y())]),
            Some(Rule::One(rule)) => tensors(vec![rule(self)]),
            Some(Rule::Many(rule)) => tensors(rule(self)),
            Some(Rule::Number(rule)) => vec![Value::Number(rule(self))],
            None => Vec::new(),
        };
        for ((name, arg), read) in self.step.args.iter().zip(&self.read) {
            if !read.get() && !matches!(arg, Arg::None) && !is_among(name, WITHOUT_EFFECT) {
                refuse(format!("its argument `{name}` is not supported"));
            }
        }
        results
    }

    /// The operator, without its overload.
    pub(super) fn name(&self) -> &str {
        &self.step.name
    }

    /// The digit in a name such as `conv2d`.
    pub(super) fn dimensions(&self) -> Option<usize> {
        ["1d", "2d", "3d"].iter().position(|digit| self.name().contains(digit)).map(|at| at + 1)
    }

    pub(super) fn result_count(&self) -> usize {
        self.step.outputs.len()
    }

    /// What PyTorch recorded about the first result.
    pub(super) fn result(&self) -> Option<&'a Meta> {
        self.metas[(*self.step.outputs.first()?)?].as_ref()
    }

    pub(super) fn gives(&self, kind: Kind) -> bool {
        self.result().and_then(|meta| meta.dtype.kind()) == Some(kind)
    }

    /// What PyTorch recorded about an argument, if it is a tensor.
    pub(super) fn meta(&self, names: &str) -> Option<&'a Meta> {
        self.meta_of(self.get(names)?)
    }

    pub(super) fn meta_of(&self, arg: &Arg) -> Option<&'a Meta> {
        if let Arg::Value(slot) = arg { self.metas[*slot].as_ref() } else { None }
    }

    fn at(&self, position: usize) -> Option<&'a Arg> {
        self.read.get(position)?.set(true);
        Some(&self.step.args[position].1).filter(|arg| !matches!(arg, Arg::None))
    }

    fn get(&self, names: &str) -> Option<&'a Arg> {
        self.at(self.step.args.iter().position(|(name, _)| is_among(name, names))?)
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.get(names).is_some()
    }

    /// Marks arguments that do not change this operator's result.
    pub(super) fn ignore(&self, names: &str) -> &Self {
        names.split(' ').for_each(|name| _ = self.get(name));
        self
    }

    fn value(&self, arg: &Arg) -> Option<Value> {
        match arg {
            Arg::Value(slot) => self.values[*slot],
            Arg::Number(number) => Some(Value::Number(*number)),
            _ => None,
        }
    }

    pub(super) fn to_var(&self, arg: Option<&Arg>) -> Var {
        match arg.and_then(|arg| self.value(arg)) {
            Some(Value::Tensor(var)) => var,
            Some(Value::Number(number)) => Var::scalar(number),
            None => refuse("this form of it is not supported: a tensor is missing"),
        }
    }

    /// The first argument.
    pub(super) fn x(&self) -> Var {
        self.to_var(self.at(0))
    }

    /// The second argument.
    pub(super) fn y(&self) -> Var {
        self.to_var(self.at(1))
    }

    pub(super) fn var(&self, names: &str) -> Var {
        self.to_var(self.get(names))
    }

    pub(super) fn optional(&self, names: &str) -> Option<Var> {
        self.has(names).then(|| self.var(names))
    }

    /// The items of a list. Any other argument is a list of one.
    pub(super) fn list(&self, names: &str) -> &'a [Arg] {
        match self.get(names) {
            Some(Arg::List(items)) => items,
            other => other.map_or(&[], std::slice::from_ref),
        }
    }

    pub(super) fn vars(&self, names: &str) -> Vec<Var> {
        self.list(names).iter().map(|item| self.to_var(Some(item))).collect()
    }

    /// An argument, converted to the kind of the result.
    pub(super) fn cast(&self, names: &str) -> Var {
        let (x, from) = (self.var(names), self.meta(names).and_then(|meta| meta.dtype.kind()));
        match from {
            Some(Kind::Boolean) => x,
            _ if self.gives(Kind::Boolean) => truth(x),
            None | Some(Kind::Real) if self.gives(Kind::Integer) => super::elementwise::trunc(x),
            _ => x,
        }
    }

    /// The argument, if it is a number and not a tensor.
    pub(super) fn constant(&self, names: &str) -> Option<f64> {
        if let Value::Number(number) = self.value(self.get(names)?)? { Some(number) } else { None }
    }

    fn to_number(&self, arg: &Arg) -> f64 {
        let Some(Value::Number(number)) = self.value(arg) else {
            refuse("an argument that must be a fixed number depends on the data");
            return 1.0;
        };
        number
    }

    /// The argument at a position, for Python's operators, whose arguments have no fixed names.
    pub(super) fn operand(&self, position: usize) -> f64 {
        self.to_number(self.at(position).unwrap_or(&Arg::None))
    }

    pub(super) fn number(&self, names: &str, default: f64) -> f64 {
        self.get(names).map_or(default, |arg| self.to_number(arg))
    }

    pub(super) fn numbers(&self, names: &str) -> Vec<f64> {
        self.list(names).iter().map(|item| self.to_number(item)).collect()
    }

    /// An option that is off by default.
    pub(super) fn is(&self, names: &str) -> bool {
        self.number(names, 0.0) != 0.0
    }

    pub(super) fn text(&self, names: &str) -> Option<&'a str> {
        if let Arg::Text(text) = self.get(names)? { Some(text) } else { None }
    }

    pub(super) fn size(&self, names: &str, default: usize) -> usize {
        to_size(self.number(names, default as f64))
    }

    pub(super) fn sizes(&self, names: &str) -> Vec<usize> {
        self.numbers(names).into_iter().map(to_size).collect()
    }

    /// A size for each of `count` axes, where one may stand for all.
    pub(super) fn per_axis(&self, names: &str, count: usize, default: usize) -> Vec<usize> {
        let sizes = self.sizes(names);
        if sizes.len() > 1 && sizes.len() != count {
            refuse(format!("`{names}` has {} entries for {count} axes", sizes.len()));
        }
        (0..count).map(|axis| sizes.get(axis).or(sizes.first()).copied().unwrap_or(default)).collect()
    }

    /// An axis of `x`, which may count from the end.
    pub(super) fn axis(&self, names: &str, default: i32, x: Var) -> usize {
        position(self.number(names, default.into()), x.ndim().max(1))
    }

    pub(super) fn axes(&self, names: &str, x: Var) -> Vec<usize> {
        self.numbers(names).into_iter().map(|axis| position(axis, x.ndim().max(1))).collect()
    }

    /// The first argument, with at least one axis, and its axis `dim`.
    pub(super) fn along(&self, default: i32) -> (Var, usize) {
        let x = at_least_vector(self.x());
        (x, self.axis("dim dimension", default, x))
    }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub(super) fn at_least_vector(x: Var) -> Var {
    if x.ndim() == 0 { x.flatten() } else { x }
}

pub(super) fn to_size(number: f64) -> usize {
    if (0.0..=LONGEST).contains(&number) {
        return number as usize;
    }
    refuse(format!("{number} is not a length"));
    1
}

/// One of `count` places, which may count from the end.
pub(super) fn position(index: f64, count: usize) -> usize {
    let place = if index < 0.0 { index + count as f64 } else { index };
    if (0.0..count as f64).contains(&place) {
        return place as usize;
    }
    refuse(format!("{index} is not one of {count} axes or positions"));
    0
}
