//! Finds the runtime's `moduledata`, which tells where the parts of a Go program lie.

use anyhow::Result;
use object::LittleEndian;
use object::elf::Rela64;

use crate::symbols::LinkAddress;
use crate::symbols::elf::Elf;

/// From Go 1.26 it has a section of its own.
const OWN_SECTION: &str = ".go.module";
const SHARED_SECTION: &str = ".noptrdata";
/// Its field `text` follows a pointer to the table, six slices and three more words.
const TEXT_WORD: u64 = 1 + 6 * 3 + 3;

/// The addresses of the fields that peeka reads.
#[derive(Clone, Copy, Debug)]
pub struct GoModule {
    /// This field points to the first of the descriptions of types.
    pub types_field: LinkAddress,
    /// This field is a slice of offsets from there.
    pub type_links_field: LinkAddress,
    /// This field points to the functions' further tables.
    pub(super) function_data_field: LinkAddress,
}

impl GoModule {
    /// Go 1.20 added two words for coverage counters, and Go 1.26 one for the end of the table.
    pub(super) fn at(start: LinkAddress, has_coverage: bool, has_table_end: bool) -> Self {
        let types_word = TEXT_WORD + 13 + 2 * u64::from(has_coverage);
        Self {
            types_field: start.plus(8 * types_word),
            function_data_field: start.plus(8 * (types_word + 3)),
            type_links_field: start.plus(8 * (types_word + 7 + u64::from(has_table_end))),
        }
    }
}

/// Where it begins, if it has its own section.
pub(super) fn in_own_section(file: &Elf, table: LinkAddress) -> Result<Option<LinkAddress>> {
    let Some(section) = file.section(OWN_SECTION) else { return Ok(None) };
    Ok((file.pointer(section.address)? == Some(table)).then_some(section.address))
}

/// Before Go 1.26, it is the one variable that begins with a pointer to the table.
pub(super) fn among_other_data(file: &Elf, table: LinkAddress) -> Result<Option<LinkAddress>> {
    let Some(section) = file.section(SHARED_SECTION) else { return Ok(None) };
    let bytes = file.contents(SHARED_SECTION)?;
    let (words, _) = bytes.as_chunks::<8>();
    if let Some(index) = words.iter().position(|word| u64::from_le_bytes(*word) == table.get()) {
        return Ok(Some(section.address.plus(8 * index as u64)));
    }
    // Where there is a relocation, some linkers leave the word itself zero.
    let bytes = file.contents(".rela.dyn")?;
    let relocations = object::pod::slice_from_all_bytes::<Rela64<LittleEndian>>(&bytes);
    let to_table = (relocations.unwrap_or_default().iter())
        .filter(|entry| entry.r_addend.get(LittleEndian) as u64 == table.get());
    let mut places = to_table.map(|entry| entry.r_offset.get(LittleEndian));
    let is_in_section = |place: &u64| place.wrapping_sub(section.address.get()) < section.size;
    Ok(places.find(is_in_section).map(LinkAddress::new))
}

/// The start of the code, as the module that begins at `start` has it.
pub(super) fn text_start(file: &Elf, start: LinkAddress) -> Result<Option<LinkAddress>> {
    file.pointer(start.plus(8 * TEXT_WORD))
}
