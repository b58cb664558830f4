//! Rewrites a graph so that what is masked drops out, even where it is infinite or NaN.
//!
//! Not every 0 · ∞ is 0: the slope of (√x)² at 0 has that form, and is 1. A zero absorbs only if it is *firm*, that
//! is, if it stays zero when the inputs move a little. Constants, comparisons and infinite inputs are firm, and
//! so is what is computed from firm values alone. The rewritten graph carries that fact beside each entry. It is
//! several times slower, so it runs only after the plain one has given a result that is not finite.

use crate::ops::{Binary, Leaf, Op, Reduce, Unary};
use crate::tape::{self, Graph, Var, record};
use crate::{Result, select};

/// Which entries of an array are firm.
#[derive(Clone, Copy)]
enum Firm {
    None,
    All,
    /// 1 or 0, in a shape that broadcasts to the array's.
    Where(Var),
}

impl Firm {
    fn flags(self) -> Var {
        match self {
            Self::None => Var::scalar(0.0),
            Self::All => Var::scalar(1.0),
            Self::Where(flags) => flags,
        }
    }

    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, _) | (_, Self::None) => Self::None,
            (Self::All, only) | (only, Self::All) => only,
            (Self::Where(a), Self::Where(b)) => Self::Where(a * b),
        }
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::All, _) | (_, Self::All) => Self::All,
            (Self::None, only) | (only, Self::None) => only,
            (Self::Where(a), Self::Where(b)) => Self::Where(a.maximum(b)),
        }
    }
}

#[derive(Clone, Copy)]
struct Value {
    var: Var,
    firm: Firm,
}

impl Value {
    /// The entries that are firm and pass a test, which is given here for a known number and for an array.
    fn firm_and(self, known: fn(f64) -> bool, test: fn(Var) -> Var) -> Firm {
        match (self.firm, self.var.node().map(|node| node.op)) {
            (Firm::None, _) => Firm::None,
            (_, Some(Op::Leaf(Leaf::Scalar(bits)))) if !known(f64::from_bits(bits)) => Firm::None,
            _ => self.firm.and(Firm::Where(test(self.var))),
        }
    }

    fn zeros(self) -> Firm {
        self.firm_and(|x| x == 0.0, |x| select(x.unary(Unary::Classify), 0.0, x.equal(0.0)))
    }

    fn infinities(self) -> Firm {
        self.firm_and(f64::is_infinite, is_infinite)
    }

    /// 1 at each entry that is not among `entries`.
    fn outside(self, entries: Firm) -> Var {
        (1.0 - entries.flags()).broadcast_to(self.var.dims())
    }

    /// With firm zeros at `entries`.
    fn cleared(self, entries: Firm) -> Self {
        let Firm::Where(flags) = entries else { return self };
        Self { var: select(flags, 0.0, self.var), firm: self.firm.or(entries) }
    }
}

fn is_infinite(x: Var) -> Var {
    x.unary(Unary::Classify).equal(1.0)
}

/// A sum of products, without the terms that have a firm zero for a factor.
fn product(times: impl Fn(Var, Var) -> Var, [a, b]: [Value; 2], plain: Value) -> Value {
    let zeros = [a.zeros(), b.zeros()];
    if let [Firm::None, Firm::None] = zeros {
        return plain;
    }
    // How many of the remaining terms have a marked factor.
    let count =
        |marked: [Var; 2]| times(marked[0], b.outside(zeros[1])) + times(a.outside(zeros[0]), marked[1]);
    let bad = [a, b].map(|x| x.var.unary(Unary::Classify));
    let finite = times(select(bad[0], 0.0, a.var), select(bad[1], 0.0, b.var));
    let firm = Firm::Where(count([a, b].map(|x| x.outside(x.firm))).equal(0.0));
    Value { var: select(count(bad), plain.var, finite), firm }
}

