//! Strided arrays, and loops over several of them at once.

use smallvec::SmallVec;

use crate::ops::View;
use crate::tape::Shape;

/// How an array's indices map to offsets. A stride of zero repeats an entry.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Strides {
    pub shape: Shape,
    pub strides: Shape,
}

impl Strides {
    pub fn contiguous(shape: &[usize]) -> Self {
        let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
        Self { shape: shape.into(), strides }
    }

    /// Without gaps, and with the axes in this order in memory, the outermost first.
    pub fn in_order(shape: &[usize], order: &[usize]) -> Self {
        let (mut strides, mut next) = (Shape::from_elem(0, shape.len()), 1);
        for &axis in order.iter().rev() {
            strides[axis] = next;
            next *= shape[axis];
        }
        Self { shape: shape.into(), strides }
    }

    /// Axis `i` of the result is axis `order[i]`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        let [shape, strides] =
            [&self.shape, &self.strides].map(|all| order.iter().map(|&axis| all[axis]).collect());
        Self { shape, strides }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The offset of each entry, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        let loops = Loops::of([self]).merged();
        (0..self.size()).map(move |index| loops.offsets(index)[0])
    }

    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        axes.all(|(&length, &stride)| {
            length == 1 || std::mem::replace(&mut expected, stride * length) == stride
        })
    }

    /// Whether two indices may share an entry: not if each axis steps over all the shorter-stepped ones.
    pub fn may_overlap(&self) -> bool {
        let mut reach = 0;
        Loops::of([self]).in_order_of(0).0.iter().rev().any(|&Loop { length, strides: [stride] }| {
            reach += length.saturating_sub(1) * stride;
            reach >= length * stride
        })
    }

    /// Whether the last axis is long enough to vectorise, but its entries are apart.
    pub fn has_strided_rows(&self) -> bool {
        self.shape.last().is_some_and(|&length| length >= 8)
            && self.strides.last().is_some_and(|&stride| stride > 1)
    }

    pub fn broadcast(&self, shape: &[usize]) -> Self {
        let stride = |axis: usize| {
            let own = (axis + self.shape.len()).checked_sub(shape.len());
            own.filter(|&own| self.shape[own] == shape[axis]).map_or(0, |own| self.strides[own])
        };
        Self { shape: shape.into(), strides: (0..shape.len()).map(stride).collect() }
    }

    /// The offset and strides of a view with this `shape`, or `None` if it needs a copy.
    pub fn view(&self, view: &View, shape: &Shape) -> Option<(usize, Self)> {
        let with = |strides: Shape| Self { shape: shape.clone(), strides };
        match view {
            _ if shape.contains(&0) => Some((0, Self::contiguous(shape))),
            View::Broadcast => Some((0, self.broadcast(shape))),
            View::Permute(order) => Some((0, self.permuted(order))),
            View::Slice(span) => {
                let mut strides = self.strides.clone();
                strides[span.axis] *= span.step;
                strides.insert_many(span.axis, span.dilation.map(|apart| apart * self.strides[span.axis]));
                Some((span.start * self.strides[span.axis], with(strides)))
            }
            View::Reshape => self.reshaped(shape).map(|strides| (0, with(strides))),
        }
    }

    /// Each new axis must lie within one evenly spaced run of the old ones.
    fn reshaped(&self, shape: &[usize]) -> Option<Shape> {
        let mut runs = Loops::of([self]).merged().0;
        let mut strides = Shape::from_elem(0, shape.len());
        for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1) {
            let Loop { length, strides: [stride] } = runs.pop()?;
            (length % shape[axis] == 0).then_some(())?;
            strides[axis] = stride;
            if length > shape[axis] {
                runs.push(Loop { length: length / shape[axis], strides: [stride * shape[axis]] });
            }
        }
        Some(strides)
    }

    /// The same array without its first `count` axes.
    pub fn trailing(&self, count: usize) -> Self {
        Self { shape: self.shape[count..].into(), strides: self.strides[count..].into() }
    }
}

