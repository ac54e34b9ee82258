//! `rucx-run`: runs a command, and all that it starts, on rucx in place of UCX.

mod mpi;
mod tree;

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::{Parser, ValueHint};

use crate::tree::Tree;

/// Runs a command on rucx in place of UCX.
///
/// The command, and all that it starts, get rucx whether they find UCX by the search path or by an
/// RPATH. So do the ranks of mpirun, mpiexec and srun, also on other hosts, which need rucx at the
/// same path. Open MPI and MPICH are told to send through UCX, unless you have told them otherwise.
///
/// The exit status is the command's; or 127 if it was not found, 126 if it could not be run, and 125
/// if rucx could not be used.
#[derive(Parser)]
#[command(name = "rucx-run", version = version(), arg_required_else_help = true)]
#[command(after_help = "Example: rucx-run mpirun -n 4 ./program")]
struct Options {
    /// Use the rucx that is installed here, and not the one that holds this program
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    prefix: Option<PathBuf>,
    /// Leave it to the MPI's own defaults whether it sends through UCX
    #[arg(long)]
    no_mpi_settings: bool,
    /// Open MPI is starting a rank
    #[arg(long, hide = true)]
    rank: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

fn version() -> &'static str {
    format!("{} ({})", env!("CARGO_PKG_VERSION"), ucs::build::PROFILE).leak()
}

fn main() -> ExitCode {
    let options: Options = tools::parse();
    let (status, why) = match prepare(&options).map(|mut command| command.exec()) {
        Ok(error) => {
            let status = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            (status, format!("cannot run {:?}: {error}", options.command[0]))
        }
        Err(error) => (125, format!("{error:#}")),
    };
    eprintln!("rucx-run: {why}");
    ExitCode::from(status)
}

fn prepare(options: &Options) -> Result<Command> {
    let tree = Tree::find(options.prefix.as_deref())?;
    let (name, arguments) = options.command.split_first().expect("clap requires one");
    let found = options.rank.then(|| mpi::find_rank_program(name)).flatten();
    let mut command = Command::new(found.unwrap_or_else(|| name.into()));
    command.arg0(name).args(arguments).envs(tree.search_paths());
    if !options.rank {
        command.envs(mpi::rank_agents(&tree));
        if !options.no_mpi_settings {
            command.envs(mpi::defaults());
        }
    }
    Ok(command)
}
