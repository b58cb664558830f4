//! Debug builds check the promise that the kernels' `unsafe` code rests on.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::allocate::extent;
use super::draft::{Buffer, BufferId, Home, Place, Work};

/// Whether each operand lies within its buffer, in every tile up to `last`, and what is written is writable and is no
/// other operand's buffer.
pub(super) fn is_in_bounds(work: &Work, buffers: &[Buffer], last: usize) -> bool {
    let places = work.operands(buffers);
    let inside = |place: &&Place| {
        let (buffer, layout) = (&buffers[place.buffer as usize], &place.layout);
        let start = if buffer.home == Home::Scalars { 0 } else { place.offset + last * place.step };
        let reach = || layout.shape.iter().zip(&layout.strides).map(|(length, stride)| (length - 1) * stride);
        layout.size() == 0 || start + reach().sum::<usize>() < buffer.len
    };
    let mut uses = FxHashMap::<BufferId, usize>::default();
    places.iter().for_each(|place| *uses.entry(place.buffer).or_default() += 1);
    let writable = |place: &&Place| {
        let given =
            matches!(buffers[place.buffer as usize].home, Home::Input(_) | Home::Constant(_) | Home::Scalars);
        !given && uses[&place.buffer] == 1
    };
    places.iter().all(inside) && places[work.reads()..].iter().all(writable)
}

/// Whether no two buffers share memory while both are in use. A lasting buffer always is.
pub(super) fn are_apart(steps: &[Vec<BufferId>], buffers: &[Buffer], offsets: &[usize]) -> bool {
    let mut lives = FxHashMap::<BufferId, [usize; 2]>::default();
    for (time, step) in steps.iter().enumerate() {
        for &id in step.iter().filter(|&&id| buffers[id as usize].len > 0) {
            let life = if buffers[id as usize].lasting { [0, steps.len()] } else { [time, time + 1] };
            lives.entry(id).or_insert(life)[1] = life[1];
        }
    }
    // At one time, buffers end before others begin.
    let mut events: Vec<_> =
        lives.into_iter().flat_map(|(id, life)| [(life[0], true, id), (life[1], false, id)]).collect();
    events.sort_unstable();
    let mut ends_by_start = BTreeMap::new();
    events.into_iter().all(|(_, begins, id)| {
        let start = offsets[id as usize];
        if !begins {
            return ends_by_start.remove(&start).is_some();
        }
        let end = start + extent(&buffers[id as usize]);
        let free = ends_by_start.range(..end).next_back().is_none_or(|(_, &other)| other <= start);
        ends_by_start.insert(start, end);
        free
    })
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::kernels::Strides;
    use crate::plan::lower::COPY;

    fn buffers() -> [Buffer; 2] {
        [4, 4].map(|len| Buffer {
            home: Home::Whole,
            len,
            stage: 0,
            settled: false,
            lasting: false,
            escapes: true,
        })
    }

    #[test]
    fn an_overrun_or_an_overlap_is_found() {
        let place =
            |buffer, step| Place { buffer, offset: 0, step, layout: Rc::new(Strides::contiguous(&[2])) };
        let work = |source| Work::Single { op: COPY, args: vec![source], output: place(1, 0), total: None };
        assert!(is_in_bounds(&work(place(0, 2)), &buffers(), 1));
        assert!(!is_in_bounds(&work(place(0, 2)), &buffers(), 2));
        assert!(!is_in_bounds(&work(place(1, 0)), &buffers(), 0));

        assert!(are_apart(&[vec![0], vec![1]], &buffers(), &[0, 0]));
        assert!(are_apart(&[vec![0, 1]], &buffers(), &[0, 4]));
        assert!(!are_apart(&[vec![0], vec![1], vec![0]], &buffers(), &[0, 3]));
    }
}
