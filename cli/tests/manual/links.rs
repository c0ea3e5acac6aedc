//! Relative links lead to files, and their anchors to headings.

use std::path::Path;

use crate::pages::{Page, assert_no_page_has, read};

#[test]
fn every_relative_link_resolves() {
    assert_no_page_has(broken_links);
}

#[test]
fn a_missing_file_or_heading_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.md");
    let good = "# `pause`, and re-try\n# Twice\n# Twice\n```sh\n# Comment [a](b)\n```\n\
                [a](#pause-and-re-try) [a](a.md#twice-1) [a](.) [a](https://example.com/b) `[a](b)`\n";
    std::fs::write(&path, format!("{good}[a](b.md)\n[a](a.md#comment)\n[a](#twice-2)\n![a](b.png)")).unwrap();
    let lines: Vec<_> = broken_links(&path, &Page::parse(&read(&path))).iter().map(|(line, _)| *line).collect();
    assert_eq!(lines, [8, 9, 10, 11]);
}

fn broken_links(path: &Path, page: &Page) -> Vec<(usize, String)> {
    let relative = page.links.iter().filter(|(_, link)| !link.contains(':'));
    relative.filter_map(|(line, link)| Some((*line, format!("{link}: {}", fault(path, link)?)))).collect()
}

fn fault(from: &Path, link: &str) -> Option<&'static str> {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.to_owned() } else { from.with_file_name(file) };
    if !target.exists() {
        return Some("there is no such file");
    }
    let is_to_heading = !anchor.is_empty() && (file.is_empty() || file.ends_with(".md"));
    (is_to_heading && !anchors(&Page::parse(&read(target))).iter().any(|known| known == anchor))
        .then_some("there is no such heading")
}

/// As GitHub makes them.
fn anchors(page: &Page) -> Vec<String> {
    let slug = |heading: &String| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let slugs: Vec<_> = page.headings.iter().map(slug).collect();
    let numbered = |(at, slug): (usize, &String)| match slugs[..at].iter().filter(|other| *other == slug).count() {
        0 => slug.clone(),
        earlier => format!("{slug}-{earlier}"),
    };
    slugs.iter().enumerate().map(numbered).collect()
}
