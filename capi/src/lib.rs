//! UCX's C ABI. This crate only translates: behaviour belongs to the crates beneath it.
//!
//! `README.md` says how to add a function, a type or a header.

#![allow(unsafe_code, reason = "every entry point takes raw pointers from C")]
#![allow(non_camel_case_types, non_upper_case_globals, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "entry points share one contract, in README.md")]

#[macro_use]
mod macros;

pub mod base;
mod registry;
pub mod support;
mod ucm;
pub mod ucp;
mod ucs;
pub mod uct;
