//! A batch that suits a model and a loss, as the inputs of plans.

use std::sync::Arc;

use ad_core::ndarray::{Array1, Axis};
use ad_core::{Error, Result};

use super::{Batch, Shared, row, sample_shapes, shared};
use crate::{Loss, Model};

/// All that a plan knows of a batch.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shapes {
    /// Of the inputs, the targets and any weights, each with its rows first.
    pub arrays: Vec<Vec<usize>>,
    /// How many of them are inputs.
    pub inputs: usize,
    /// Of one sample's outputs.
    pub output: Vec<usize>,
}

/// Arrays with their [`Shapes`].
#[derive(Clone)]
pub(crate) struct Feed {
    pub arrays: Vec<Shared>,
    pub shapes: Arc<Shapes>,
}

pub(crate) struct Rows {
    pub batch: Batch,
    /// The inputs and targets, for results that list each row.
    pub given: Feed,
    /// The same with any weights, for sums. A row that counts for nothing has weight 0 and the data of one that
    /// counts, so that nothing infinite can come of it.
    pub counted: Feed,
    /// Σ wₙ over the rows that count.
    pub weight: f64,
    /// The same sum with each row's [terms](Loss::count_terms).
    pub terms: f64,
}

impl Shapes {
    pub fn rows(&self) -> usize {
        self.arrays[0][0]
    }

    /// C, the number of outputs of one sample.
    pub fn outputs(&self) -> usize {
        self.output.iter().product()
    }
}

impl Rows {
    pub fn new(batch: Batch, model: &Model, loss: &Loss) -> Result<Self> {
        let output = model.outline(&sample_shapes(&batch.inputs))?.output.clone();
        loss.check_shapes(&output, &batch.targets.shape()[1..])?;
        let ignored = loss.ignored_label(&output, row(&batch.targets, 0).len());
        let (mut weights, mut terms) = (Array1::zeros(batch.rows()), 0.0);
        for (index, weight) in weights.iter_mut().enumerate() {
            let target = row(&batch.targets, index);
            let invalid = |reason| Error::InvalidRow { name: "targets", row: index, reason };
            terms += batch.weight(index) * loss.count_terms(&output, target).map_err(invalid)?;
            let is_ignored = ignored.is_some_and(|ignored| target.iter().all(|&label| label == ignored));
            *weight = if is_ignored { 0.0 } else { batch.weight(index) };
        }

        let feed = |arrays: Vec<Shared>| {
            let shapes = arrays.iter().map(|array| array.shape().to_vec()).collect();
            Feed {
                arrays,
                shapes: Arc::new(Shapes {
                    arrays: shapes,
                    inputs: batch.inputs.len(),
                    output: output.clone(),
                }),
            }
        };
        let given = feed(batch.arrays().cloned().collect());
        let (weight, mut counted) = (weights.sum(), given.arrays.clone());
        let drops_rows = weights.iter().any(|&weight| weight == 0.0);
        if let Some(stand_in) = weights.iter().position(|&weight| weight > 0.0).filter(|_| drops_rows) {
            let chosen =
                Vec::from_iter((0..batch.rows()).map(|n| if weights[n] > 0.0 { n } else { stand_in }));
            counted = counted.iter().map(|array| shared(array.select(Axis(0), &chosen))).collect();
        }
        counted.extend((drops_rows || batch.weights.is_some()).then(|| shared(weights.into_dyn())));
        Ok(Self { given, counted: feed(counted), weight, terms, batch })
    }
}
