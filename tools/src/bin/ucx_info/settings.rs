//! `-c` and `-f`: the settings, in the form of a settings file.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use anyhow::Result;
use clap::Args;
use rucx::Status;
use rucx::config::{self, Config, Declaration, Effect, Listed, PrintFlags, Source};
use serde::Serialize;

use crate::output::Output;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Settings")]
pub struct Options {
    /// Each setting that rucx reads or that has been given, with its value
    #[arg(short = 'c', group = "topic")]
    plain: bool,
    /// The same, with each one's help and syntax
    #[arg(short = 'f', group = "topic")]
    decorated: bool,
    /// Comment out those that are at their default
    #[arg(short = 'C')]
    comment_defaults: bool,
    /// Only those whose name holds this text
    #[arg(short = 'F', value_name = "TEXT")]
    filter: Option<String>,
    /// All of UCX's other settings too, with what each does here
    #[arg(short = 'a')]
    all: bool,
    /// Say where each value comes from, and which have no effect
    #[arg(long)]
    explain: bool,
}

#[derive(Serialize)]
struct Listing<'a> {
    /// Where `ucx.conf` is looked for, the weakest first.
    files: Vec<File>,
    sections: Vec<Section>,
    #[serde(skip)]
    options: &'a Options,
}

#[derive(Serialize)]
struct File {
    path: String,
    exists: bool,
}

#[derive(Serialize)]
struct Section {
    name: &'static str,
    settings: Vec<Setting>,
}

#[derive(Serialize)]
struct Setting {
    name: String,
    /// `None` for one that rucx does not read, unless it has been given.
    value: Option<String>,
    /// `None` for a default.
    origin: Option<String>,
    effect: &'static str,
    /// What there is to say about the effect.
    note: Option<String>,
    default: Option<&'static str>,
    syntax: Option<&'static str>,
    help: Option<String>,
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

impl Setting {
    fn new(name: &str, effect: Effect<'_>, config: &Config) -> Self {
        let (effect, declaration, note) = match effect {
            Effect::Honoured(own) => ("honoured", Some(own), None),
            Effect::Narrows(wider) => {
                ("honoured", Some(wider), Some(format!("narrows UCX_{}", wider.name)))
            }
            Effect::Ignored(why) => {
                ("ignored", None, Some(format!("no effect: {}", on_one_line(why))))
            }
            Effect::Unloaded => {
                ("unloaded", None, Some("no effect: its plugin is not loaded".into()))
            }
            Effect::Unknown => {
                ("unknown", None, Some("no effect: there is no such setting".into()))
            }
        };
        let inherited = config::wider_names(name).filter(|_| declaration.is_some());
        let giver =
            [name.to_owned()].into_iter().chain(inherited).find(|name| config.get(name).is_some());
        let (default, giver) = (declaration.map(|it| it.default), giver.unwrap_or_default());
        Self {
            name: format!("UCX_{name}"),
            value: config.get(&giver).or(default.map(String::from)),
            origin: config.origin(&giver).map(ToString::to_string),
            effect,
            note,
            default,
            syntax: declaration.map(|it| it.syntax),
            help: declaration.map(Declaration::help_text),
        }
    }

    fn listed(&self, explains: bool) -> Listed {
        let origin = self.origin.as_ref().map(|origin| format!("from {origin}"));
        let origin = origin.or(self.value.as_ref().map(|_| "the default".into()));
        let remarks = Vec::from_iter(origin.into_iter().chain(self.note.clone()));
        Listed {
            variable: self.name.clone(),
            value: self.value.clone(),
            is_default: self.value.as_deref() == self.default,
            help: self.note.clone().or(self.help.clone()).unwrap_or_default(),
            facts: Vec::from_iter(self.syntax.map(|syntax| ("syntax:", syntax.into()))),
            remark: (explains || self.value.is_none()).then(|| remarks.join("; ")),
        }
    }
}

impl Options {
    pub fn is_wanted(&self) -> bool {
        self.plain || self.decorated
    }

    pub fn report(&self, out: &mut impl Output) -> Result<()> {
        if !self.is_wanted() {
            return Ok(());
        }
        let config = Config::from_env(None);
        let file = |path: std::path::PathBuf| File {
            exists: path.exists(),
            path: path.display().to_string(),
        };
        let files = config::file_places().into_iter().map(file).collect();
        out.show("settings", &Listing { files, sections: self.sections(&config), options: self })?;
        // The listing shows values as they were typed. Only their readers can judge them.
        match rucx::Context::new(rucx::Features::TAG) {
            Err(error) if error.status() == Status::INVALID_PARAM => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn sections(&self, config: &Config) -> Vec<Section> {
        let mut sections = Vec::new();
        for (name, declared) in ucp::setting_sections(rucx::registry()) {
            let settings =
                declared.iter().map(|one| Setting::new(one.name, Effect::Honoured(one), config));
            sections.push(Section { name, settings: settings.collect() });
        }
        let mut others = BTreeSet::from_iter(config.iter().map(|(name, _)| name.to_owned()));
        others.extend(config::ucx_names().filter(|_| self.all));
        let declared = rucx::declared_settings();
        let others = others.iter().filter_map(|name| match Effect::of(name, &declared) {
            Effect::Honoured(_) => None,
            effect => Some(Setting::new(name, effect, config)),
        });
        sections.push(Section { name: "Other", settings: others.collect() });

        let filter = self.filter.as_deref().unwrap_or_default().trim().to_ascii_uppercase();
        sections.retain_mut(|Section { settings, .. }| {
            settings.retain(|setting| setting.name.contains(&filter));
            !settings.is_empty()
        });
        sections
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Options { decorated, comment_defaults, explain, .. } = *self.options;
        let mut flags = PrintFlags::CONFIG;
        flags.set(PrintFlags::HEADER | PrintFlags::DOC, decorated);
        flags.set(PrintFlags::COMMENT_DEFAULT, comment_defaults);
        if decorated {
            writeln!(
                f,
                "# UCX library configuration file\n# Saved as ucx.conf, it sets what is not commented out\n"
            )?;
        }
        for File { path, exists } in self.files.iter().filter(|_| explain) {
            writeln!(
                f,
                "# {}: {}",
                if *exists { "found" } else { "not found" },
                path.escape_debug()
            )?;
        }
        self.sections.iter().try_for_each(|Section { name, settings }| {
            let settings = settings.iter().map(|setting| setting.listed(explain));
            f.write_str(&config::listing(&format!("{name} configuration"), settings, flags))
        })
    }
}
