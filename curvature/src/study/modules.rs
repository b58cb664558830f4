//! The ways to group a model's parts, from their dotted names.

use std::collections::HashMap;

/// A name with the parts that it covers.
pub(super) struct Group {
    pub name: String,
    pub parent: Option<usize>,
    pub parts: Vec<usize>,
}

#[derive(Default)]
struct Groups {
    groups: Vec<Group>,
    positions: HashMap<String, usize>,
}

impl Groups {
    /// Adds a part to the group of this name, and gives the group's position.
    fn add(&mut self, name: &str, parent: Option<usize>, part: usize) -> usize {
        let position = *self.positions.entry(name.into()).or_insert(self.groups.len());
        if position == self.groups.len() {
            self.groups.push(Group { name: name.into(), parent, parts: Vec::new() });
        }
        self.groups[position].parts.push(part);
        position
    }
}

/// Each part and each prefix of one, in order of first use, so that a parent comes before its children.
pub(super) fn tree(parts: &[String]) -> Vec<Group> {
    let mut tree = Groups::default();
    for (part, name) in parts.iter().enumerate() {
        let ends = name.match_indices('.').map(|(end, _)| end).chain([name.len()]);
        ends.fold(None, |parent, end| Some(tree.add(&name[..end], parent, part)));
    }
    tree.groups
}

/// The parts whose names differ only in their indices, as `layers.*.mlp`. It is empty if no two are alike.
pub(super) fn roles(parts: &[String]) -> Vec<Group> {
    let mut roles = Groups::default();
    for (part, name) in parts.iter().enumerate() {
        let segments =
            name.split('.').map(|segment| if segment.parse::<usize>().is_ok() { "*" } else { segment });
        roles.add(&segments.collect::<Vec<_>>().join("."), None, part);
    }
    if roles.groups.len() < parts.len() { roles.groups } else { Vec::new() }
}
