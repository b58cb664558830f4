//! A layer in the recording of one sample.

use std::collections::HashMap;

use ad_core::transform::{Site, affine_layers};
use ad_core::{Error, Params, Var, concatenate};

use super::{Layer, Role};

/// Uses of one array that are alike, and so count as positions of one product.
pub(crate) struct Traced<'a> {
    pub layer: &'a Layer,
    /// Empty if the array is not a weight.
    pub(super) sites: Vec<Site>,
    array: Var,
}

/// A weight's sites, by whether they are transposed and whether they are lookups.
pub(super) fn terms(sites: &[Site]) -> Vec<Vec<Site>> {
    let kind = |site: &Site| (site.transposed, site.lookup);
    let mut sites = sites.to_vec();
    sites.sort_by_key(kind);
    sites.chunk_by(|a, b| kind(a) == kind(b)).map(<[Site]>::to_vec).collect()
}

impl<'a> Traced<'a> {
    /// Each of each layer's [terms](Layer::terms), in order.
    pub fn all(layers: &'a [Layer], params: &Params, output: Var) -> Vec<Self> {
        let affine = affine_layers(params.vars(), output);
        let affine: HashMap<usize, _> = affine.iter().map(|found| (found.weight, found)).collect();
        let own = |layer: &'a Layer| {
            let sites = match affine.get(&layer.arrays.0) {
                _ if layer.role == Role::Plain => vec![Vec::new()],
                Some(found) if layer.is_like(&Layer::affine(params.layout(), found)) => terms(&found.sites),
                _ => {
                    Var::fail(other_layers(layer));
                    vec![Vec::new(); layer.terms()]
                }
            };
            sites.into_iter().map(move |sites| Self { layer, sites, array: params.vars()[layer.arrays.0] })
        };
        layers.iter().flat_map(own).collect()
    }

    /// The recorded values that make up z.
    pub fn products(&self) -> Vec<Var> {
        if self.sites.is_empty() {
            vec![self.array]
        } else {
            self.sites.iter().map(|site| site.product).collect()
        }
    }

    /// Adjoints or tangents of [`products`](Self::products), as outputs × positions.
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
        match &self.sites[..] {
            [site] if site.positions * site.groups == 1 => (site.product, site.from_matrix(direction)),
            _ => (self.array, Var::fail(other_layers(self.layer))),
        }
    }

    /// a, as inputs × (positions × groups).
    pub fn input(&self) -> Var {
        if self.sites.is_empty() {
            return Var::ones([1, 1]);
        }
        concatenate(&self.sites.iter().map(Site::input).collect::<Vec<_>>(), 1)
    }
}

impl Layer {
    /// Inputs, along their first axis, with the bias's input of 1 after them.
    pub fn augmented(&self, input: Var) -> Var {
        match self.bias {
            Some(_) => concatenate(&[input, Var::ones(input.slice(0, ..1).shape())], 0),
            None => input,
        }
    }
}

fn other_layers(layer: &Layer) -> Error {
    let reason =
        format!("make the model use {:?} in another way than the problem's data did", layer.block.name);
    Error::invalid("inputs", reason)
}
