//! A jump takes five bytes, so the site is the function's first instruction of that length. The
//! landing takes back the shorter ones before it, and so enters the hook as the caller would have.

mod decode;
mod prologue;
#[cfg(test)]
mod tests;

use std::iter;

use decode::{Instruction, decode};
use prologue::Prologue;
use ucs::{Result, bail, error};

use super::Plan;

/// Half the reach of a jump, so that a moved instruction still reaches the data of its library.
pub const REACH: usize = 1 << 30;

const JUMP: u8 = 0xe9;
const JUMP_LEN: usize = 5;
/// `jmp [rip]`, which the address follows.
const FAR_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];

/// Each with its offset, up to the first that is unknown.
fn instructions(code: &[u8]) -> impl Iterator<Item = (usize, Instruction<'_>)> {
    let mut next = 0;
    iter::from_fn(move || {
        let (offset, instruction) = (next, decode(&code[next..])?);
        next += instruction.bytes.len();
        Some((offset, instruction))
    })
}

/// The site's offset and instruction, and the code that takes back what comes before it.
fn find_site(code: &[u8]) -> Option<(usize, Instruction<'_>, Vec<u8>)> {
    let mut prologue = Prologue::new();
    for (offset, instruction) in instructions(code) {
        if instruction.bytes.len() >= JUMP_LEN {
            return Some((offset, instruction, prologue.into_undo()));
        }
        prologue.step(instruction.bytes)?;
    }
    None
}

pub fn is_diverted(code: &[u8]) -> bool {
    find_site(code).is_some_and(|(site, instruction, _)| {
        matches!(
            (instruction.bytes, &code[site + instruction.bytes.len()..]),
            ([JUMP, ..] | [0xff, 0x25, ..], _)
                // mov to rax or r11, and a jump through it
                | ([0x48, 0xb8, ..], [0xff, 0xe0, ..])
                | ([0x49, 0xbb, ..], [0x41, 0xff, 0xe3, ..])
        )
    })
}

pub fn plan(code: &[u8], entry: usize, hook: usize, landing_at: usize) -> Result<Plan> {
    let Some((site, replaced, undo)) = find_site(code) else {
        bail!(UNSUPPORTED, "it starts with unknown code: {:02x?}", &code[..code.len().min(32)]);
    };
    let leads_into_prologue = |(offset, instruction): (usize, Instruction<'_>)| {
        let end = offset + instruction.bytes.len();
        instruction.branch.is_some_and(|by| (1..=site).contains(&end.wrapping_add_signed(by)))
    };
    if instructions(code).any(leads_into_prologue) {
        bail!(UNSUPPORTED, "it starts with a loop");
    }

    let mut landing = [&undo, &FAR_JUMP[..], &hook.to_le_bytes()].concat();
    let original = landing.len();
    let resume = site + replaced.bytes.len();
    landing.extend(&code[..resume]);
    if let Some(at) = replaced.distance_at {
        let field = landing[original + site + at..].first_chunk_mut().expect("it was decoded");
        let target = (entry + resume).wrapping_add_signed(i32::from_le_bytes(*field) as isize);
        *field = distance(landing_at + original + resume, target)?;
    }
    landing.extend(jump(landing_at + landing.len(), entry + resume)?);
    Ok(Plan { site, jump: jump(entry + site, landing_at)?, landing, original })
}

fn jump(from: usize, to: usize) -> Result<Vec<u8>> {
    Ok([&[JUMP], &distance(from + JUMP_LEN, to)?[..]].concat())
}

fn distance(from: usize, to: usize) -> Result<[u8; 4]> {
    let distance = i32::try_from(to.wrapping_sub(from).cast_signed());
    distance.map(i32::to_le_bytes).map_err(|_| error!(UNSUPPORTED, "{to:#x} is out of reach"))
}
