//! Patches functions that start as those of glibc and of the CUDA driver do.

use std::arch::naked_asm;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::{mem, thread};

use ucs::Result;

use crate::patch::{Function, Patcher};

type Six = extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;

const SIZE: usize = 160;
const PLAIN: usize = 654_321;
const HOOKED: usize = 654_321_654_321;
static SEVEN: u32 = 7;

struct Sample {
    function: Six,
    hook: Six,
    original: &'static AtomicUsize,
}

/// A function that runs `$start`, and returns its arguments as the digits of a number.
macro_rules! sample {
    ($($start:literal),*) => {{
        static ORIGINAL: AtomicUsize = AtomicUsize::new(0);
        #[unsafe(naked)]
        extern "C" fn function(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize) -> usize {
            naked_asm!($($start,)* "imul rax, r9, 10", "add rax, r8", "imul rax, 10", "add rax, rcx",
                "imul rax, 10", "add rax, rdx", "imul rax, 10", "add rax, rsi", "imul rax, 10",
                "add rax, rdi", "ret", "9: ud2", "8: ret", ".skip {size}, 0xcc", "/* {seven} */",
                size = const SIZE, seven = sym SEVEN)
        }
        extern "C" fn hook(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            // SAFETY: the patcher has stored such a function.
            let original = unsafe { mem::transmute::<usize, Six>(ORIGINAL.load(SeqCst)) };
            original(a, b, c, d, e, f) * 1_000_001
        }
        Sample { function, hook, original: &ORIGINAL }
    }};
}

impl Sample {
    fn call(&self) -> usize {
        (self.function)(1, 2, 3, 4, 5, 6)
    }

    fn divert(&self) -> Result<()> {
        let function = Function { name: c"sample", address: self.function as usize, size: SIZE };
        let patcher = Patcher::lock();
        // SAFETY: the hook has the function's type.
        unsafe { patcher.divert(&function, self.hook as *const (), self.original) }?;
        assert!(patcher.is_diverted(&function));
        Ok(())
    }
}

#[test]
#[rustfmt::skip]
fn functions_are_diverted_under_running_threads() {
    let samples = [
        sample!("endbr64", "mov eax, 11"),
        sample!("mov r10d, ecx", "test r9d, 0xfff"),
        sample!("sub rsp, 0x58", "mov [rsp + 0x40], r8", "add rsp, 0x58"),
        sample!("mov rax, rdi", "mov rdi, rsi", "mov rsi, rdx", "mov rdx, rcx", "mov r10, r8",
            "mov r8, r9", "mov r9, [rsp + 8]", "mov r9, r8", "mov r8, r10", "mov rcx, rdx",
            "mov rdx, rsi", "mov rsi, rdi", "mov rdi, rax"),
        sample!("push rbp", "mov rbp, rsp", "push r12", "sub rsp, 8",
            "cmp dword ptr [rip + {seven}], 7", "jne 9f", "add rsp, 8", "pop r12", "pop rbp"),
        sample!("push r13", "push rbx", "sub rsp, 24", "mov r13, rdi", "mov ebx, esi",
            "mov [rsp], rdx", "xor edi, edi", "mov esi, 1", "mov rdi, r13", "mov esi, ebx",
            "add rsp, 24", "pop rbx", "pop r13"),
        sample!("push rax", "call 8f", "pop rax"),
    ];
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| while !stop.load(SeqCst) {
                assert!(samples.iter().all(|sample| matches!(sample.call(), PLAIN | HOOKED)));
            });
        }
        let results = samples.each_ref().map(|sample| (sample.call(), sample.divert(), sample.call()));
        stop.store(true, SeqCst);
        assert_eq!(results, [const { (PLAIN, Ok(()), HOOKED) }; _]);
    });
}

#[test]
fn what_cannot_be_taken_back_is_left_alone() {
    for (sample, cause) in [
        (sample!("xchg rdi, rsi", "xchg rdi, rsi", "mov eax, 1"), "unknown code"),
        (sample!("mov edi, edi", "mov eax, 1"), "unknown code"),
        (sample!("test rdi, rdi", "jz 9f", "mov eax, 1"), "unknown code"),
        (sample!("xor eax, eax", "2: mov r10d, 3", "inc eax", "cmp eax, r10d", "jb 2b"), "loop"),
    ] {
        let refusal = sample.divert().unwrap_err();
        assert!(refusal.cause().contains(cause), "{refusal}");
        assert_eq!((sample.call(), sample.original.load(SeqCst)), (PLAIN, 0));
    }
}
