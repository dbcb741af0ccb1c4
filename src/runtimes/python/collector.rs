//! Where to probe an interpreter's garbage collector.

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

use super::process::PythonProcess;
use crate::runtimes::probe::{Argument, Probe, ProbeKind, SECOND_ARGUMENT};
use crate::symbols::{Elf, LinkAddress, MAX_HEADER_BYTES, c_string};

/// The first that a binary has runs every collection. Its second argument is the generation.
const COLLECTOR_FUNCTIONS: [&str; 2] = ["gc_collect_main", "_PyGC_Collect"];

impl PythonProcess {
    /// The interpreter's own `gc__start` and `gc__done`, or else the collector's function, or none.
    /// Attached in this order, they give no start without its end.
    pub(super) fn probes_of_collector(&self) -> Vec<Probe> {
        let Some(elf) = self.binary.elf() else { return Vec::new() };
        let mut sites = static_probes(elf).unwrap_or_default();
        if sites.is_empty() {
            let symbols = self.binary.symbols();
            if let Some(entry) = COLLECTOR_FUNCTIONS.iter().find_map(|f| symbols.address_of(f)) {
                let start = ProbeKind::Start(Argument::parse(SECOND_ARGUMENT));
                sites = [ProbeKind::DoneOnReturn, start].map(|kind| (kind, entry, None)).into();
            }
        }
        let probes = sites.into_iter().map(|(kind, at, semaphore)| {
            Some(Probe {
                kind,
                file: elf.own_path(),
                shown_path: self.binary.path.clone(),
                offset: elf.offset_of(at)?,
                address: at.get().wrapping_add(self.bias),
                semaphore: semaphore.map_or(Some(0), |counter| elf.offset_of(counter))?,
            })
        });
        probes.collect::<Option<_>>().unwrap_or_default()
    }
}

/// With the address of each, and of its semaphore.
pub(super) fn static_probes(
    elf: &Elf,
) -> Option<Vec<(ProbeKind, LinkAddress, Option<LinkAddress>)>> {
    let bytes = elf.contents_within(".note.stapsdt", MAX_HEADER_BYTES).ok()?;
    let notes = NoteIterator::<FileHeader64<LittleEndian>>::new(LittleEndian, 4, &bytes).ok()?;
    let probes = notes.map_while(Result::ok).filter_map(|note| {
        // Three addresses, then the provider, the name and the arguments.
        let (addresses, texts) = note.desc().split_at_checked(24)?;
        let address =
            |index: usize| LinkAddress::new(u64::from_le_bytes(addresses.as_chunks().0[index]));
        let kind = match texts.strip_prefix(b"python\0gc__")? {
            rest if rest.starts_with(b"done\0") => ProbeKind::Done,
            rest => {
                let arguments =
                    str::from_utf8(c_string(rest.strip_prefix(b"start\0")?, 0)?).ok()?;
                ProbeKind::Start(arguments.split_once('@').and_then(|(_, at)| Argument::parse(at)))
            }
        };
        Some((kind, address(0), Some(address(2)).filter(|semaphore| semaphore.get() != 0)))
    });
    let mut probes: Vec<_> = probes.collect();
    probes.sort_by_key(|probe| probe.0 != ProbeKind::Done);
    Some(probes)
}
