//! The tables that tell which inlined call each of an optimised function's instructions is part of.

use super::layout::Version;

/// A position holds the number of its inlining here, plus one. Zero is the function itself.
const INLINING_SHIFT: u32 = 31;
const INLINING_BITS: u64 = 0xffff;
/// It is a position in V8's own source.
const EXTERNAL_BIT: u64 = 1;

/// The index of the inlined call that a position lies in.
pub fn inlining_of(position: u64) -> Option<usize> {
    let number = position >> INLINING_SHIFT & INLINING_BITS;
    (number as usize).checked_sub(1)
}

/// Instructions that belong to one call. They last until the next stretch.
#[derive(Debug, PartialEq, Eq)]
pub struct Stretch {
    pub offset: u64,
    pub inlining: Option<usize>,
}

/// Each entry of the table is two numbers: the steps to the next offset and to its position.
pub fn stretches(mut table: &[u8], version: Version) -> Option<Vec<Stretch>> {
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut offset: u64 = 0;
    let mut position: u64 = 0;
    while !table.is_empty() {
        // The lowest bits tell what kind of place in the source it is.
        let flag_bits = if version >= Version::OfNode26 { 2 } else { 1 };
        offset = offset.checked_add(take_number(&mut table)? >> flag_bits)?;
        position = position.wrapping_add_signed(with_sign(take_number(&mut table)?));
        let inlining = inlining_of(position);
        let is_new = inlining != stretches.last().and_then(|last| last.inlining);
        if is_new && position & EXTERNAL_BIT == 0 {
            stretches.push(Stretch { offset, inlining });
        }
    }
    Some(stretches)
}

/// A number has seven bits in each byte, the lowest first. The eighth bit says that more follow.
fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(number);
        }
    }
    None
}

/// The lowest bit is the sign, so 0, 1, 2 and 3 stand for 0, -1, 1 and -2.
fn with_sign(number: u64) -> i64 {
    let half = (number >> 1) as i64;
    if number & 1 == 0 { half } else { !half }
}
