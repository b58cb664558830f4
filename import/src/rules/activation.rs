//! Activations, and the losses whose decompositions have other derivatives.

use ad_core::{Var, select};
use curvature::nn;

use super::Rule::{Many, One, Unary};
use super::{Call, Table, aligned, refuse, scaled};

const SELU_ALPHA: f64 = 1.673_263_242_354_377_2;
const SELU_SCALE: f64 = 1.050_700_987_355_480_5;

pub(super) const RULES: Table = &[
    ("relu", Unary(Var::relu)),
    ("relu6", Unary(|x| nn::hard_tanh(x, 0.0, 6.0))),
    ("sigmoid", Unary(Var::sigmoid)),
    ("silu", Unary(nn::silu)),
    ("mish", Unary(|x| x * x.softplus().tanh())),
    ("gelu", One(gelu)),
    (
        "elu",
        One(|c| c.number("scale", 1.0) * elu(c.x(), c.number("alpha", 1.0), c.number("input_scale", 1.0))),
    ),
    ("celu", One(|c| elu(c.x(), c.number("alpha", 1.0), c.number("alpha", 1.0).recip()))),
    ("selu", Unary(|x| SELU_SCALE * nn::elu(x, SELU_ALPHA))),
    ("leaky_relu", One(|c| nn::leaky_relu(c.x(), c.number("negative_slope", 0.01)))),
    ("prelu", One(prelu)),
    ("rrelu", One(rrelu)),
    ("hardtanh", One(|c| nn::hard_tanh(c.x(), c.number("min_val", -1.0), c.number("max_val", 1.0)))),
    ("hardsigmoid", Unary(nn::hard_sigmoid)),
    ("hardswish", Unary(nn::hard_swish)),
    ("hardshrink", One(|c| select(c.x().abs().gt(c.number("lambd", 0.5)), c.x(), 0.0))),
    ("softshrink", One(|c| c.x().sign() * (c.x().abs() - c.number("lambd", 0.5)).relu())),
    ("threshold", One(|c| select(c.x().le(c.var("threshold")), c.var("value"), c.x()))),
    ("softplus", One(softplus)),
    ("log_sigmoid log_sigmoid_forward", Many(|c| vec![-(-c.x()).softplus()])),
    ("glu", One(glu)),
    ("softmax _softmax _safe_softmax", One(|c| along_dim(c, Var::softmax))),
    ("log_softmax _log_softmax", One(|c| along_dim(c, Var::log_softmax))),
    ("mse_loss", One(|c| reduced(c, (c.x() - c.y()).square()))),
    ("huber_loss", One(|c| reduced(c, huber(c.x() - c.y(), c.number("delta", 1.0))))),
    ("smooth_l1_loss", One(smooth_l1)),
];

fn gelu(c: &Call) -> Var {
    match c.text("approximate") {
        None | Some("none") => nn::gelu(c.x()),
        Some("tanh") => nn::gelu_tanh(c.x()),
        Some(other) => refuse(format!("the approximation {other:?} is not known")),
    }
}

/// x where it is positive, and α (exp(rate · x) − 1) elsewhere.
fn elu(x: Var, alpha: f64, rate: f64) -> Var {
    if rate <= 0.0 {
        return refuse("its input is scaled by a number that is not positive");
    }
    scaled(nn::elu(scaled(x, rate), alpha * rate), rate.recip())
}

fn prelu(c: &Call) -> Var {
    let (x, slopes) = (c.x(), c.y());
    nn::leaky_relu(x, if slopes.size() == 1 { slopes.reshape([]) } else { aligned(slopes, x, 1) })
}

fn rrelu(c: &Call) -> Var {
    nn::leaky_relu(c.ignore("training").x(), 0.5 * (c.number("lower", 0.125) + c.number("upper", 1.0 / 3.0)))
}

fn softplus(c: &Call) -> Var {
    let (x, beta) = (c.x(), c.number("beta", 1.0));
    let steep = scaled(x, beta);
    select(steep.gt(c.number("threshold", 20.0)), x, scaled(steep.softplus(), beta.recip()))
}

fn glu(c: &Call) -> Var {
    let (x, axis) = c.along(-1);
    let half = x.dim(axis) / 2;
    x.slice(axis, ..half) * x.slice(axis, half..).sigmoid()
}

fn along_dim(c: &Call, function: fn(Var, usize) -> Var) -> Var {
    let (x, axis) = c.along(-1);
    function(x, axis)
}

fn huber(error: Var, delta: f64) -> Var {
    select(error.abs().lt(delta), 0.5 * error.square(), delta * (error.abs() - 0.5 * delta))
}

fn smooth_l1(c: &Call) -> Var {
    let (error, beta) = (c.x() - c.y(), c.number("beta", 1.0));
    reduced(c, if beta == 0.0 { error.abs() } else { huber(error, beta) / beta })
}

fn reduced(c: &Call, losses: Var) -> Var {
    match c.size("reduction", 1) {
        0 => losses,
        1 => losses.mean(),
        _ => losses.sum(),
    }
}
