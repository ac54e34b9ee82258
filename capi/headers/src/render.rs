//! Writes declarations as C.
//!
//! cbindgen gives a type one name, and one style to a whole run, whereas UCX's types have a tag, a
//! typedef or both. So each declaration gets its own run, in which all other names pass through.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use quote::{ToTokens, format_ident};
use syn::{Expr, FnArg, Item, Pat, parse_quote};
use tempfile::NamedTempFile;

use crate::declaration::{Declaration, Kind};
use crate::order;

/// libc's structs that have no typedef.
const SYSTEM_STRUCTS: [&str; 3] = ["iovec", "sockaddr", "sockaddr_storage"];

pub struct Renderer {
    /// How C spells each type that has only a tag.
    spellings: HashMap<String, String>,
    /// cbindgen reads only from files.
    input: NamedTempFile,
}

impl Renderer {
    pub fn new(declarations: &[Declaration]) -> Result<Self> {
        let system = SYSTEM_STRUCTS.map(|name| (name.to_owned(), format!("struct {name}")));
        let ours = (declarations.iter().filter(|it| !it.has_typedef()))
            .filter_map(|it| Some((it.name.clone(), it.forward_name()?)));
        Ok(Self { spellings: ours.chain(system).collect(), input: NamedTempFile::new()? })
    }

    /// The forward declarations of `declarations`, and then their definitions.
    pub fn section(&self, declarations: &[&Declaration]) -> Result<String> {
        let forward: String = declarations.iter().filter_map(|it| forward(it)).collect();
        let mut blocks = vec![forward];
        for it in order::sorted(declarations).into_iter().filter(|it| it.kind != Kind::Incomplete) {
            blocks.push(self.define(it).with_context(|| format!("in {}", it.name))?);
        }
        Ok(blocks.join("\n").trim().to_owned())
    }

    fn define(&self, declaration: &Declaration) -> Result<String> {
        let Declaration { name, tag, kind, .. } = declaration;
        let c_name = tag.as_ref().unwrap_or(name);
        fs::write(&self.input, prepare(declaration, c_name).to_token_stream().to_string())?;

        let mut config = Config {
            language: Language::C,
            style: if tag.is_some() { Style::Tag } else { Style::Type },
            documentation_style: DocumentationStyle::Doxy,
            no_includes: true,
            usize_is_size_t: true,
            tab_width: 4,
            ..Config::default()
        };
        config.export.include = vec![c_name.clone()];
        config.export.rename = self.spellings.clone();
        config.export.rename.remove(name);

        let mut output = Vec::new();
        Builder::new().with_config(config).with_src(&self.input).generate()?.write(&mut output);
        let mut text = String::from_utf8(output)?.trim().to_owned() + "\n";
        ensure!(text.contains(c_name), "cbindgen cannot write it as C");
        match kind {
            Kind::Enum if tag.is_some() && declaration.has_typedef() => {
                text += &format!("typedef enum {c_name} {name};\n");
            }
            // Programs print these with `%lx`.
            Kind::Constant => text = text.replace("ull << ", "ul << "),
            _ => {}
        }
        Ok(text)
    }
}

fn forward(declaration: &Declaration) -> Option<String> {
    let tagged = declaration.forward_name()?;
    Some(match declaration.has_typedef() {
        true => format!("typedef {tagged} {};\n", declaration.name),
        false => format!("{tagged};\n"),
    })
}

/// The item as cbindgen should see it.
fn prepare(declaration: &Declaration, c_name: &str) -> Item {
    let mut item = declaration.item.clone();
    match &mut item {
        Item::Enum(syn::ItemEnum { ident, .. })
        | Item::Struct(syn::ItemStruct { ident, .. })
        | Item::Union(syn::ItemUnion { ident, .. }) => *ident = format_ident!("{c_name}"),
        // C would shift an `int`, whatever the constant's type in Rust.
        Item::Const(constant) => {
            if let Expr::Binary(shift) = &mut *constant.expr
                && shift.left.to_token_stream().to_string() == "1"
                && matches!(shift.op, syn::BinOp::Shl(_))
            {
                *shift.left = parse_quote!(1u64);
            }
        }
        // That the library has no use for an argument is not the caller's concern.
        Item::Fn(function) => {
            for input in &mut function.sig.inputs {
                if let FnArg::Typed(argument) = input
                    && let Pat::Ident(binding) = &mut *argument.pat
                    && let Some(name) = binding.ident.to_string().strip_prefix('_')
                {
                    binding.ident = format_ident!("{name}");
                }
            }
        }
        _ => {}
    }
    item
}
