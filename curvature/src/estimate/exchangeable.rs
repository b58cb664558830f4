//! XTrace and XDiag, in which every probe serves both to build the basis and to sample the remainder.
//!
//! With Pᵢ the projector on the products of all the probes but ωᵢ, each of
//!
//! ```text
//! tᵢ = tr(Pᵢ A) + ωᵢᵀ (I − Pᵢ) A (I − Pᵢ) ωᵢ        dᵢ = diag(Pᵢ A) + ωᵢ ⊙ (I − Pᵢ) A ωᵢ
//! ```
//!
//! is unbiased, and the estimate is their mean. They are not independent, so their spread s² alone understates
//! the error: the mean of k has variance E s² / k + Cov(tᵢ, tⱼ). Let δᵢⱼ be the change in tᵢ when ωⱼ is left out
//! as well. Each tⱼ is unbiased whatever the other probes are, so Cov(tᵢ, tⱼ) = E δᵢⱼ δⱼᵢ, which costs no product.

use ad_core::LinearOperator;
use ad_core::linalg::{Qr, matmul, norm, qr};
use ad_core::ndarray::{Array1, Array2, Axis, Zip, s};
use ad_core::random::Rng;

use super::probes::products;
use super::sketch::{exact_diagonal, exact_trace, redrawing};
use super::statistics::Mean;
use super::{Budget, Estimate, Probes};
use crate::Result;

