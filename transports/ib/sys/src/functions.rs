//! A library's functions, bound by name.

/// Declares a struct of functions, which the library in `$packages` has.
macro_rules! functions {
    (
        $library:ident in $packages:literal {$($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*}
        optional {$($newer:ident: fn($($newer_argument:ty),*) -> $newer_result:ty;)*}
    ) => {
        pub struct $library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            $(pub $newer: Option<unsafe extern "C" fn($($newer_argument),*) -> $newer_result>,)*
        }

        impl $library {
            fn load(soname: &str) -> ucs::Result<Self> {
                let remedy = concat!("install rdma-core 32 or later (", $packages, ")");
                let missing = |cause| ucs::error!(NO_DEVICE, "{cause}").with_remedy(remedy);
                // SAFETY: the library's constructors ask nothing of us, it is never unloaded, and
                // each type is the one that its header declares.
                unsafe {
                    let library = libloading::Library::new(soname).map_err(missing)?;
                    let library = std::mem::ManuallyDrop::new(library);
                    Ok(Self {
                        $($name: *library.get(stringify!($name).as_bytes()).map_err(missing)?,)*
                        $($newer: library.get(stringify!($newer).as_bytes()).ok().map(|f| *f),)*
                    })
                }
            }
        }
    };
}
