//! Access to a caller's struct, one field at a time.
//!
//! A program built against older headers passes a shorter struct, and any program may leave unnamed
//! fields uninitialised. So no reference to the whole struct is ever made.

use std::marker::PhantomData;
use std::ops::BitAnd;
use std::ptr::NonNull;

use ucs::{Error, Result, error};

use super::args::non_null;

/// A struct declared with `c_masked!`.
pub trait HasMask {
    /// Its name in C.
    const NAME: &str;
    /// The type of its first field, the mask.
    type Word: Copy + Default + PartialEq + BitAnd<Output = Self::Word>;
}

/// A caller's struct. It has a method for each field, which returns a [`Field`].
pub struct Masked<'a, S: HasMask, const WRITABLE: bool> {
    base: NonNull<S>,
    mask: S::Word,
    borrow: PhantomData<&'a ()>,
}

/// A struct that the caller filled in.
pub type Params<'a, S> = Masked<'a, S, false>;

/// A struct that the caller wants filled in.
pub type Attrs<'a, S> = Masked<'a, S, true>;

/// Opens a struct for reading.
///
/// # Safety
/// `pointer` is null, or its mask and each field that the mask names stay readable for `'a`.
#[inline]
pub unsafe fn params<'a, S: HasMask>(pointer: *const S) -> Result<Params<'a, S>> {
    // SAFETY: the caller's terms are the same.
    unsafe { Masked::open(pointer) }
}

/// Opens a struct for writing.
///
/// # Safety
/// As for [`params`], and the fields are writable. Only those that are inputs may be read.
#[inline]
pub unsafe fn attrs<'a, S: HasMask>(pointer: *mut S) -> Result<Attrs<'a, S>> {
    // SAFETY: the caller's terms are the same.
    unsafe { Masked::open(pointer) }
}

impl<S: HasMask, const WRITABLE: bool> Clone for Masked<'_, S, WRITABLE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: HasMask, const WRITABLE: bool> Copy for Masked<'_, S, WRITABLE> {}

impl<'a, S: HasMask, const WRITABLE: bool> Masked<'a, S, WRITABLE> {
    #[inline]
    unsafe fn open(pointer: *const S) -> Result<Self> {
        let base = non_null(pointer, S::NAME)?;
        // SAFETY: the mask is the first field, which every version of the struct has.
        let mask = unsafe { base.cast().read() };
        Ok(Self { base, mask, borrow: PhantomData })
    }

    /// The whole mask.
    #[inline]
    pub fn mask(self) -> S::Word {
        self.mask
    }

    /// Whether the mask has any of `bits`.
    #[inline]
    pub fn has(self, bits: S::Word) -> bool {
        self.mask & bits != S::Word::default()
    }

    /// # Safety
    /// `S` has a `T` at `offset`, which `bits` name.
    #[inline]
    pub(crate) unsafe fn field<T>(
        self,
        offset: usize,
        bits: S::Word,
        bit_names: &'static str,
    ) -> Field<'a, T, WRITABLE> {
        // SAFETY: the caller's struct is long enough for each field that its mask names.
        let place = self.has(bits).then(|| unsafe { self.base.byte_add(offset).cast() });
        Field { place, owner: S::NAME, bit_names, borrow: PhantomData }
    }
}

/// One field of a caller's struct, which the mask may or may not name.
pub struct Field<'a, T, const WRITABLE: bool> {
    place: Option<NonNull<T>>,
    owner: &'static str,
    bit_names: &'static str,
    borrow: PhantomData<&'a ()>,
}

impl<T: Copy, const WRITABLE: bool> Field<'_, T, WRITABLE> {
    /// The value, if the caller gave one.
    #[inline]
    pub fn get(self) -> Option<T> {
        // SAFETY: the mask names the field, so it is there.
        self.place.map(|place| unsafe { place.read() })
    }

    /// The value, or an error that says which bit is missing.
    #[inline]
    pub fn require(self) -> Result<T> {
        let Self { owner, bit_names, .. } = self;
        self.get().ok_or_else(|| missing(owner, bit_names))
    }
}

#[cold]
fn missing(owner: &str, bit_names: &str) -> Error {
    error!(INVALID_PARAM, "{owner} lacks the required field {bit_names}")
}

impl<T> Field<'_, T, true> {
    /// Whether the caller asked for this field.
    pub fn is_wanted(&self) -> bool {
        self.place.is_some()
    }

    /// Writes `value`, if the caller asked for it.
    pub fn set(self, value: T) {
        if let Some(place) = self.place {
            // SAFETY: the mask names the field, so it is there, and the struct is writable.
            unsafe { place.write(value) };
        }
    }
}

#[cfg(test)]
mod tests {
    use ucs::Status;

    use super::*;

    const OLD: u64 = 1;
    const NEW: u64 = 2;

    c_masked! {
        pub struct grown_t {
            pub field_mask: u64,
            #[mask(OLD)]
            pub old: u64,
            #[mask(NEW)]
            pub added: u64,
        }
    }

    #[test]
    fn only_named_fields_are_read() -> Result<()> {
        let shorter = [OLD, 7];
        // SAFETY: the array holds the mask and the field that it names.
        let params = unsafe { params(shorter.as_ptr().cast::<grown_t>()) }?;
        assert_eq!(params.old().get(), Some(7));
        assert_eq!(params.added().get(), None);
        let error = params.added().require().unwrap_err();
        assert_eq!(error.status(), Status::INVALID_PARAM);
        assert!(error.to_string().contains("grown_t lacks the required field NEW"));
        Ok(())
    }

    #[test]
    fn only_named_fields_are_written() -> Result<()> {
        let mut whole = grown_t { field_mask: NEW, old: 1, added: 2 };
        // SAFETY: the struct is whole, and ours.
        let attrs = unsafe { attrs(&raw mut whole) }?;
        attrs.old().set(8);
        attrs.added().set(9);
        assert_eq!((whole.old, whole.added), (1, 9));
        Ok(())
    }

    #[test]
    fn null_is_refused_by_name() {
        // SAFETY: null is allowed.
        let error = unsafe { params::<grown_t>(std::ptr::null()) }.err();
        assert!(error.is_some_and(|error| error.to_string().contains("grown_t is NULL")));
    }
}
