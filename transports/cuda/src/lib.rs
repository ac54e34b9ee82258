//! The transports for CUDA memory: `cuda_copy` within a process, and `cuda_ipc` between the
//! processes of a host. They need only the driver, and find it at run time.

mod copier;
mod copy;
mod gpu;
mod ipc;
mod pins;
mod transfers;

uct::plugin!(rucx_plugin_cuda: copy::CudaCopy, ipc::CudaIpc);

/// As in UCX, one device stands for all GPUs: each operation uses the one that its buffer is on.
fn resource(transport: &str, kind: uct::DeviceKind) -> uct::Resource {
    uct::Resource { transport: uct::Name::new(transport), device: uct::Name::new("cuda"), kind }
}
