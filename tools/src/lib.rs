//! What the command-line tools have in common: how they start and end, their manuals and plots.

mod manual;
pub mod plot;
pub mod staging;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Parses the command line, and gives it to `tool` with the standard output. A failure is one line
/// on standard error. A reader that has seen enough and closed the pipe is no failure.
pub fn run<Options: Parser>(
    tool: impl FnOnce(Options, &mut dyn Write) -> anyhow::Result<()>,
) -> ExitCode {
    run_without_transports(|options, out| {
        rucx::keep_to_installed_transports();
        tool(options, out)
    })
}

/// As [`run`], for a tool that does not communicate.
pub fn run_without_transports<Options: Parser>(
    tool: impl FnOnce(Options, &mut dyn Write) -> anyhow::Result<()>,
) -> ExitCode {
    let Err(error) = tool(parse(), &mut io::stdout()) else { return ExitCode::SUCCESS };
    if output_error(&error).is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "{}: {error:#}", Options::command().get_name());
    ExitCode::FAILURE
}

/// Parses the command line. Like `--help`, `--generate` prints its answer and exits.
pub fn parse<Options: Parser>() -> Options {
    manual::generate_if_asked(Options::command);
    Options::parse()
}

/// Only writes to the output leave a tool as bare I/O errors. Any other has a context around it.
pub fn output_error(error: &anyhow::Error) -> Option<&io::Error> {
    error.chain().next()?.downcast_ref()
}

fn is_closed_pipe(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::BrokenPipe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_pipe_with_a_context_is_not_the_outputs() {
        let bare = anyhow::Error::from(io::Error::from(io::ErrorKind::BrokenPipe));
        assert!(output_error(&bare).is_some_and(is_closed_pipe));
        assert!(output_error(&bare.context("cannot use the launcher's PMI")).is_none());
    }
}
