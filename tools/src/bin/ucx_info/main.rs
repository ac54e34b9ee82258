//! `ucx_info`: what this build is, and what it finds on this machine, in UCX's layouts.

mod build;
mod devices;
mod doctor;
mod objects;
mod output;
mod process;
mod settings;
mod system;
mod topology;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Parser};
use serde::ser::{SerializeMap, Serializer};

use self::output::{JSON_FORMAT, Json, Output, Text};

/// Describes this build of rucx, its settings, and the devices that it finds.
#[derive(Parser)]
#[command(name = "ucx_info", args_override_self = true, arg_required_else_help = true)]
#[command(override_usage = "ucx_info [OPTIONS]")]
#[command(group = ArgGroup::new("topic").required(true).multiple(true))]
struct Options {
    /// The version
    #[arg(short, group = "topic")]
    version: bool,
    /// How it was built
    #[arg(short, group = "topic")]
    build: bool,
    /// The sizes of its main structures
    #[arg(short = 'y', group = "topic")]
    types: bool,
    /// Devices and their transports, and why any could not be loaded or opened
    #[arg(short, group = "topic")]
    devices: bool,
    /// With -d, only this transport
    #[arg(short, requires = "devices")]
    transport: Option<String>,
    /// The timer, and the names by which a ucx.conf can tell this machine
    #[arg(short, group = "topic")]
    system: bool,
    /// The narrowest PCIe link between each two adapters or GPUs, and how far each is from memory
    #[arg(short = 'T', group = "topic")]
    topology: bool,
    /// Measure how fast one core copies memory, by size
    #[arg(short = 'M', group = "topic")]
    copy_speeds: bool,
    /// What the workers of this running process have done, and what they wait for
    #[arg(long, group = "topic")]
    pid: Option<u32>,
    /// Print one JSON object instead, and any log on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: settings::Options,
    #[command(flatten)]
    objects: objects::Options,
    #[command(flatten)]
    doctor: doctor::Options,
}

impl Options {
    /// Whether any is asked for of the reports that UCX has too.
    fn has_reports(&self) -> bool {
        let Self { version, build, types, devices, system, topology, copy_speeds, .. } = *self;
        [version, build, types, devices, system, topology, copy_speeds].contains(&true)
            || self.settings.is_wanted()
            || self.objects.is_wanted()
    }

    /// In UCX's order.
    fn report(&self, out: &mut impl Output) -> Result<()> {
        if self.version {
            out.show("version", &build::Version::find()?)?;
        }
        if self.build {
            out.show("build", &build::Facts::find())?;
        }
        if self.types {
            out.show("types", &build::Sizes::find())?;
        }
        if self.devices {
            out.show("devices", &devices::Devices::find(self.transport.as_deref())?)?;
        }
        if self.system {
            out.show("system", &system::System::find())?;
        }
        if self.topology {
            out.show("topology", &topology::Topology::find())?;
        }
        if self.copy_speeds {
            out.show("memcpy", &system::CopySpeeds::measure())?;
        }
        self.settings.report(out)?;
        self.objects.report(out)
    }

    /// The object is whole even if a report fails.
    fn report_as_json(&self, out: &mut dyn Write) -> Result<()> {
        ensure!(
            self.pid.is_none() && !self.doctor.is_wanted(),
            "--doctor and --pid print JSON objects of their own, so ask for them alone"
        );
        let mut serializer = serde_json::Serializer::pretty(&mut *out);
        let mut object = Json(serializer.serialize_map(None).map_err(io::Error::from)?);
        object.0.serialize_entry("format", &JSON_FORMAT).map_err(io::Error::from)?;
        let outcome = self.report(&mut object);
        object.0.end().map_err(io::Error::from)?;
        writeln!(out)?;
        outcome
    }
}

fn main() -> ExitCode {
    tools::run(|options: Options, out| {
        // A listing of the settings is itself a settings file.
        if options.json || options.settings.is_wanted() {
            ucs::logging::keep_off_stdout();
        }
        ucs::config::warn_of_file_faults();
        match options.json && options.has_reports() {
            true => options.report_as_json(out)?,
            false => options.report(&mut Text(out))?,
        }
        if let Some(pid) = options.pid {
            process::print(out, pid, options.json)?;
        }
        options.doctor.run(out, options.json)
    })
}
