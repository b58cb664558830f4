//! The names of a model's parts: dotted paths, as PyTorch names its modules.
//!
//! A scope's own operations lie at its path followed by `other`. A name covers all that lies beneath it.

use std::collections::HashSet;

const OWN_OPERATIONS: &str = "other";

pub(crate) fn dotted(scope: &str) -> String {
    scope.replace('/', ".")
}

fn own_operations(scope: &str) -> String {
    if scope.is_empty() { OWN_OPERATIONS.to_owned() } else { format!("{}.{OWN_OPERATIONS}", dotted(scope)) }
}

fn ancestors(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('.').map(|(end, _)| &name[..end])
}

/// Whether the operations of `scope` are in the part with this dotted name.
pub(crate) fn covers(part: &str, scope: &str) -> bool {
    own_operations(scope).strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The shortest names that cover each of `scopes` once, and keep them apart.
pub(crate) fn parts(scopes: &[&str]) -> Vec<String> {
    let paths: Vec<String> = scopes.iter().map(|scope| dotted(scope)).collect();
    let parents: HashSet<&str> = paths.iter().flat_map(|path| ancestors(path)).chain([""]).collect();
    let name =
        |path: &String| if parents.contains(path.as_str()) { own_operations(path) } else { path.clone() };
    let names: Vec<String> = paths.iter().map(name).collect();
    // A scope that is itself called `other` is within its parent's own operations.
    let (all, mut seen) = (HashSet::<&str>::from_iter(names.iter().map(String::as_str)), HashSet::new());
    let apart = names.iter().filter(|name| !ancestors(name).any(|outer| all.contains(outer)));
    apart.filter(|name| seen.insert(name.as_str())).cloned().collect()
}
