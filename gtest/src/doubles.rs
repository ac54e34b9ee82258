//! Stand-ins for drivers and adapters that a test machine lacks. `gtest/doubles` has their source.
#![allow(unsafe_code)] // Reaches into a double that is loaded.

use std::ffi::{CStr, OsString};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8};

use nix::libc;

use crate::{CProgram, Job, Result, Stop, files_in, source_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Double {
    Xpmem,
    Knem,
    /// An adapter called `mlx5_0`.
    Mlx5,
}

impl Double {
    /// Has `job` run on these. `DOUBLE_FAULT` in its environment asks for a fault.
    pub fn under(doubles: &[Self], job: Job) -> Result<Job> {
        let libraries = doubles.iter().map(|one| one.libraries()).collect::<Result<Vec<_>>>()?;
        Ok(if doubles.is_empty() {
            job
        } else {
            job.env("LD_PRELOAD", libraries.join(":".as_ref()))
        })
    }

    fn libraries(self) -> Result<OsString> {
        let source = |name| CProgram::new(source_path("doubles").join(name));
        match self {
            Self::Xpmem if cfg!(not(target_arch = "x86_64")) => {
                Err(Stop::Skipped("the double of XPMEM needs x86-64".into()))
            }
            Self::Xpmem => Ok(source("xpmem.c").build_library("libxpmem.so.0")?.into()),
            Self::Knem => Ok(source("knem.c").build_library("libknem.so")?.into()),
            Self::Mlx5 if !Path::new("/usr/include/infiniband/mlx5dv.h").exists() => {
                Err(Stop::NotInstalled("needs libibverbs-dev".into()))
            }
            Self::Mlx5 => {
                let mut sources = files_in(&source_path("doubles/mlx5"), "c");
                sources.retain(|file| !file.ends_with("direct.c"));
                let model = CProgram::new(sources.remove(0)).sources(sources);
                let verbs = model.build_library("libibverbs.so.1")?;
                let direct = source("mlx5/direct.c").build_library("libmlx5.so.1")?;
                Ok([verbs, direct].map(OsString::from).join(":".as_ref()))
            }
        }
    }
}

/// The controls of the mlx5 model, in a process that runs on it.
pub struct Model {
    next_syndrome: &'static AtomicU8,
    is_paused: &'static AtomicBool,
    take_turn: extern "C" fn() -> bool,
}

impl Model {
    pub fn find() -> Option<Self> {
        // SAFETY: `model.h` declares these types, and the model is never unloaded.
        unsafe {
            let find = |name: &CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
            Some(Self {
                next_syndrome: find(c"mlx5_model_next_syndrome").cast::<AtomicU8>().as_ref()?,
                is_paused: find(c"mlx5_model_is_paused").cast::<AtomicBool>().as_ref()?,
                take_turn: std::mem::transmute::<*mut libc::c_void, extern "C" fn() -> bool>(find(
                    c"mlx5_model_take_turn",
                )),
            })
        }
    }

    /// The next request of a reliable queue fails with this.
    pub fn fail_next(&self, syndrome: u8) {
        self.next_syndrome.store(syndrome, SeqCst);
    }

    /// While it is paused, the adapter works only in [`Self::catch_up`].
    pub fn set_paused(&self, is_paused: bool) {
        self.is_paused.store(is_paused, SeqCst);
    }

    /// Carries out all that can be.
    pub fn catch_up(&self) {
        while (self.take_turn)() {}
    }
}
