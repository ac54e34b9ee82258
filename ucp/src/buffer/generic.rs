//! Datatypes that the user packs and unpacks.

use std::collections::BTreeMap;
use std::ffi::c_void;

use parking_lot::Mutex;
use ucs::Status;

/// Laid out as `ucp_generic_dt_ops_t`. A datatype that is only sent, or only received, may lack
/// the functions of the other direction.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct GenericOps {
    pub start_pack: Option<unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void>,
    pub start_unpack: Option<unsafe extern "C" fn(*mut c_void, *mut c_void, usize) -> *mut c_void>,
    pub packed_size: Option<unsafe extern "C" fn(*mut c_void) -> usize>,
    pub pack: Option<unsafe extern "C" fn(*mut c_void, usize, *mut c_void, usize) -> usize>,
    pub unpack: Option<unsafe extern "C" fn(*mut c_void, usize, *const c_void, usize) -> Status>,
    pub finish: Option<unsafe extern "C" fn(*mut c_void)>,
}

impl GenericOps {
    fn addresses(&self) -> [Option<usize>; 6] {
        [
            self.start_pack.map(|function| function as usize),
            self.start_unpack.map(|function| function as usize),
            self.packed_size.map(|function| function as usize),
            self.pack.map(|function| function as usize),
            self.unpack.map(|function| function as usize),
            self.finish.map(|function| function as usize),
        ]
    }
}

/// A datatype that the user packs and unpacks. Operations may outlive it.
pub struct Generic {
    pub(super) ops: &'static GenericOps,
    pub(super) context: *mut c_void,
}

impl Generic {
    /// Each different set of functions is kept for good; a program has few. Counting its users
    /// would take a locked instruction, which waits until a send's bytes have reached the peer.
    pub fn new(ops: GenericOps, context: *mut c_void) -> Self {
        static KEPT: Mutex<BTreeMap<[Option<usize>; 6], &GenericOps>> = Mutex::new(BTreeMap::new());
        let ops = *KEPT.lock().entry(ops.addresses()).or_insert_with(|| Box::leak(Box::new(ops)));
        Self { ops, context }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn datatypes_with_the_same_functions_share_them() {
        extern "C" fn finish(_: *mut c_void) {}
        let ops = GenericOps { finish: Some(finish), ..GenericOps::default() };
        let [first, second, other] = [ops, ops, GenericOps::default()]
            .map(|ops| Generic::new(ops, std::ptr::null_mut()).ops);
        assert!(std::ptr::eq(first, second));
        assert!(first.finish.is_some() && other.finish.is_none());
    }
}
