//! docs/signals.md lists the operator's metrics. It cannot run without a cluster, so their names are taken from its
//! source. The sidecar's own tests compare the rest of the page with a scrape.

use std::collections::BTreeSet;

use crate::pages::{files, read, root};

#[test]
fn the_operator_has_the_metrics_that_are_listed() {
    let page = read("docs/signals.md");
    let section = page.split("\n## ").find(|section| section.starts_with("The operator")).unwrap();
    let source: String = files(&root().join("operator/src"), "rs").iter().map(read).collect();
    let listed = names(section, "\n| `", '`');
    assert!(!listed.is_empty());
    assert_eq!(names(&source, "\"", '"'), listed);
}

/// The names of metrics that stand alone between `opening` and `closing`.
fn names<'a>(text: &'a str, opening: &str, closing: char) -> BTreeSet<&'a str> {
    let rests = text.match_indices(opening).map(|(at, _)| &text[at + opening.len()..]);
    let quoted = rests.filter(|rest| rest.starts_with("telltale_")).filter_map(|rest| rest.split(closing).next());
    quoted.filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')).collect()
}