/// One loop over N arrays.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Loop<const N: usize> {
    pub length: usize,
    pub strides: [usize; N],
}

impl<const N: usize> Loop<N> {
    pub const ONCE: Self = Self { length: 1, strides: [0; N] };
}

/// Nested loops, the outermost first.
#[derive(Clone, Default)]
pub(super) struct Loops<const N: usize>(pub SmallVec<[Loop<N>; 4]>);

impl<const N: usize> Loops<N> {
    /// The loops over arrays of one shape.
    pub fn of(arrays: [&Strides; N]) -> Self {
        let along =
            |(axis, &length)| Loop { length, strides: arrays.map(|array: &Strides| array.strides[axis]) };
        Self(arrays[0].shape.iter().enumerate().map(along).collect())
    }

    /// The same visits in the same order, in as few loops as possible.
    pub fn merged(self) -> Self {
        let mut merged = SmallVec::<[Loop<N>; 4]>::new();
        for inner in self.0.into_iter().filter(|inner| inner.length != 1) {
            match merged.last_mut() {
                Some(outer) if outer.strides == inner.strides.map(|stride| stride * inner.length) => {
                    *outer = Loop { length: outer.length * inner.length, strides: inner.strides };
                }
                _ => merged.push(inner),
            }
        }
        Self(merged)
    }

    /// Reorders the loops to walk through memory in the order of array `index`, and merges them.
    pub fn in_order_of(mut self, index: usize) -> Self {
        self.0.sort_by_key(|along| std::cmp::Reverse(along.strides[index]));
        self.merged()
    }

    /// Removes the innermost loop.
    pub fn pop(&mut self) -> Loop<N> {
        self.0.pop().unwrap_or(Loop::ONCE)
    }

    /// Removes the longest loop, and among equals the innermost.
    pub fn pop_longest(&mut self) -> Loop<N> {
        let longest = (0..self.0.len()).max_by_key(|&index| self.0[index].length);
        longest.map_or(Loop::ONCE, |index| self.0.remove(index))
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|along| along.length).product()
    }

    /// The offsets of visit number `index`.
    #[inline(always)]
    pub fn offsets(&self, mut index: usize) -> [usize; N] {
        let mut offsets = [0; N];
        let Some((outermost, others)) = self.0.split_first() else { return offsets };
        let mut advance =
            |along: &Loop<N>, steps: usize| (0..N).for_each(|i| offsets[i] += steps * along.strides[i]);
        for along in others.iter().rev() {
            advance(along, index % along.length);
            index /= along.length;
        }
        advance(outermost, index);
        offsets
    }

    /// The offsets of the visits from number `start` on.
    #[inline(always)]
    pub fn list(&self, start: usize, mut offsets: &mut [[usize; N]]) {
        let (inner, mut index) = (self.0.last().copied().unwrap_or(Loop::ONCE), start);
        while !offsets.is_empty() {
            let (run, rest) = offsets.split_at_mut((inner.length - index % inner.length).min(offsets.len()));
            let mut next = self.offsets(index);
            for entry in run.iter_mut() {
                *entry = next;
                (0..N).for_each(|i| next[i] += inner.strides[i]);
            }
            (index, offsets) = (index + run.len(), rest);
        }
    }

    /// The offsets of every visit.
    #[inline(always)]
    pub fn iter(&self) -> Visits<'_, N> {
        Visits { loops: self, remaining: 0..self.count() }
    }
}

/// A type of its own so that stepping is inlined, and a kernel's vectors stay in registers.
pub(super) struct Visits<'a, const N: usize> {
    loops: &'a Loops<N>,
    remaining: std::ops::Range<usize>,
}

impl<const N: usize> Iterator for Visits<'_, N> {
    type Item = [usize; N];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let index = self.remaining.next()?;
        Some(if index == 0 { [0; N] } else { self.loops.offsets(index) })
    }
}
