//! Finds what C can see in a Rust file, and undoes the macros that cbindgen cannot look into.

use std::path::{Path, PathBuf};

use quote::ToTokens;
use syn::{Attribute, Ident, Item, ItemMacro, LitStr, Result, Visibility, parse_quote};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Constant,
    Alias,
    Enum,
    /// A struct or a union, with its C keyword.
    Record(&'static str),
    /// A struct that C sees only through pointers.
    Incomplete,
    /// An exported function or datum.
    Symbol,
}

pub struct Declaration {
    pub name: String,
    /// What follows `struct`, `union` or `enum` in C. Without one, the type has only its typedef.
    pub tag: Option<String>,
    pub kind: Kind,
    /// The source file, without its extension.
    pub module: PathBuf,
    /// Plain Rust.
    pub item: Item,
}

impl Declaration {
    /// `struct tag` or `union tag`, for a type that may be named before it is defined.
    pub fn forward_name(&self) -> Option<String> {
        let keyword = match self.kind {
            Kind::Record(keyword) => keyword,
            Kind::Incomplete => "struct",
            _ => return None,
        };
        Some(format!("{keyword} {}", self.tag.as_ref()?))
    }

    /// Whether the name is a typedef, and not merely the tag.
    pub fn has_typedef(&self) -> bool {
        self.tag.as_ref() != Some(&self.name)
    }
}

/// The declarations at the top level of the file at `path`.
pub fn parse(path: &Path, text: &str) -> Result<Vec<Declaration>> {
    let mut declarations = Vec::new();
    for item in syn::parse_file(text)?.items {
        let item = match &item {
            Item::Macro(call) => expand(call)?.unwrap_or(item),
            _ => item,
        };
        let Some((kind, name, attributes)) = classify(&item) else { continue };
        let name = name.to_string();
        let is_tag = matches!(kind, Kind::Enum | Kind::Record(_) | Kind::Incomplete)
            && !name.ends_with("_t");
        let tag = if is_tag { Some(name.clone()) } else { attributes.iter().find_map(doc_alias) };
        declarations.push(Declaration { name, tag, kind, module: path.with_extension(""), item });
    }
    Ok(declarations)
}

/// The `#[repr(C)]` item that a call of one of capi's declaring macros stands for.
fn expand(call: &ItemMacro) -> Result<Option<Item>> {
    if !["c_enum", "c_flags", "c_masked"].iter().any(|name| call.mac.path.is_ident(name)) {
        return Ok(None);
    }
    let mut item = call.mac.parse_body()?;
    if let Item::Enum(syn::ItemEnum { attrs, .. }) | Item::Struct(syn::ItemStruct { attrs, .. }) =
        &mut item
    {
        attrs.retain(|attribute| !attribute.path().is_ident("repr"));
        attrs.push(parse_quote!(#[repr(C)]));
    }
    Ok(Some(item))
}

fn classify(item: &Item) -> Option<(Kind, &Ident, &[Attribute])> {
    let (kind, visibility, name, attributes) = match item {
        Item::Const(it) => (Kind::Constant, &it.vis, &it.ident, &it.attrs),
        Item::Type(it) => (Kind::Alias, &it.vis, &it.ident, &it.attrs),
        Item::Enum(it) => (Kind::Enum, &it.vis, &it.ident, &it.attrs),
        Item::Struct(it) if !has(&it.attrs, "repr (C") => {
            (Kind::Incomplete, &it.vis, &it.ident, &it.attrs)
        }
        Item::Struct(it) => (Kind::Record("struct"), &it.vis, &it.ident, &it.attrs),
        Item::Union(it) => (Kind::Record("union"), &it.vis, &it.ident, &it.attrs),
        Item::Fn(it) => (Kind::Symbol, &it.vis, &it.sig.ident, &it.attrs),
        Item::Static(it) => (Kind::Symbol, &it.vis, &it.ident, &it.attrs),
        _ => return None,
    };
    let is_visible = match kind {
        Kind::Symbol => has(attributes, "unsafe (no_mangle)"),
        _ => matches!(visibility, Visibility::Public(_)) && is_c_name(name),
    };
    is_visible.then_some((kind, name, attributes))
}

/// Rust's own types, which may share a file with C's, are in camel case.
fn is_c_name(name: &Ident) -> bool {
    name.to_string().contains('_')
}

fn has(attributes: &[Attribute], start: &str) -> bool {
    attributes.iter().any(|it| it.meta.to_token_stream().to_string().starts_with(start))
}

fn doc_alias(attribute: &Attribute) -> Option<String> {
    let mut alias = None;
    let read = |meta: syn::meta::ParseNestedMeta| {
        if meta.path.is_ident("alias") {
            alias = Some(meta.value()?.parse::<LitStr>()?.value());
        }
        Ok(())
    };
    attribute.parse_nested_meta(read).ok()?;
    alias
}
