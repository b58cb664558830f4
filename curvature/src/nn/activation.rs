//! Element-wise activations. At a kink, each has the derivative that PyTorch gives it.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use ad_core::{Var, select};

/// x Φ(x), for the standard normal distribution function Φ.
#[track_caller]
pub fn gelu(x: Var) -> Var {
    0.5 * x * (-FRAC_1_SQRT_2 * x).erfc()
}

/// GPT-2's approximation of [`gelu`]: x (1 + tanh u) / 2 with u = √(2/π) (x + 0.044715 x³).
#[track_caller]
pub fn gelu_tanh(x: Var) -> Var {
    // It equals x σ(2u), which keeps its accuracy in the left tail.
    let slope = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
    x * (x * (slope + slope * 0.044715 * x.square())).sigmoid()
}

/// x σ(x).
#[track_caller]
pub fn silu(x: Var) -> Var {
    x * x.sigmoid()
}

/// x where it is positive, and α (eˣ − 1) elsewhere. At 0 its derivatives are α and then 0.
#[track_caller]
pub fn elu(x: Var, alpha: f64) -> Var {
    let negative = x.lt(0.0);
    select(negative, alpha * select(negative, x, 0.0).expm1(), leaky_relu(x, alpha))
}

/// x where it is positive, and `slope` · x elsewhere.
#[track_caller]
pub fn leaky_relu(x: Var, slope: impl Into<Var>) -> Var {
    select(x.gt(0.0), x, x * slope)
}

/// x, kept between `low` and `high`. The derivative at either bound is 0.
#[track_caller]
pub fn hard_tanh(x: Var, low: f64, high: f64) -> Var {
    select(x.le(low), low, select(x.ge(high), high, x))
}

/// x / 6 + ½, kept between 0 and 1.
#[track_caller]
pub fn hard_sigmoid(x: Var) -> Var {
    hard_tanh(x, -3.0, 3.0) * (1.0 / 6.0) + 0.5
}

/// x times its [`hard_sigmoid`].
#[track_caller]
pub fn hard_swish(x: Var) -> Var {
    x * hard_sigmoid(x)
}
