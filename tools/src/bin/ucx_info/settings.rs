//! `-c` and `-f`: the settings, in the form of a settings file.

use std::io::Write;

use anyhow::Result;
use clap::Args;
use rucx::config::{self, Config, PrintFlags};
use rucx::{Context, Features, Status};

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "Settings")]
pub struct Options {
    /// Each setting, with the value that it has here
    #[arg(short = 'c', group = "topic")]
    plain: bool,
    /// The same, with each one's help and syntax
    #[arg(short = 'f', group = "topic")]
    explained: bool,
    /// Comment out those that are at their default
    #[arg(short = 'C')]
    comment_defaults: bool,
    /// Only those whose name holds this text
    #[arg(short = 'F', value_name = "TEXT")]
    filter: Option<String>,
    /// Hidden ones too, of which there are none
    #[arg(short = 'a')]
    hidden: bool,
}

impl Options {
    pub fn print(&self, out: &mut dyn Write) -> Result<()> {
        if !self.plain && !self.explained {
            return Ok(());
        }
        let mut flags = PrintFlags::CONFIG;
        flags.set(PrintFlags::HEADER | PrintFlags::DOC, self.explained);
        flags.set(PrintFlags::COMMENT_DEFAULT, self.comment_defaults);
        flags.set(PrintFlags::HIDDEN, self.hidden);
        let filter = self.filter.as_deref().unwrap_or_default().trim().to_ascii_uppercase();
        let mut declared = rucx::declared_settings();
        declared.retain(|setting| format!("UCX_{}", setting.name).contains(&filter));
        config::print(out, "rucx configuration", &declared, &Config::from_env(None), flags)?;
        // The listing shows values as they were typed. Only their readers can judge them.
        match Context::new(Features::TAG) {
            Err(error) if error.status() == Status::INVALID_PARAM => Err(error.into()),
            _ => Ok(()),
        }
    }
}
