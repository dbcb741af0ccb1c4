//! Finds the functions that release and that free a `threading.Lock` or `RLock`.
//!
//! They are static, so a stripped interpreter has no symbols for them. But the table of each type's
//! methods points to them, and each of the two tables has a method whose name no other has.

use object::LittleEndian;
use object::elf::Rela64;

use crate::runtimes::probe::LockFunctions;
use crate::symbols::{Elf, LinkAddress, c_string};

/// The first is a method of `Lock`, and the second one of `RLock`.
const TELLING_METHODS: [&[u8]; 2] = [b"release_lock", b"_release_save"];
const RELEASING_METHODS: [&[u8]; 2] = [b"release", b"__exit__"];
/// A `PyMethodDef` has a name, a function, flags and a documentation string.
const WORDS_PER_METHOD: usize = 4;
const LARGEST_FLAGS: u64 = 0xfff;
/// A `PyType_Slot` has one of these numbers, and a pointer.
const METHODS_SLOT: u64 = 64;
const DEALLOC_SLOT: u64 = 52;
const LAST_SLOT: u64 = 255;
const WORDS_PER_SLOT: usize = 2;
/// Neither kind of table is longer.
const MAX_ENTRIES: usize = 32;
const WORD_BYTES: u64 = 8;
const MAX_SECTION_BYTES: u64 = 64 << 20;

struct Method<'a> {
    /// This is where it is among the words of the data.
    index: usize,
    name: &'a [u8],
    function: LinkAddress,
}

/// An interpreter's data once it is loaded, and the strings that this points to.
struct Image {
    words: Vec<u64>,
    words_start: LinkAddress,
    strings: Vec<u8>,
    strings_start: LinkAddress,
}

/// Returns each function once. It returns none if the tables are not found.
pub(super) fn find(elf: &Elf) -> LockFunctions {
    let mut found = LockFunctions::default();
    let Some(image) = Image::of(elf) else { return found };
    for index in 0..image.words.len() {
        if !image.method_at(index).is_some_and(|method| TELLING_METHODS.contains(&method.name)) {
            continue;
        }
        let methods = table_around(index, WORDS_PER_METHOD, |index| image.method_at(index));
        let releasing = methods.iter().filter(|method| RELEASING_METHODS.contains(&method.name));
        found.releasing.extend(releasing.map(|method| method.function));
        let first = methods.iter().map(|method| method.index).min().unwrap_or(index);
        found.freeing.extend(image.dealloc_of_type_with_methods_at(first));
    }
    for functions in [&mut found.releasing, &mut found.freeing] {
        functions.retain(|&function| elf.code_segment(function).is_some());
        functions.sort();
        functions.dedup();
    }
    found
}

/// The entries on both sides of the one at `index`. A table ends with an empty entry, and so does
/// the one before it.
fn table_around<T>(index: usize, words: usize, entry_at: impl Fn(usize) -> Option<T>) -> Vec<T> {
    let earlier = (0..=index).rev().step_by(words).take(MAX_ENTRIES).map_while(&entry_at);
    let later = (index + words..).step_by(words).take(MAX_ENTRIES).map_while(&entry_at);
    earlier.chain(later).collect()
}

impl Image {
    fn of(elf: &Elf) -> Option<Self> {
        let contents = |name| elf.contents_within(name, MAX_SECTION_BYTES).ok();
        let data_start = elf.section(".data")?.address;
        let data = contents(".data")?;
        let (words, _) = data.as_chunks();
        let mut words: Vec<u64> = words.iter().copied().map(u64::from_le_bytes).collect();

        let relocations = contents(".rela.dyn")?;
        let relocations: &[Rela64<LittleEndian>] =
            object::pod::slice_from_all_bytes(&relocations).unwrap_or_default();
        for relocation in relocations {
            let offset = relocation.r_offset.get(LittleEndian).wrapping_sub(data_start.get());
            if let Some(word) = words.get_mut((offset / WORD_BYTES) as usize) {
                *word = relocation.r_addend.get(LittleEndian).cast_unsigned();
            }
        }
        let strings_start = elf.section(".rodata")?.address;
        Some(Self { words, words_start: data_start, strings: contents(".rodata")?, strings_start })
    }

    /// Returns `None` unless the words from this index on look like a method's.
    fn method_at(&self, index: usize) -> Option<Method<'_>> {
        let &[name, function, flags, _] = self.words.get(index..index + WORDS_PER_METHOD)? else {
            return None;
        };
        if !(1..=LARGEST_FLAGS).contains(&flags) {
            return None;
        }
        let name = c_string(&self.strings, name.checked_sub(self.strings_start.get())? as usize)?;
        Some(Method { index, name, function: LinkAddress::new(function) })
    }

    fn dealloc_of_type_with_methods_at(&self, methods: usize) -> Option<LinkAddress> {
        let methods = self.words_start.plus(methods as u64 * WORD_BYTES).get();
        let mut pairs = self.words.windows(WORDS_PER_SLOT);
        let index = pairs.position(|slot| slot == [METHODS_SLOT, methods])?;
        let slot_at = |index: usize| match *self.words.get(index..index + WORDS_PER_SLOT)? {
            [number @ 1..=LAST_SLOT, pointer] => Some((number, LinkAddress::new(pointer))),
            _ => None,
        };
        let mut slots = table_around(index, WORDS_PER_SLOT, slot_at).into_iter();
        slots.find(|&(number, _)| number == DEALLOC_SLOT).map(|(_, function)| function)
    }
}
