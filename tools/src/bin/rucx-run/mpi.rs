//! The variables that put an MPI's ranks on rucx, and make them send through it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use nix::unistd::{AccessFlags, access};
use ucs::config::clean;

use crate::tree::Tree;

/// A family of parameters, and where a user sets them.
struct Family {
    /// Of their variables. The first overrules the others, and the file.
    prefixes: &'static [&'static str],
    /// Below the home folder.
    file: Option<&'static str>,
}

const OPEN_MPI: Family =
    Family { prefixes: &["OMPI_MCA_"], file: Some(".openmpi/mca-params.conf") };
/// The launcher of Open MPI 5.
const PRRTE: Family = Family { prefixes: &["PRTE_MCA_"], file: Some(".prte/mca-params.conf") };
const MPICH: Family = Family { prefixes: &["MPIR_CVAR_", "MPIR_PARAM_", "MPICH_"], file: None };

/// A parameter's name and its synonyms, and the value that it gets.
const DEFAULTS: &[(Family, &[&str], &str)] = &[
    (OPEN_MPI, &["pml"], "ucx"),
    // In Open MPI 4 only `sm` has shared windows. At its priority of 100 it would take others too.
    (OPEN_MPI, &["osc"], "ucx,sm"),
    (OPEN_MPI, &["osc_ucx_priority"], "101"),
    // Otherwise it takes UCX only where it finds an RDMA device or a GPU.
    (OPEN_MPI, &["opal_common_ucx_tls", "pml_ucx_tls", "osc_ucx_tls"], "any"),
    (OPEN_MPI, &["opal_common_ucx_devices", "pml_ucx_devices", "osc_ucx_devices"], "any"),
    (MPICH, &["CH4_NETMOD"], "ucx"),
    // Otherwise it keeps traffic within a host to itself.
    (MPICH, &["NOLOCAL", "NO_LOCAL"], "1"),
];

impl Family {
    fn variable(&self, name: &str) -> String {
        [self.prefixes[0], name].concat()
    }

    /// What the user has set this parameter to. The command line needs no look, since it wins.
    fn given(&self, name: &str) -> Option<String> {
        let variable =
            self.prefixes.iter().find_map(|&prefix| env::var_os([prefix, name].concat()));
        variable.map(|value| value.to_string_lossy().into_owned()).or_else(|| {
            let file = fs::read(env::home_dir()?.join(self.file?)).ok()?;
            let text = String::from_utf8_lossy(&file);
            let mut assignments = text.lines().filter_map(|line| line.split_once('='));
            let (_, value) = assignments.rfind(|(assigned, _)| clean(assigned) == name)?;
            Some(clean(value).to_owned())
        })
    }
}

/// The settings that make an MPI take UCX, but for those that the user has made.
pub fn defaults() -> impl Iterator<Item = (String, &'static str)> {
    DEFAULTS.iter().filter_map(|(family, names, value)| {
        let is_open = names.iter().all(|name| family.given(name).is_none());
        is_open.then(|| (family.variable(names[0]), *value))
    })
}

/// Has Open MPI start each rank through `rucx-run`, in front of the user's own agent.
///
/// MPICH and Slurm hand the whole environment to other hosts, but Open MPI does not. Its list of
/// variables to hand on cannot be combined with `-x`, and does not reach spawned ranks.
pub fn rank_agents(Tree { prefix }: &Tree) -> [(String, String); 2] {
    const END: &str = " --rank --";
    [(OPEN_MPI, "orte_fork_agent"), (PRRTE, "odls_base_exec_agent")].map(|(family, name)| {
        let given = family.given(name).unwrap_or_default();
        let users = given.rsplit(END).next().unwrap_or_default().trim();
        let agent = format!("{prefix}/bin/rucx-run --prefix {prefix}/{END} {users}");
        (family.variable(name), agent.trim_end().to_owned())
    })
}

/// Open MPI gives its agent a program's name as it was typed. It has looked for that in the folders
/// of `--path`, in `PATH`, and in the working folder.
pub fn find_rank_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return None;
    }
    let lists = ["OMPI_exec_path", "PATH"].map(env::var_os);
    let folders = lists.iter().flatten().flat_map(env::split_paths).chain([PathBuf::new()]);
    let mut candidates = folders.map(|folder| Path::new(".").join(folder).join(name));
    candidates.find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())
}
