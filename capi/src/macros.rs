//! Declarations that plain Rust cannot express. The header generator reads their bodies too.

/// Declares a C enum as an integer newtype and its constants, so that any value is safe to receive.
macro_rules! c_enum {
    (
        $(#[doc $($doc:tt)*])*
        pub enum $name:ident { $($(#[$meta:meta])* $variant:ident = $value:expr,)* }
    ) => {
        $(#[doc $($doc)*])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub std::ffi::c_uint);

        $($(#[$meta])* pub const $variant: $name = $name($value);)*
    };
}

/// Declares a C enum of bits as plain constants, of the type of the word that holds them.
macro_rules! c_flags {
    (
        $(#[doc $($doc:tt)*])*
        #[repr($word:ty)]
        pub enum $name:ident { $($(#[$meta:meta])* $flag:ident = $value:expr,)* }
    ) => {
        $(#[doc $($doc)*])*
        pub type $name = std::ffi::c_uint;

        $($(#[$meta])* pub const $flag: $word = $value;)*
    };
}

/// Declares a C struct whose first field says which of the others are present.
///
/// Each `#[mask(BITS)]` field gets a method of the same name on
/// [`Masked`](crate::support::masked::Masked), and is present when any of `BITS` is set.
macro_rules! c_masked {
    (
        $(#[doc $($doc:tt)*])*
        pub struct $name:ident {
            pub $mask:ident: $word:ty,
            $($(#[doc = $field_doc:literal])* #[mask($bits:expr)] pub $field:ident: $type:ty,)*
        }
    ) => {
        $(#[doc $($doc)*])*
        #[repr(C)]
        pub struct $name {
            pub $mask: $word,
            $($(#[doc = $field_doc])* pub $field: $type,)*
        }

        impl $crate::support::masked::HasMask for $name {
            const NAME: &str = stringify!($name);
            type Word = $word;
        }

        impl<'a, const WRITABLE: bool> $crate::support::masked::Masked<'a, $name, WRITABLE> {
            $(
                $(#[doc = $field_doc])*
                #[inline]
                pub fn $field(self) -> $crate::support::masked::Field<'a, $type, WRITABLE> {
                    let (offset, bits) = (std::mem::offset_of!($name, $field), stringify!($bits));
                    // SAFETY: the offset, the type and the bits all come from one declaration.
                    unsafe { self.field(offset, $bits, bits) }
                }
            )*
        }
    };
}

/// Exports the C function `$body`, from `variadic/`, as `$name`.
///
/// rustc exports only symbols that Rust defines, so `$name` is a bare jump, which leaves the
/// argument registers and the stack as the caller set them.
macro_rules! export_variadic {
    ($(#[$meta:meta])* $name:ident => $body:ident) => {
        $(#[$meta])*
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!("jmp {}", sym $body);
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!("b {}", sym $body);
        }

        unsafe extern "C" {
            fn $body();
        }
    };
}
