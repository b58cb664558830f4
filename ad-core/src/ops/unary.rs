//! Element-wise functions of one array.

use std::f64::consts::{FRAC_2_SQRT_PI, TAU};
use std::ops::Neg;
use std::sync::Arc;

use super::{Batch, ByAddress, Call, Primitive, select, size};
use crate::tape::{Shape, Var, record};

/// A user's function of one number, with its derivative.
pub(crate) struct Map {
    name: &'static str,
    pub value: Box<dyn Fn(f64) -> f64 + Send + Sync>,
    derivative: Box<dyn Fn(Var, Var) -> Var + Send + Sync>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
#[cfg_attr(test, derive(strum::VariantNames, strum::IntoStaticStr))]
pub(crate) enum Unary {
    Neg,
    Square,
    Sqrt,
    /// A constant power, by its bits.
    Power(u64),
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Atan,
    Tanh,
    /// sech² x, which 1 − tanh² x loses in the tails.
    TanhSlope,
    Sigmoid,
    Softplus,
    Relu,
    Abs,
    Sign,
    Floor,
    Erf,
    Erfc,
    LogNormalCdf,
    Lgamma,
    /// The derivative of this order of the digamma function.
    Polygamma(u32),
    /// 0 for a finite number, 1 for an infinity and 2 for NaN.
    Classify,
    Map(ByAddress<Map>),
}

impl Primitive for Unary {
    fn name(&self) -> &'static str {
        match self {
            Self::Neg => "neg",
            Self::Square => "square",
            Self::Sqrt => "sqrt",
            Self::Power(_) => "powf",
            Self::Exp => "exp",
            Self::Expm1 => "expm1",
            Self::Log => "log",
            Self::Log1p => "log1p",
            Self::Sin => "sin",
            Self::Cos => "cos",
            Self::Atan => "atan",
            Self::Tanh | Self::TanhSlope => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Softplus => "softplus",
            Self::Relu => "relu",
            Self::Abs => "abs",
            Self::Sign => "sign",
            Self::Floor => "floor",
            Self::Erf => "erf",
            Self::Erfc => "erfc",
            Self::LogNormalCdf => "log_normal_cdf",
            Self::Lgamma => "lgamma",
            Self::Polygamma(_) => "polygamma",
            Self::Classify => "classify",
            Self::Map(map) => map.0.name,
        }
    }

    fn jvp(&self, call: &Call, tangents: &[Option<Var>]) -> Option<Var> {
        let (x, y, t) = (call.args[0], call.output, tangents[0]?);
        Some(match self {
            Self::Neg => -t,
            Self::Square => t * (2.0 * x),
            Self::Sqrt => t * (0.5 / y),
            Self::Power(bits) => {
                let power = f64::from_bits(*bits);
                t * (power * x.powf(power - 1.0))
            }
            Self::Exp => t * y,
            Self::Expm1 => t * x.exp(),
            Self::Log => t / x,
            Self::Log1p => t / (1.0 + x),
            Self::Sin => t * x.cos(),
            Self::Cos => t * -x.sin(),
            Self::Atan => t / (1.0 + x.square()),
            Self::Tanh => t * x.unary(Self::TanhSlope),
            Self::TanhSlope => t * (-2.0 * x.tanh() * y),
            // Not σ(1 − σ), which loses its relative accuracy in one tail.
            Self::Sigmoid => t * (0.25 * (0.5 * x).unary(Self::TanhSlope)),
            Self::Softplus => t * x.sigmoid(),
            Self::Relu => t * x.gt(0.0),
            Self::Abs => t * x.sign(),
            Self::Sign | Self::Floor | Self::Classify => return None,
            Self::Erf => t * (FRAC_2_SQRT_PI * (-x.square()).exp()),
            Self::Erfc => t * (-FRAC_2_SQRT_PI * (-x.square()).exp()),
            Self::LogNormalCdf => t * inverse_mills_ratio(x, y),
            Self::Lgamma => t * x.unary(Self::Polygamma(0)),
            Self::Polygamma(order) => t * x.unary(Self::Polygamma(order + 1)),
            Self::Map(map) => t * (map.0.derivative)(x, y),
        })
    }

    fn transpose(&self, _: &Call, _: usize, cotangent: Var) -> Option<Var> {
        matches!(self, Self::Neg).then(|| -cotangent)
    }

    fn batch(&self, batch: &Batch) -> Var {
        batch.args[0].unary(self.clone())
    }

