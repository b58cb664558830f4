//! A problem's layers and parts, which hold for every shape of sample in its data.

use std::sync::Arc;

use ad_core::Result;

use super::Problem;
use crate::data::Census;
use crate::layer::{Block, Layer, Role};
use crate::model::Outline;
use crate::{Model, part};

pub(super) struct Structure {
    pub layers: Vec<Layer>,
    parts: Vec<String>,
}

impl Structure {
    pub fn of(model: &Model, census: &Census) -> Result<Arc<Self>> {
        model.require_parameters()?;
        let outlines: Vec<_> =
            census.inputs.iter().map(|inputs| model.outline(inputs)).collect::<Result<_>>()?;
        let common = |layers, others: &Arc<Outline>| Layer::common(model.layout(), layers, &others.layers);
        let mut layers = outlines[1..].iter().fold(outlines[0].layers.clone(), common);
        layers.sort_by_key(|layer| layer.role != Role::Single);
        let scopes: Vec<&str> =
            outlines.iter().flat_map(|outline| &outline.scopes).map(String::as_str).collect();
        Ok(Arc::new(Self { layers, parts: part::parts(&scopes) }))
    }
}

impl Problem {
    /// The model's [scopes](ad_core::scope), in order of use, by dotted names such as `block.norm`. No two overlap,
    /// and their [terms](super::Point::residual_term) sum to H − G.
    ///
    /// The operations of `block` that are outside its inner scopes make the part `block.other`. Those outside every
    /// scope make `other`, unless they are all linear.
    pub fn parts(&self) -> &[String] {
        &self.0.structure.parts
    }

    /// Which of the [`parts`](Self::parts) holds the operations of a scope, as the tape names it.
    pub(crate) fn part_of(&self, scope: &str) -> Option<usize> {
        self.parts().iter().position(|name| part::covers(name, scope))
    }

    /// The layers, which cover the parameter vector in order. They are found on the tape.
    pub fn blocks(&self) -> Vec<Block> {
        let mut blocks: Vec<Block> = self.layers().iter().map(|layer| layer.block.clone()).collect();
        blocks.sort_by_key(|block| block.indices.start);
        blocks
    }

    /// Those with one product in the order that they are used, and then the others.
    pub(crate) fn layers(&self) -> &[Layer] {
        &self.0.structure.layers
    }
}
