//! Reads a crate's tokens, and lists the paths and items in each of its modules.

use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

const ITEM_KEYWORDS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

/// A module, without its submodules and its unit tests.
#[derive(Default)]
pub struct Module {
    /// From the crate's root, for which it is empty.
    pub path: Vec<String>,
    pub file: PathBuf,
    pub references: Vec<Reference>,
    /// The names of the items that the module defines.
    pub items: Vec<String>,
    /// The names of the macros that the module defines.
    pub macros: Vec<String>,
    pub has_tests: bool,
}

/// A path as it is written. A glob's last segment is `*`.
pub struct Reference {
    pub segments: Vec<String>,
    /// The name that a `use` gives the path.
    pub imported_as: Option<String>,
}

pub fn read_crate(root: &Path) -> Vec<Module> {
    let mut modules = Vec::new();
    read_module(Module { file: root.into(), ..Module::default() }, lex(root), root.parent().unwrap(), &mut modules);
    modules
}

fn lex(file: &Path) -> TokenStream {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    text.parse().unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

/// `folder` holds the files of the module's submodules.
fn read_module(mut module: Module, tokens: TokenStream, folder: &Path, modules: &mut Vec<Module>) {
    scan(&mut module, tokens, folder, modules, true);
    modules.push(module);
}

fn scan(module: &mut Module, tokens: TokenStream, folder: &Path, modules: &mut Vec<Module>, is_top_level: bool) {
    use TokenTree::{Group, Ident, Punct};

    let tokens = Vec::from_iter(tokens);
    let mut rest = &tokens[..];
    let mut is_in_use = false;
    let mut is_test_only = false;
    while let Some(first) = rest.first() {
        let mut length = 1;
        match rest {
            [Punct(hash), Group(attribute), ..] if hash.as_char() == '#' => {
                let attribute = attribute.stream().to_string().replace(' ', "");
                is_test_only |= attribute == "cfg(test)";
                module.has_tests |= is_test_only || attribute == "test";
                length = 2;
            }
            [Ident(keyword), Ident(name), body, ..] if keyword == "mod" => {
                if !std::mem::take(&mut is_test_only) {
                    read_submodule(module, &name.to_string(), body, folder, modules);
                }
                length = 3;
            }
            [Ident(keyword), Punct(_), Ident(name), ..] if keyword == "macro_rules" => {
                module.macros.push(name.to_string());
            }
            [Ident(keyword), ..] if keyword == "use" => is_in_use = true,
            [Ident(keyword), Ident(name), ..] if is_top_level && ITEM_KEYWORDS.iter().any(|item| keyword == item) => {
                module.items.push(name.to_string());
            }
            _ if is_in_use || matches!(first, Ident(_)) => {
                length = read_path(rest, Vec::new(), std::mem::take(&mut is_in_use), &mut module.references);
            }
            [Group(group), ..] => scan(module, group.stream(), folder, modules, false),
            _ => {}
        }
        if is_end_of_item(first) {
            is_test_only = false;
        }
        rest = &rest[length..];
    }
}

fn read_submodule(parent: &Module, name: &str, body: &TokenTree, folder: &Path, modules: &mut Vec<Module>) {
    let name = name.trim_start_matches("r#");
    let path = [&parent.path[..], &[name.into()]].concat();
    let subfolder = folder.join(name);
    let (file, tokens) = if let TokenTree::Group(inline) = body {
        (parent.file.clone(), inline.stream())
    } else {
        let beside = subfolder.with_extension("rs");
        let file = if beside.exists() { beside } else { subfolder.join("mod.rs") };
        (file.clone(), lex(&file))
    };
    read_module(Module { path, file, ..Module::default() }, tokens, &subfolder, modules);
}

/// Reads the path or the tree of paths that `tokens` begin with. Returns how many tokens that took.
fn read_path(tokens: &[TokenTree], mut segments: Vec<String>, is_import: bool, found: &mut Vec<Reference>) -> usize {
    let mut length = 0;
    loop {
        match tokens.get(length) {
            Some(TokenTree::Ident(name)) => segments.push(name.to_string().trim_start_matches("r#").into()),
            Some(token) if is_punct(token, '*') => segments.push("*".into()),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Brace => {
                for branch in Vec::from_iter(group.stream()).split(|token| is_punct(token, ',')) {
                    if !branch.is_empty() {
                        read_path(branch, segments.clone(), is_import, found);
                    }
                }
                return length + 1;
            }
            _ => break,
        }
        length += 1;
        if !starts_with_separator(&tokens[length..]) {
            break;
        }
        length += 2;
    }
    if segments.len() > 1 {
        segments.pop_if(|last| last == "self");
    }
    let name = match &tokens[length..] {
        [TokenTree::Ident(keyword), TokenTree::Ident(alias), ..] if keyword == "as" => Some(alias.to_string()),
        _ => segments.last().cloned(),
    };
    found.push(Reference { segments, imported_as: name.filter(|_| is_import) });
    length.max(1)
}

fn starts_with_separator(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Punct(first), second, ..]
        if first.as_char() == ':' && first.spacing() == Spacing::Joint && is_punct(second, ':'))
}

fn is_end_of_item(token: &TokenTree) -> bool {
    is_punct(token, ';') || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}

fn is_punct(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}
