//! Passes over the data, which must give the same rows every time.

use std::sync::Arc;

use ad_core::{Error, Recording, Result, Task, Watch, validate};

use super::{Batch, Rows, Shapes, sample_shapes};
use crate::recorder::borrowed;
use crate::{Loss, Model};

/// Data that can be read any number of times, a batch at a time, such as files too large for memory.
///
/// Every pass must give the same rows. Their order, their batches and their [padding](Batch::padding_mask) may
/// change. A pass that gives other rows, or none, is an error.
///
/// ```
/// use curvature::{Batch, Result, Source, ndarray::Array1};
///
/// struct Squares;
///
/// impl Source for Squares {
///     fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>> {
///         let inputs = (0..100).map(|n| Array1::range(0.0, 10.0, 1.0) + f64::from(10 * n));
///         Ok(Box::new(inputs.map(|x| Batch::new(&x, &x.pow2()))))
///     }
/// }
/// ```
pub trait Source: Send + Sync {
    /// Starts a pass.
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>>;

    /// If a whole pass takes at most this many bytes, 64 MiB by default, a problem keeps it and reads no more.
    fn keep_bytes(&self) -> usize {
        64 << 20
    }
}

impl Source for Vec<Batch> {
    fn batches(&self) -> Result<Box<dyn Iterator<Item = Result<Batch>> + '_>> {
        Ok(Box::new(self.iter().cloned().map(Ok)))
    }

    fn keep_bytes(&self) -> usize {
        usize::MAX
    }
}

/// What one pass over the data shows.
pub(crate) struct Census {
    pub rows: usize,
    /// Σ wₙ.
    pub weight: f64,
    /// Σ wₙ times the row's terms in the loss.
    pub terms: f64,
    /// The most outputs of one sample.
    pub outputs: usize,
    /// Each set of shapes that one sample's inputs have.
    pub inputs: Vec<Vec<Vec<usize>>>,
    /// The first batch, and how many like it would hold as many numbers as all the batches.
    pub typical: Arc<Shapes>,
    pub batches: f64,
}

pub(crate) enum Data {
    Kept(Vec<Rows>),
    Streamed(Box<dyn Source>, Fingerprint),
}

/// Of a set of rows, in any order.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Fingerprint {
    rows: usize,
    keys: u64,
}

fn entries(shapes: &Shapes) -> usize {
    shapes.arrays.iter().map(|shape| shape.iter().product::<usize>()).sum()
}

impl Census {
    fn add(census: &mut Option<Self>, rows: &Rows, loss: &Loss) -> Result<()> {
        let (shapes, inputs) = (&rows.counted.shapes, sample_shapes(&rows.batch.inputs));
        let empty = || Self {
            rows: 0,
            weight: 0.0,
            terms: 0.0,
            outputs: 0,
            inputs: Vec::new(),
            typical: shapes.clone(),
            batches: 0.0,
        };
        let own = census.get_or_insert_with(empty);
        if !own.inputs.contains(&inputs) {
            let both = [shapes.output.clone(), rows.batch.targets.shape()[1..].to_vec()];
            Recording::trace(&borrowed(&both), |both| vec![loss.value(both[0], both[1])])?;
            own.inputs.push(inputs);
        }
        own.rows += shapes.rows();
        own.weight += rows.weight;
        own.terms += rows.terms;
        own.outputs = own.outputs.max(shapes.outputs());
        own.batches += entries(shapes).max(1) as f64 / entries(&own.typical).max(1) as f64;
        Ok(())
    }

    fn finish(census: Option<Self>) -> Result<Self> {
        let census = census.ok_or_else(|| Error::invalid("data", "has no batches"))?;
        if census.terms == 0.0 {
            let reason =
                "counts for nothing: every label is ignored, or the class or sample weights are zero";
            return Err(Error::invalid("data", reason));
        }
        validate::positive("the sum of the sample weights", census.weight.max(census.terms))?;
        Ok(census)
    }
}

