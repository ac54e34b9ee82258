use ucs::config::{Auto, Declaration, Size, Ternary, Value, expected};

ucs::settings! {
    pub struct Settings {
        /// Whether to follow the mapping and unmapping of memory. Without that, no registration
        /// and no memory type is cached.
        pub events: bool = ("MEM_EVENTS", "y"),
        /// Whether the C library's calls that unmap memory may be patched, once a cache needs it.
        /// With none, registrations are cached only if the application reports unmapping itself.
        /// reloc acts as bistro.
        pub mmap_hooks: HookMode = ("MEM_MMAP_HOOK_MODE", "bistro"),
        /// Whether the CUDA driver's calls that allocate and free memory may be patched. With none,
        /// the driver is asked about every buffer. reloc acts as bistro.
        pub cuda_hooks: HookMode = ("MEM_CUDA_HOOK_MODE", "bistro"),
        /// Whether to remember which buffers are host memory. Without that, each operation on a
        /// machine with a GPU asks the driver.
        pub(crate) memory_type_cache: Ternary = ("MEMTYPE_CACHE", "try"),
        /// Whether to keep memory registered after a transfer, for the next one from that buffer.
        pub(crate) registration_cache: Ternary = ("RCACHE_ENABLE", "try"),
        /// The most regions that a registration cache keeps. The least recently used go first.
        pub(crate) max_regions: Auto<usize> = ("RCACHE_MAX_REGIONS", "inf"),
        /// The most memory that a registration cache keeps locked.
        pub(crate) max_size: Auto<Size> = ("RCACHE_MAX_SIZE", "inf"),
        /// Freed memory stays locked until the next transfer that uses the cache. After this much
        /// has been freed, a background thread releases it instead.
        pub(crate) max_unreleased: Auto<Size> = ("RCACHE_MAX_UNRELEASED", "inf"),
        /// Whether a fork empties the registration caches. Before Linux 5.12, a parent that writes
        /// to a registered page after a fork may get a copy that the device does not see.
        pub(crate) purge_on_fork: bool = ("RCACHE_PURGE_ON_FORK", "y"),
        /// The place of registration caches among the handlers of memory events. Low comes first.
        pub(crate) priority: u32 = ("RCACHE_MEM_PRIO", "500"),
    }
}

/// Every setting of memory events and of the caches that rest on them.
pub const DECLARED: &[Declaration] = Settings::DECLARED;

/// UCX has two ways to hook a function, and takes a list of them. We have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookMode {
    None,
    Patch,
}

impl Value for HookMode {
    const SYNTAX: &'static str = "comma-separated list of: [none|reloc|bistro]";

    fn parse(text: &str) -> Result<Self, String> {
        let text = ucs::config::clean(text).to_ascii_lowercase();
        text.split(',').try_fold(Self::None, |mode, word| match word.trim() {
            "none" | "" => Ok(mode),
            "reloc" | "bistro" => Ok(Self::Patch),
            _ => Err(expected::<Self>()),
        })
    }
}
