//! Turns steps that may work in place into steps that only make new values.
//!
//! A change through slices is written back into the tensors that they were cut from. A change that is seen through any
//! other view is not followed, and reading that view is refused.

use std::collections::HashMap;

use super::{Arg, Slot, Step};
use crate::archive::schema::Meta;
use crate::rules;

#[derive(Default)]
pub(super) struct Builder {
    pub steps: Vec<Step>,
    pub metas: Vec<Option<Meta>>,
    /// The steps that read a spoiled value, each with the step that spoiled it.
    pub misreads: Vec<(usize, usize)>,
    /// For each value, the first of those that may share its memory.
    roots: Vec<Slot>,
    /// For each root, the values that may share its memory and are up to date.
    sharers: HashMap<Slot, Vec<Slot>>,
    /// For each slice, the tensor that it is a part of and the step that cut it.
    parts: HashMap<Slot, (Slot, usize)>,
    /// What a value became when it was changed in place.
    replaced: HashMap<Slot, Slot>,
    /// The step that changed a value through another view of its memory.
    spoiled: HashMap<Slot, usize>,
}

/// The operator that writes a part back, for each that cuts one.
fn inverse(name: &str) -> Option<&'static str> {
    match name {
        "slice" => Some("slice_scatter"),
        "select" => Some("select_scatter"),
        "alias" => Some("copy"),
        _ => None,
    }
}

impl Builder {
    pub fn new_value(&mut self, meta: Option<Meta>) -> Slot {
        self.roots.push(self.metas.len());
        self.metas.push(meta);
        self.metas.len() - 1
    }

    /// What a value has become, as read by the step that comes next.
    pub fn present(&mut self, mut slot: Slot) -> Slot {
        while let Some(&later) = self.replaced.get(&slot) {
            slot = later;
        }
        self.misreads.extend(self.spoiled.get(&slot).map(|&writer| (self.steps.len(), writer)));
        slot
    }

    pub fn push(&mut self, step: Step) {
        let source = step.reads().next().filter(|_| rules::may_be_view(&step.name));
        let (target, results) = (step.target, step.outputs.iter().flatten().copied().collect::<Vec<_>>());
        self.steps.push(step);
        match (target, source, results.first()) {
            (Some(target), _, Some(&result)) => self.overwrite(target, result),
            (None, Some(source), _) => results.into_iter().for_each(|view| self.share(source, view)),
            _ => {}
        }
    }

    fn share(&mut self, source: Slot, view: Slot) {
        let (step, root) = (self.steps.len() - 1, self.roots[source]);
        let dtype = |slot: Slot| self.metas[slot].as_ref().map(|meta| meta.dtype);
        if dtype(source) == dtype(view) {
            self.roots[view] = root;
            self.sharers.entry(root).or_insert_with(|| vec![root]).push(view);
            self.parts.insert(view, (source, step));
        }
    }

    fn overwrite(&mut self, mut old: Slot, mut new: Slot) {
        let (writer, root) = (self.steps.len() - 1, self.roots[old]);
        self.spoiled.extend(self.sharers.remove(&root).into_iter().flatten().map(|other| (other, writer)));
        loop {
            self.roots[new] = root;
            self.sharers.entry(root).or_default().push(new);
            self.replaced.insert(old, new);
            let Some((whole, cut)) = self.parts.remove(&old) else { return };
            let Some(name) = inverse(&self.steps[cut].name) else { return };
            let updated = self.new_value(self.metas[whole].clone());
            let (first, part) = (("self".into(), Arg::Value(whole)), ("src".into(), Arg::Value(new)));
            let args =
                [first, part].into_iter().chain(self.steps[cut].args.iter().skip(1).cloned()).collect();
            let (rule, outputs, target) = (rules::find(name), vec![Some(updated)], Some(whole));
            self.steps.push(Step {
                name: name.into(),
                rule,
                args,
                outputs,
                target,
                ..self.steps[writer].clone()
            });
            self.parts.insert(new, (updated, cut));
            (old, new) = (whole, updated);
        }
    }
}
