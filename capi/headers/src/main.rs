//! Completes the templates in `capi/include/` with declarations from the Rust in `capi/src/`.

mod declaration;
mod order;
mod render;
mod template;

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use walkdir::WalkDir;

use crate::render::Renderer;
use crate::template::{Claims, Template};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [capi_dir, output_dir] = &arguments[..] else {
        bail!("usage: rucx-headers CAPI_DIR OUTPUT_DIR");
    };

    let mut declarations = Vec::new();
    for (path, text) in read_tree(&capi_dir.join("src"), "rs")? {
        let found = declaration::parse(&path, &text);
        declarations.extend(found.with_context(|| format!("in {}", path.display()))?);
    }
    let templates: Vec<_> = (read_tree(&capi_dir.join("include"), "h")?.into_iter())
        .map(|(path, text)| Template { path, text })
        .collect();

    let claims = Claims::new(&templates, &declarations)?;
    let renderer = Renderer::new(&declarations)?;
    for template in &templates {
        let path = output_dir.join(&template.path);
        let header = template.expand(&claims, &renderer)?;
        write(&path, &header).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The path from `root` and the text of each file with this extension, in a stable order.
fn read_tree(root: &Path, extension: &str) -> Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|found| found == extension) {
            files.push((path.strip_prefix(root)?.to_owned(), fs::read_to_string(&path)?));
        }
    }
    Ok(files)
}

fn write(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, text)
}
