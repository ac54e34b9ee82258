use std::io;

use super::{Declaration, Source};

bitflags::bitflags! {
    /// What [`print`] shows, with the values of `ucs_config_print_flags_t`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PrintFlags: u32 {
        /// `UCX_NAME=value` lines.
        const CONFIG = 1;
        /// The title.
        const HEADER = 1 << 1;
        /// The help text and the syntax of each setting.
        const DOC = 1 << 2;
        /// Hidden settings, of which rucx has none.
        const HIDDEN = 1 << 3;
        /// Comment out the settings that are at their default.
        const COMMENT_DEFAULT = 1 << 4;
    }
}

/// Prints settings in the layout of `ucx_info -c` and `-f`, which is also that of a settings file.
pub fn print(
    out: &mut dyn io::Write,
    title: &str,
    declared: &[Declaration],
    source: &dyn Source,
    flags: PrintFlags,
) -> io::Result<()> {
    let listed = declared.iter().map(|declaration| {
        let value = source.get(declaration.name).unwrap_or_else(|| declaration.default.into());
        Listed {
            variable: format!("UCX_{}", declaration.name),
            is_default: value == declaration.default,
            value,
            help: declaration.help.replace("\n ", "\n"),
            facts: vec![("syntax:", declaration.syntax.into())],
        }
    });
    print_listing(out, title, listed, flags)
}

/// One setting in a listing.
#[derive(Clone, Debug)]
pub struct Listed {
    pub variable: String,
    pub value: String,
    pub is_default: bool,
    pub help: String,
    /// Labels and texts that follow the help.
    pub facts: Vec<(&'static str, String)>,
}

/// Like [`print`], for settings that are not known at compile time.
pub fn print_listing(
    out: &mut dyn io::Write,
    title: &str,
    settings: impl IntoIterator<Item = Listed>,
    flags: PrintFlags,
) -> io::Result<()> {
    if flags.contains(PrintFlags::HEADER) {
        writeln!(out, "#\n# {title}\n#\n")?;
    }
    if !flags.contains(PrintFlags::CONFIG) {
        return Ok(());
    }
    for Listed { variable, value, is_default, help, facts } in settings {
        let comment =
            if is_default && flags.contains(PrintFlags::COMMENT_DEFAULT) { "# " } else { "" };
        if flags.contains(PrintFlags::DOC) {
            writeln!(out, "#")?;
            help.lines().try_for_each(|line| writeln!(out, "# {line}"))?;
            writeln!(out, "#")?;
            facts.iter().try_for_each(|(label, text)| writeln!(out, "# {label:<10} {text}"))?;
            writeln!(out, "#\n{comment}{variable}={value}\n")?;
        } else {
            writeln!(out, "{comment}{variable}={value}")?;
        }
    }
    Ok(())
}
