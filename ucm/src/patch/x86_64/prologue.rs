//! Takes back the first instructions of a function, to get the registers that it was called with.

const RSP: u8 = 4;
const RBP: u8 = 5;
/// rax, r10 and r11 carry nothing into a C function that takes only integers.
const SCRATCH: u16 = 1 << 0 | 1 << 10 | 1 << 11;

pub struct Prologue {
    /// The registers that may be overwritten, because `undo` does not need their values.
    free: u16,
    /// How far the stack has grown.
    depth: usize,
    /// The code that takes back each step, the last step first.
    undo: Vec<u8>,
}

impl Prologue {
    pub fn new() -> Self {
        Self { free: SCRATCH, depth: 0, undo: Vec::new() }
    }

    pub fn into_undo(self) -> Vec<u8> {
        self.undo
    }

    /// Notes one instruction. `None` unless it can be taken back, and run again somewhere else.
    pub fn step(&mut self, instruction: &[u8]) -> Option<()> {
        let (rex, rest) = match *instruction {
            [rex @ 0x40..=0x4f, ref rest @ ..] => (rex, rest),
            _ => (0x40, instruction),
        };
        let is_wide = rex & 8 != 0;
        let reg = |modrm: u8| modrm >> 3 & 7 | (rex & 4) << 1;
        let rm = |modrm: u8| modrm & 7 | (rex & 1) << 3;
        match *rest {
            // endbr64 and nop
            [0xf3, 0x0f, 0x1e, 0xfa] | [0x90] if rex == 0x40 => {}
            // push, by pop
            [push @ 0x50..=0x57] if rm(push) != RSP => {
                self.free |= 1 << rm(push);
                self.grow(8, &[rex, push + 8]);
            }
            // sub rsp, by add
            [0x83, 0xec, size @ ..0x80] if rex == 0x48 => self.grow(size, &[rex, 0x83, 0xc4, size]),
            // mov between whole registers
            [0x89, modrm @ 0xc0..=0xff] if is_wide => self.copy(reg(modrm), rm(modrm))?,
            [0x8b, modrm @ 0xc0..=0xff] if is_wide => self.copy(rm(modrm), reg(modrm))?,
            // A narrow mov, and xor
            [0x89 | 0x31, modrm @ 0xc0..=0xff] => self.overwrite(rm(modrm))?,
            // test and cmp
            [0x85 | 0x39, 0xc0..=0xff] | [0x83, 0xf8..=0xff, _] => {}
            // mov to the function's own frame, at rsp or below rbp
            [0x89, modrm, 0x24] if modrm & 0xc7 == 0x04 && rex & 3 == 0 && self.depth > 0 => {}
            [0x89, modrm, 0x24, offset]
                if modrm & 0xc7 == 0x44 && rex & 3 == 0 && usize::from(offset) < self.depth => {}
            [0x89, modrm @ 0x40..0x80, 0x80..=0xff] if rm(modrm) == RBP && self.is_free(RBP) => {}
            _ => return None,
        }
        Some(())
    }

    fn is_free(&self, register: u8) -> bool {
        self.free & 1 << register != 0
    }

    fn overwrite(&self, register: u8) -> Option<()> {
        self.is_free(register).then_some(())
    }

    /// A value that matters is from now on kept in `to`, and copied back.
    fn copy(&mut self, from: u8, to: u8) -> Option<()> {
        self.overwrite(to)?;
        if from != RSP && !self.is_free(from) {
            self.free ^= 1 << from | 1 << to;
            let rex = 0x48 | to >> 3 << 2 | from >> 3;
            self.undo.splice(..0, [rex, 0x89, 0xc0 | (to & 7) << 3 | from & 7]);
        }
        Some(())
    }

    fn grow(&mut self, bytes: u8, undo: &[u8]) {
        self.depth += usize::from(bytes);
        self.undo.splice(..0, undo.iter().copied());
    }
}
