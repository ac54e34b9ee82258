//! The variables that make an MPI send every message through UCX's API.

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
