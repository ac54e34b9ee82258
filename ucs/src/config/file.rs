//! The syntax of a settings file.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::{Origin, Size, clean, matches_pattern, numbered_lines};
use crate::{Error, Result, bail, error, machine};

const MAX_SIZE: Size = Size(1 << 20);

/// A value, as the environment or a file gives it.
#[derive(Debug)]
pub(super) struct Assignment {
    /// With its prefix.
    pub(super) variable: String,
    pub(super) value: String,
    pub(super) origin: Origin,
}

/// What some files say.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(super) assignments: Vec<Assignment>,
    /// The lines, or whole files, that count for nothing.
    pub(super) faults: Vec<Error>,
}

impl Contents {
    pub(super) fn add_file(&mut self, path: &Path) {
        match text_of(path) {
            Ok(text) => self.add_text(&text, &path.into()),
            Err(error) => self.faults.push(error),
        }
    }

    fn add_text(&mut self, text: &str, path: &Arc<Path>) {
        let mut applies = true;
        for (text, line) in numbered_lines(text) {
            let origin = Origin::File { path: path.clone(), line };
            match Line::parse(text) {
                Ok(Line::Blank) => {}
                Ok(Line::Section) => applies = true,
                Ok(Line::Condition { holds }) => applies &= holds,
                Ok(Line::Setting { variable, value }) => {
                    let value = value.to_owned();
                    self.assignments.extend(applies.then_some(Assignment {
                        variable,
                        value,
                        origin,
                    }));
                }
                Err(why) => self.faults.push(error!(INVALID_PARAM, "{origin}: {why}")),
            }
        }
    }
}

fn text_of(path: &Path) -> Result<String> {
    let (mut bytes, limit) = (Vec::new(), MAX_SIZE.0 as u64 + 1);
    let read = File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    if read.map_err(|error| Error::os(path.display(), error))? > MAX_SIZE.0 {
        bail!(EXCEEDS_LIMIT, "{} is over the limit of {MAX_SIZE}", path.display());
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
    };
    Ok(match bytes[..] {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    })
}

enum Line<'a> {
    Blank,
    Section,
    /// Unless it holds, the rest of its section is skipped.
    Condition {
        holds: bool,
    },
    Setting {
        variable: String,
        value: &'a str,
    },
}

impl<'a> Line<'a> {
    fn parse(text: &'a str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "expected NAME=value";
        let text = clean(without_comment(text));
        if text.is_empty() {
            return Ok(Self::Blank);
        }
        if text.starts_with('[') {
            return text.ends_with(']').then_some(Self::Section).ok_or("expected ']' at the end");
        }
        let (name, value) = text.split_once(['=', ':']).ok_or(EXPECTED)?;
        let (name, value) = (name.to_ascii_uppercase(), clean(value));
        if ['"', '\''].iter().any(|&quote| value.starts_with(quote) && !value[1..].contains(quote))
        {
            return Err("a quote is not closed");
        }
        let condition = |fact: &str| {
            let holds = matches_pattern(&value.to_lowercase(), &fact.to_lowercase());
            Ok(Self::Condition { holds })
        };
        let is_of_name = |char: char| char.is_ascii_alphanumeric() || char == '_';
        match Vec::from_iter(name.split_whitespace())[..] {
            ["CPU", "VENDOR"] => condition(machine::cpu().vendor),
            ["CPU", "MODEL"] => condition(machine::cpu().model),
            ["PRODUCT", "NAME"] => condition(&machine::product_name()),
            ["EXPORT", name] | [name] if name.chars().all(is_of_name) => {
                // UCC reads its own settings through our parser, and so from the same files.
                let has_prefix = name.contains("UCX_") || name.contains("UCC_");
                let variable = if has_prefix { name.to_owned() } else { format!("UCX_{name}") };
                Ok(Self::Setting { variable, value })
            }
            _ => Err(EXPECTED),
        }
    }
}

/// A comment starts with `#` or `;`, at the start of a line or after a space, outside quotes. An
/// apostrophe inside a word opens no quote.
pub(super) fn without_comment(line: &str) -> &str {
    let (mut open_quote, mut previous) = (None, ' ');
    for (at, char) in line.char_indices() {
        let after_space = previous.is_whitespace() || previous == '\u{feff}';
        match (char, open_quote) {
            ('#' | ';', None) if after_space => return &line[..at],
            ('"' | '\'', None) if !previous.is_alphanumeric() => open_quote = Some(char),
            _ if open_quote == Some(char) => open_quote = None,
            _ => {}
        }
        previous = char;
    }
    line
}
