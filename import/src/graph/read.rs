//! From the JSON's nodes to steps: names become slots, blocks are inlined, and what the output does not need goes.

use std::collections::HashMap;

use super::builder::Builder;
use super::screen::screen;
use super::{Arg, Graph, Place, Slot, Step, signature};
use crate::archive::schema::{self, Argument, InputSpec, Node};
use crate::error::{Result, damaged};
use crate::rules;

type Names<'a> = HashMap<&'a str, Slot>;

impl Graph {
    pub fn read(module: &schema::Module) -> Result<Self> {
        let (mut builder, mut names, graph) = (Builder::default(), Names::new(), &module.graph);
        let [mut parameters, mut fixed, mut inputs] = [(); 3].map(|()| Vec::new());
        for spec in &module.signature.input_specs {
            let (list, arg, name) = match spec {
                InputSpec::Parameter { arg, parameter_name } => (&mut parameters, arg, parameter_name),
                InputSpec::Buffer { arg, buffer_name: name }
                | InputSpec::TensorConstant { arg, tensor_constant_name: name } => (&mut fixed, arg, name),
                InputSpec::UserInput { arg: Argument::Tensor(arg) } => (&mut inputs, arg, &arg.name),
                _ => continue,
            };
            list.push((name.clone(), builder.define(&arg.name, graph, &mut names)));
        }
        // A node that reads any other kind of input has no rule, and is listed with the rest of those.
        for name in graph.inputs.iter().flat_map(defined).flatten() {
            if !names.contains_key(name) {
                builder.define(name, graph, &mut names);
            }
        }
        builder.block(graph, &mut names, Gradients::Flow)?;
        let output = builder.resolve(signature::output(module)?, &names)?;

        let Builder { steps, metas, misreads, .. } = builder;
        let needed = needed(&steps, output, metas.len());
        let misread = misreads.iter().filter(|(step, _)| needed.get(*step).is_none_or(|&needed| needed));
        let kept = steps.iter().zip(&needed).filter_map(|(step, needed)| needed.then_some(step));
        screen(kept, misread.map(|&(_, writer)| &steps[writer]), &metas)?;
        let steps =
            steps.into_iter().zip(needed).filter_map(|(step, needed)| needed.then_some(step)).collect();
        Ok(Self { steps, metas, parameters, fixed, inputs, output })
    }
}

/// Whether each step leads to the output. One with no result and no rule may change anything, unless it is a check.
fn needed(steps: &[Step], output: Slot, slots: usize) -> Vec<bool> {
    let mut wanted = vec![false; slots];
    wanted[output] = true;
    let mut needed = vec![false; steps.len()];
    for (step, needed) in steps.iter().zip(&mut needed).rev() {
        let is_check =
            ["_assert", "sym_constrain", "_print", "profiler."].iter().any(|s| step.name.starts_with(s));
        let mut results = step.outputs.iter().flatten().peekable();
        *needed = if results.peek().is_none() { !is_check } else { results.any(|&slot| wanted[slot]) };
        step.reads().for_each(|slot| wanted[slot] |= *needed);
    }
    needed
}

