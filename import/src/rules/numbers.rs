//! Arithmetic on dynamic sizes, which are known by the time that a sample is recorded.

use super::Rule::Number;
use super::{Call, Table};

pub(super) const RULES: Table = &[
    ("sym_size", Number(|c| c.x().dim(c.axis("dim", 0, c.x())) as f64)),
    ("sym_numel", Number(|c| c.x().size() as f64)),
    ("_operator.add", Number(|c| pair(c, |a, b| a + b))),
    ("_operator.sub", Number(|c| pair(c, |a, b| a - b))),
    ("_operator.mul", Number(|c| pair(c, |a, b| a * b))),
    ("_operator.truediv", Number(|c| pair(c, |a, b| a / b))),
    ("_operator.floordiv", Number(|c| pair(c, |a, b| (a / b).floor()))),
    ("_operator.mod", Number(|c| pair(c, |a, b| a - b * (a / b).floor()))),
    ("_operator.pow", Number(|c| pair(c, f64::powf))),
    ("_operator.eq", Number(|c| pair(c, |a, b| (a == b).into()))),
    ("_operator.ne", Number(|c| pair(c, |a, b| (a != b).into()))),
    ("_operator.lt", Number(|c| pair(c, |a, b| (a < b).into()))),
    ("_operator.le", Number(|c| pair(c, |a, b| (a <= b).into()))),
    ("_operator.gt", Number(|c| pair(c, |a, b| (a > b).into()))),
    ("_operator.ge", Number(|c| pair(c, |a, b| (a >= b).into()))),
    ("torch.sym_max", Number(|c| pair(c, f64::max))),
    ("torch.sym_min", Number(|c| pair(c, f64::min))),
    ("_operator.neg", Number(|c| -c.operand(0))),
    ("_operator.pos torch.sym_float", Number(|c| c.operand(0))),
    ("math.trunc torch.sym_int", Number(|c| c.operand(0).trunc())),
    ("math.floor", Number(|c| c.operand(0).floor())),
    ("math.ceil", Number(|c| c.operand(0).ceil())),
    ("torch._sym_sqrt torch.sym_sqrt", Number(|c| c.operand(0).sqrt())),
];

fn pair(c: &Call, operation: fn(f64, f64) -> f64) -> f64 {
    operation(c.operand(0), c.operand(1))
}
