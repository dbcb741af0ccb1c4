//! The path of a script, and the line of each position in its source.

use rustc_hash::FxHashMap;

use super::heap::{Heap, Object};
use super::strings;

const SOURCE: u64 = 8;
const NAME: u64 = 16;
const LINE_OFFSET: u64 = 24;
const ID: u64 = 64;

/// A function that begins later in its script has no line.
const MAX_POSITION: u32 = 64 << 20;
const CHUNK_UNITS: u32 = 64 << 10;
const MAX_SCRIPTS: usize = 1 << 14;
const MAX_LINES: usize = 1 << 22;

const LINE_FEED: u16 = 0x0a;
const CARRIAGE_RETURN: u16 = 0x0d;
const LINE_SEPARATOR: u16 = 0x2028;
const PARAGRAPH_SEPARATOR: u16 = 0x2029;

/// The path or the URL under which a script was loaded. It is empty for the code of an `eval`.
pub fn path_of(heap: Heap<'_>, script: Object) -> Option<String> {
    let name = heap.object(script, NAME)?;
    heap.type_of(name)?;
    if strings::length_of(heap, name).is_none() {
        return Some(String::new());
    }
    let name = strings::text_of(heap, name)?;
    Some(name.strip_prefix("file://").map(without_escapes).unwrap_or(name))
}

/// Turns each `%20` and the like of a URL back into its byte.
fn without_escapes(url: &str) -> String {
    let mut parts = url.split('%');
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => bytes.extend([byte].into_iter().chain(part.bytes().skip(2))),
            None => bytes.extend([b'%'].into_iter().chain(part.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// V8 counts a script's lines only when it needs them, so they are counted here, from its source.
#[derive(Default)]
pub struct LineCounter {
    scripts: FxHashMap<ScriptKey, Lines>,
    total_lines: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct ScriptKey {
    script: Object,
    /// This tells a script from an earlier one at the same address.
    id: i32,
}

#[derive(Default)]
struct Lines {
    /// The position of each line's end, as far as the source has been read.
    ends: Vec<u32>,
    read_until: u32,
    last_unit: u16,
}

impl LineCounter {
    /// Lines begin at 1.
    pub fn line_at(&mut self, heap: Heap<'_>, script: Object, position: u32) -> Option<u32> {
        let source = heap.object(script, SOURCE)?;
        let length = strings::length_of(heap, source)?;
        if position > length.min(MAX_POSITION) {
            return None;
        }
        if self.scripts.len() >= MAX_SCRIPTS || self.total_lines >= MAX_LINES {
            *self = Self::default();
        }
        let key = ScriptKey { script, id: heap.integer(script, ID)? };
        let lines = self.scripts.entry(key).or_default();
        while lines.read_until < position && lines.ends.len() < MAX_LINES {
            let chunk = lines.read_until..length.min(lines.read_until + CHUNK_UNITS);
            let known = lines.ends.len();
            lines.add(&strings::units_of(heap, source, chunk)?);
            self.total_lines += lines.ends.len() - known;
        }
        if lines.read_until < position {
            return None;
        }
        let lines_before = lines.ends.partition_point(|&end| end < position) as u32;
        (lines_before + 1).checked_add_signed(heap.integer(script, LINE_OFFSET)?)
    }
}

impl Lines {
    fn add(&mut self, units: &[u16]) {
        for &unit in units {
            let ends_line = match unit {
                LINE_FEED => self.last_unit != CARRIAGE_RETURN,
                CARRIAGE_RETURN | LINE_SEPARATOR | PARAGRAPH_SEPARATOR => true,
                _ => false,
            };
            if ends_line {
                self.ends.push(self.read_until);
            }
            self.last_unit = unit;
            self.read_until += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_of_return_and_feed_ends_one_line_even_across_chunks() {
        let mut lines = Lines::default();
        for chunk in ["a\r", "\nb\nc\u{2028}\r\r"] {
            lines.add(&chunk.encode_utf16().collect::<Vec<_>>());
        }
        assert_eq!(lines.ends, [1, 4, 6, 7, 8]);
    }

    #[test]
    fn a_url_becomes_its_path() {
        assert_eq!(without_escapes("/my%20app/gr%C3%B6%C3%9Fe.mjs"), "/my app/größe.mjs");
        assert_eq!(without_escapes("/100%/%ö"), "/100%/%ö");
    }
}
