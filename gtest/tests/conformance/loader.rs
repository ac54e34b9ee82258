//! What the registry says of plugins that it cannot load.

use std::fs;
use std::path::Path;

use gtest::{Result, Tree, Trial, ensure, files_in, fresh_dir, test, work_dir};
use uct::Registry;

pub fn trials() -> Vec<Trial> {
    vec![
        test("loader::a_missing_folder_is_reported", a_missing_folder_is_reported),
        test("loader::bad_files_are_reported_and_passed_over", bad_files_are_passed_over),
    ]
}

fn load(folder: &Path) -> (Registry, Vec<String>) {
    let mut registry = Registry::default();
    registry.load_folder(folder);
    let failures = registry.failures().iter().map(ToString::to_string).collect();
    (registry, failures)
}

fn a_missing_folder_is_reported() -> Result {
    let (_, failures) = load(&work_dir("loader")?.join("absent"));
    let names_it =
        matches!(&failures[..], [one] if one.contains("absent") && one.contains("lib/ucx"));
    ensure!(names_it, "{failures:?}");
    Ok(())
}

fn bad_files_are_passed_over() -> Result {
    let plugins = files_in(&Tree::rucx_under_test()?.plugin_dir(), "so");
    ensure!(!plugins.is_empty(), "the tree has no plugin");
    let (good, folder) = (&plugins[0], fresh_dir("loader/bad")?);
    fs::copy(good, folder.join(good.file_name().unwrap_or_default()))?;
    fs::copy(good, folder.join("libuct_renamed.so"))?;
    fs::write(folder.join("libuct_text.so"), "not a library")?;
    fs::write(folder.join("README"), "not named as a plugin")?;

    let (registry, failures) = load(&folder);
    ensure!(!registry.components().is_empty(), "the good plugin was not loaded");
    let names_both = matches!(&failures[..], [renamed, text]
        if renamed.contains("no rucx_plugin_renamed") && text.contains("libuct_text.so"));
    ensure!(names_both, "{failures:?}");
    Ok(())
}
