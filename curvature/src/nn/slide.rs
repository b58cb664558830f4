//! Windows that slide over the axes of an image.

use ad_core::{Var, Window, select};

/// How a window moves along one axis. The default is a stride of 1, with no gaps and no padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    /// The step between windows.
    pub stride: usize,
    /// The step between the entries of one window.
    pub dilation: usize,
    /// The entries added before the axis, and after it.
    pub padding: [usize; 2],
}

impl Default for Slide {
    fn default() -> Self {
        Self { stride: 1, dilation: 1, padding: [0; 2] }
    }
}

impl Slide {
    /// A window without gaps, with the same padding at both ends.
    pub fn new(stride: usize, padding: usize) -> Self {
        Self { stride, dilation: 1, padding: [padding; 2] }
    }

    /// The distance from a window's first entry to past its last, if the window has entries and moves.
    pub(super) fn reach(self, size: usize) -> Option<usize> {
        let span = size.checked_sub(1)?.checked_mul(self.dilation)?.checked_add(1)?;
        (self.stride > 0 && self.dilation > 0).then_some(span)
    }

    pub(super) fn window(self, size: usize) -> Window {
        Window { size, stride: self.stride, dilation: self.dilation }
    }
}

/// A \[channels, …\] image with its padding, which holds `fill`. It fails the trace unless the windows fit.
#[track_caller]
pub(super) fn padded(
    operation: &'static str,
    image: Var,
    sizes: &[usize],
    slides: &[Slide],
    fill: f64,
) -> Var {
    let shape = image.shape();
    if shape.len() != sizes.len() + 1 || slides.len() != sizes.len() {
        let axes = slides.len();
        let detail =
            format!("a window {sizes:?} that slides along {axes} axes does not fit an image {shape:?}");
        return Var::refuse(operation, detail);
    }
    let (mut result, mut inside) = (image, Var::ones(&shape[1..]));
    for (axis, (&size, slide)) in sizes.iter().zip(slides).enumerate() {
        let Slide { stride, dilation, padding: [before, after] } = *slide;
        result = result.pad(axis + 1, before, after);
        inside = inside.pad(axis, before, after);
        if slide.reach(size).is_none_or(|reach| reach > result.dim(axis + 1)) {
            let window = format!("a window {sizes:?} with stride {stride} and dilation {dilation}");
            return Var::refuse(operation, format!("{window} does not fit {shape:?}"));
        }
    }
    if fill == 0.0 || result.shape() == shape { result } else { select(inside, result, fill) }
}

/// The windows of a padded image as a view: [channels, size₁, count₁, size₂, count₂, …].
#[track_caller]
pub(super) fn windows(mut image: Var, sizes: &[usize], slides: &[Slide]) -> Var {
    for (axis, (&size, slide)) in sizes.iter().zip(slides).enumerate().rev() {
        image = image.windows(axis + 1, slide.window(size));
    }
    image
}
