//! One export of a module, with its tensors, as a function of one row.

use std::collections::HashMap;
use std::io::{Read, Seek};
use std::sync::Arc;

use ad_core::ndarray::{ArrayD, Axis, IxDyn};
use ad_core::random::{Rng, RngExt, seeded};
use ad_core::{Plan, Recording, Var, concatenate, select, stack, validate};

use crate::archive::schema::{self, Meta, Range, Size};
use crate::archive::{Archive, Kind, Tensor, Tensors};
use crate::error::{Error, Result, damaged};
use crate::graph::{Graph, Scale, Slot};

const ONE_ROW: &str = "export it with a batch of one row on axis 0 of every input, as in \
    `torch.export.export(model, (inputs[:1],))`, and only if the model treats each row by itself";

pub(crate) struct Export {
    pub graph: Graph,
    /// The name, the recorded type and shape, and the kind of each input.
    pub inputs: Vec<(String, Meta, Kind)>,
    fixed: Vec<(Slot, Arc<Tensor>)>,
    ranges: HashMap<String, Range>,
    rows: Size,
}

impl Export {
    /// Parameters and buffers come from `state`, which may belong to an earlier export.
    pub fn read<R: Read + Seek>(
        program: schema::Program,
        archive: &mut Archive<R>,
        state: &Tensors,
    ) -> Result<Self> {
        let (graph, constants) = (Graph::read(&program.graph_module)?, archive.tensors("constants")?);
        let stored = |(name, slot): &(String, Slot), tensor: Option<&Arc<Tensor>>| {
            let shape = graph.metas[*slot].as_ref().and_then(Meta::shape);
            let tensor = tensor.filter(|tensor| Some(&tensor.shape) == shape.as_ref());
            let missing = || damaged(format!("it has no `{name}` of the shape that the program needs"));
            Ok((*slot, tensor.ok_or_else(missing)?.clone()))
        };
        graph.parameters.iter().try_for_each(|entry| stored(entry, state.get(&entry.0)).map(drop))?;
        let fixed =
            graph.fixed.iter().map(|entry| stored(entry, constants.get(&entry.0).or(state.get(&entry.0))));
        let fixed = fixed.collect::<Result<_>>()?;

        let input = |(name, slot): &(String, Slot)| {
            let meta = graph.metas[*slot].clone().ok_or_else(|| damaged(format!("`{name}` has no shape")))?;
            let kind =
                meta.dtype.kind().ok_or_else(|| Error::Refused(format!("the input `{name}` is complex")))?;
            Ok((name.clone(), meta, kind))
        };
        let inputs: Vec<_> = graph.inputs.iter().map(input).collect::<Result<_>>()?;
        let batch = |(_, meta, _): &(String, Meta, Kind)| meta.sizes.first().map(Size::fixed);
        let rows = inputs.first().filter(|first| inputs.iter().all(|input| batch(input) == batch(first)));
        let Some(rows) = rows.and_then(|(_, meta, _)| meta.sizes.first().cloned()) else {
            return Err(Error::Refused(format!(
                "the program's inputs have no first axis in common; {ONE_ROW}"
            )));
        };
        let export = Self { graph, inputs, fixed, ranges: program.range_constraints, rows };
        export.rehearse(state)?;
        Ok(export)
    }

    pub fn is_dynamic(&self) -> bool {
        self.inputs.iter().any(|(_, meta, _)| meta.shape().is_none())
    }

    /// Whether it covers a sample whose inputs have these shapes.
    pub fn accepts(&self, shapes: &[&[usize]]) -> bool {
        let mut symbols = HashMap::new();
        let mut fits = |size: &Size, length: usize| match size {
            Size::Fixed(fixed) => *fixed == length,
            Size::Dynamic { expr_str, .. } => {
                let name = expr_str.strip_prefix("Symbol('").and_then(|rest| rest.split('\'').next());
                let Range { min_val, max_val } =
                    name.and_then(|name| self.ranges.get(name)).copied().unwrap_or_default();
                // PyTorch writes a least length of 2 where it allows any.
                let range = min_val.filter(|&least| least > 2).unwrap_or(1)..=max_val.unwrap_or(i64::MAX);
                range.contains(&(length as i64))
                    && *symbols.entry(expr_str.clone()).or_insert(length) == length
            }
        };
        shapes.len() == self.inputs.len()
            && self.inputs.iter().zip(shapes).all(|((_, meta, _), shape)| {
                let sizes = &meta.sizes[1..];
                sizes.len() == shape.len()
                    && sizes.iter().zip(*shape).all(|(size, &length)| fits(size, length))
            })
    }

