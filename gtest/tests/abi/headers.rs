//! Lists all that a tree's public headers declare, from the preprocessor's output.

use std::collections::BTreeSet;
use std::path::Path;

use gtest::{Result, Stop, Tree, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::tools;

const REQUIRED_HEADERS: [&str; 3] = ["ucp/api/ucp.h", "uct/api/uct.h", "ucm/api/ucm.h"];
/// Older levels lack this one.
const DEVICE_HEADER: &str = "ucp/api/device/ucp_host.h";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// A typedef, or a tag with its keyword.
    Type(String),
    /// A type whose definition is public.
    Complete(String),
    /// A member at `path` of `owner`. It `is_nameless` if its type is defined on the spot.
    Field {
        owner: String,
        path: String,
        is_nameless: bool,
    },
    Enumerator {
        name: String,
        is_nameless: bool,
    },
    /// A macro that stands for a value.
    Constant(String),
    /// Any other macro.
    Macro(String),
    /// A function or a datum of the library.
    Symbol(String),
    Inline(String),
}

pub struct Headers {
    /// Each item, and whether it is from an `api` folder and not from a header that those include.
    pub items: Vec<(Item, bool)>,
    /// Every identifier that occurs.
    pub words: BTreeSet<String>,
}

/// The lines that include the host-side API of `tree`.
pub fn includes(tree: &Tree) -> Result<String> {
    let exists = |header: &&str| tree.include_dir().join(header).exists();
    // Without this check the compiler would quietly take the system's headers.
    ensure!(REQUIRED_HEADERS.iter().all(exists), "{} lacks headers", tree.prefix().display());
    let headers = REQUIRED_HEADERS.into_iter().chain([DEVICE_HEADER]).filter(exists);
    Ok(headers.map(|header| format!("#include <{header}>\n")).collect())
}

impl Headers {
    /// Reads the headers of `tree`, with `scratch` as the name of a file to work in.
    pub fn read(tree: &Tree, scratch: &Path) -> Result<Self> {
        std::fs::write(scratch, includes(tree)?)?;
        let preprocess = tools::cc()?.args(["-E", "-dD", "-xc", "-I"]).arg(tree.include_dir());
        let text = preprocess.arg(scratch).run()?.text;

        let mut headers = Self { items: Vec::new(), words: BTreeSet::new() };
        let ours = format!("\"{}/uc", tree.include_dir().display());
        let (mut api, mut support) = (String::new(), String::new());
        let mut file = "";
        for line in text.lines() {
            if line.starts_with("# ") {
                file = line;
            } else if file.contains(&ours) {
                let is_api = file.contains("/api/");
                match line.strip_prefix("#define ") {
                    Some(definition) => headers.add_macro(definition, is_api),
                    None if line.starts_with('#') => {}
                    None if is_api => api.extend([line, "\n"]),
                    None => support.extend([line, "\n"]),
                }
            }
        }
        headers.add_code(&api, true)?;
        headers.add_code(&support, false)?;
        Ok(headers)
    }

    fn add_macro(&mut self, definition: &str, is_api: bool) {
        let name: String = words(definition).take(1).collect();
        let body = &definition[name.len()..];
        let is_value = !body.starts_with('(')
            && !words(body).any(|word| word.starts_with("__") || word.starts_with("ucs_"))
            && !["static", "{", "}", "UCS_F_"].iter().any(|part| body.contains(part));
        self.words.insert(name.clone());
        // An empty one is an include guard.
        if !body.trim().is_empty() {
            let item = if is_value { Item::Constant(name) } else { Item::Macro(name) };
            self.items.push((item, is_api));
        }
    }

