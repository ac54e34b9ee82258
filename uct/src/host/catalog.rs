//! What is known of rucx's plugins without loading them, to explain one that is not there.

pub(super) struct Known {
    pub(super) plugin: &'static str,
    /// What `UCX_TLS` may call its transports.
    pub(super) names: &'static str,
    /// It needs no hardware or library, so every installation has it.
    pub(super) is_basic: bool,
}

pub(super) const PLUGINS: &[Known] = &[
    Known { plugin: "shm", names: "posix sysv sm shm mm", is_basic: true },
    Known { plugin: "cma", names: "cma sm shm", is_basic: true },
    Known { plugin: "tcp", names: "tcp", is_basic: true },
    Known { plugin: "xpmem", names: "xpmem sm shm mm", is_basic: false },
    Known { plugin: "knem", names: "knem sm shm", is_basic: false },
    Known {
        plugin: "ib",
        names: "ib rc rc_v rc_x rc_verbs rc_mlx5 ud ud_v ud_x ud_verbs ud_mlx5 dc dc_x dc_mlx5",
        is_basic: false,
    },
    Known { plugin: "rdmacm", names: "rdmacm", is_basic: false },
    Known { plugin: "cuda", names: "cuda cuda_copy cuda_ipc", is_basic: false },
    Known { plugin: "gdr_copy", names: "cuda gdr_copy", is_basic: false },
];

/// How to get the shared library with this file name.
pub(super) fn remedy_for(library: &str) -> String {
    let source = match library.split('.').next().unwrap_or_default() {
        "libibverbs" => "the package libibverbs1 (Debian, Ubuntu) or libibverbs (Red Hat, SUSE)",
        "librdmacm" => "the package librdmacm1 (Debian, Ubuntu, SUSE) or librdmacm (Red Hat)",
        "libmlx5" => "the package ibverbs-providers (Debian, Ubuntu) or libibverbs (Red Hat)",
        "libnl-3" | "libnl-route-3" => {
            "the package libnl-route-3-200 (Debian, Ubuntu) or libnl3 (Red Hat)"
        }
        "libcuda" => "NVIDIA's driver (in a container: --gpus, or Apptainer's --nv)",
        "libgdrapi" => "GDRCopy",
        "libxpmem" => "XPMEM",
        _ => "the package that has it",
    };
    format!("install {source}, or add the folder of {library} to LD_LIBRARY_PATH")
}
