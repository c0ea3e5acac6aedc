//! The repository's files, and what its Markdown holds.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const BUILD_FOLDERS: [&str; 4] = ["target", "dist", "node_modules", "venv"];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn read(path: impl AsRef<Path>) -> String {
    let path = root().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path:?}: {error}"))
}

/// At any depth, without what is hidden or built.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') || BUILD_FOLDERS.contains(&&*name) {
            continue;
        }
        if entry.file_type().unwrap().is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// Fails with each fault that `find` gives for any page, at its line.
pub fn assert_no_page_has(find: impl Fn(&Path, &Page) -> Vec<(usize, String)>) {
    let paths = files(root(), "md");
    assert!(paths.contains(&root().join("README.md")));
    let mut faults = String::new();
    for path in paths {
        for (line, fault) in find(&path, &Page::parse(&read(&path))) {
            faults += &format!("\n{}:{line}: {fault}", path.strip_prefix(root()).unwrap().display());
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[derive(Default)]
pub struct Page {
    pub headings: Vec<String>,
    /// Each with its line. Images are among them.
    pub links: Vec<(usize, String)>,
    pub blocks: Vec<Block>,
}

pub struct Block {
    pub line: usize,
    /// What follows the opening fence: the language, and perhaps a mark.
    pub info: String,
    pub text: String,
}

impl Page {
    pub fn parse(markdown: &str) -> Page {
        let (mut page, mut text) = (Page::default(), String::new());
        for (event, range) in Parser::new_ext(markdown, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || markdown[..range.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line(), dest_url.into_string()));
                }
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    let info = if let CodeBlockKind::Fenced(info) = kind { info.into_string() } else { String::new() };
                    page.blocks.push(Block { line: line(), info, text: String::new() });
                    text.clear();
                }
                Event::Text(more) | Event::Code(more) => text += &more,
                Event::End(TagEnd::Heading(_)) => page.headings.push(text.clone()),
                Event::End(TagEnd::CodeBlock) => page.blocks.last_mut().unwrap().text = text.clone(),
                _ => {}
            }
        }
        page
    }
}
