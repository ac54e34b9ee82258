//! The four MPIs, and the variables that make them send every message through UCX's API.

use std::fmt;
use std::path::PathBuf;
use std::process::Command;

use crate::{CProgram, Result, ensure, peers};

/// Open MPI would otherwise take UCX only where it finds an RDMA device or a GPU.
pub const OPEN_MPI_ON_UCX: &[(&str, &str)] = &[
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_btl", "self"),
    ("OMPI_MCA_opal_common_ucx_tls", "any"),
    ("OMPI_MCA_opal_common_ucx_devices", "any"),
];

/// MPICH would otherwise keep the traffic within a host to itself.
pub const MPICH_ON_UCX: &[(&str, &str)] =
    &[("MPIR_CVAR_CH4_NETMOD", "ucx"), ("MPIR_CVAR_NOLOCAL", "1")];

#[derive(Clone, Copy, PartialEq)]
pub enum Mpi {
    OpenMpi4,
    Mpich4,
    OpenMpi5,
    Mpich5,
}

impl Mpi {
    pub const ALL: [Self; 4] = [Self::OpenMpi4, Self::Mpich4, Self::OpenMpi5, Self::Mpich5];

    /// One of this MPI's commands, such as `mpiexec`.
    pub fn tool(self, name: &str) -> Result<PathBuf> {
        match self {
            Self::OpenMpi4 => peers::program(&format!("{name}.openmpi"), "libopenmpi-dev"),
            Self::Mpich4 => peers::program(&format!("{name}.mpich"), "libmpich-dev"),
            Self::OpenMpi5 | Self::Mpich5 => {
                Ok(peers::fetched(&self.to_string())?.join("bin").join(name))
            }
        }
    }

    /// Builds with the flags of a compiler wrapper, which may name a compiler that is not here.
    pub fn build(self, wrapper: &str, program: CProgram) -> Result<PathBuf> {
        let shown = Command::new(self.tool(wrapper)?).arg("-show").output()?;
        ensure!(shown.status.success(), "{wrapper} -show: {shown:?}");
        let command = String::from_utf8(shown.stdout)?;
        let flags = || command.split_whitespace().skip(1);
        let rpaths =
            flags().filter_map(|flag| Some(format!("-Wl,-rpath,{}", flag.strip_prefix("-L")?)));
        program.flags(flags()).flags(rpaths).build()
    }

    pub fn is_open_mpi(self) -> bool {
        matches!(self, Self::OpenMpi4 | Self::OpenMpi5)
    }

    /// What its launcher needs to start any number of ranks, for any user.
    pub fn launcher_options(self) -> &'static [&'static str] {
        if self.is_open_mpi() {
            &["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        } else {
            &[]
        }
    }

    /// The launcher's option that names a program to use in place of ssh.
    pub fn remote_shell_option(self) -> &'static [&'static str] {
        match self {
            Self::OpenMpi4 => &["--mca", "plm_rsh_agent"],
            Self::OpenMpi5 => &["--prtemca", "plm_ssh_agent"],
            Self::Mpich4 | Self::Mpich5 => &["-launcher", "ssh", "-launcher-exec"],
        }
    }
}

impl fmt::Display for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OpenMpi4 => "openmpi4",
            Self::Mpich4 => "mpich4",
            Self::OpenMpi5 => "openmpi5",
            Self::Mpich5 => "mpich5",
        })
    }
}