/// The names that a node's result gives to values.
fn defined(result: &Argument) -> Vec<Option<&str>> {
    match result {
        Argument::Tensor(schema::Name { name }) | Argument::Symbol(name) => vec![Some(name)],
        Argument::Tensors(list) => list.iter().map(|item| Some(item.name.as_str())).collect(),
        Argument::Either(inner) => defined(inner),
        _ => vec![None],
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Gradients {
    Flow,
    Stop,
}

impl Builder {
    fn define<'a>(&mut self, name: &'a str, graph: &schema::Graph, names: &mut Names<'a>) -> Slot {
        let slot = self.new_value(graph.tensor_values.get(name).cloned());
        names.insert(name, slot);
        slot
    }

    fn resolve(&mut self, name: &str, names: &Names) -> Result<Slot> {
        Ok(self.present(*names.get(name).ok_or_else(|| damaged(format!("`{name}` is used but never made")))?))
    }

    fn arg(&mut self, argument: &Argument, names: &Names) -> Result<Arg> {
        Ok(match argument {
            Argument::None(_) => Arg::None,
            Argument::Tensor(schema::Name { name }) | Argument::Symbol(name) => {
                Arg::Value(self.resolve(name, names)?)
            }
            Argument::Tensors(list) => {
                let items = list.iter().map(|item| self.resolve(&item.name, names).map(Arg::Value));
                Arg::List(items.collect::<Result<_>>()?)
            }
            Argument::Number(number) => Arg::Number(number.0),
            Argument::Numbers(list) => Arg::List(list.iter().map(|number| Arg::Number(number.0)).collect()),
            Argument::Text(text) => Arg::Text(text.clone()),
            Argument::Either(inner) => self.arg(inner, names)?,
            Argument::List(list) => {
                Arg::List(list.iter().map(|item| self.arg(item, names)).collect::<Result<_>>()?)
            }
            Argument::Block { .. } | Argument::Other(_) => Arg::Other,
        })
    }

    fn block<'a>(
        &mut self,
        graph: &'a schema::Graph,
        names: &mut Names<'a>,
        gradients: Gradients,
    ) -> Result<()> {
        for node in &graph.nodes {
            let first = node.inputs.first().map(|first| &first.arg);
            match (node.target.strip_prefix("torch.ops.higher_order."), first) {
                (Some("wrap_with_set_grad_enabled"), Some(Argument::Number(enabled))) => {
                    let inside = if enabled.0 == 0.0 { Gradients::Stop } else { Gradients::Flow };
                    self.inline(node, names, inside)?
                }
                (Some("wrap_with_autocast"), _) => self.inline(node, names, gradients)?,
                _ => self.step(node, graph, names, gradients)?,
            }
        }
        Ok(())
    }

    /// A `with` block, whose node has the block's graph and then the values for that graph's inputs.
    fn inline<'a>(&mut self, node: &'a Node, names: &mut Names<'a>, gradients: Gradients) -> Result<()> {
        let mut args = node.inputs.iter().map(|input| &input.arg);
        let graph = args.find_map(|arg| if let Argument::Block { graph } = arg { Some(graph) } else { None });
        let graph = graph.ok_or_else(|| damaged(format!("`{}` has no graph", node.target)))?;
        let passed = |to: Vec<Option<&'a str>>, from: Vec<Option<&str>>, names: &Names| -> Names<'a> {
            to.into_iter().zip(from).filter_map(|(to, from)| Some((to?, *names.get(from?)?))).collect()
        };
        let all = |list: &'a [Argument]| list.iter().flat_map(defined).collect();
        let mut inner = passed(all(&graph.inputs), args.flat_map(defined).collect(), names);
        self.block(graph, &mut inner, gradients)?;
        names.extend(passed(all(&node.outputs), all(&graph.outputs), &inner));
        Ok(())
    }

    fn step<'a>(
        &mut self,
        node: &'a Node,
        graph: &schema::Graph,
        names: &mut Names<'a>,
        gradients: Gradients,
    ) -> Result<()> {
        let operator = node.target.strip_prefix("torch.ops.").unwrap_or(&node.target);
        let called =
            operator.strip_prefix("aten.").and_then(|rest| rest.split('.').next()).unwrap_or(operator);
        let pure = rules::out_of_place(called);
        let name = pure.unwrap_or(called);
        let args = node.inputs.iter().map(|input| Ok((input.name.clone(), self.arg(&input.arg, names)?)));
        let args: Vec<_> = args.collect::<Result<_>>()?;
        let results = node.outputs.iter().flat_map(defined);
        let outputs: Vec<_> = results.map(|name| Some(self.define(name?, graph, names))).collect();

        let changed = args.iter().find(|(name, _)| name == "out").or(args.first().filter(|_| pure.is_some()));
        let (target, place) = (changed.and_then(|(_, arg)| arg.slots().pop()), Place::of(&node.metadata));
        // Decomposing drops `detach` and `no_grad`, but leaves their names on the nodes.
        let was_detached =
            place.function.ends_with(".detach") || place.function.ends_with("set_grad_enabled");
        self.push(Step {
            operator: operator.strip_suffix(".default").unwrap_or(operator).into(),
            name: name.into(),
            rule: rules::find(name),
            detached: gradients == Gradients::Stop || was_detached,
            args,
            outputs,
            place,
            target,
        });
        Ok(())
    }
}
