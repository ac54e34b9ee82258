//! A branch fits in any instruction, so the site is the function's first.

use ucs::{Result, bail, error};

use super::Plan;

/// Of a branch, less a margin for the landing's own length.
pub const REACH: usize = (128 << 20) - (64 << 10);

const NOP: u32 = 0xd503_201f;
/// Calls may clobber it, and a `bti c` accepts a jump through it.
const X16: u32 = 16;

fn words(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes))
}

fn is_branch(word: u32) -> bool {
    word & 0xfc00_0000 == 0x1400_0000
}

fn is_load_of_literal(word: u32) -> bool {
    word & 0x3b00_0000 == 0x1800_0000
}

pub fn is_diverted(code: &[u8]) -> bool {
    let is_hint = |word| word & 0xffff_f01f == NOP;
    let is_movz_or_movk = |word| word & 0x5f80_0000 == 0x5280_0000;
    let is_br = |word| word & 0xffff_fc1f == 0xd61f_0000;
    words(code)
        .find(|&word| !(is_hint(word) || is_movz_or_movk(word) || is_load_of_literal(word)))
        .is_some_and(|word| is_branch(word) || is_br(word))
}

/// The landing is `ldr x16, hook; br x16; FIRST; b entry + 4; hook; literal`.
pub fn plan(code: &[u8], entry: usize, hook: usize, landing: usize) -> Result<Plan> {
    let Some(first) = words(code).next() else { bail!(UNSUPPORTED, "its size is unknown") };
    let (original, mut literal) = (landing + 8, 0);
    let moved = if first & 0x1f00_0000 == 0x1000_0000 {
        // adr and adrp
        let distance = signed((first >> 5 & 0x7ffff) << 2 | first >> 29 & 3, 21);
        let page_bits = if first >> 31 == 1 { 12 } else { 0 };
        literal = (entry >> page_bits).wrapping_add_signed(distance) << page_bits;
        load_literal(first & 31, 16)
    } else if is_branch(first) {
        branch(original, entry.wrapping_add_signed(signed(first, 26) * 4))?
    } else if is_load_of_literal(first)
        || matches!(first >> 24, 0x94..=0x97 | 0x34..=0x37 | 0xb4..=0xb7 | 0x54)
    {
        // Also bl, cbz, tbz and b.cond.
        bail!(UNSUPPORTED, "its first instruction, {first:#010x}, cannot be moved");
    } else {
        first
    };
    let back = branch(original + 4, entry + 4)?;
    let code = [load_literal(X16, 16), 0xd61f_0000 | X16 << 5, moved, back].map(u32::to_le_bytes);
    Ok(Plan {
        site: 0,
        jump: branch(entry, landing)?.to_le_bytes().into(),
        landing: [code.as_flattened(), &hook.to_le_bytes(), &literal.to_le_bytes()].concat(),
        original: original - landing,
    })
}

fn signed(field: u32, bits: u32) -> isize {
    ((field << (32 - bits)).cast_signed() >> (32 - bits)) as isize
}

fn load_literal(register: u32, distance: u32) -> u32 {
    0x5800_0000 | (distance / 4) << 5 | register
}

fn branch(from: usize, to: usize) -> Result<u32> {
    let words = to.wrapping_sub(from).cast_signed() / 4;
    let field = words as u32 & 0x03ff_ffff;
    (signed(field, 26) == words)
        .then_some(0x1400_0000 | field)
        .ok_or_else(|| error!(UNSUPPORTED, "{to:#x} is too far from {from:#x}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENTRY: usize = 0x7000_0010_0040;
    const LANDING: usize = 0x7000_0000_0000;

    fn bytes(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    fn landing_for(first: u32) -> Result<Vec<u32>> {
        plan(&bytes(&[first]), ENTRY, 0x1122_3344_5566_7788, LANDING)
            .map(|plan| words(&[plan.jump, plan.landing].concat()).collect())
    }

    #[test]
    fn the_first_instruction_moves_to_the_landing() {
        let bti_c = 0xd503_245f;
        let expected = [0x17fb_fff0, 0x5800_0090, 0xd61f_0200, bti_c, 0x1404_000e, 0x5566_7788];
        assert_eq!(landing_for(bti_c).unwrap()[..6], expected);
    }

    #[test]
    fn what_depends_on_its_place_is_rewritten_or_refused() {
        let adrp_x2_one_page_on = landing_for(0xb000_0002).unwrap();
        assert_eq!(adrp_x2_one_page_on[3], 0x5800_0082);
        assert_eq!(adrp_x2_one_page_on[7..], [0x0010_1000, 0x7000]);
        assert_eq!(landing_for(0x1400_0002).unwrap()[3], 0x1404_0010);
        let (bl, cbz, tbnz, b_eq) = (0x9400_0002, 0xb400_0040, 0x3700_0040, 0x5400_0040);
        for word in [bl, cbz, tbnz, b_eq, 0x5800_0040] {
            assert!(landing_for(word).is_err(), "{word:#x}");
        }
    }

    #[test]
    fn a_jump_through_a_register_is_a_diversion() {
        let (movz_x15, movk_x15, br_x15, svc) =
            (0xd2e0_000f, 0xf2c0_000f, 0xd61f_01e0, 0xd400_0001);
        assert!(is_diverted(&bytes(&[NOP, movz_x15, movk_x15, br_x15])));
        assert!(!is_diverted(&bytes(&[NOP, 0xd280_1ae8, svc])));
    }
}