    fn cost(&self, _: &[&Shape], output: &Shape) -> f64 {
        let cheap =
            matches!(self, Self::Neg | Self::Square | Self::Relu | Self::Abs | Self::Sign | Self::Floor);
        size(output) * if cheap { 4.0 } else { 50.0 }
    }
}

/// φ(x) / Φ(x), given log Φ(x).
///
/// Far to the left the two logarithms cancel. There, with z = −x, it is z + 1/(z + 2/(z + 3/(z + …))), whose
/// derivatives of every order are accurate too. Each branch sees a harmless argument where it is not chosen.
fn inverse_mills_ratio(x: Var, log_cdf: Var) -> Var {
    const EDGE: f64 = 10.0;
    let far = x.lt(-EDGE);
    let z = select(far, -x, EDGE);
    let fraction = (1..=14).rev().fold(z, |rest, k| z + f64::from(k) / rest);
    select(far, fraction, select(far, 0.0, -0.5 * (x.square() + TAU.ln()) - log_cdf).exp())
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident => $primitive:ident;)*) => {
        $($(#[$doc])* #[track_caller] pub fn $method(self) -> Self { self.unary(Unary::$primitive) })*
    };
}

/// Element-wise functions.
impl Var {
    methods! {
        /// x².
        square => Square;
        /// √x.
        sqrt => Sqrt;
        /// eˣ.
        exp => Exp;
        /// eˣ − 1, accurate near zero.
        expm1 => Expm1;
        /// The natural logarithm.
        log => Log;
        /// log(1 + x), accurate near zero.
        log1p => Log1p;
        /// The sine.
        sin => Sin;
        /// The cosine.
        cos => Cos;
        /// The arctangent.
        atan => Atan;
        /// The hyperbolic tangent.
        tanh => Tanh;
        /// σ(x) = 1 / (1 + e⁻ˣ).
        sigmoid => Sigmoid;
        /// log(1 + eˣ), without overflow.
        softplus => Softplus;
        /// max(x, 0), whose derivative at 0 is 0.
        relu => Relu;
        /// |x|, whose derivative at 0 is 0.
        abs => Abs;
        /// −1, 0 or 1, with derivative 0.
        sign => Sign;
        /// The greatest whole number not above x, with derivative 0.
        floor => Floor;
        /// The error function.
        erf => Erf;
        /// 1 − erf x, accurate in the right tail.
        erfc => Erfc;
        /// log Φ(x) for the standard normal distribution function Φ, accurate in both tails.
        log_normal_cdf => LogNormalCdf;
        /// log |Γ(x)|.
        lgamma => Lgamma;
    }

    /// 1 / x.
    #[track_caller]
    pub fn recip(self) -> Self {
        1.0 / self
    }

    /// A whole power. Its derivatives of every order are right at zero.
    #[track_caller]
    pub fn powi(self, power: i32) -> Self {
        self.powf(power.into())
    }

    /// A constant power.
    #[track_caller]
    pub fn powf(self, power: f64) -> Self {
        match power {
            0.0 => Self::ones(self.dims()),
            1.0 => self,
            2.0 => self.square(),
            _ => self.unary(Unary::Power(power.to_bits())),
        }
    }

    /// Applies your own function of one number to each entry.
    ///
    /// `derivative(x, y)` gives dy/dx from the input and the output. That one rule serves every transform.
    ///
    /// ```
    /// use ad_core::{Function, ndarray::array};
    ///
    /// let f = Function::trace([1], |x| x.map("cbrt", f64::cbrt, |_, y| 1.0 / (3.0 * y.square())).sum())?;
    /// assert!((f.hessian(&array![8.0])?[[0, 0]] + 1.0 / 144.0).abs() < 1e-15);
    /// # Ok::<(), ad_core::Error>(())
    /// ```
    #[track_caller]
    pub fn map(
        self,
        name: &'static str,
        value: impl Fn(f64) -> f64 + Send + Sync + 'static,
        derivative: impl Fn(Var, Var) -> Var + Send + Sync + 'static,
    ) -> Self {
        let map = Map { name, value: Box::new(value), derivative: Box::new(derivative) };
        self.unary(Unary::Map(ByAddress(Arc::new(map))))
    }

    #[track_caller]
    pub(crate) fn unary(self, primitive: Unary) -> Self {
        record(primitive, &[self], &self.dims())
    }
}

impl Neg for Var {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}
