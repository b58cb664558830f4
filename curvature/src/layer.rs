//! A model's parameters as layers, each a matrix whose per-sample gradient is Σ δ aᵀ over its positions.
//!
//! A weight that enters through products z = W a is such a matrix, with its bias as one more column whose input
//! is 1. Any other array is a layer too: one column, with the array itself as z and 1 as a. So diagonals,
//! Kronecker factors and Jacobians are each written once.

use std::ops::Range;

use ad_core::ndarray::{Array1, Array2, ArrayRef1, ArrayRef2};
use ad_core::transform::{AffineLayer, Site, affine_layers, pullback, vmap_last};
use ad_core::{Layout, Params, Var, concatenate};

/// A run of the parameter vector that belongs to one layer: a weight with its bias, or any other array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The scope that the layer is in, if it is alone there, and otherwise the name of its array.
    pub name: String,
    /// Its positions in the parameter vector.
    pub indices: Range<usize>,
}

/// Where a layer's matrix lies in the parameter vector.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub block: Block,
    pub rows: usize,
    /// The weight's columns, without the bias.
    pub inputs: usize,
    pub weight: usize,
    pub strides: [usize; 2],
    pub bias: Option<usize>,
    /// How many products share the weight in one sample. It is 0 if the array is not such a weight.
    pub positions: usize,
    /// The scope of its first product.
    pub scope: String,
}

impl Layer {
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

/// A layer in the recording of one sample.
pub(crate) struct Traced {
    pub layer: Layer,
    /// Empty if the array is not a weight.
    sites: Vec<Site>,
    array: Var,
}

impl Traced {
    /// Every layer: those with one product in the order that they are used, and then the others.
    pub fn all(layout: &Layout, params: &Params, output: Var) -> Vec<Self> {
        let (arrays, affine) = (layout.arrays(), affine_layers(params.vars(), output));
        let weight = |found: &AffineLayer| {
            let (own, bias) = (&arrays[found.weight], found.bias.map(|bias| &arrays[bias].range));
            let ends = bias.unwrap_or(&own.range);
            let alone = affine.iter().filter(|other| other.scope == found.scope).count() == 1;
            let layer = Layer {
                block: Block {
                    name: if alone && !found.scope.is_empty() { &found.scope } else { &own.name }.clone(),
                    indices: own.range.start.min(ends.start)..own.range.end.max(ends.end),
                },
                rows: found.outputs,
                inputs: found.inputs,
                weight: own.range.start,
                strides: found.strides,
                bias: bias.map(|bias| bias.start),
                positions: found.sites.iter().map(|site| site.positions).sum(),
                scope: found.scope.clone(),
            };
            Self { layer, sites: found.sites.clone(), array: params.vars()[found.weight] }
        };
        let other = |index: usize| {
            let block = Block { name: arrays[index].name.clone(), indices: arrays[index].range.clone() };
            let (rows, weight) = (block.indices.len(), block.indices.start);
            let layer = Layer {
                block,
                rows,
                inputs: 1,
                weight,
                strides: [1, 1],
                bias: None,
                positions: 0,
                scope: String::new(),
            };
            Self { layer, sites: Vec::new(), array: params.vars()[index] }
        };
        let taken =
            |index: usize| affine.iter().any(|found| found.weight == index || found.bias == Some(index));
        let others = (0..arrays.len()).filter(|&index| !taken(index) && !arrays[index].range.is_empty());
        let mut all: Vec<Self> = affine.iter().map(weight).chain(others.map(other)).collect();
        all.sort_by_key(|traced| traced.layer.positions != 1);
        all
    }

    /// The recorded values that make up z.
    pub fn products(&self) -> Vec<Var> {
        if self.sites.is_empty() {
            vec![self.array]
        } else {
            self.sites.iter().map(|site| site.product).collect()
        }
    }

    /// Adjoints or tangents of [`products`](Self::products), as rows × positions.
    pub fn to_matrix(&self, like_products: &[Var]) -> Var {
        if self.sites.is_empty() {
            return like_products[0].reshape([self.layer.rows, 1]);
        }
        concatenate(
            &self.sites.iter().zip(like_products).map(|(site, &z)| site.to_matrix(z)).collect::<Vec<_>>(),
            1,
        )
    }

    /// The seed that moves z along `direction`, for a layer with one product.
    pub fn seed(&self, direction: Var) -> (Var, Var) {
        (self.sites[0].product, self.sites[0].from_matrix(direction))
    }

    /// a, as inputs × positions.
    pub fn input(&self) -> Var {
        if self.sites.is_empty() {
            return Var::ones([1, 1]);
        }
        concatenate(&self.sites.iter().map(Site::input).collect::<Vec<_>>(), 1)
    }

    /// a with the bias's input, as columns × positions.
    pub fn augmented_input(&self) -> Var {
        match self.layer.bias {
            Some(_) => concatenate(&[self.input(), Var::ones([1, self.layer.positions])], 0),
            None => self.input(),
        }
    }
}

/// For each layer, δ = uᵀ ∂f/∂z as rows × positions × K, for the K columns u of `cotangents` (outputs × K).
pub(crate) fn adjoints(layers: &[Traced], output: Var, cotangents: Var) -> Vec<Var> {
    vmap_last(&[cotangents], |column| {
        let products: Vec<Var> = layers.iter().flat_map(Traced::products).collect();
        let mut all = pullback(&[(output, column[0].reshape(output.shape()))], &products).into_iter();
        let own =
            |layer: &Traced| layer.to_matrix(&all.by_ref().take(layer.products().len()).collect::<Vec<_>>());
        layers.iter().map(own).collect()
    })
}
