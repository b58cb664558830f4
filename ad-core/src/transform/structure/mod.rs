//! Reads a model's structure off the tape: where its weights enter, and which scopes it has.

mod scopes;
mod site;
mod uses;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::scopes::scopes_between;
pub use self::site::Site;
use self::uses::Uses;
use crate::tape::{self, Id, Tape, Var};

/// A parameter array that reaches the output only as the matrix of products z = W a (+ b), or z = Wᵀ a.
///
/// Its gradient is then Σ (∂f/∂z) aᵀ over the sites, and the two factors can be kept apart.
#[derive(Clone, Debug)]
pub struct AffineLayer {
    /// W's index among the parameter arrays.
    pub weight: usize,
    /// The index of b: a neighbouring array that is added to each product and used nowhere else.
    pub bias: Option<usize>,
    /// W's rows.
    pub outputs: usize,
    /// W's columns.
    pub inputs: usize,
    /// W\[i, j\] is entry `i * strides[0] + j * strides[1]` of the array, in row-major order.
    pub strides: [usize; 2],
    /// The name of the scope in which W is first used.
    pub scope: String,
    /// W's uses. The first is not transposed.
    pub sites: Vec<Site>,
}

/// Whether `bias` is added, entry i to row i, to each site's product, and neither is used otherwise.
fn is_bias(uses: &Uses, bias: Id, sites: &[Site]) -> bool {
    let Some(found) = uses.through_views(bias).filter(|found| found.len() == sites.len()) else {
        return false;
    };
    let found: FxHashMap<_, _> = found.iter().map(|found| ((found.node, found.index), found)).collect();
    let added_to = |site: &Site| {
        let sum = uses.sole_sum(site.product.id(), site.row_strides(uses.graph))?;
        Some(uses.broadcast(found.get(&(sum.node, 1 - sum.index))?) == sum.strides)
    };
    uses.graph.size(bias) == sites[0].outputs
        && sites.iter().all(|site| !site.transposed && !site.lookup && added_to(site) == Some(true))
}

fn layer(tape: &Tape, uses: &Uses, params: &[Id], weight: usize) -> Option<AffineLayer> {
    let found = uses.through_views(params[weight])?;
    let mut sites: Vec<Site> = found.iter().map(|found| Site::at(tape, found)).collect::<Option<_>>()?;
    let &Site { outputs, inputs, strides, groups, .. } = sites.first()?;
    for site in &mut sites {
        site.transposed = (site.outputs, site.strides) != (outputs, strides);
        let is_vector = outputs == 1 || inputs == 1;
        let is_transpose = site.outputs == inputs && (is_vector || site.strides == [strides[1], strides[0]]);
        (site.groups == groups && (!site.transposed || (is_transpose && groups == 1))).then_some(())?;
    }
    let bias = [weight + 1, weight.wrapping_sub(1)]
        .into_iter()
        .find(|&bias| params.get(bias).is_some_and(|&bias| is_bias(uses, bias, &sites)));
    let scope = tape.graph.scope(found[0].node).to_owned();
    Some(AffineLayer { weight, bias, outputs, inputs, strides, scope, sites })
}

/// Finds the arrays among `params` that reach `output` only through matrix products and
/// [`gather`](Var::gather), from the tape alone.
///
/// Layers come in the order of their first site, so no later layer with one site feeds an earlier one.
#[track_caller]
pub fn affine_layers(params: &[Var], output: Var) -> Vec<AffineLayer> {
    let Some((params, output)) = tape::ids(params).zip(tape::ids(&[output])) else { return Vec::new() };
    let find = |tape: &mut Tape| {
        let uses = Uses::new(&tape.graph, output[0]);
        let mut layers: Vec<_> =
            (0..params.len()).filter_map(|weight| layer(tape, &uses, &params, weight)).collect();
        // In a product of two parameter arrays only one is the weight, and the other its input.
        let mut products = FxHashSet::default();
        layers.retain(|layer| {
            let repeated = layer.sites.iter().filter(|site| !products.insert(site.product.id()));
            repeated.count() == 0
        });
        layers.sort_by_key(|layer| layer.sites[0].product.id());
        layers
    };
    tape::with(find).unwrap_or_default()
}
