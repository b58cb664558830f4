//! Means and maxima of windows.

use ad_core::{Var, select};

use super::Slide;
use super::slide::{padded, windows};

/// The mean of each `size` × `size` window of a \[channels, height, width\] image. Partial windows are dropped.
#[track_caller]
pub fn avg_pool2d(image: Var, size: usize, stride: usize) -> Var {
    avg_pool(image, &[size; 2], &[Slide::new(stride, 0); 2])
}

/// The largest entry of each window, as in [`avg_pool2d`]. Tied entries share the derivative equally, so that
/// it has no preferred corner; [`max_pool`] follows PyTorch.
///
/// ```
/// use curvature::ad_core::{Var, evaluate, grad};
///
/// let [slopes] = evaluate(|| [grad(|x| curvature::nn::max_pool2d(x, 2, 2).sum(), Var::ones([1, 2, 2]))])?;
/// assert!(slopes.iter().all(|&slope| slope == 0.25));
/// # Ok::<(), curvature::Error>(())
/// ```
#[track_caller]
pub fn max_pool2d(image: Var, size: usize, stride: usize) -> Var {
    let (sizes, slides) = ([size; 2], [Slide::new(stride, 0); 2]);
    let all = windows(padded("max_pool2d", image, &sizes, &slides, 0.0), &sizes, &slides).move_axis(3, 2);
    all.reshape([all.dim(0), all.dim(1) * all.dim(2), all.dim(3), all.dim(4)]).max_axis(1)
}

/// The mean of each window of a \[channels, …\] image, with a size and a [`Slide`] for each further axis.
///
/// Padding counts as zeros.
#[track_caller]
pub fn avg_pool(image: Var, sizes: &[usize], slides: &[Slide]) -> Var {
    let operation = ["avg_pool", "avg_pool1d", "avg_pool2d"].get(sizes.len()).unwrap_or(&"avg_pool");
    let mut sums = windows(padded(operation, image, sizes, slides, 0.0), sizes, slides);
    for axis in 1..=sizes.len() {
        sums = sums.sum_axis(axis);
    }
    sums * sizes.iter().map(|&size| size as f64).product::<f64>().recip()
}

/// The largest entry of each window, as in [`avg_pool`], with its position in its channel in row-major order.
///
/// Padding counts as −∞.
#[track_caller]
pub fn max_pool(image: Var, sizes: &[usize], slides: &[Slide]) -> Largest {
    let operation = ["max_pool", "max_pool1d", "max_pool2d"].get(sizes.len()).unwrap_or(&"max_pool");
    let values = padded(operation, image, sizes, slides, f64::NEG_INFINITY);
    let mut pooled = Largest { values, positions: Var::zeros(values.shape()) };
    // One axis at a time, from the last, finds the first maximum in row-major order with the fewest comparisons.
    let mut step = 1.0;
    for (at, (&size, slide)) in sizes.iter().zip(slides).enumerate().rev() {
        let axis = at + 1;
        let along = places(pooled.values, axis) - slide.padding[0] as f64;
        let values = pooled.values.windows(axis, slide.window(size));
        let positions = (pooled.positions + step * along).windows(axis, slide.window(size));
        pooled = Largest { values, positions }.along(axis);
        step *= image.dim(axis) as f64;
    }
    pooled
}

/// 0, 1, … along `axis`, in a shape that broadcasts against `x`.
#[track_caller]
fn places(x: Var, axis: usize) -> Var {
    let mut shape = vec![1; x.ndim().saturating_sub(axis).max(1)];
    shape[0] = x.dim(axis);
    Var::arange(shape[0]).reshape(shape)
}

/// Maxima, and where they lie. Among tied entries the first wins and takes the whole derivative, as in PyTorch.
#[derive(Clone, Copy, Debug)]
pub struct Largest {
    /// The maxima.
    pub values: Var,
    /// Their positions, in the same shape. They cost nothing unless they are used.
    pub positions: Var,
}

impl Largest {
    /// The largest entries of `x` along an axis, which is removed.
    #[track_caller]
    pub fn of(x: Var, axis: usize) -> Self {
        Self { values: x, positions: places(x, axis).broadcast_to(x.shape()) }.along(axis)
    }

    /// The largest of these values along an axis, which is removed. Each keeps its position.
    #[track_caller]
    pub fn along(self, axis: usize) -> Self {
        if self.values.dim(axis) == 0 {
            let failed =
                Var::refuse("max", format!("shape {:?} has no entries to compare", self.values.shape()));
            return Self { values: failed, positions: failed };
        }
        let Self { values, positions } = self.tournament(axis);
        Self { values: values.remove_axis(axis), positions: positions.remove_axis(axis) }
    }

    /// Neighbours meet in pairs until one entry is left, so the work is linear and the nodes are few.
    #[track_caller]
    fn tournament(self, axis: usize) -> Self {
        match self.values.dim(axis) {
            1 => self,
            n if n % 2 == 1 => self.part(axis, 0..n - 1, 1).tournament(axis).or(self.part(axis, n - 1..n, 1)),
            n => self.part(axis, 0..n, 2).or(self.part(axis, 1..n, 2)).tournament(axis),
        }
    }

    #[track_caller]
    fn part(self, axis: usize, range: std::ops::Range<usize>, step: usize) -> Self {
        let values = self.values.slice_step(axis, range.clone(), step);
        Self { values, positions: self.positions.slice_step(axis, range, step) }
    }

    /// These entries, or the later ones where those are larger.
    #[track_caller]
    fn or(self, later: Self) -> Self {
        let larger = later.values.gt(self.values);
        let values = select(larger, later.values, self.values);
        Self { values, positions: select(larger, later.positions, self.positions) }
    }
}
