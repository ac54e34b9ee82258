//! The tests of one command, one after another: the client asks for each, and the server follows.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};

use crate::agenda::{self, Item};
use crate::crew::{self, Listener};
use crate::meter::Outcome;
use crate::options::Options;
use crate::output::{self, Report, table};
use crate::peer::{Control, Lost};
use crate::plan::Run;
use crate::rig::Role;

pub struct Client<'a> {
    /// `None` to play both sides.
    pub control: Option<&'a Control>,
    pub cpus: &'a [usize],
    pub rank: f64,
}

impl Client<'_> {
    pub fn measure(&self, item: &Item, run: &Run, listener: Listener<'_>) -> Result<Outcome> {
        run.check()?;
        let role = match self.control {
            Some(control) => {
                control.send(0, item.words.join(OsStr::new("\0")).as_bytes())?;
                Role::Client(control)
            }
            None => Role::Both,
        };
        Ok(role
            .conclude(crew::play(run, role, self.cpus, (self.rank, listener)))?
            .expect("a client measures"))
    }

    /// Lets the server go.
    pub fn finish(&self) -> Result<()> {
        self.control.map_or(Ok(()), |control| control.send(0, &[]))
    }
}

pub struct Session<'a> {
    items: Vec<Item>,
    report: Report<'a>,
}

impl<'a> Session<'a> {
    /// Finds all that can be found wrong without a peer.
    pub fn prepare(options: &'a Options, out: &'a mut dyn Write) -> Result<Self> {
        let items = agenda::read(options)?;
        match &items[..] {
            [only] => only.run()?.check()?,
            _ if options.batches.is_empty() => drop(options.plan.clone().into_run()?),
            _ => {}
        }
        Ok(Self { items, report: Report::new(options, out)? })
    }

    /// It `describes` the test where no server does.
    pub fn run(mut self, client: &Client<'_>, describes: bool) -> Result<()> {
        self.report.begin(describes)?;
        let failures = self.run_each(client);
        // A server that has gone by now has done its part.
        _ = client.finish();
        let written = self.report.end();
        let failures = failures?;
        ensure!(failures == 0, "{failures} of {} tests have failed", self.items.len());
        written
    }

    /// A test that fails leaves the others to run. Returns how many did fail.
    fn run_each(&mut self, client: &Client<'_>) -> Result<usize> {
        let Self { items, report } = self;
        let mut failures = 0;
        for item @ Item { names, .. } in &*items {
            let mut known = None;
            let measured = item.run().and_then(|run| {
                let run = &*known.insert(run);
                report.begin_test(names, run)?;
                let mut listener = |thread, figures| report.interim(names, run, thread, figures);
                let outcome = client.measure(item, run, &mut listener)?;
                Ok(report.succeed(names, run, &outcome)?)
            });
            let Err(error) = measured else { continue };
            report.fail(names, known.as_ref(), &error);
            if items.len() == 1 || is_fatal(&error) {
                return Err(error);
            }
            report.tell(&format!("{}: {error:#}", output::label(names, known.as_ref())));
            failures += 1;
        }
        Ok(failures)
    }
}

/// The peer or the output has gone.
fn is_fatal(error: &anyhow::Error) -> bool {
    error.is::<Lost>() || tools::output_error(error).is_some()
}

/// Plays the server in each test that the client asks for. Without an output, it leaves the
/// failures of tests to the client to report.
pub fn serve(control: &Control, options: &Options, mut out: Option<&mut dyn Write>) -> Result<()> {
    // A server with a command line of its own may name its device, which need not be the client's.
    let device = options.plan.device.as_ref().filter(|_| out.is_some());
    let (role, mut failures) = (Role::Server(control), Vec::new());
    loop {
        let words = match control.receive(0) {
            Ok(words) if words.is_empty() => break,
            Err(_) if out.is_none() => return Ok(()),
            words => words?,
        };
        let item = Item::new(words.split(|byte| *byte == 0).map(OsStr::from_bytes));
        let played = item.with(device.map(|name| format!("-d={name}"))).run().and_then(|run| {
            run.check()?;
            if let Some(out) = &mut out {
                table::describe(out, &run, None)?;
                table::close_box(out)?;
            }
            crew::play(&run, role, &options.cpus, (0.0, &mut |_, _| Ok(())))
        });
        match role.conclude(played) {
            Err(error) if is_fatal(&error) => return Err(error),
            ended => failures.extend(ended.err()),
        }
    }
    match failures.pop() {
        Some(last) if out.is_some() && failures.is_empty() => Err(last),
        Some(last) if out.is_some() => {
            bail!("{} tests have failed; the last: {last:#}", failures.len() + 1)
        }
        _ => Ok(()),
    }
}
