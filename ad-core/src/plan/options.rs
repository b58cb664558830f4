//! The choices that are made when a recording becomes a plan.

/// The numbers that a plan computes in. Its inputs and outputs are `f64` in either case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// `f64`.
    #[default]
    Double,
    /// `f32`: about twice as fast, in half the memory. A plan that holds a factorisation, or indexes an axis longer
    /// than 2²⁴, is computed in `f64` all the same.
    Single,
}

impl Precision {
    /// The gap between 1 and the next number.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::Double => f64::EPSILON,
            Self::Single => f32::EPSILON.into(),
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Self::Double => size_of::<f64>(),
            Self::Single => size_of::<f32>(),
        }
    }
}

/// The options of [`Plan::new`](super::Plan::new).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlanOptions {
    /// The numbers that it computes in.
    pub precision: Precision,
    /// How many leading inputs are the point that [`Plan::hold`](super::Plan::hold) takes.
    pub held: Option<usize>,
}
