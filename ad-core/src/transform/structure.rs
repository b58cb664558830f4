//! Reads a model's structure off the tape: where its weights enter, and which scopes it has.

use rustc_hash::{FxHashMap, FxHashSet};

use super::operation::is_linear;
use crate::ops::{Binary, Labels, Op, View};
use crate::tape::{self, Graph, Id, Node, Shape, Tape, Var};

/// One use of a weight matrix W, in a product z = W a.
///
/// Whatever their shapes on the tape, z is an [outputs, positions] matrix and a an [inputs, positions] one. A
/// dense layer has one position; a convolution has one for each pixel.
#[derive(Clone, Debug)]
pub struct Site {
    /// z, as it stands on the tape.
    pub product: Var,
    /// How many columns a and z have.
    pub positions: usize,
    input: Var,
    input_order: Shape,
    product_order: Shape,
    inputs: usize,
    outputs: usize,
}

impl Site {
    /// a, as an [inputs, positions] matrix.
    pub fn input(&self) -> Var {
        self.input.permute(&self.input_order).reshape([self.inputs, self.positions])
    }

    /// An array with the shape of [`product`](Self::product), such as its adjoint, as [outputs, positions].
    pub fn to_matrix(&self, like_product: Var) -> Var {
        like_product.permute(&self.product_order).reshape([self.outputs, self.positions])
    }

    /// The inverse of [`to_matrix`](Self::to_matrix).
    pub fn from_matrix(&self, matrix: Var) -> Var {
        matrix.reshape(self.product.permute(&self.product_order).dims()).unpermute(&self.product_order)
    }
}

/// A parameter array that reaches the output only as the matrix W of products z = W a (+ b).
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
    /// W's uses.
    pub sites: Vec<Site>,
}

/// The uses, as (node, argument's index), of each node that carries a derivative to the output.
struct Uses<'a> {
    graph: &'a Graph,
    output: Id,
    uses: FxHashMap<Id, Vec<(Id, usize)>>,
}

/// A use of a view of an array, with the view's strides into that array's row-major order.
struct Use {
    node: Id,
    index: usize,
    strides: Shape,
}

