//! Where to probe an interpreter's garbage collector.

use std::path::PathBuf;

use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::NoteIterator;

use super::runtime::Runtime;
use crate::symbols::elf::{Elf, MAX_HEADER_BYTES};
use crate::symbols::{LinkAddress, c_string};

/// The first that a binary has runs every collection. Its second argument is the generation.
const COLLECTOR_FUNCTIONS: [&str; 2] = ["gc_collect_main", "_PyGC_Collect"];

/// The names of each register, in the order of the kernel's `pt_regs`.
#[cfg(target_arch = "x86_64")]
fn register_index(name: &str) -> Option<u16> {
    const SAVED: &str = "15 14 13 12 bp bx 11 10 9 8 ax cx dx si di - - - - sp";
    let name = name.strip_prefix('%')?.strip_prefix(['r', 'e'])?.trim_end_matches('d');
    SAVED.split(' ').position(|saved| saved == name).map(|index| index as u16)
}

#[cfg(target_arch = "aarch64")]
fn register_index(name: &str) -> Option<u16> {
    if name == "sp" { Some(31) } else { name.strip_prefix(['x', 'w'])?.parse().ok() }
}

const SECOND_ARGUMENT: &str = if cfg!(target_arch = "x86_64") { "%rsi" } else { "x1" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    /// With the place of the generation.
    Start(Option<Argument>),
    Done,
    /// The collection is done when the function at this address returns.
    DoneOnReturn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// In the kernel's `pt_regs`.
    pub register_index: u16,
    /// It is in memory, this far from where the register points.
    pub offset: Option<i32>,
}

pub struct Probe {
    pub kind: ProbeKind,
    pub file: PathBuf,
    pub offset: u64,
    /// In the process.
    pub address: u64,
    /// The offset of the counter that enables it, or 0.
    pub semaphore: u64,
}

impl Runtime {
    /// The interpreter's own `gc__start` and `gc__done`, or else the collector's function, or none.
    /// Attached in this order, they give no start without its end.
    pub fn collector_probes(&self) -> Vec<Probe> {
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

impl Argument {
    /// From an assembler's operand: `%ebx` or `112(%rsp)`; `x19` or `[sp, 112]`.
    fn parse(operand: &str) -> Option<Self> {
        let in_x86_memory = || operand.strip_suffix(')')?.split_once('(').map(|(o, r)| (r, o));
        let in_arm_memory = || {
            let inside = operand.strip_prefix('[')?.strip_suffix(']')?;
            inside.split_once(", ").or(Some((inside, "")))
        };
        let (register, offset) = match in_x86_memory().or_else(in_arm_memory) {
            Some((register, "")) => (register, Some(0)),
            Some((register, offset)) => (register, Some(offset.parse().ok()?)),
            None => (operand, None),
        };
        Some(Self { register_index: register_index(register)?, offset })
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn operands_name_saved_registers() {
        let parse = |operand| Argument::parse(operand).map(|a| (a.register_index, a.offset));
        assert_eq!(parse("%r12d"), Some((3, None)));
        assert_eq!(parse("%edi"), Some((14, None)));
        assert_eq!(parse("112(%rsp)"), Some((19, Some(112))));
        assert_eq!(parse("-8(%rbp)"), Some((4, Some(-8))));
        assert_eq!(parse("(%rax)"), Some((10, Some(0))));
        assert_eq!(parse("$2"), None);
        assert_eq!(parse("8(%rax,%rdx,4)"), None);
    }
}
