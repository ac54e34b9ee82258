//! `-v` and `-b`: what this build is.

use std::env::{self, consts};
use std::io::{Result, Write};
use std::path::PathBuf;

const API_LEVEL: &str = "1.22.0";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Scripts compare the first line with versions of UCX, so it holds the level of the API.
pub fn print_version(out: &mut dyn Write) -> Result<()> {
    let assertions = if cfg!(debug_assertions) { "enable" } else { "disable" };
    writeln!(out, "# Library version: {API_LEVEL}")?;
    writeln!(out, "# Library path: {}", library()?.display())?;
    writeln!(out, "# API headers version: {API_LEVEL}")?;
    writeln!(out, "# Implementation: rucx {VERSION}")?;
    writeln!(out, "# Configured with: --enable-mt --{assertions}-assertions")
}

/// Outside an installed tree, the program holds the only library there is.
fn library() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let core = program.ancestors().nth(2).map(|prefix| prefix.join("lib/librucx.so.0"));
    Ok(core.filter(|core| core.exists()).map_or(program, |core| core.with_file_name("libucs.so.0")))
}

pub fn print_facts(out: &mut dyn Write) -> Result<()> {
    let components = Vec::from_iter(rucx::registry().components().iter().map(|one| one.name()));
    let quoted = |text: &str| format!("{text:?}");
    [
        ("ENABLE_ASSERT", u8::from(cfg!(debug_assertions)).to_string()),
        ("ENABLE_MT", 1.to_string()),
        ("PACKAGE_NAME", quoted("rucx")),
        ("PACKAGE_VERSION", quoted(VERSION)),
        ("RUCX_ARCH", quoted(consts::ARCH)),
        ("uct_MODULES", quoted(&format!(":{}", components.join(":")))),
    ]
    .iter()
    .try_for_each(|(name, value)| writeln!(out, "#define {name:<25} {value}"))
}
