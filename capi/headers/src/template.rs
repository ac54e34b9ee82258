//! The hand-written part of a header, and the `#pragma rucx` lines by which it claims the rest.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::declaration::{Declaration, Kind};
use crate::render::Renderer;

pub struct Template {
    /// The include path.
    pub path: PathBuf,
    pub text: String,
}

impl Template {
    /// The finished header.
    pub fn expand(&self, claims: &Claims, renderer: &Renderer) -> Result<String> {
        let mut header = String::new();
        for line in self.text.lines() {
            match Claim::parse(line)? {
                Some(claim) => header += &renderer.section(&claims.0[&claim])?,
                None => header += line,
            }
            header.push('\n');
        }
        Ok(header)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Claim<'a> {
    /// The types and constants of a file or a folder.
    Types(&'a str),
    /// The functions and data whose names start so.
    Symbols(&'a str),
}

impl<'a> Claim<'a> {
    fn parse(line: &'a str) -> Result<Option<Self>> {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#pragma", "rucx", "types", module] => Ok(Some(Self::Types(module))),
            ["#pragma", "rucx", "symbols", prefix] => Ok(Some(Self::Symbols(prefix))),
            ["#pragma", "rucx", ..] => {
                bail!("`{line}` is neither `types PATH` nor `symbols PREFIX`")
            }
            _ => Ok(None),
        }
    }

    /// How closely this claim describes `declaration`, if it does at all.
    fn strength(self, declaration: &Declaration) -> Option<usize> {
        match (self, declaration.kind == Kind::Symbol) {
            (Self::Types(module), false) if declaration.module.starts_with(module) => {
                Some(module.len())
            }
            (Self::Symbols(prefix), true) if declaration.name.starts_with(prefix) => {
                Some(prefix.len())
            }
            _ => None,
        }
    }
}

/// The declarations that each claim of each template gets.
pub struct Claims<'a>(HashMap<Claim<'a>, Vec<&'a Declaration>>);

impl<'a> Claims<'a> {
    pub fn new(templates: &'a [Template], declarations: &'a [Declaration]) -> Result<Self> {
        let mut claims = HashMap::new();
        for line in templates.iter().flat_map(|template| template.text.lines()) {
            if let Some(claim) = Claim::parse(line)? {
                ensure!(claims.insert(claim, Vec::new()).is_none(), "`{line}` stands twice");
            }
        }
        for declaration in declarations {
            let candidates = (claims.iter_mut())
                .filter_map(|(claim, won)| Some((claim.strength(declaration)?, won)));
            if let Some((_, won)) = candidates.max_by_key(|&(strength, _)| strength) {
                won.push(declaration);
            }
        }
        for (claim, won) in &claims {
            if let Claim::Types(module) = claim {
                ensure!(!won.is_empty(), "a header asks for the types of {module}, which has none");
            }
        }
        Ok(Self(claims))
    }
}