    /// The output for one sample, with a `Var` for each of the graph's parameters.
    pub fn sample(&self, parameters: &[Var], inputs: &[Var]) -> Var {
        let scale = self.rows.fixed().filter(|&rows| rows > 1).map_or(Scale::AsExported, Scale::OneRowOf);
        let row: Vec<_> = inputs.iter().map(|input| input.insert_axis(0)).collect();
        let output = self.batch(parameters, &row, scale);
        if output.shape().first() == Some(&1) { output.remove_axis(0) } else { output }
    }

    fn batch(&self, parameters: &[Var], inputs: &[Var], scale: Scale) -> Var {
        let slots = self.graph.parameters.iter().chain(&self.graph.inputs).map(|&(_, slot)| slot);
        let fixed = self.fixed.iter().map(|(slot, tensor)| (*slot, Var::shared(tensor.shared())));
        self.graph.replay(slots.zip(parameters.iter().chain(inputs).copied()).chain(fixed), scale)
    }

    /// Records the example, so that a step that no rule takes is refused at once.
    ///
    /// An export of several rows is replayed with one, which gives the same function only if rows do not meet and
    /// every size that counts them is recognised. So the two are compared on a random batch.
    fn rehearse(&self, state: &Tensors) -> Result<()> {
        let tensors: Vec<_> = self.graph.parameters.iter().map(|(name, _)| &state[name]).collect();
        let rows = self.rows.fixed().unwrap_or(3);
        let example = |(name, meta, _): &(String, Meta, Kind)| {
            let sample = meta.sizes[1..].iter().map(Size::example);
            let shape: Option<Vec<_>> = [Some(rows)].into_iter().chain(sample).collect();
            shape.filter(|_| rows > 0).ok_or_else(|| damaged(format!("`{name}` has no example")))
        };
        let inputs: Vec<_> = self.inputs.iter().map(example).collect::<Result<_>>()?;
        let shapes: Vec<&[usize]> =
            tensors.iter().map(|tensor| &tensor.shape).chain(&inputs).map(|s| &s[..]).collect();
        let whole = Recording::trace(&shapes, |vars| {
            let (parameters, inputs) = vars.split_at(tensors.len());
            vec![self.batch(parameters, inputs, Scale::AsExported)]
        })?;
        if rows == 1 {
            return Ok(());
        }

        let compare = || -> ad_core::Result<bool> {
            let plan = Plan::trace(&shapes, |vars| {
                let (parameters, inputs) = vars.split_at(tensors.len());
                let together = whole.call(vars)[0];
                let together = together.reshape([rows, together.size() / rows]);
                let pair = |row: usize| {
                    let alone =
                        self.sample(parameters, &inputs.iter().map(|x| x.at(row)).collect::<Vec<_>>());
                    stack(&[together.at(row), alone.flatten()], 0)
                };
                // Masked logits are −∞.
                let pairs = concatenate(&[pair(0), pair(rows - 1)], 1);
                vec![select(pairs.abs().lt(f64::INFINITY), pairs, 0.0)]
            })?;
            // Layers that start at zero would hide what lies behind them.
            let rng = &mut seeded(0);
            let mut nonzero = |x: f64| if x == 0.0 { rng.random_range(0.001..0.01) } else { x };
            let mut arrays: Vec<_> =
                tensors.iter().map(|tensor| tensor.to_array().mapv_into(&mut nonzero)).collect();
            for (shape, (.., kind)) in inputs.iter().zip(&self.inputs) {
                arrays.push(random_input(shape, *kind, rng)?);
            }
            let pairs =
                plan.run(&arrays.iter().map(|array| array.view()).collect::<Vec<_>>())?.swap_remove(0);
            let largest = pairs.fold(0.0, |largest: f64, x| largest.max(x.abs()));
            Ok(pairs.lanes(Axis(0)).into_iter().all(|pair| (pair[0] - pair[1]).abs() <= 1e-9 * largest))
        };
        let reason = match compare() {
            Ok(true) => return Ok(()),
            Ok(false) => "a row's output changes when it is run without the others".into(),
            Err(error @ ad_core::Error::Interrupted) => return Err(error.into()),
            Err(error) => format!("it cannot be run for one row: {error}"),
        };
        Err(Error::Refused(format!("the program was exported for several rows, and {reason}; {ONE_ROW}")))
    }
}

/// Entries that nearly every model takes: fractions, or 0 and 1 for tokens and masks.
fn random_input(shape: &[usize], kind: Kind, rng: &mut impl Rng) -> ad_core::Result<ArrayD<f64>> {
    validate::fits("the example", shape, "use fewer rows")?;
    let mut array = ArrayD::from_shape_simple_fn(IxDyn(shape), || rng.random_range(0.1..0.9));
    if kind != Kind::Real {
        array.mapv_inplace(f64::round);
    }
    Ok(array)
}
