//! Special functions that `libm` lacks.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

use super::math::polynomial;

/// log Φ(x).
pub(super) fn log_normal_cdf(x: f64) -> f64 {
    if x > 0.0 {
        (-0.5 * libm::erfc(x * FRAC_1_SQRT_2)).ln_1p()
    } else if x > -30.0 {
        (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)).ln()
    } else {
        // Φ(x) = φ(x) / |x| · Σ (−1)ᵏ (2k − 1)!! / x²ᵏ, asymptotically.
        let series = polynomial(1.0 / (x * x), &[1.0, -1.0, 3.0, -15.0, 105.0, -945.0, 10395.0, -135_135.0]);
        -0.5 * (x * x + TAU.ln()) + (series / -x).ln()
    }
}

/// ψ⁽ⁿ⁾(x), the derivative of order n + 1 of log |Γ|. It is NaN at the poles.
pub(super) fn polygamma(order: u32, mut x: f64) -> f64 {
    /// B₂, B₄, … B₁₆.
    const BERNOULLI: [f64; 8] = [
        1.0 / 6.0,
        -1.0 / 30.0,
        1.0 / 42.0,
        -1.0 / 30.0,
        5.0 / 66.0,
        -691.0 / 2730.0,
        7.0 / 6.0,
        -3617.0 / 510.0,
    ];
    let (n, sign) = (f64::from(order), if order.is_multiple_of(2) { 1.0 } else { -1.0 });
    if x <= 0.0 {
        let pole = x == x.floor();
        return if pole {
            f64::NAN
        } else {
            sign * polygamma(order, 1.0 - x) - PI * cotangent_derivative(order, x)
        };
    }
    // ψ⁽ⁿ⁾(x) = ψ⁽ⁿ⁾(x + 1) − (−1)ⁿ n! / xⁿ⁺¹ carries x up to where the asymptotic series has converged.
    let mut sum = 0.0;
    while x < 15.0 + n {
        sum += x.powi(-1 - order as i32);
        x += 1.0;
    }
    let power = x.powi(-(order as i32));
    let mut term = power;
    sum += 0.5 * power / x + if order == 0 { -x.ln() } else { power / n };
    for (k, bernoulli) in (1..).map(|k| 2.0 * f64::from(k)).zip(BERNOULLI) {
        term *= if k == 2.0 { (n + 1.0) / 2.0 } else { (k + n - 1.0) * (k + n - 2.0) / (k * (k - 1.0)) };
        term /= x * x;
        sum += bernoulli * term;
    }
    -sign * (1..=order).map(f64::from).product::<f64>() * sum
}

/// dⁿ/dxⁿ cot πx, a polynomial in c = cot πx since c′ = −π (1 + c²).
fn cotangent_derivative(order: u32, x: f64) -> f64 {
    let mut coefficients = vec![0.0, 1.0];
    for _ in 0..order {
        let slope = |power: usize| coefficients.get(power).map_or(0.0, |c| -PI * power as f64 * c);
        coefficients = (0..=coefficients.len()).map(|i| slope(i + 1) + slope(i.saturating_sub(1))).collect();
    }
    let cotangent = 1.0 / (PI * (x - x.round())).tan();
    coefficients.iter().rev().fold(0.0, |sum, c| sum * cotangent + c)
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    #[test]
    fn polygamma_matches_closed_forms() {
        let (euler, zeta_3) = (0.577_215_664_901_532_9, 1.202_056_903_159_594_2);
        assert_relative_eq!(polygamma(0, 1.0), -euler, max_relative = 1e-14);
        assert_relative_eq!(polygamma(0, -0.5), 2.0 - euler - 4f64.ln(), max_relative = 1e-12);
        assert_relative_eq!(polygamma(1, 0.5), PI * PI / 2.0, max_relative = 1e-14);
        assert_relative_eq!(polygamma(1, -0.5), PI * PI / 2.0 + 4.0, max_relative = 1e-14);
        assert_relative_eq!(polygamma(2, 1.0), -2.0 * zeta_3, max_relative = 1e-14);
        assert_relative_eq!(polygamma(3, 1.0), PI.powi(4) / 15.0, max_relative = 1e-14);
        assert!(polygamma(0, -2.0).is_nan());
    }

    #[test]
    fn the_tail_of_log_normal_cdf_continues_the_middle() {
        let direct = |x: f64| (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)).ln();
        for x in [-30.0, -33.0, -36.0, 0.5] {
            assert_relative_eq!(log_normal_cdf(x), direct(x), max_relative = 1e-14);
        }
    }
}
