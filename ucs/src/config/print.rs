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
    if flags.contains(PrintFlags::HEADER) {
        writeln!(out, "\n#\n# {title}\n#\n")?;
    }
    if !flags.contains(PrintFlags::CONFIG) {
        return Ok(());
    }
    for Declaration { name, default, help, syntax } in declared {
        if flags.contains(PrintFlags::DOC) {
            writeln!(out, "#")?;
            for line in help.lines() {
                writeln!(out, "# {}", line.strip_prefix(' ').unwrap_or(line))?;
            }
            writeln!(out, "#\n# syntax:    {syntax}\n#")?;
        }
        let given = source.get(name);
        let value = given.as_deref().unwrap_or(default);
        let commented = flags.contains(PrintFlags::COMMENT_DEFAULT) && value == *default;
        writeln!(out, "{}UCX_{name}={value}", if commented { "# " } else { "" })?;
        if flags.contains(PrintFlags::DOC) {
            writeln!(out)?;
        }
    }
    Ok(())
}
