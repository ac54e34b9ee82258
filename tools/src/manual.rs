//! Each tool writes its own man page and shell completions: `TOOL --generate FORMAT`.

use std::io::{self, Write};

use clap::{Command, Parser, ValueEnum};
use clap_complete::Shell;

#[derive(Parser)]
struct Request {
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    generate: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// If `--generate` is the first argument, prints what it asks for and exits.
pub(crate) fn generate_if_asked(tool: fn() -> Command) {
    let first = std::env::args_os().nth(1).unwrap_or_default();
    if first.to_string_lossy().split('=').next() != Some("--generate") {
        return;
    }
    let written = render(tool(), Request::parse().generate);
    match written.and_then(|text| io::stdout().write_all(&text)) {
        Err(error) if !crate::is_closed_pipe(&error) => clap::Error::from(error).exit(),
        _ => std::process::exit(0),
    }
}

fn render(mut tool: Command, format: Format) -> io::Result<Vec<u8>> {
    let (name, mut text) = (tool.get_name().to_owned(), Vec::new());
    let shell = match format {
        Format::Bash => Shell::Bash,
        Format::Zsh => Shell::Zsh,
        Format::Fish => Shell::Fish,
        Format::Man => {
            let page = clap_mangen::Man::new(tool).title(name.to_uppercase());
            page.source(concat!("rucx ", env!("CARGO_PKG_VERSION"))).render(&mut text)?;
            return Ok(text);
        }
    };
    clap_complete::generate(shell, &mut tool, name, &mut text);
    Ok(text)
}