    fn add_code(&mut self, code: &str, is_api: bool) -> Result {
        self.words.extend(words(code).map(String::from));
        let mut items = Vec::new();
        for declaration in declarations(code.parse()?) {
            let before = items.len();
            list(&declaration, &mut items);
            if items.len() == before {
                let text = TokenStream::from_iter(declaration);
                return Err(Stop::Failed(format!("cannot read the declaration `{text}`")));
            }
        }
        self.items.extend(items.into_iter().map(|item| (item, is_api)));
        Ok(())
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Cuts C at each `;` and after each function's body, and drops attributes.
fn declarations(code: TokenStream) -> Vec<Vec<TokenTree>> {
    let (mut all, mut current) = (Vec::new(), Vec::new());
    let mut tokens = code.into_iter();
    while let Some(token) = tokens.next() {
        let is_body = group(&token, Delimiter::Brace).is_some()
            && current.last().and_then(|last| group(last, Delimiter::Parenthesis)).is_some();
        match token.to_string().as_str() {
            "__attribute__" => drop(tokens.next()),
            text if text == ";" || is_body => all.push(std::mem::take(&mut current)),
            _ => current.push(token),
        }
    }
    all.retain(|declaration| !declaration.is_empty());
    all
}

fn list(declaration: &[TokenTree], items: &mut Vec<Item>) {
    let texts: Vec<_> = declaration.iter().map(ToString::to_string).collect();
    let is_typedef = texts[0] == "typedef";
    let tagged = match &texts[usize::from(is_typedef)..] {
        [keyword, tag, ..] if ["struct", "union", "enum"].contains(&keyword.as_str()) => {
            (!tag.starts_with('{')).then(|| format!("{keyword} {tag}"))
        }
        _ => None,
    };
    let (body, declarators) = split_body(declaration);
    let name = declared_name(declarators);
    let typedef = name.clone().filter(|_| is_typedef);
    items.extend([&tagged, &typedef].into_iter().flatten().cloned().map(Item::Type));

    let owner = typedef.or(tagged);
    match (body, owner) {
        (Some(body), owner) if texts.contains(&"enum".to_owned()) => {
            let is_nameless = owner.is_none();
            let names = parts(&body).filter_map(|part| part.first().map(ToString::to_string));
            items.extend(names.map(|name| Item::Enumerator { name, is_nameless }));
            items.extend(owner.map(Item::Complete));
        }
        (Some(body), Some(owner)) => {
            list_fields(&owner, "", body, items);
            items.push(Item::Complete(owner));
        }
        (None, None) if texts[0] == "static" => items.extend(name.map(Item::Inline)),
        (None, None) => items.extend(name.map(Item::Symbol)),
        _ => {}
    }
}

fn list_fields(owner: &str, prefix: &str, body: Vec<TokenTree>, items: &mut Vec<Item>) {
    for member in declarations(body.into_iter().collect()) {
        let (nested, declarators) = split_body(&member);
        for name in parts(declarators).filter_map(declared_name) {
            let path = format!("{prefix}{name}");
            if let Some(nested) = nested.clone() {
                list_fields(owner, &format!("{path}."), nested, items);
            }
            items.push(Item::Field { owner: owner.into(), path, is_nameless: nested.is_some() });
        }
    }
}

/// What is between a declaration's braces, if it has any, and what follows them.
fn split_body(declaration: &[TokenTree]) -> (Option<Vec<TokenTree>>, &[TokenTree]) {
    let mut tokens = declaration.iter().enumerate();
    match tokens.find_map(|(at, token)| Some((at, group(token, Delimiter::Brace)?))) {
        Some((at, body)) => (Some(body), &declaration[at + 1..]),
        None => (None, declaration),
    }
}

/// The name in `int (*name)(..)`, or else the last word before any parameters or bounds.
fn declared_name(tokens: &[TokenTree]) -> Option<String> {
    let end = tokens.iter().position(|token| matches!(token, TokenTree::Group(_)));
    match end.and_then(|end| group(&tokens[end], Delimiter::Parenthesis)).as_deref() {
        Some([star, name]) if star.to_string() == "*" => Some(name.to_string()),
        _ => tokens[..end.unwrap_or(tokens.len())].last().map(ToString::to_string),
    }
}

fn parts(tokens: &[TokenTree]) -> impl Iterator<Item = &[TokenTree]> {
    tokens.split(|token| token.to_string() == ",")
}

fn group(token: &TokenTree, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            Some(group.stream().into_iter().collect())
        }
        _ => None,
    }
}
