//! Puts declarations in an order that C accepts.

use std::collections::HashSet;
use std::mem;

use syn::visit::{self, Visit};

use crate::declaration::Declaration;

/// Keeps the order of the source, except that each declaration follows those that it needs.
pub fn sorted<'a>(declarations: &[&'a Declaration]) -> Vec<&'a Declaration> {
    let mut walk = Walk { declarations, seen: HashSet::new(), sorted: Vec::new(), by_value: true };
    declarations.iter().for_each(|declaration| walk.place(declaration));
    walk.sorted
}

struct Walk<'s, 'a> {
    declarations: &'s [&'a Declaration],
    seen: HashSet<&'a str>,
    sorted: Vec<&'a Declaration>,
    /// False behind a pointer, where a forward declaration is enough.
    by_value: bool,
}

impl<'a> Walk<'_, 'a> {
    fn place(&mut self, declaration: &'a Declaration) {
        if self.seen.insert(&declaration.name) {
            self.within(true, |walk| walk.visit_item(&declaration.item));
            self.sorted.push(declaration);
        }
    }

    fn within(&mut self, by_value: bool, body: impl FnOnce(&mut Self)) {
        let outer = mem::replace(&mut self.by_value, by_value);
        body(self);
        self.by_value = outer;
    }
}

impl Visit<'_> for Walk<'_, '_> {
    fn visit_type_ptr(&mut self, pointer: &syn::TypePtr) {
        self.within(false, |walk| visit::visit_type_ptr(walk, pointer));
    }

    fn visit_path_segment(&mut self, segment: &syn::PathSegment) {
        let named = self.declarations.iter().find(|it| segment.ident == it.name);
        if let Some(needed) = named.filter(|it| self.by_value || it.forward_name().is_none()) {
            self.place(needed);
        }
        visit::visit_path_segment(self, segment);
    }

    /// A function's body is no part of its prototype.
    fn visit_block(&mut self, _: &syn::Block) {}
}
