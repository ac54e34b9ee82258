//! The messages: heap memory, whose words count up from a value that names the message.

use crate::Result;

const WORD: usize = size_of::<u64>();

fn first_word(number: u64) -> u64 {
    (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

pub fn write(buffer: &mut [u8], number: u64) {
    let (first, (words, tail)) = (first_word(number), buffer.as_chunks_mut::<WORD>());
    for (index, word) in words.iter_mut().enumerate() {
        *word = first.wrapping_add(index as u64).to_ne_bytes();
    }
    tail.fill(first as u8);
}

pub fn verify(buffer: &[u8], number: u64) -> Result {
    let (first, (words, tail)) = (first_word(number), buffer.as_chunks::<WORD>());
    // No early exit, so that the compiler can use vectors.
    let difference = words.iter().enumerate().fold(0, |difference, (index, word)| {
        difference | u64::from_ne_bytes(*word) ^ first.wrapping_add(index as u64)
    });
    if difference != 0 || tail.iter().any(|&byte| byte != first as u8) {
        return Err(format!("a message of {} bytes arrived corrupt", buffer.len()).into());
    }
    Ok(())
}

#[test]
fn any_changed_byte_is_seen() {
    let mut message = [0; 2 * WORD + 3];
    write(&mut message, 5);
    assert!(verify(&message, 5).is_ok() && verify(&message, 6).is_err());
    for at in 0..message.len() {
        let mut changed = message;
        changed[at] ^= 1;
        assert!(verify(&changed, 5).is_err());
    }
}
