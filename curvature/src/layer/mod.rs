//! A model's parameters as layers, each a matrix whose per-sample gradient is Σ δ aᵀ over its positions.
//!
//! A weight that enters through products z = W a is such a matrix, with its bias as one more column whose input
//! is 1. An embedding is one whose inputs are one-hot. Any other array is a layer too: one column, with the array
//! itself as z and 1 as a. So diagonals, Kronecker factors and Jacobians are each written once.

mod factors;
mod traced;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};
use ad_core::transform::{AffineLayer, affine_layers};
use ad_core::{Layout, Params, Var};

pub(crate) use self::factors::{Columns, Factors, Term};
pub(crate) use self::traced::Traced;
use crate::part::dotted;

/// A run of the parameter vector that belongs to one layer: a weight with its bias, or any other array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The scope that the layer is in, if it is alone there, and otherwise the name of its array.
    pub name: String,
    /// Its positions in the parameter vector.
    pub indices: Range<usize>,
}

/// How an array enters one sample's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// As the weight of one product with one vector.
    Single,
    /// As a weight that meets several vectors. Its uses make this many [`Term`]s.
    Shared { terms: usize },
    /// In any other way.
    Plain,
}

/// Where a layer's matrix lies in the parameter vector.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Layer {
    pub block: Block,
    pub rows: usize,
    /// The weight's columns, without the bias.
    pub inputs: usize,
    pub weight: usize,
    pub strides: [usize; 2],
    pub bias: Option<usize>,
    pub role: Role,
    /// The scope of its first product.
    pub scope: String,
    /// The weight's and the bias's indices in the layout.
    arrays: (usize, Option<usize>),
}

impl Layer {
    fn plain(layout: &Layout, array: usize) -> Self {
        let entry = &layout.arrays()[array];
        Self {
            block: Block { name: entry.name.clone(), indices: entry.range.clone() },
            rows: entry.range.len(),
            inputs: 1,
            weight: entry.range.start,
            strides: [1, 1],
            bias: None,
            role: Role::Plain,
            scope: String::new(),
            arrays: (array, None),
        }
    }

    fn affine(layout: &Layout, found: &AffineLayer) -> Self {
        let plain = Self::plain(layout, found.weight);
        let (own, bias) = (&plain.block.indices, found.bias.map(|bias| &layout.arrays()[bias].range));
        let ends = bias.unwrap_or(own);
        Self {
            block: Block { indices: own.start.min(ends.start)..own.end.max(ends.end), ..plain.block },
            rows: found.outputs,
            inputs: found.inputs,
            strides: found.strides,
            bias: bias.map(|bias| bias.start),
            role: match positions(found) {
                1 => Role::Single,
                _ => Role::Shared { terms: traced::terms(&found.sites).len() },
            },
            scope: found.scope.clone(),
            arrays: (found.weight, found.bias),
            ..plain
        }
    }

    /// Every layer of one sample's recording, with the number of vectors that it meets. The weights come first,
    /// in the order that they are used.
    pub fn find(params: &Params, output: Var) -> Vec<(Self, usize)> {
        let (layout, affine) = (params.layout(), affine_layers(params.vars(), output));
        let mut in_scope: HashMap<&str, usize> = HashMap::new();
        affine.iter().for_each(|found| *in_scope.entry(&found.scope).or_default() += 1);
        let weight = |found: &AffineLayer| {
            let mut layer = Self::affine(layout, found);
            if in_scope[found.scope.as_str()] == 1 && !found.scope.is_empty() {
                layer.block.name = dotted(&found.scope);
            }
            (layer, positions(found))
        };
        let taken: HashSet<usize> =
            affine.iter().flat_map(|found| [Some(found.weight), found.bias]).flatten().collect();
        let others = (0..layout.arrays().len()).filter(|array| !taken.contains(array));
        let others = others.map(|array| (Self::plain(layout, array), 1)).filter(|(layer, _)| layer.rows > 0);
        affine.iter().map(weight).chain(others).collect()
    }

    /// The layers that hold for two recordings of a model. An array that they use in different ways is plain.
    pub fn common(layout: &Layout, own: Vec<Self>, others: &[Self]) -> Vec<Self> {
        let others: HashMap<usize, &Self> = others.iter().map(|layer| (layer.weight, layer)).collect();
        let agreed = |layer: Self| match others.get(&layer.weight) {
            Some(other) if layer.is_like(other) && layer.role == Role::Single => {
                vec![Self { role: other.role, ..layer }]
            }
            Some(other) if layer.is_like(other) => vec![layer],
            _ => [layer.arrays.0]
                .into_iter()
                .chain(layer.arrays.1)
                .map(|array| Self::plain(layout, array))
                .collect(),
        };
        own.into_iter().flat_map(agreed).collect()
    }

    /// Whether the two are one matrix used in one way, at any number of positions.
    fn is_like(&self, other: &Self) -> bool {
        let form = |own: &Self| (own.arrays, own.rows, own.strides, own.terms(), own.role == Role::Plain);
        form(self) == form(other)
    }

    /// How many [`Term`]s its gradient has.
    pub fn terms(&self) -> usize {
        if let Role::Shared { terms } = self.role { terms } else { 1 }
    }

    pub fn columns(&self) -> usize {
        self.inputs + usize::from(self.bias.is_some())
    }

    /// The position of entry (row, column) in the parameter vector.
    pub fn index(&self, row: usize, column: usize) -> usize {
        match self.bias {
            Some(bias) if column == self.inputs => bias + row,
            _ => self.weight + row * self.strides[0] + column * self.strides[1],
        }
    }

    /// This layer's matrix within a parameter vector.
    pub fn read(&self, flat: &ArrayRef1<f64>) -> Array2<f64> {
        Array2::from_shape_fn((self.rows, self.columns()), |(row, column)| flat[self.index(row, column)])
    }

    /// Adds a matrix to this layer's part of a parameter vector.
    pub fn add_to(&self, flat: &mut Array1<f64>, matrix: &ArrayRef2<f64>) {
        matrix.indexed_iter().for_each(|((row, column), value)| flat[self.index(row, column)] += value);
    }
}

fn positions(found: &AffineLayer) -> usize {
    found.sites.iter().map(|site| site.positions * site.groups).sum()
}
