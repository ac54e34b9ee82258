//! The lengths of the instructions that compilers use in ordinary functions.

pub struct Instruction<'a> {
    pub bytes: &'a [u8],
    /// Where a 32-bit distance from the instruction's end is, to an operand or a target.
    pub distance_at: Option<usize>,
    /// How far from its end a direct jump or call leads.
    pub branch: Option<isize>,
}

/// What follows the opcode, and its ModRM operand if there is one.
#[derive(Clone, Copy)]
enum Tail {
    Immediate(usize),
    Branch(usize),
}

/// `None` if `code` starts with an instruction that is unknown or cut short.
pub fn decode(code: &[u8]) -> Option<Instruction<'_>> {
    use Tail::*;
    let is_prefix = |byte: &&u8| matches!(byte, 0x2e | 0x3e | 0x64..=0x66 | 0xf0 | 0xf2 | 0xf3);
    let mut at = code.iter().take_while(is_prefix).count();
    let is_narrow = code[..at].contains(&0x66);
    let rex = code.get(at).copied().filter(|byte| byte & 0xf0 == 0x40);
    let is_wide = rex.is_some_and(|rex| rex & 8 != 0);
    at += usize::from(rex.is_some());
    let (none, byte) = (Immediate(0), Immediate(1));
    let word = Immediate(if is_narrow && !is_wide { 2 } else { 4 });

    let (opcode_len, has_modrm, tail) = match *code.get(at..)? {
        [0x0f, 0x05 | 0x0b | 0x31 | 0xa2 | 0xc8..=0xcf, ..] => (2, false, none),
        [0x0f, 0x80..=0x8f, ..] => (2, false, Branch(4)),
        [0x0f, 0x38, ..] => (3, true, none),
        [0x0f, 0x3a, ..] => (3, true, byte),
        [0x0f, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6, ..] => (2, true, byte),
        [0x0f, 0x10..=0x1f | 0x28..=0x2f | 0x40..=0x76 | 0x7e | 0x7f | 0x90..=0x9f, ..]
        | [0x0f, 0xa3 | 0xab..=0xc1 | 0xc7 | 0xd0..=0xfe, ..] => (2, true, none),
        // test has an immediate, and the rest of its group has none.
        [0xf6, modrm, ..] if modrm & 0x38 == 0 => (1, true, byte),
        [0xf7, modrm, ..] if modrm & 0x38 == 0 => (1, true, word),
        [opcode, ..] => match opcode {
            0x00..=0x3f if opcode & 7 < 4 => (1, true, none),
            0x00..=0x3f if opcode & 7 == 4 => (1, false, byte),
            0x00..=0x3f if opcode & 7 == 5 => (1, false, word),
            0x50..=0x5f | 0x90..=0x99 | 0xa4..=0xa7 | 0xaa..=0xaf | 0xc3 | 0xc9 | 0xcc | 0xf4 => {
                (1, false, none)
            }
            0x63 | 0x84..=0x8e | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => {
                (1, true, none)
            }
            0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (1, true, byte),
            0x69 | 0x81 | 0xc7 => (1, true, word),
            0x6a | 0xa8 | 0xb0..=0xb7 => (1, false, byte),
            0xb8..=0xbf if is_wide => (1, false, Immediate(8)),
            0x68 | 0xa9 | 0xb8..=0xbf => (1, false, word),
            0x70..=0x7f | 0xe0..=0xe3 | 0xeb => (1, false, Branch(1)),
            0xe8 | 0xe9 => (1, false, Branch(4)),
            _ => return None,
        },
        [] => return None,
    };
    at += opcode_len;

    let mut distance_at = None;
    if has_modrm {
        let (mode, base) = code.get(at).map(|modrm| (modrm >> 6, modrm & 7))?;
        let has_sib = mode != 3 && base == 4;
        at += 1 + usize::from(has_sib);
        distance_at = (mode == 0 && base == 5).then_some(at);
        at += match mode {
            0 if base == 5 || has_sib && code.get(at - 1)? & 7 == 5 => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
    }
    let (Immediate(tail_len) | Branch(tail_len)) = tail;
    let bytes = code.get(..at + tail_len)?;
    let branch = match (tail, &bytes[at..]) {
        (Branch(_), &[short]) => Some(short.cast_signed().into()),
        (Branch(_), long) => {
            distance_at = Some(at);
            Some(i32::from_le_bytes(long.try_into().ok()?) as isize)
        }
        _ => None,
    };
    Some(Instruction { bytes, distance_at, branch })
}