fn row_major(shape: &[usize]) -> Shape {
    (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect()
}

impl<'a> Uses<'a> {
    fn new(graph: &'a Graph, output: Id) -> Self {
        let mut uses: FxHashMap<Id, Vec<_>> = FxHashMap::default();
        for id in graph.reachable(0, &[output], Node::tangent_args) {
            for (index, &arg) in graph[id].tangent_args().iter().enumerate() {
                uses.entry(arg).or_default().push((id, index));
            }
        }
        Self { graph, output, uses }
    }

    /// Every use of `array`, seen through reshapes and permutations. `None` if one cannot be followed.
    fn through_views(&self, array: Id) -> Option<Vec<Use>> {
        let mut found = Vec::new();
        let mut open = vec![(array, row_major(self.graph.shape(array)))];
        while let Some((id, strides)) = open.pop() {
            (id != self.output).then_some(())?;
            for &(node, index) in self.uses.get(&id).into_iter().flatten() {
                let (from, to) = (self.graph.shape(id), self.graph.shape(node));
                match &self.graph[node].op {
                    Op::View(View::Permute(order)) => {
                        open.push((node, order.iter().map(|&a| strides[a]).collect()))
                    }
                    Op::View(View::Reshape) if from == to => open.push((node, strides.clone())),
                    Op::View(View::Reshape) if strides == row_major(from) => open.push((node, row_major(to))),
                    _ => found.push(Use { node, index, strides: strides.clone() }),
                }
            }
        }
        found.sort_by_key(|found| found.node);
        Some(found)
    }

    /// The site at a use of a weight, with W's strides.
    fn site(&self, tape: &Tape, found: &Use) -> Option<(Site, [usize; 2])> {
        let node = &self.graph[found.node];
        let Op::Contract(contract) = &node.op else { return None };
        let Labels { args, output } = &*contract.0;
        let (own, other) = (&args[found.index], &args[1 - found.index]);
        let shape = self.graph.shape(node.args[found.index]);
        let mut axes: Vec<usize> = (0..own.len()).collect();
        axes.sort_by_key(|&axis| std::cmp::Reverse(found.strides[axis]));
        let (rows, columns): (Vec<usize>, Vec<usize>) =
            axes.iter().partition(|&&axis| output.contains(&own[axis]));
        if rows.iter().any(|&axis| other.contains(&own[axis])) {
            return None;
        }
        // The array is a matrix only if all its row axes lie on one side of all its column axes.
        let long = |axes: &[usize]| axes.iter().copied().filter(|&axis| shape[axis] != 1).collect::<Vec<_>>();
        let [outputs, inputs] =
            [&rows, &columns].map(|axes| axes.iter().map(|&axis| shape[axis]).product::<usize>());
        let strides = if long(&axes) == [long(&rows), long(&columns)].concat() {
            [inputs, 1]
        } else {
            (long(&axes) == [long(&columns), long(&rows)].concat()).then_some([1, outputs])?
        };
        let order = |leading: &[usize], labels: &Shape| -> Shape {
            let wanted =
                leading.iter().map(|&axis| &own[axis]).chain(output.iter().filter(|l| !own.contains(l)));
            wanted.filter_map(|label| labels.iter().position(|other| other == label)).collect()
        };
        let site = Site {
            product: tape.var(found.node),
            positions: self.graph.size(found.node).checked_div(outputs).filter(|&n| n * inputs > 0)?,
            input: tape.var(node.args[1 - found.index]),
            input_order: order(&columns, other),
            product_order: order(&rows, output),
            inputs,
            outputs,
        };
        Some((site, strides))
    }

    /// Whether `bias` is added, entry i to row i, to each site's product, and neither is used otherwise.
    fn is_bias(&self, bias: Id, sites: &[Site]) -> bool {
        let Some(uses) = self.through_views(bias).filter(|uses| uses.len() == sites.len()) else {
            return false;
        };
        let added_to = |site: &Site, found: &Use| {
            let (sum, product) = (&self.graph[found.node], site.product.id());
            let (shape, own) = (self.graph.shape(product), self.graph.shape(sum.args[found.index]));
            if sum.op != Op::Binary(Binary::Add)
                || product == self.output
                || self.uses[&product] != [(found.node, 1 - found.index)]
                || self.graph.shape(found.node) != shape
            {
                return false;
            }
            let ordered: Shape = site.product_order.iter().map(|&axis| shape[axis]).collect();
            site.product_order.iter().zip(row_major(&ordered)).all(|(&axis, stride)| {
                let at = (axis + own.len()).checked_sub(shape.len()).filter(|&at| own[at] != 1);
                shape[axis] == 1 || at.map_or(0, |at| found.strides[at]) == stride / site.positions
            })
        };
        self.graph.size(bias) == sites[0].outputs
            && sites.iter().all(|site| uses.iter().any(|found| added_to(site, found)))
    }
}

/// Finds the arrays among `params` that reach `output` only through matrix products, from the tape alone.
///
/// Layers come in the order of their first site, so no later layer with one site feeds an earlier one.
#[track_caller]
pub fn affine_layers(params: &[Var], output: Var) -> Vec<AffineLayer> {
    let Some((params, output)) = tape::ids(params).zip(tape::ids(&[output])) else { return Vec::new() };
    let find = |tape: &mut Tape| {
        let uses = Uses::new(&tape.graph, output[0]);
        let layer = |weight: usize| {
            let found = uses.through_views(params[weight])?;
            let (sites, strides): (Vec<_>, Vec<_>) =
                found.iter().map(|found| uses.site(tape, found)).collect::<Option<_>>()?;
            let (outputs, inputs) = sites.first().map(|site| (site.outputs, site.inputs))?;
            let alike =
                sites.iter().zip(&strides).all(|(site, s)| site.outputs == outputs && *s == strides[0]);
            let bias = [weight + 1, weight.wrapping_sub(1)]
                .into_iter()
                .find(|&bias| params.get(bias).is_some_and(|&bias| uses.is_bias(bias, &sites)));
            let scope = tape.graph.scope(found[0].node).to_owned();
            alike.then(|| AffineLayer { weight, bias, outputs, inputs, strides: strides[0], scope, sites })
        };
        let mut layers: Vec<_> = (0..params.len()).filter_map(layer).collect();
        // In a product of two parameter arrays only one is the weight, and the other its input.
        let mut products = FxHashSet::default();
        layers.retain(|layer| {
            let own = || layer.sites.iter().map(|site| site.product.id());
            let free = own().all(|product| !products.contains(&product));
            products.extend(own());
            free
        });
        layers.sort_by_key(|layer| layer.sites[0].product.id());
        layers
    };
    tape::with(find).unwrap_or_default()
}

/// The names of the [scopes](crate::scope) through which `params` reach `output`, in order of first use.
///
/// The name `""` stands for the nodes outside every scope, and is left out if those are all plainly linear.
#[track_caller]
pub fn scopes_between(params: &[Var], output: Var) -> Vec<String> {
    let Some((params, output)) = tape::ids(params).zip(tape::ids(&[output])) else { return Vec::new() };
    let find = |Tape { graph, .. }: &mut Tape| {
        let mut active: FxHashSet<Id> = params.into_iter().collect();
        let mut names: Vec<String> = Vec::new();
        for id in graph.reachable(0, &output, Node::tangent_args) {
            let moving = graph[id].tangent_args().iter().filter(|arg| active.contains(arg)).count();
            if moving == 0 {
                continue;
            }
            active.insert(id);
            let linear = is_linear(&graph[id], |arg| active.contains(arg));
            let name = graph.scope(id);
            let worth_naming = !(linear && name.is_empty());
            if worth_naming && !names.iter().rev().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        names
    };
    tape::with(find).unwrap_or_default()
}
