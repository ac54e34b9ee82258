//! The doubles of the GPU's libraries, which `gtest/gpu/double/double.h` describes.

use std::path::PathBuf;

use crate::{CProgram, Result, source_path};

/// Builds the double of the CUDA driver, and returns its path. Its folder holds nothing else, and
/// is for `LD_LIBRARY_PATH`.
pub fn driver_double() -> Result<PathBuf> {
    CProgram::of_folder("gpu/double").build_library("libcuda.so.1")
}

/// The same for GDRCopy's library, which needs the driver's double beside it.
pub fn gdrcopy_double() -> Result<PathBuf> {
    CProgram::new(source_path("gpu/gdrapi.c")).flags(["-ldl"]).build_library("libgdrapi.so.2")
}
