//! The `Value` trait, and the values that are not quantities.

use std::fmt;
use std::ops::RangeInclusive;

/// A type that a setting can have.
pub trait Value: Sized {
    /// What valid text looks like, for help and errors.
    const SYNTAX: &'static str;
    /// The syntax of [`Auto<Self>`], which generic code cannot build at compile time.
    const SYNTAX_WITH_AUTO: &'static str = Self::SYNTAX;

    /// The error says what would have been valid.
    fn parse(text: &str) -> Result<Self, String>;
}

/// Strips what editors and job scripts leave around a value: spaces, CR, a BOM, quotes.
pub fn clean(text: &str) -> &str {
    let is_blank = |char: char| char.is_whitespace() || char == '\u{feff}';
    let text = text.trim_matches(is_blank);
    let unquote = |quote| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.contains(quote))
    };
    ['"', '\''].into_iter().find_map(unquote).unwrap_or(text).trim_matches(is_blank)
}

/// The lines of a file, each with its number. They may end in LF, CRLF or a lone CR.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.lines().flat_map(|line| line.split('\r')).zip(1..)
}

/// The usual error of [`Value::parse`].
pub fn expected<T: Value>() -> String {
    format!("expected {}", T::SYNTAX)
}

impl Value for String {
    const SYNTAX: &'static str = "string";
    const SYNTAX_WITH_AUTO: &'static str = "string, or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        Ok(clean(text).to_owned())
    }
}

crate::choice! {
    /// A switch whose `try` means: on if possible, and no error otherwise.
    pub enum Ternary {
        Yes = "yes" | "y" | "on" | "true" | "1",
        No = "no" | "n" | "off" | "false" | "0",
        Try = "try" | "maybe",
        Auto = "auto",
    }
}

impl Value for bool {
    const SYNTAX: &'static str = "<y|n>";
    const SYNTAX_WITH_AUTO: &'static str = "<y|n|auto>";

    fn parse(text: &str) -> Result<Self, String> {
        match Ternary::parse(text) {
            Ok(Ternary::Yes) => Ok(true),
            Ok(Ternary::No) => Ok(false),
            _ => Err(expected::<Self>()),
        }
    }
}

/// A value that the user may leave to us.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Auto<T> {
    #[default]
    Auto,
    Is(T),
}

impl<T> Auto<T> {
    pub fn given(self) -> Option<T> {
        match self {
            Self::Auto => None,
            Self::Is(value) => Some(value),
        }
    }

    pub fn or(self, automatic: T) -> T {
        self.given().unwrap_or(automatic)
    }
}

impl<T: Value> Value for Auto<T> {
    const SYNTAX: &'static str = T::SYNTAX_WITH_AUTO;

    fn parse(text: &str) -> Result<Self, String> {
        if clean(text).eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        T::parse(text).map(Self::Is).map_err(|why| format!("{why}, or \"auto\""))
    }
}

impl<T: fmt::Display> fmt::Display for Auto<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.pad("auto"),
            Self::Is(value) => value.fmt(f),
        }
    }
}

/// Ports from `first` to `last`, inclusive. Port 0 leaves the choice to the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PortRange {
    pub first: u16,
    pub last: u16,
}

impl PortRange {
    pub fn ports(self) -> RangeInclusive<u16> {
        self.first..=self.last
    }
}

impl Value for PortRange {
    const SYNTAX: &'static str = "a port up to 65535, or a rising range: <first>-<last>";

    fn parse(text: &str) -> Result<Self, String> {
        let text = clean(text);
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first), Ok(last)) if first <= last => Ok(Self { first, last }),
            _ => Err(expected::<Self>()),
        }
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { first, last } = self;
        if first == last { write!(f, "{first}") } else { write!(f, "{first}-{last}") }
    }
}