/// The XTrace estimate of the trace, from half as many probes as products.
///
/// On a spectrum that decays it is the most accurate of the three, and it is exact up to rounding when the rank
/// is below the number of probes. It needs six products or more. With as many products as rows, it returns the
/// exact trace. Under a tolerance it starts afresh with twice the products until that is met.
pub fn xtrace(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate> {
    let budget = budget.into().require(6)?;
    redrawing(operator, budget, exact_trace, &mut |count| {
        Sketch::new(operator, count / 2, budget.probes, rng)?.trace()
    })
}

/// The XDiag estimate of the diagonal. It spends its budget as [`xtrace`] does, and is exact in the same cases.
pub fn xdiag(
    operator: &dyn LinearOperator,
    budget: impl Into<Budget>,
    rng: &mut impl Rng,
) -> Result<Estimate<Array1<f64>>> {
    let budget = budget.into().require(6)?;
    redrawing(operator, budget, exact_diagonal, &mut |count| {
        Sketch::new(operator, count / 2, budget.probes, rng)?.diagonal()
    })
}

/// A Ω = Q R, with one vector in each row of every array. Pᵢ = Q (I − sᵢ sᵢᵀ) Qᵀ.
struct Sketch {
    /// What A is divided by in all the rest, so that products of its entries stay in range.
    scale: f64,
    probes: Array2<f64>,
    /// ωᵢᵀ A ωᵢ.
    forms: Array1<f64>,
    basis: Array2<f64>,
    /// A Q.
    image: Array2<f64>,
    /// The unit vectors sᵢ, each orthogonal to every column of R but rᵢ.
    normals: Array2<f64>,
    /// sᵢᵀ rᵢ.
    heights: Array1<f64>,
}

/// Two probes. Leaving ωⱼ out after ωᵢ removes the unit direction g = (sⱼ − cos · sᵢ) / sin.
struct Pair {
    i: usize,
    j: usize,
    cos: f64,
    sin: f64,
}

impl Sketch {
    fn new(operator: &dyn LinearOperator, k: usize, probes: Probes, rng: &mut dyn Rng) -> Result<Self> {
        let n = operator.dim();
        let probes = probes.draw(k, n, rng)?;
        // Each product gets a tiny coordinate of its own, on which A is zero. That leaves the estimates unbiased,
        // and gives R full rank whatever the rank of A. The extra rows of Q are then a multiple of R⁻¹.
        let mut padded = Array2::zeros((k, n + k));
        padded.slice_mut(s![.., ..n]).assign(&products(operator, &probes)?);
        let forms = Zip::from(probes.rows()).and(padded.rows()).map_collect(|z, y| z.dot(&y.slice(s![..n])));
        let scale = padded.rows().into_iter().map(|y| norm(&y)).fold(f64::MIN_POSITIVE, f64::max);
        padded /= scale;
        padded.slice_mut(s![.., n..]).diag_mut().fill((64.0 * (n + k) as f64 * f64::EPSILON).max(1e-11));

        let Qr { q, r } = qr(&padded.t())?;
        drop(padded);
        let mut normals = q.slice(s![n.., ..]).to_owned();
        normals.rows_mut().into_iter().for_each(|mut s| s /= norm(&s));
        let heights = (&normals * &r.t()).sum_axis(Axis(1));
        let basis = q.slice_move(s![..n, ..]).reversed_axes();
        let image = products(operator, &basis)? / scale;
        Ok(Self { scale, image, probes, forms: forms / scale, basis, normals, heights })
    }

    /// Each probe with the next few, cyclically: enough pairs to estimate their covariance.
    fn pairs(&self) -> Vec<Pair> {
        let k = self.probes.nrows();
        let pairs = (1..=(k / 2).min(8)).flat_map(|offset| (0..k).map(move |i| (i, (i + offset) % k)));
        let pairs = pairs.map(|(i, j)| {
            let cos = self.normals.row(i).dot(&self.normals.row(j));
            Pair { i, j, cos, sin: (1.0 - cos * cos).max(0.0).sqrt() }
        });
        pairs.filter(|pair| pair.sin > 1e-6).collect()
    }

    fn trace(&self) -> Result<Estimate> {
        let (k, s) = (self.probes.nrows(), &self.normals);
        let h = matmul(&self.basis, &self.image.t())?;
        let w = matmul(&self.probes, &self.basis.t())?;
        let t = matmul(&self.probes, &self.image.t())?;
        let dots = |a: &Array2<f64>, b: &Array2<f64>| (a * b).sum_axis(Axis(1));
        // Pᵢ ωᵢ = Q xᵢ, and bᵢ = Qᵀ A (I − Pᵢ) ωᵢ.
        let x = &w - s * &dots(s, &w).insert_axis(Axis(1));
        let b = &t - matmul(&x, &h)?;
        let shs = matmul(&matmul(s, &h)?, &s.t())?;
        let samples = h.diag().sum() - &shs.diag() + &self.forms - dots(&x, &t) - dots(&x, &b);

        let (sw, sb) = (matmul(s, &w.t())?, matmul(s, &b.t())?);
        let change = |i: usize, j: usize, &Pair { cos, sin, .. }: &Pair| {
            let ghg = (shs[[j, j]] - 2.0 * cos * shs[[i, j]] + cos * cos * shs[[i, i]]) / (sin * sin);
            let (gw, gb) = ((sw[[j, i]] - cos * sw[[i, i]]) / sin, (sb[[j, i]] - cos * sb[[i, i]]) / sin);
            (gw * gw - 1.0) * ghg + 2.0 * gw * gb
        };
        let pairs = self.pairs();
        let covariance = pairs.iter().map(|p| change(p.i, p.j, p) * change(p.j, p.i, p)).sum::<f64>();
        let Mean { value, error } = Mean::of(&samples);
        let error = total_error(error, covariance, pairs.len());
        Ok(Estimate::new(value * self.scale, error * self.scale, 2 * k, None))
    }

    fn diagonal(&self) -> Result<Estimate<Array1<f64>>> {
        let (k, n) = self.probes.dim();
        let pairs = self.pairs();
        let (mut value, mut error) = (Array1::zeros(n), Array1::zeros(n));
        // Entries are independent problems, so a strip of them at a time stays in cache.
        for start in (0..n).step_by(512) {
            let strip = start..n.min(start + 512);
            let [omega, q, z] =
                [&self.probes, &self.basis, &self.image].map(|a| a.slice(s![.., strip.clone()]));
            let (qs, zs) = (matmul(&self.normals, &q)?, matmul(&self.normals, &z)?);
            // dᵢ = diag(Q Qᵀ A) + Q sᵢ ⊙ uᵢ.
            let u = &omega * &self.heights.view().insert_axis(Axis(1)) - &zs;
            let (common, samples) = ((&q * &z).sum_axis(Axis(0)), &qs * &u);

            // δᵢⱼ = Q g ⊙ (ωᵢ gᵀrᵢ − A Q g) = −(Q sⱼ − cos · Q sᵢ) ⊙ (A Q sⱼ + cos · uᵢ) / sin².
            let mut covariance = Array1::<f64>::zeros(strip.len());
            let mut first = covariance.clone();
            for &Pair { i, j, cos, sin } in &pairs {
                let weight = sin.powi(-4);
                Zip::from(&mut first)
                    .and(qs.row(j))
                    .and(qs.row(i))
                    .and(zs.row(j))
                    .and(u.row(i))
                    .for_each(|first, qj, qi, zj, ui| *first = weight * (qj - cos * qi) * (zj + cos * ui));
                let second = Zip::from(&mut covariance).and(&first).and(qs.row(i)).and(qs.row(j));
                second.and(zs.row(i)).and(u.row(j)).for_each(|sum, first, qi, qj, zi, uj| {
                    *sum += first * (qi - cos * qj) * (zi + cos * uj);
                });
            }
            for (offset, entry) in strip.enumerate() {
                let mean = Mean::of(&samples.column(offset));
                value[entry] = common[offset] + mean.value;
                error[entry] = total_error(mean.error, covariance[offset], pairs.len());
            }
        }
        Ok(Estimate::new(value * self.scale, error * self.scale, 2 * k, None))
    }
}

/// √(s² / k + Cov), from the sum of δᵢⱼ δⱼᵢ over some pairs. A negative sum is noise, and counts as zero.
fn total_error(independent: f64, covariance: f64, pairs: usize) -> f64 {
    independent.hypot((covariance / pairs.max(1) as f64).max(0.0).sqrt())
}
