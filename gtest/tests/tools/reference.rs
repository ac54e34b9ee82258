//! The generated part of `docs/settings.md`.

use std::{env, fs};

use gtest::{Job, Result, Stop, Tree, ensure, source_path};
use serde_json::Value;

use crate::{ours, script};

const MARK: &str = "<!-- `make settings-page` writes the rest, from the declarations. -->\n";

/// The settings that a job prints as JSON. Those of a plugin that cannot be loaded would be lacking.
pub fn listing(job: Job) -> Result<Value> {
    let report: Value = serde_json::from_str(&ours("ucx_info -b --json")?.success()?.text)?;
    let loaded = report["build"]["uct_MODULES"].as_str().unwrap_or_default();
    if let Some(lacking) =
        ["ib", "rdmacm"].iter().find(|name| !loaded.split(':').any(|it| it == **name))
    {
        return Err(Stop::NotInstalled(format!("no plugin {lacking}: apt-get install librdmacm1")));
    }
    // A warning on standard error would spoil the JSON, as it should.
    let output = job.run()?;
    serde_json::from_str(&output.text).map_err(|why| Stop::Failed(format!("{why}\n{output}")))
}

pub fn sections(listing: &Value) -> impl Iterator<Item = (&str, &Vec<Value>)> {
    let sections = listing["settings"]["sections"].as_array().into_iter().flatten();
    sections
        .filter_map(|section| Some((section["name"].as_str()?, section["settings"].as_array()?)))
}

/// Text for a cell of a table, in which only backquotes keep their meaning.
fn cell(text: &str) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    line.replace('|', "\\|").replace('<', "\\<").replace('*', "\\*")
}

fn generate() -> Result<String> {
    let listing = listing(script(&Tree::under_test()?, "ucx_info -c --json"))?;
    let mut page = String::new();
    for (name, settings) in sections(&listing).filter(|(name, _)| *name != "Other") {
        page += &format!(
            "\n### {name}\n\n| Setting | Default | Meaning | Values |\n| --- | --- | --- | --- |\n"
        );
        for setting in settings {
            let [name, default, help, syntax] = ["name", "default", "help", "syntax"]
                .map(|key| setting[key].as_str().unwrap_or_default());
            let default = if default.is_empty() { String::new() } else { format!("`{default}`") };
            page += &format!("| `{name}` | {default} | {} | {} |\n", cell(help), cell(syntax));
        }
    }
    page += "\n## Settings without effect\n\nThese settings of UCX are accepted in silence. A pattern does not cover a \
             setting that is listed above.\n\n| Reason | Settings, without `UCX_` |\n| --- | --- |\n";
    for (reason, patterns) in ucs::config::ignored_settings() {
        let patterns = Vec::from_iter(patterns.split_whitespace().map(|it| format!("`{it}`")));
        if let Some(stale) =
            patterns.iter().find(|it| page.contains(&format!("| `UCX_{} |", &it[1..])))
        {
            return Err(Stop::Failed(format!("{stale} is declared, and also in no_effect.txt")));
        }
        page += &format!("| {} | {} |\n", cell(reason), patterns.join(" "));
    }
    Ok(page)
}

pub fn page_is_current() -> Result {
    let (path, rewrites) =
        (source_path("../docs/settings.md"), env::var_os("RUCX_REWRITE").is_some());
    let page = fs::read_to_string(&path)?;
    let (by_hand, generated) = page.split_once(MARK).unwrap_or((&page, ""));
    match generate() {
        Ok(current) if rewrites => fs::write(path, [by_hand, MARK, &current].concat())?,
        Ok(current) => {
            ensure!(generated == current, "docs/settings.md is stale: run `make settings-page`")
        }
        Err(Stop::NotInstalled(why)) if rewrites => return Err(Stop::Failed(why)),
        Err(stop) => return Err(stop),
    }
    Ok(())
}
