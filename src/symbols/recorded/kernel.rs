//! Names the addresses of a recorded kernel, which may have been loaded elsewhere than it is now.

use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::RecordedMapping;
use super::machine::{RecordedMachine, open_in_perfs_cache};
use crate::model::Stack;
use crate::symbols::kernel::KernelSymbols;
use crate::symbols::{Notices, Symbolizer, UnnamedStack};

/// perf names the kernel's mapping by this and a symbol, whose address it gives as the offset.
const KERNEL_NAME: &str = "[kernel.kallsyms]";
const MAX_MODULES: usize = 4096;
const MAX_SYMBOLS_BYTES: u64 = 256 << 20;
/// No symbol has this address.
const NOWHERE: u64 = 0;

const NO_SYMBOLS: &str = "Kernel frames are left out: their names need the recorded kernel's \
                          /proc/kallsyms, read as root, or its copy in ~/.debug.";

#[derive(Default)]
pub struct RecordedKernel {
    image: Option<RecordedMapping>,
    modules: Vec<Range<u64>>,
    /// It is made for the first stack, when the kernel's mappings are known.
    naming: Option<Naming>,
}

struct Naming {
    symbolizer: Symbolizer,
    /// `None` if there are no symbols.
    relocation: Option<Relocation>,
}

/// From recorded addresses to those of the symbols.
struct Relocation {
    image: Range<u64>,
    shift: u64,
    /// The modules that are still loaded where they were.
    unmoved_modules: Vec<Range<u64>>,
}

impl Relocation {
    fn apply(&self, address: u64) -> u64 {
        if self.image.contains(&address) {
            address.wrapping_add(self.shift)
        } else if self.unmoved_modules.iter().any(|module| module.contains(&address)) {
            address
        } else {
            NOWHERE
        }
    }
}

impl RecordedKernel {
    pub fn mapped(&mut self, recorded: RecordedMapping) {
        if recorded.mapping.path.to_string_lossy().starts_with(KERNEL_NAME) {
            self.image = Some(recorded);
        } else if self.modules.len() < MAX_MODULES {
            self.modules.push(recorded.mapping.range);
        }
    }

    pub fn name(
        &mut self,
        mut stack: UnnamedStack,
        machine: &RecordedMachine,
        notices: &Notices,
    ) -> Arc<Stack> {
        let naming = match &mut self.naming {
            Some(naming) => naming,
            None => {
                let (symbols, relocation) = self.find_symbols(machine).unzip();
                let symbolizer = Symbolizer::with_kernel(symbols.unwrap_or_default(), notices);
                self.naming.insert(Naming { symbolizer, relocation })
            }
        };
        match &naming.relocation {
            Some(relocation) => {
                for address in &mut stack.kernel {
                    *address = relocation.apply(*address);
                }
            }
            None if stack.kernel.is_empty() => {}
            None => notices.add(NO_SYMBOLS),
        }
        naming.symbolizer.name(&stack)
    }

    fn find_symbols(&self, machine: &RecordedMachine) -> Option<(KernelSymbols, Relocation)> {
        let image = self.image.as_ref()?;
        let listed_id = machine.build_ids.get(Path::new(KERNEL_NAME));
        let build_id = image.build_id.as_ref().or(listed_id);
        let is_running = match build_id {
            Some(build_id) => is_running_build(build_id),
            None => machine.is_this_kernel(),
        };
        if is_running
            && let Ok(text) = fs::read_to_string("/proc/kallsyms")
            && let Some(mut relocation) = relocation_to(&text, image)
        {
            if relocation.shift == 0 && machine.is_this_host() {
                relocation.unmoved_modules = self.unmoved_modules();
            }
            return Some((KernelSymbols::parse(text), relocation));
        }
        let mut text = String::new();
        let cached = open_in_perfs_cache(build_id?, "kallsyms")?;
        cached.take(MAX_SYMBOLS_BYTES).read_to_string(&mut text).ok()?;
        let relocation = relocation_to(&text, image)?;
        Some((KernelSymbols::parse(text), relocation))
    }

    /// Each line of /proc/modules has the address of one, as its only word in hexadecimal.
    fn unmoved_modules(&self) -> Vec<Range<u64>> {
        let loaded = fs::read_to_string("/proc/modules").unwrap_or_default();
        let is_loaded = |module: &&Range<u64>| loaded.contains(&format!(" {:#x}", module.start));
        self.modules.iter().filter(is_loaded).cloned().collect()
    }
}

fn is_running_build(build_id: &[u8]) -> bool {
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    !build_id.is_empty() && memchr::memmem::find(&notes, build_id).is_some()
}

/// `None` if either side has hidden its addresses.
fn relocation_to(kallsyms: &str, image: &RecordedMapping) -> Option<Relocation> {
    let mapping = &image.mapping;
    let symbol = mapping.path.to_str()?.strip_prefix(KERNEL_NAME)?;
    let ending = format!(" {symbol}");
    let line = kallsyms.lines().find(|line| line.ends_with(&ending))?;
    let address = u64::from_str_radix(line.split(' ').next()?, 16).ok()?;
    (address != 0 && mapping.offset != 0).then(|| Relocation {
        image: mapping.range.clone(),
        shift: address.wrapping_sub(mapping.offset),
        unmoved_modules: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::symbols::{FileId, Mapping};

    #[test]
    fn a_kernel_that_has_moved_is_followed_and_its_modules_are_not() {
        let mapping = Mapping {
            range: 0x5000..0x6000,
            offset: 0x5000,
            file: FileId::default(),
            path: "[kernel.kallsyms]_text".into(),
        };
        let image = RecordedMapping { mapping, build_id: None };
        let relocation = relocation_to("0fff T _stext\n1000 T _text\n", &image).unwrap();
        assert_eq!([0x5104, 0x9000].map(|address| relocation.apply(address)), [0x1104, NOWHERE]);
        assert!(relocation_to("0000 T _text\n", &image).is_none());
    }
}
