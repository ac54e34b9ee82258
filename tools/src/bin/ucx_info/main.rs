//! `ucx_info`: what this build is, and what it finds on this machine, in UCX's layouts.

mod build;
mod devices;
mod doctor;
mod objects;
mod process;
mod settings;

use std::process::ExitCode;

use clap::{ArgGroup, Parser};

/// Describes this build of rucx, its settings, and the devices that it finds.
#[derive(Parser)]
#[command(name = "ucx_info", args_override_self = true, arg_required_else_help = true)]
#[command(group = ArgGroup::new("topic").required(true).multiple(true))]
struct Options {
    /// The version
    #[arg(short, group = "topic")]
    version: bool,
    /// How it was built
    #[arg(short, group = "topic")]
    build: bool,
    /// Devices and their transports, and why any could not be loaded or opened
    #[arg(short, group = "topic")]
    devices: bool,
    /// With -d, only this transport
    #[arg(short, requires = "devices")]
    transport: Option<String>,
    /// What the workers of this running process have done, and what they wait for
    #[arg(long, group = "topic")]
    pid: Option<u32>,
    /// With --doctor or --pid, print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: settings::Options,
    #[command(flatten)]
    objects: objects::Options,
    #[command(flatten)]
    doctor: doctor::Options,
}

fn main() -> ExitCode {
    tools::run(|options: Options, out| {
        if options.version {
            build::print_version(out)?;
        }
        if options.build {
            build::print_facts(out)?;
        }
        if options.devices {
            devices::print(out, options.transport.as_deref())?;
        }
        options.settings.print(out)?;
        options.objects.print(out)?;
        if let Some(pid) = options.pid {
            process::print(out, pid, options.json)?;
        }
        options.doctor.run(out, options.json)
    })
}
