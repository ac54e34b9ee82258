//! The CUDA driver's calls that give out or take back addresses, and the hook that runs for them.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{mem, ptr};

use ucs::MemoryType::{self, Cuda, CudaManaged};

use crate::event::DeviceSpan;
use crate::registry::{is_wanted, report_device};
use crate::{Events, memory_types};

pub const SUCCESS: c_int = 0;
/// A free of this address is answered by the hook, which shows that it is in place.
pub const PROBE: usize = usize::MAX - 0x7263;
pub const PROBE_ANSWER: c_int = 0x7263;

/// `cuPointerGetAttributes`.
pub static DESCRIBE: AtomicUsize = AtomicUsize::new(0);

/// What a call does, and where its arguments say so.
#[derive(Clone, Copy)]
enum Effect {
    /// `(&address, size, ...)`
    Allocates(MemoryType),
    /// `(&address, &pitch, width, height, ...)`
    AllocatesRows,
    /// `(address, size, ...)`
    Maps,
    /// `(&address, ...)`, of memory that another process or API has allocated.
    Imports,
    /// Afterwards there may be device memory at addresses that the arguments do not tell.
    Reveals,
    /// `(address, ...)`
    Frees,
    /// `(address, size)`
    Unmaps,
    /// It may free memory at addresses that the arguments do not tell.
    Destroys,
}

/// Seven of these stand for the arguments of any of the calls: both CPUs pass a pair as they do two
/// integers. The longest list is that of `cuIpcOpenMemHandle`, with 64 bytes on the stack. Where a
/// call has fewer, the rest are whatever the registers and the caller's frame hold.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair(usize, usize);
type Entry = unsafe extern "C" fn(Pair, Pair, Pair, Pair, Pair, Pair, Pair) -> c_int;

pub struct Call {
    pub symbol: &'static CStr,
    pub hook: Entry,
    /// 0 until it is patched.
    pub original: AtomicUsize,
    effect: Effect,
}

macro_rules! calls {
    ($($effect:expr => $($symbol:literal)+;)*) => {
        &[$($({
            static CALL: Call =
                Call { symbol: $symbol, hook, original: AtomicUsize::new(0), effect: $effect };
            unsafe extern "C" fn hook(
                a: Pair, b: Pair, c: Pair, d: Pair, e: Pair, f: Pair, g: Pair,
            ) -> c_int {
                // SAFETY: the caller's terms are the same.
                unsafe { CALL.run([a, b, c, d, e, f, g]) }
            }
            &CALL
        },)+)*]
    };
}

/// A driver has only some of them. The forms with 32-bit addresses do not work in our processes.
pub static CALLS: &[&Call] = calls! {
    Effect::Allocates(Cuda) => c"cuMemAlloc_v2" c"cuMemAllocAsync" c"cuMemAllocAsync_ptsz"
        c"cuMemAllocFromPoolAsync" c"cuMemAllocFromPoolAsync_ptsz";
    Effect::Allocates(CudaManaged) => c"cuMemAllocManaged";
    Effect::AllocatesRows => c"cuMemAllocPitch_v2";
    Effect::Maps => c"cuMemMap";
    Effect::Imports => c"cuIpcOpenMemHandle" c"cuIpcOpenMemHandle_v2" c"cuMemPoolImportPointer"
        c"cuExternalMemoryGetMappedBuffer" c"cuGraphicsResourceGetMappedPointer_v2";
    Effect::Reveals => c"cuDevicePrimaryCtxRetain" c"cuCtxCreate_v2" c"cuCtxCreate_v3"
        c"cuCtxCreate_v4" c"cuModuleGetGlobal_v2" c"cuLibraryGetGlobal" c"cuLibraryGetManaged"
        c"cuGraphAddMemAllocNode" c"cuGraphAddNode" c"cuGraphAddNode_v2";
    Effect::Frees => c"cuMemFree_v2" c"cuMemFreeAsync" c"cuMemFreeAsync_ptsz"
        c"cuIpcCloseMemHandle";
    Effect::Unmaps => c"cuMemUnmap";
    Effect::Destroys => c"cuCtxDestroy" c"cuCtxDestroy_v2" c"cuCtxDetach"
        c"cuDevicePrimaryCtxRelease" c"cuDevicePrimaryCtxRelease_v2" c"cuDevicePrimaryCtxReset"
        c"cuDevicePrimaryCtxReset_v2" c"cuModuleUnload" c"cuLibraryUnload";
};

impl Call {
    #[inline(never)]
    unsafe fn run(&self, arguments: [Pair; 7]) -> c_int {
        let [a @ Pair(first, second), b @ Pair(_, fourth), c, d, e, f, g] = arguments;
        let freed = match self.effect {
            Effect::Frees if first == PROBE => return PROBE_ANSWER,
            Effect::Frees if is_wanted(Events::MEM_TYPE_FREE) => describe(first),
            Effect::Unmaps => Some(DeviceSpan::new(first, second, None)),
            Effect::Destroys => Some(DeviceSpan::new(0, usize::MAX, None)),
            _ => None,
        };
        freed.inspect(|&span| report_device(Events::MEM_TYPE_FREE, span));

        // SAFETY: the patcher has stored such a function, and it gets what the caller gave.
        let result = unsafe {
            mem::transmute::<usize, Entry>(self.original.load(SeqCst))(a, b, c, d, e, f, g)
        };
        if matches!(self.effect, Effect::Frees | Effect::Unmaps | Effect::Destroys) {
            return result;
        }
        memory_types::forget_host_pages();
        if result == SUCCESS && is_wanted(Events::MEM_TYPE_ALLOC) {
            // SAFETY: these are arguments through which the call has just written.
            let written = |at| unsafe { ptr::with_exposed_provenance::<usize>(at).read() };
            let span = |size, memory| Some(DeviceSpan::new(written(first), size, Some(memory)));
            let allocated = match self.effect {
                Effect::Allocates(memory) if second != 0 => span(second, memory),
                Effect::AllocatesRows => span(written(second).saturating_mul(fourth), Cuda),
                Effect::Maps => Some(DeviceSpan::new(first, second, None)),
                Effect::Imports => describe(written(first)),
                _ => None,
            };
            allocated.inspect(|&span| report_device(Events::MEM_TYPE_ALLOC, span));
        }
        result
    }
}

/// The allocation that holds `address`. Asking needs no context.
fn describe(address: usize) -> Option<DeviceSpan> {
    type Describe = unsafe extern "C" fn(c_uint, *const c_int, *const *mut c_void, usize) -> c_int;
    const RANGE_START_RANGE_SIZE_IS_MANAGED: [c_int; 3] = [11, 12, 8];
    let (mut start, mut size, mut is_managed) = (0usize, 0usize, 0u32);
    let answers = [(&raw mut start).cast(), (&raw mut size).cast(), (&raw mut is_managed).cast()];
    // SAFETY: it is stored before any call is patched, and each answer has its attribute's type.
    let result = unsafe {
        let describe = mem::transmute::<usize, Describe>(DESCRIBE.load(SeqCst));
        describe(3, RANGE_START_RANGE_SIZE_IS_MANAGED.as_ptr(), answers.as_ptr(), address)
    };
    let memory = if is_managed != 0 { CudaManaged } else { Cuda };
    (result == SUCCESS && size != 0).then(|| DeviceSpan::new(start, size, Some(memory)))
}
