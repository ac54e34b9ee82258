//! Typed settings, each declared once with its default and its help text.
//!
//! ```
//! use ucs::config::{Auto, Config, Size};
//!
//! ucs::settings! {
//!     pub struct Settings {
//!         /// The size from which messages use the rendezvous protocol.
//!         pub threshold: Auto<Size> = ("RNDV_THRESH", "auto"),
//!     }
//! }
//!
//! let mut config = Config::default();
//! config.set("RNDV_THRESH", "8k");
//! assert_eq!(Settings::read(&config)?.threshold, Auto::Is(Size(8192)));
//! # Ok::<(), ucs::Error>(())
//! ```

mod allow_list;
mod file;
mod known;
mod places;
mod print;
mod quantity;
mod store;
mod value;

pub use allow_list::{AllowList, matches_pattern};
pub use known::{Effect, ignored_settings, is_known, scopes_of, ucx_names, wider_names};
pub use places::{file_places, warn_of_file_faults};
pub use print::{Listed, PrintFlags, listing, print};
pub use quantity::{Bandwidth, Size, parse_scaled};
pub use store::{Config, Origin, variable};
pub use value::{Auto, PortRange, Ternary, Value, clean, expected, numbered_lines};

use crate::{Error, Result, error};

/// The settings about settings.
pub(crate) const DECLARED: &[Declaration] = store::Settings::DECLARED;

/// What users are told about a setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// Without `UCX_`.
    pub name: &'static str,
    pub default: &'static str,
    pub help: &'static str,
    pub syntax: &'static str,
}

impl Declaration {
    /// The help, without the space that starts each line of a doc comment.
    pub fn help_text(&self) -> String {
        self.help.replace("\n ", "\n")
    }
}

/// Where the text of settings comes from.
pub trait Source {
    /// `name` is without `UCX_`.
    fn get(&self, name: &str) -> Option<String>;

    /// Where its value was given, if that is known.
    fn origin(&self, _name: &str) -> Option<&Origin> {
        None
    }
}

const INVALID: &str = "invalid UCX_";

/// Reads one setting.
pub fn read<T: Value>(source: &dyn Source, name: &str, default: &str) -> Result<T> {
    let given = source.get(name);
    let text = clean(given.as_deref().unwrap_or(default));
    T::parse(text)
        .map_err(|why| locate(source, error!(INVALID_PARAM, "{INVALID}{name}={text:?}: {why}")))
}

/// If `error` is one of [`read`] about a value from a file, puts the file and the line in front of
/// it. A plugin cannot, since it is told only values.
pub fn locate(source: &dyn Source, error: Error) -> Error {
    let refused = error.cause().strip_prefix(INVALID).and_then(|rest| rest.split_once('='));
    match refused.and_then(|(name, _)| source.origin(name)) {
        Some(origin @ Origin::File { .. }) => error.context(origin),
        _ => error,
    }
}

/// Declares a struct of settings, with `DECLARED` and `read`. See [`config`](crate::config).
#[macro_export]
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $settings:ident {$(
            $(#[doc = $help:literal])*
            $field_visibility:vis $field:ident: $type:ty = ($name:expr, $default:expr $(,)?)
        ),* $(,)?}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug)]
        $visibility struct $settings {
            $($(#[doc = $help])* $field_visibility $field: $type,)*
        }

        impl $settings {
            pub const DECLARED: &'static [$crate::config::Declaration] = &[$(
                $crate::config::Declaration {
                    name: $name,
                    default: $default,
                    help: ::std::concat!($($help, "\n"),*).trim_ascii(),
                    syntax: <$type as $crate::config::Value>::SYNTAX,
                }
            ),*];

            pub fn read(source: &dyn $crate::config::Source) -> $crate::Result<Self> {
                Ok(Self { $($field: $crate::config::read(source, $name, $default)?),* })
            }
        }
    };
}

/// Declares an enum that is set by keyword. A variant's first keyword is its name.
///
/// ```
/// ucs::choice! {
///     pub enum Scheme { Auto = "auto", Get = "get_zcopy" | "get" }
/// }
/// assert_eq!(ucs::config::Value::parse("GET"), Ok(Scheme::Get));
/// ```
#[macro_export]
macro_rules! choice {
    (@syntax $first:literal $($rest:literal)*) => {
        ::std::concat!("[", $first, $("|", $rest,)* "]")
    };
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $choice:ident {$(
            $(#[$variant_attribute:meta])*
            $variant:ident = $name:literal $(| $alias:literal)*
        ),+ $(,)?}
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        $(#[$attribute])*
        $visibility enum $choice {
            $($(#[$variant_attribute])* $variant),+
        }

        impl $choice {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name),+
                }
            }
        }

        impl $crate::config::Value for $choice {
            const SYNTAX: &'static str = $crate::choice!(@syntax $($name)+);
            const SYNTAX_WITH_AUTO: &'static str = $crate::choice!(@syntax $($name)+ "auto");

            fn parse(text: &str) -> ::std::result::Result<Self, ::std::string::String> {
                let text = $crate::config::clean(text);
                let is = |keyword: &str| keyword.eq_ignore_ascii_case(text);
                Self::ALL
                    .iter()
                    .copied()
                    .find(|choice| match choice {
                        $(Self::$variant => is($name) $(|| is($alias))*),+
                    })
                    .ok_or_else($crate::config::expected::<Self>)
            }
        }

        impl ::std::fmt::Display for $choice {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
