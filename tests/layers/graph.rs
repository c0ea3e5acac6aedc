//! Which of a crate's top-level modules depend on which.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::paths::Module;

pub struct Edge {
    pub from: String,
    pub to: String,
    /// The first path that makes the dependency, and its file.
    pub cause: String,
}

pub struct ModuleGraph {
    edges: Vec<Edge>,
}

impl ModuleGraph {
    pub fn new(modules: &[Module]) -> ModuleGraph {
        let owners = root_names(modules);
        let mut graph = ModuleGraph { edges: Vec::new() };
        for module in modules {
            let Some(from) = module.path.first() else { continue };
            let imports_root = module.references.iter().any(|reference| absolute(module, &reference.segments) == ["*"]);
            for reference in &module.references {
                let resolved = absolute(module, &reference.segments);
                let mut names = Vec::from_iter(resolved.first());
                if imports_root {
                    // A module's name with nothing after it is a variable.
                    let is_variable = |name: &String| reference.segments.len() == 1 && owners.get(name) == Some(name);
                    names.extend(reference.segments.first().filter(|name| !is_variable(name)));
                }
                for to in names.into_iter().filter_map(|name| owners.get(name)) {
                    if to != from && !graph.depends(from, to) {
                        let cause = format!("{} in {}", reference.segments.join("::"), module.file.display());
                        graph.edges.push(Edge { from: from.clone(), to: to.clone(), cause });
                    }
                }
            }
        }
        graph
    }

    pub fn depends(&self, from: &str, to: &str) -> bool {
        self.edges.iter().any(|edge| edge.from == from && edge.to == to)
    }

    /// The shortest cycle through each module that is in one, with no cycle listed twice.
    pub fn cycles(&self) -> Vec<Vec<&Edge>> {
        let mut cycles: Vec<Vec<&Edge>> = Vec::new();
        for module in self.edges.iter().map(|edge| &edge.from).collect::<BTreeSet<_>>() {
            if !cycles.iter().flatten().any(|edge| edge.from == *module) {
                cycles.extend(self.shortest_cycle(module));
            }
        }
        cycles
    }

    fn shortest_cycle(&self, start: &str) -> Option<Vec<&Edge>> {
        let mut seen = BTreeSet::new();
        let mut routes = VecDeque::from([Vec::<&Edge>::new()]);
        while let Some(route) = routes.pop_front() {
            let end = route.last().map_or(start, |edge| &edge.to);
            for edge in self.edges.iter().filter(|edge| edge.from == end) {
                let longer = [&route[..], &[edge]].concat();
                if edge.to == start {
                    return Some(longer);
                }
                if seen.insert(&edge.to) {
                    routes.push_back(longer);
                }
            }
        }
        None
    }
}

/// For each name in the crate's root that comes from a top-level module, that module.
fn root_names(modules: &[Module]) -> BTreeMap<String, String> {
    let mut owners = BTreeMap::new();
    for module in modules {
        let Some(top) = module.path.first() else { continue };
        owners.insert(top.clone(), top.clone());
        for name in &module.macros {
            owners.entry(name.clone()).or_insert_with(|| top.clone());
        }
    }
    let root = modules.iter().find(|module| module.path.is_empty()).unwrap();
    for reference in &root.references {
        let Some(name) = &reference.imported_as else { continue };
        let path = absolute(root, &reference.segments);
        let Some(owner) = path.first().and_then(|first| owners.get(first)).cloned() else { continue };
        let mut names = vec![name];
        if name == "*" {
            let source = modules.iter().find(|module| module.path == path[..path.len() - 1]);
            names = source.into_iter().flat_map(names_in).collect();
        }
        for name in names.into_iter().filter(|name| *name != "*") {
            owners.entry(name.clone()).or_insert_with(|| owner.clone());
        }
    }
    owners
}

fn names_in(module: &Module) -> impl Iterator<Item = &String> {
    module.items.iter().chain(module.references.iter().filter_map(|reference| reference.imported_as.as_ref()))
}

/// `segments`, as written in `module`, from the crate's root.
fn absolute(module: &Module, segments: &[String]) -> Vec<String> {
    let mut path = module.path.clone();
    for segment in segments {
        match segment.as_str() {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            _ => path.push(segment.clone()),
        }
    }
    path
}
