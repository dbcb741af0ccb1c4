//! Inlined calls, files and lines, from DWARF.

use std::sync::Arc;

use anyhow::Result;
use gimli::{Abbreviations, UnitHeader, UnitOffset};
use gimli::{AttributeValue, DebugInfoOffset, EndianReader, LittleEndian, SectionId};

use super::elf::Elf;
use super::table::source_name;
use super::{LinkAddress, Source};

/// From an inlined call to its function, and on to that one's declaration.
const MAX_REFERENCES: usize = 4;
/// Of all sections of one binary, unpacked.
const MAX_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug)]
struct Bytes(Arc<Vec<u8>>);

impl std::ops::Deref for Bytes {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: The bytes are on the heap and never change, so moves and clones see the same address.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: As above.
unsafe impl gimli::CloneStableDeref for Bytes {}

type Reader = EndianReader<LittleEndian, Bytes>;

pub struct Dwarf {
    context: addr2line::Context<Reader>,
    own: Units,
    /// What `dwz` has moved to a file that several binaries share.
    shared: Option<Units>,
}

struct Units {
    sections: Arc<gimli::Dwarf<Reader>>,
    headers: Vec<UnitHeader<Reader>>,
}

impl Units {
    fn new(sections: Arc<gimli::Dwarf<Reader>>) -> Self {
        let mut units = sections.units();
        let headers = std::iter::from_fn(|| units.next().ok()?).collect();
        Self { sections, headers }
    }

    fn entry(&self, offset: DebugInfoOffset) -> Option<Entry<'_>> {
        let after = self.headers.partition_point(|header| header.offset().0 <= offset.0);
        let unit = self.headers[..after].last()?;
        let abbreviations = self.sections.abbreviations(unit).ok()?;
        Some(Entry { units: self, unit, abbreviations, offset: offset.to_unit_offset(unit)? })
    }
}

struct Entry<'a> {
    units: &'a Units,
    unit: &'a UnitHeader<Reader>,
    abbreviations: Arc<Abbreviations>,
    offset: UnitOffset,
}

impl Dwarf {
    pub fn read(file: &Elf, shared: Option<&Elf>) -> Result<Self> {
        let mut room = MAX_BYTES;
        let mut sections = read_sections(file, &mut room)?;
        let shared = shared.map(|shared| read_sections(shared, &mut room));
        sections.sup = shared.transpose()?.map(Arc::new);
        let shared = sections.sup.clone().map(Units::new);
        let sections = Arc::new(sections);
        let context = addr2line::Context::from_arc_dwarf(Arc::clone(&sections))?;
        Ok(Self { context, own: Units::new(sections), shared })
    }

    /// The calls at an address, innermost first: all but the last were inlined.
    pub fn sources(&self, address: LinkAddress) -> Result<Vec<Source>> {
        let address = address.get();
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
        let mut frames = self.context.find_frames(address).skip_all_loads()?;
        let mut sources = Vec::new();
        while let Some(frame) = frames.next()? {
            let entry = unit.zip(frame.dw_die_offset).map(|(unit, offset)| Entry {
                units: &self.own,
                unit: &unit.unit.header,
                abbreviations: Arc::clone(&unit.unit.abbreviations),
                offset,
            });
            let location = frame.location.as_ref();
            sources.push(Source {
                function: frame.function.and_then(|f| Some(source_name(&f.raw_name().ok()?))),
                file: location.and_then(|location| location.file).map(str::to_owned),
                line: location.and_then(|location| location.line),
                definition_line: entry.and_then(|entry| self.definition_line(entry)),
            });
        }
        Ok(sources)
    }

    fn definition_line<'a>(&'a self, mut at: Entry<'a>) -> Option<u32> {
        for _ in 0..MAX_REFERENCES {
            let entry = at.unit.entry(&at.abbreviations, at.offset).ok()?;
            if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
                return line.udata_value()?.try_into().ok();
            }
            let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
            at = match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
                AttributeValue::UnitRef(offset) => Entry { offset, ..at },
                AttributeValue::DebugInfoRef(offset) => at.units.entry(offset)?,
                AttributeValue::DebugInfoRefSup(offset) => self.shared.as_ref()?.entry(offset)?,
                _ => return None,
            };
        }
        None
    }
}

fn read_sections(file: &Elf, room: &mut u64) -> Result<gimli::Dwarf<Reader>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes};
    let unused = [DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro, DebugNames, DebugTypes];
    gimli::Dwarf::load(|id| {
        let is_used = !unused.contains(&id);
        let bytes = if is_used { file.contents_within(id.name(), *room)? } else { Vec::new() };
        *room -= bytes.len() as u64;
        Ok(Reader::new(Bytes(Arc::new(bytes)), LittleEndian))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::elf::tests::made_of;

    #[test]
    fn sections_share_one_limit() {
        let file = made_of(&[".debug_info", ".debug_str"], 0, &[0; 100]).unwrap();
        assert!(read_sections(&file, &mut 200).is_ok());
        assert!(read_sections(&file, &mut 199).is_err());
    }
}
