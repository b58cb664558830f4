//! The two number types that kernels are written over.

use ndarray::{ArcArray, IxDyn};
use num_traits::Float;
use pulp::Simd;

/// `f64` or `f32`.
pub(crate) trait Real: Float + faer::traits::RealField + Send + Sync + 'static {
    const SINGLE: bool = size_of::<Self>() == 4;
    /// Adding this rounds to a whole number, which is then in the low bits.
    const ROUND: Self;

    /// One vector register.
    type Vector<S: Simd>: Copy;

    fn of(x: f64) -> Self;
    fn wide(self) -> f64;
    /// 2ᵏ from k + `ROUND`, for the k of normal numbers.
    fn power_of_two(rounded: Self) -> Self;
    /// The array in this type, without a copy if it has it already.
    fn share(array: &ArcArray<f64, IxDyn>) -> ArcArray<Self, IxDyn>;

    fn splat<S: Simd>(simd: S, x: Self) -> Self::Vector<S>;
    /// ab + c.
    fn multiply_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

macro_rules! real {
    ($real:ident, $vector:ident, $splat:ident, $multiply_add:ident, $share:expr) => {
        impl Real for $real {
            const ROUND: Self = 1.5 / Self::EPSILON;

            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn of(x: f64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn power_of_two(rounded: Self) -> Self {
                Self::from_bits(
                    (rounded.to_bits() << (Self::MANTISSA_DIGITS - 1)).wrapping_add(Self::to_bits(1.0)),
                )
            }

            fn share(array: &ArcArray<f64, IxDyn>) -> ArcArray<Self, IxDyn> {
                $share(array)
            }

            #[inline(always)]
            fn splat<S: Simd>(simd: S, x: Self) -> S::$vector {
                simd.$splat(x)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$multiply_add(a, b, c)
            }
        }
    };
}

real!(f64, f64s, splat_f64s, mul_add_e_f64s, ArcArray::clone);
real!(f32, f32s, splat_f32s, mul_add_e_f32s, |array: &ArcArray<f64, IxDyn>| array
    .mapv(f32::of)
    .into_shared());
