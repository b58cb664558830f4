//! Knows a row by what it holds, and not by its place, so that batching and shuffling change nothing.

use std::collections::HashMap;

use ad_core::ndarray::{Array2, IxDyn};
use ad_core::random::seeded;
use ad_core::{Result, validate};

use super::{Rows, Shared, row};
use crate::Loss;

/// Takes one more word into a hash, by folding the two halves of a wide product.
fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash.rotate_left(29) ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Adding zero makes the two zeros alike.
fn mix_numbers<'a>(hash: u64, numbers: impl IntoIterator<Item = &'a f64>) -> u64 {
    numbers.into_iter().fold(hash, |hash, x| mix(hash, (x + 0.0).to_bits()))
}

impl Rows {
    /// A hash of one row's inputs, target and weight, without its padding.
    pub(super) fn key(&self, index: usize, loss: &Loss) -> u64 {
        let (batch, target) = (&self.batch, row(&self.batch.targets, index));
        let ignored = loss.ignored_label(&self.given.shapes.output, target.len());
        let is_counted = |label: &&f64| Some(**label) != ignored;
        let is_kept: Vec<bool> = match &batch.padding_mask {
            Some(mask) => mask.row(index).iter().map(|&x| x != 0.0).collect(),
            None if ignored.is_some() && batch.targets.ndim() == 2 => {
                let last = target.iter().rposition(|label| is_counted(&label));
                (0..target.len()).map(|position| Some(position) <= last).collect()
            }
            None => Vec::new(),
        };
        let start = mix_numbers(0, target.iter().filter(is_counted).chain([&batch.weight(index)]));
        batch.inputs.iter().fold(start, |hash, input| {
            let entries = row(input, index);
            if input.shape().get(1) != Some(&is_kept.len()) || entries.is_empty() {
                return mix_numbers(hash, entries);
            }
            let positions = entries.chunks(entries.len() / is_kept.len()).zip(&is_kept);
            mix_numbers(hash, positions.filter(|position| *position.1).flat_map(|position| position.0))
        })
    }
}

/// The Monte Carlo Fisher's random numbers, along one pass over the data.
///
/// A row's come from the seed, its key, and how many rows with that key came before. Such rows are
/// interchangeable, so they get independent draws in an order that does not matter.
#[derive(Clone)]
pub(crate) struct Draws {
    seed: u64,
    /// The draws for each row.
    count: usize,
    seen: HashMap<u64, u64>,
}

impl Draws {
    pub fn new(seed: u64, count: usize) -> Self {
        Self { seed, count, seen: HashMap::new() }
    }

    /// The numbers for the next batch, with its rows first.
    pub fn next(&mut self, rows: &Rows, loss: &Loss) -> Result<Shared> {
        let shapes = &rows.given.shapes;
        let shape = [vec![shapes.rows()], loss.noise_shape(&shapes.output, self.count)].concat();
        validate::fits("the sampled targets", &shape, "use fewer samples, or the GGN")?;
        let mut noise = Array2::zeros((shapes.rows(), shape[1..].iter().product()));
        for (index, own) in noise.rows_mut().into_iter().enumerate() {
            let key = rows.key(index, loss);
            let earlier = self.seen.entry(key).and_modify(|earlier| *earlier += 1).or_default();
            let rng = &mut seeded(mix(mix(self.seed, key), *earlier));
            loss.draw_noise(&shapes.output, row(&rows.batch.targets, index), own, rng);
        }
        Ok(noise.into_shape_with_order(IxDyn(&shape)).expect("the sizes agree").into_shared())
    }
}
