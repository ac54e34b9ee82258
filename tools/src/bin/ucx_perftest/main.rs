//! `ucx_perftest`: latency and bandwidth between two processes, with UCX's flags and output.

mod affinity;
mod agenda;
mod calibrate;
mod catalog;
mod crew;
mod gpu;
mod meter;
mod options;
mod output;
mod payload;
mod peer;
mod plan;
mod rig;
mod session;
mod ucp;
mod uct;
mod workload;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use crate::options::{Options, Style};
use crate::peer::launcher::Launch;
use crate::peer::{Control, Door, Twin};
use crate::session::{Client, Session};

fn main() -> ExitCode {
    let mut has_failed_quietly = false;
    let code = tools::run(|options: Options, out| {
        let result = start(&options, out);
        has_failed_quietly = result.is_err() && options.style.quiet;
        if has_failed_quietly { Ok(()) } else { result }
    });
    if has_failed_quietly { ExitCode::FAILURE } else { code }
}

fn start(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.refuse_what_is_absent()?;
    // The parent's output is its server's too, and may hold data.
    if options.prints_a_file() || options.serve_parent {
        ucs::logging::keep_off_stdout();
    }
    affinity::confine(&options.cpus)?;
    // A wrong setting is better found before a peer waits for us.
    rucx::Context::new(rucx::Features::TAG)?;
    let cpus = &options.cpus[..];
    let client = |control, cpus| Client { control, cpus, rank: options.style.rank };

    if options.serve_parent {
        return session::serve(&Twin::parent()?, options, None);
    }
    if let Some(path) = &options.calibrate {
        return calibrate::run(options, path, out);
    }
    if options.loopback {
        return Session::prepare(options, out)?.run(&client(None, cpus), true);
    }
    if options.local {
        let (session, (twin, cpus)) = (Session::prepare(options, out)?, Twin::start(cpus)?);
        return session.run(&client(Some(&twin.control), cpus), !options.style.csv);
    }
    if let Some(launch) = Launch::detect()? {
        let control = launch.meet(options)?;
        return match launch.is_server() {
            true => session::serve(&control, options, None),
            false => Session::prepare(options, out)?.run(&client(Some(&control), cpus), true),
        };
    }
    if let Some(server) = &options.server {
        let session = Session::prepare(options, out)?;
        let control = Control::dial(server, options.port(), options.ipv6)?;
        return session.run(&client(Some(&control), cpus), false);
    }
    let Style { json, svg, quiet, .. } = &options.style;
    if (json.is_some() || svg.is_some()) && !quiet {
        _ = writeln!(io::stderr(), "ucx_perftest: note: a server writes no --json or --svg");
    }
    let door = Door::open(options.port(), options.ipv6)?;
    writeln!(out, "Waiting for connection...")?;
    let control = door.admit(None)?;
    writeln!(out, "Accepted connection from {}", control.address)?;
    session::serve(&control, options, Some(out))
}
