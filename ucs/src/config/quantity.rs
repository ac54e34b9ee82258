//! Counts, sizes and times.

use std::fmt;
use std::time::Duration;

use super::{Value, clean, expected};

fn is_infinite(text: &str) -> bool {
    clean(text).eq_ignore_ascii_case("inf")
}

macro_rules! counts {
    ($($type:ty: $syntax:literal),*) => {$(
        impl Value for $type {
            const SYNTAX: &'static str = concat!($syntax, " or \"inf\"");
            const SYNTAX_WITH_AUTO: &'static str = concat!($syntax, ", \"inf\" or \"auto\"");

            fn parse(text: &str) -> Result<Self, String> {
                if is_infinite(text) {
                    return Ok(Self::MAX);
                }
                let text = clean(text).to_ascii_lowercase();
                let (digits, radix) = text.strip_prefix("0x").map_or((&*text, 10), |hex| (hex, 16));
                Self::from_str_radix(digits, radix).map_err(|_| expected::<Self>())
            }
        }
    )*};
}

counts! {
    u8: "a whole number up to 255",
    u16: "a whole number up to 65535",
    u32: "a whole number up to 4294967295",
    u64: "a whole number",
    usize: "a whole number"
}

impl Value for f64 {
    const SYNTAX: &'static str = "a number";
    const SYNTAX_WITH_AUTO: &'static str = "a number or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        clean(text)
            .parse()
            .ok()
            .filter(|number: &f64| !number.is_nan())
            .ok_or_else(expected::<Self>)
    }
}

/// Splits `1.5 MB` into `1.5` and `MB`.
fn split_unit(text: &str) -> (&str, &str) {
    let text = clean(text);
    let number = text.trim_end_matches(|char: char| char.is_ascii_alphabetic() || char == '/');
    (number.trim_end(), &text[number.len()..])
}

/// Reads a number that is not negative, times what `scale` says that its unit is worth.
pub fn parse_scaled(text: &str, scale: impl FnOnce(&str) -> Option<f64>) -> Option<f64> {
    let (number, unit) = split_unit(text);
    let value = number.parse::<f64>().ok()? * scale(unit)?;
    (value >= 0.0 && value.is_finite()).then_some(value)
}

/// A number of bytes. Units are powers of 1024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub usize);

impl Size {
    pub const INFINITE: Self = Self(usize::MAX);
    const PREFIXES: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];

    /// The bytes in a unit such as `k`, `MB` or `GiB`.
    pub fn of_unit(unit: &str) -> Option<Self> {
        let unit = unit.to_ascii_uppercase();
        let prefix = unit.strip_suffix("IB").filter(|prefix| !prefix.is_empty());
        let prefix = prefix.or(unit.strip_suffix('B')).unwrap_or(&unit);
        let power = Self::PREFIXES.iter().position(|&known| known == prefix)?;
        Some(Self(1 << (10 * power)))
    }
}

impl Value for Size {
    const SYNTAX: &'static str = "a size: <number>[b|kb|mb|gb] or \"inf\"";
    const SYNTAX_WITH_AUTO: &'static str = "a size: <number>[b|kb|mb|gb], \"inf\" or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let bytes = match number.parse::<usize>() {
            _ if is_infinite(text) => Some(usize::MAX),
            // A float would round large whole numbers.
            Ok(count) => Self::of_unit(unit).and_then(|unit| count.checked_mul(unit.0)),
            Err(_) => parse_scaled(text, |unit| Some(Self::of_unit(unit)?.0 as f64))
                .filter(|&bytes| bytes < usize::MAX as f64)
                .map(|bytes| bytes as usize),
        };
        bytes.map(Self).ok_or_else(expected::<Self>)
    }
}

/// Exact, in the largest unit that divides the size.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.pad("0"),
            usize::MAX => f.pad("inf"),
            bytes => {
                let power = bytes.trailing_zeros() as usize / 10;
                f.pad(&format!("{}{}", bytes >> (10 * power), Self::PREFIXES[power]))
            }
        }
    }
}

/// Bytes a second. Units are powers of 1024, and the case of their `b` tells bits from bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bandwidth(pub f64);

impl Bandwidth {
    /// Unlike a setting, this may be zero.
    pub fn scan(text: &str) -> Option<f64> {
        parse_scaled(text, |unit| {
            let unit = unit.strip_suffix(['s', 'S'])?.trim_end_matches(['p', 'P', '/']);
            let bytes = Size::of_unit(unit).filter(|_| unit.ends_with(['b', 'B']))?.0 as f64;
            Some(if unit.ends_with('b') { bytes / 8.0 } else { bytes })
        })
    }
}

impl Value for Bandwidth {
    const SYNTAX: &'static str = "a bandwidth above zero: <number>[K|M|G][Bps|bps]";
    const SYNTAX_WITH_AUTO: &'static str =
        "a bandwidth above zero: <number>[K|M|G][Bps|bps], or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        Self::scan(text).filter(|rate| *rate > 0.0).map(Self).ok_or_else(expected::<Self>)
    }
}

/// `inf` is [`Duration::MAX`], so add it with saturation. A bare number counts seconds.
impl Value for Duration {
    const SYNTAX: &'static str = "a time: <number>[m|s|ms|us|ns] or \"inf\"";
    const SYNTAX_WITH_AUTO: &'static str = "a time: <number>[m|s|ms|us|ns], \"inf\" or \"auto\"";

    fn parse(text: &str) -> Result<Self, String> {
        if is_infinite(text) {
            return Ok(Self::MAX);
        }
        let seconds = parse_scaled(text, |unit| match unit.to_ascii_lowercase().as_str() {
            "h" => Some(3600.0),
            "m" | "min" => Some(60.0),
            "" | "s" | "sec" => Some(1.0),
            "ms" => Some(1e-3),
            "us" => Some(1e-6),
            "ns" => Some(1e-9),
            _ => None,
        });
        seconds
            .and_then(|seconds| Self::try_from_secs_f64(seconds).ok())
            .ok_or_else(expected::<Self>)
    }
}
