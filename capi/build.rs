//! Names the core library, and compiles the C bodies of its variadic functions.

use std::path::PathBuf;
use std::{fs, io};

const VARIADIC_DIR: &str = "variadic";

fn main() -> io::Result<()> {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,librucx.so.0");
    // Threads and memory hooks outlive a `dlclose`, so their code must stay mapped.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed={VARIADIC_DIR}");

    let mut sources: Vec<PathBuf> =
        fs::read_dir(VARIADIC_DIR)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();
    cc::Build::new()
        .files(sources)
        .flag("-fvisibility=hidden")
        .warnings_into_errors(true)
        .compile("rucx_variadic");
    Ok(())
}
