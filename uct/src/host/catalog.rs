//! What is known of rucx's plugins without loading them.

use super::signs;

pub(super) struct Known {
    pub(super) plugin: &'static str,
    /// What `UCX_TLS` may call its transports.
    pub(super) names: &'static str,
    /// Says no only if the plugin would find no device. A plugin without it needs no hardware or
    /// library, so every installation has that one.
    pub(super) has_driver: Option<fn() -> bool>,
}

impl Known {
    pub(super) fn find(plugin: &str) -> Option<&'static Self> {
        PLUGINS.iter().find(|known| known.plugin == plugin)
    }
}

pub(super) const PLUGINS: &[Known] = &[
    Known { plugin: "shm", names: "posix sysv sm shm mm", has_driver: None },
    Known { plugin: "cma", names: "cma sm shm", has_driver: None },
    Known { plugin: "tcp", names: "tcp", has_driver: None },
    Known {
        plugin: "xpmem",
        names: "xpmem sm shm mm",
        has_driver: Some(|| signs::of_library("libxpmem.so.0")),
    },
    Known {
        plugin: "knem",
        names: "knem sm shm",
        has_driver: Some(|| signs::may_exist("/dev/knem")),
    },
    Known {
        plugin: "ib",
        names: "ib rc rc_v rc_x rc_verbs rc_mlx5 ud ud_v ud_x ud_verbs ud_mlx5 dc dc_x dc_mlx5",
        has_driver: Some(signs::of_rdma),
    },
    Known { plugin: "rdmacm", names: "rdmacm", has_driver: Some(signs::of_rdma) },
    Known {
        plugin: "cuda",
        names: "cuda cuda_copy cuda_ipc",
        has_driver: Some(|| signs::of_library("libcuda.so.1")),
    },
    Known {
        plugin: "gdr_copy",
        names: "cuda gdr_copy",
        has_driver: Some(|| signs::of_library("libgdrapi.so.2")),
    },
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
