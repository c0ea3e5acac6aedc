//! No crate has a dependency cycle between its top-level modules, or unit tests that never run.
#![cfg(test)]

mod graph;
mod paths;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value as Json;

use crate::graph::ModuleGraph;

/// Each library and program in the workspace, as `cargo metadata` describes it.
fn targets() -> Vec<Json> {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Json = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let shipped = targets.filter(|target| target["kind"][0] == "lib" || target["kind"][0] == "bin");
    shipped.cloned().collect()
}

fn root_file(target: &Json) -> PathBuf {
    target["src_path"].as_str().unwrap().into()
}

fn graph_of(root: &Path) -> ModuleGraph {
    ModuleGraph::new(&paths::read_crate(root))
}

/// `files` are paths and their contents. The first is the crate's root.
fn graph_of_files(files: &[(&str, &str)]) -> ModuleGraph {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    graph_of(&folder.path().join(files[0].0))
}

/// Whether `a` depends on `b`, with these items in the crate's root and in `a`.
fn a_uses_b(root: &str, a: &str) -> bool {
    let b = "pub struct B; #[macro_export] macro_rules! exported { () => {} }";
    let source = format!("{root} mod a {{ {a} }} mod b {{ {b} }} mod c {{ fn f() {{}} }}");
    graph_of_files(&[("lib.rs", &source)]).depends("a", "b")
}

#[test]
fn no_crate_has_a_cycle_between_its_top_level_modules() {
    let roots: Vec<_> = targets().iter().map(root_file).collect();
    assert!(roots.iter().any(|root| root.ends_with("crates/engine/src/lib.rs")), "{roots:?}");
    let mut report = String::new();
    for root in roots {
        for cycle in graph_of(&root).cycles() {
            report += &format!("\n{}:\n", root.display());
            for edge in cycle {
                report += &format!("  {} -> {}, by {}\n", edge.from, edge.to, edge.cause);
            }
        }
    }
    assert!(report.is_empty(), "top-level modules depend on each other:\n{report}");
}

/// `test = false` saves a build, but would silently skip a test that is added later.
#[test]
fn a_target_with_no_test_harness_has_no_unit_tests() {
    for target in targets().iter().filter(|target| target["test"] == false) {
        for module in paths::read_crate(&root_file(target)) {
            assert!(!module.has_tests, "{} has tests; remove `test = false` from its crate", module.file.display());
        }
    }
}

#[test]
fn each_way_to_name_another_module_is_a_dependency() {
    for (root, a) in [
        ("", "use crate::b;"),
        ("", "use crate::b::*;"),
        ("", "use super::b::B;"),
        ("", "mod inner { use super::super::b::B; }"),
        ("", "use crate::{c, b::{self, B as Other}};"),
        ("", "use {std::fmt, crate::{c::{f}, b::B}};"),
        ("", "struct A { field: crate::b::B }"),
        ("", "fn f() { let _ = Vec::<crate::b::B>::new(); }"),
        ("", "fn f() { for _ in 0..crate::b::LIMIT {} }"),
        ("", r#"fn f() { println!("{}", crate::b::name()); }"#),
        ("", "macro_rules! m { () => { $crate::b::B } }"),
        ("", "fn f() { crate::exported!(); }"),
        ("pub use b::B;", "use crate::B;"),
        ("pub use self::b::{inner::{B as Renamed}};", "fn f(_: super::Renamed) {}"),
        ("use crate::b::{self as other};", "use crate::other::B;"),
        ("pub use b::*;", "use crate::B;"),
        ("pub use b::B;", "use super::*; fn f(_: B) {}"),
        ("", "use crate::*; fn f(_: b::B) {}"),
        ("", "#[cfg(test)] mod tests {} use crate::b;"),
    ] {
        assert!(a_uses_b(root, a), "{root} {a}");
    }
}

#[test]
fn text_local_names_and_unit_tests_are_no_dependency() {
    for (root, a) in [
        ("", "// crate::b::B\n /// [`crate::b::B`]\n const TEXT: &str = \"crate::b::B\";"),
        ("", "mod b {} mod inner { use super::b; }"),
        ("", "use other::b::B;"),
        ("", "use crate::c::b;"),
        ("", "use super::*; fn f(b: u8) {}"),
        ("pub use b::B;", "struct B;"),
        ("pub use b::*; pub use c::*;", "use crate::f;"),
        ("", "#[cfg(test)] mod tests { use crate::b::B; }"),
    ] {
        assert!(!a_uses_b(root, a), "{root} {a}");
    }
}

#[test]
fn a_cycle_is_found_through_files_and_folders() {
    let cycles = |last: &str| {
        let graph = graph_of_files(&[
            ("lib.rs", "mod a; pub mod b; mod c; mod d;"),
            ("a.rs", "mod inner;"),
            ("a/inner.rs", "use crate::b;"),
            ("b/mod.rs", "mod inner;"),
            ("b/inner.rs", "use super::super::c;"),
            ("c.rs", last),
            ("d.rs", "use crate::{a, c};"),
        ]);
        graph.cycles().iter().map(|cycle| cycle.iter().map(|edge| &*edge.from).collect()).collect::<Vec<String>>()
    };
    assert_eq!(cycles("use crate::a;"), ["abc"]);
    assert!(cycles("").is_empty());
}
