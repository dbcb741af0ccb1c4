//! Reads V8's strings, which may be pieced together from others.

use std::ops::Range;

use super::heap::{Heap, Object};

/// The types below this are those of strings, and their bits tell how a string is kept.
const FIRST_OTHER_TYPE: u64 = 0x80;
const FORM_BITS: u64 = 0x07;
const ONE_BYTE_BIT: u64 = 0x08;
/// Only the owner of such an external string knows where its characters are.
const UNCACHED_BIT: u64 = 0x10;

const SEQUENTIAL: u64 = 0;
const JOINED: u64 = 1;
const EXTERNAL: u64 = 2;
const SLICED: u64 = 3;
const FORWARDED: u64 = 5;

const LENGTH: u64 = 12;
const FIRST_FIELD: u64 = 16;
const SECOND_FIELD: u64 = 24;

const MAX_PIECES: usize = 64;
/// A longer name or path ends in an ellipsis.
const MAX_TEXT_UNITS: u32 = 512;

/// The length in UTF-16 units, or `None` if the object is no string.
pub fn length_of(heap: Heap<'_>, string: Object) -> Option<u32> {
    heap.type_of(string).filter(|&kind| kind < FIRST_OTHER_TYPE)?;
    heap.u32(string, LENGTH)
}

/// A name or a path.
pub fn text_of(heap: Heap<'_>, string: Object) -> Option<String> {
    let length = length_of(heap, string)?;
    let units = units_of(heap, string, 0..length.min(MAX_TEXT_UNITS))?;
    let mut text = String::from_utf16_lossy(&units);
    if length > MAX_TEXT_UNITS {
        text.push('…');
    }
    Some(text)
}

/// A part of a string, whose length the caller must bound.
pub fn units_of(heap: Heap<'_>, string: Object, wanted: Range<u32>) -> Option<Vec<u16>> {
    let mut units = Vec::new();
    // The next piece is the last.
    let mut pieces = vec![(string, wanted)];
    for _ in 0..MAX_PIECES {
        let Some((piece, part)) = pieces.pop() else { return Some(units) };
        if part.is_empty() {
            continue;
        }
        if part.end > length_of(heap, piece)? {
            return None;
        }
        let kind = heap.type_of(piece)?;
        match kind & FORM_BITS {
            SEQUENTIAL => {
                units.extend(characters(heap, piece.address_of(FIRST_FIELD), kind, part)?);
            }
            EXTERNAL if kind & UNCACHED_BIT == 0 => {
                units.extend(characters(heap, heap.word(piece, SECOND_FIELD)?, kind, part)?);
            }
            FORWARDED => pieces.push((heap.object(piece, FIRST_FIELD)?, part)),
            SLICED => {
                let skipped = heap.count(piece, SECOND_FIELD)? as u32;
                let in_parent = part.start.checked_add(skipped)?..part.end.checked_add(skipped)?;
                pieces.push((heap.object(piece, FIRST_FIELD)?, in_parent));
            }
            JOINED => {
                let first = heap.object(piece, FIRST_FIELD)?;
                let seam = length_of(heap, first)?;
                let in_second = part.start.saturating_sub(seam)..part.end.saturating_sub(seam);
                pieces.push((heap.object(piece, SECOND_FIELD)?, in_second));
                pieces.push((first, part.start..part.end.min(seam)));
            }
            _ => return None,
        }
    }
    None
}

fn characters(heap: Heap<'_>, address: u64, kind: u64, part: Range<u32>) -> Option<Vec<u16>> {
    if kind & ONE_BYTE_BIT != 0 {
        let bytes = heap.memory.bytes(address.checked_add(part.start.into())?, part.len())?;
        return Some(bytes.into_iter().map(u16::from).collect());
    }
    let start = address.checked_add(2 * u64::from(part.start))?;
    let bytes = heap.memory.bytes(start, 2 * part.len())?;
    let (pairs, _) = bytes.as_chunks();
    Some(pairs.iter().copied().map(u16::from_ne_bytes).collect())
}