impl Fingerprint {
    fn add(&mut self, rows: &Rows, loss: &Loss) {
        self.rows += rows.batch.rows();
        self.keys = (0..rows.batch.rows()).fold(self.keys, |sum, row| sum.wrapping_add(rows.key(row, loss)));
    }

    fn require(self, first: Self) -> Result<()> {
        let reason = match self.rows {
            _ if self == first => return Ok(()),
            0 => "is exhausted after one pass, and curvature needs many. Give a list of its batches, or a source \
                  that starts again"
                .to_owned(),
            rows if rows != first.rows => {
                let count = if rows > first.rows { "more".to_owned() } else { rows.to_string() };
                format!("gave {} rows on one pass and {count} on another. Give the same rows each time", first.rows)
            }
            _ => "gave different rows on two passes, so it defines no one matrix. The cause may be random \
                  augmentation, masking or sampling, a last batch that is dropped after shuffling, or padding that \
                  changes and has no mask. Give the same rows each time, or a list of one pass's batches"
                .to_owned(),
        };
        Err(Error::invalid("the source of the data", reason))
    }
}

/// One pass. An error's row is counted from the start of the pass.
fn read(
    source: &dyn Source,
    model: &Model,
    loss: &Loss,
    mut each: impl FnMut(Rows) -> Result<()>,
) -> Result<()> {
    let (watch, mut earlier) = (Watch::current(), 0);
    for batch in source.batches()? {
        watch.check()?;
        let rows = batch.and_then(|batch| Rows::new(batch, model, loss)).map_err(|error| match error {
            Error::InvalidRow { name, row, reason } => Error::InvalidRow { name, row: earlier + row, reason },
            error => error,
        })?;
        earlier += rows.batch.rows();
        each(rows)?;
    }
    Ok(())
}

impl Data {
    pub fn of_batch(batch: Batch, model: &Model, loss: &Loss) -> Result<(Self, Census)> {
        let (rows, mut census) = (Rows::new(batch, model, loss)?, None);
        Census::add(&mut census, &rows, loss)?;
        Ok((Self::Kept(vec![rows]), Census::finish(census)?))
    }

    /// Reads the source twice: to count it, and to see that it gives the same rows again.
    pub fn of_source(source: Box<dyn Source>, model: &Model, loss: &Loss) -> Result<(Self, Census)> {
        let (mut census, mut fingerprint, mut kept, mut bytes) =
            (None, Fingerprint::default(), Some(Vec::new()), 0);
        read(&*source, model, loss, |rows| {
            Census::add(&mut census, &rows, loss)?;
            fingerprint.add(&rows, loss);
            bytes += size_of::<f64>() * entries(&rows.counted.shapes);
            match &mut kept {
                Some(kept) if bytes <= source.keep_bytes() => kept.push(rows),
                _ => kept = None,
            }
            Ok(())
        })?;
        let (census, streamed) = (Census::finish(census)?, Self::Streamed(source, fingerprint));
        streamed.pass(model, loss, census.rows, |_| Ok(()))?;
        Ok((kept.map_or(streamed, Self::Kept), census))
    }

    /// The batches, if they are kept.
    pub fn kept(&self) -> &[Rows] {
        if let Self::Kept(batches) = self { batches } else { &[] }
    }

    /// Calls `each` on every batch of the `total` rows. If that succeeds, they were the same rows as ever.
    pub fn pass(
        &self,
        model: &Model,
        loss: &Loss,
        total: usize,
        mut each: impl FnMut(&Rows) -> Result<()>,
    ) -> Result<()> {
        if let [only] = self.kept() {
            return each(only);
        }
        let task = Task::start("rows", total);
        let mut each = |rows: &Rows| task.next(rows.batch.rows()).and_then(|()| each(rows));
        let Self::Streamed(source, first) = self else { return self.kept().iter().try_for_each(each) };
        let mut fingerprint = Fingerprint::default();
        read(&**source, model, loss, |rows| {
            fingerprint.add(&rows, loss);
            if fingerprint.rows > first.rows { fingerprint.require(*first) } else { each(&rows) }
        })?;
        fingerprint.require(*first)
    }
}
