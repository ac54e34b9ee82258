//! Where the reports go: to text in UCX's layouts, or into one JSON object.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde::ser::SerializeMap;

/// Grows when a key of the JSON goes, or changes its meaning.
pub const JSON_FORMAT: u32 = 1;

pub trait Output {
    /// In JSON, the report is the value of `key`.
    fn show(&mut self, key: &str, report: &(impl Serialize + Display)) -> Result<()>;
}

pub struct Text<'a>(pub &'a mut dyn Write);

impl Output for Text<'_> {
    fn show(&mut self, _: &str, report: &(impl Serialize + Display)) -> Result<()> {
        Ok(write!(self.0, "{report}")?)
    }
}

pub struct Json<Object>(pub Object);

impl<Object: SerializeMap<Error = serde_json::Error>> Output for Json<Object> {
    fn show(&mut self, key: &str, report: &(impl Serialize + Display)) -> Result<()> {
        Ok(self.0.serialize_entry(key, report).map_err(io::Error::from)?)
    }
}