fn rewrite(op: &Op, args: &[Value], shape: &[usize]) -> Value {
    let apply = |op: &Op, vars: Vec<Var>| record(op.clone(), &vars, shape);
    let var = apply(op, args.iter().map(|arg| arg.var).collect());
    let with = |firm: Firm| Value { var, firm };
    let all = || args.iter().fold(Firm::All, |firm, arg| firm.and(arg.firm));
    // An operation that only moves and adds entries does the same to a count of those that are not firm.
    let counted = |op: &Op, data: &[Value]| {
        if data.iter().all(|arg| matches!(arg.firm, Firm::All)) {
            return with(Firm::All);
        }
        if data.iter().all(|arg| matches!(arg.firm, Firm::None)) && matches!(op, Op::View(_) | Op::Reduce(_))
        {
            return with(Firm::None);
        }
        let positions = args[data.len()..].iter().map(|arg| arg.var);
        with(Firm::Where(
            apply(op, data.iter().map(|x| x.outside(x.firm)).chain(positions).collect()).equal(0.0),
        ))
    };
    match (op, args) {
        (Op::Unary(Unary::Sign | Unary::Floor), _)
        | (Op::Binary(Binary::Less | Binary::LessEqual | Binary::Equal), _) => with(Firm::All),
        (Op::Binary(Binary::Add | Binary::Sub), [a, b]) => with(all().or(a.infinities()).or(b.infinities())),
        (Op::Binary(Binary::Mul), [a, b]) => with(all()).cleared(a.zeros().or(b.zeros())),
        // A firm 0 / 0, such as the mean of nothing, stays NaN.
        (Op::Binary(Binary::Div), [a, b]) => {
            with(all()).cleared(a.zeros().and(Firm::Where(b.outside(b.zeros()))))
        }
        (Op::Select(_), [condition, a, b]) => {
            let taken = select(condition.var.unary(Unary::Classify).equal(2.0), 0.0, condition.var);
            let firm = match (a.firm, b.firm) {
                (Firm::None, Firm::None) => Firm::None,
                _ => Firm::Where(select(taken, a.firm.flags(), b.firm.flags())),
            };
            with(firm).cleared(a.zeros().and(b.zeros()))
        }
        (Op::Contract(_) | Op::Overlap(_), [_, _, rest @ ..]) if !rest.is_empty() => {
            rewrite(&Binary::Add.into(), &[rewrite(op, &args[..2], shape), rewrite(op, rest, shape)], shape)
        }
        (Op::Contract(_) | Op::Overlap(_), &[a, b]) => {
            product(|a, b| apply(op, vec![a, b]), [a, b], with(Firm::None))
        }
        (Op::View(_) | Op::Embed(_), _) => counted(op, args),
        (Op::Reduce(_), _) => counted(&Reduce::Sum.into(), args),
        (Op::Gather(_) | Op::Scatter(_), _) => counted(op, &args[..1]),
        _ if op.is_elementwise() => with(all()),
        _ => with(Firm::None),
    }
}

/// The same outputs, for a simplified graph. Only the inputs flagged in `infinite` may hold an infinity.
pub(super) fn with_firm_zeros(graph: &Graph, infinite: &[bool]) -> Result<Graph> {
    let mut values: Vec<Value> = Vec::with_capacity(graph.nodes.len());
    tape::rewrite(graph, |inputs, id| {
        let value = match &graph[id].op {
            &Op::Leaf(Leaf::Input(index)) => {
                let (var, firm) = (inputs[index as usize], infinite[index as usize]);
                Value { var, firm: if firm { Firm::Where(is_infinite(var)) } else { Firm::None } }
            }
            Op::Leaf(leaf) => Value { var: record(leaf.clone(), &[], graph.shape(id)), firm: Firm::All },
            op => rewrite(
                op,
                &Vec::from_iter(graph[id].args.iter().map(|&arg| values[arg as usize])),
                graph.shape(id),
            ),
        };
        values.push(value);
        value.var
    })
}
