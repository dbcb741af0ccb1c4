//! The numbers that a build of V8 exports for debuggers.

use std::collections::BTreeMap;

use object::LittleEndian;
use object::elf::Sym64;

use crate::symbols::{Elf, LinkAddress, c_string};

/// No build of V8 has less code, so the symbols of most binaries need not be read.
const MIN_CODE_BYTES: u64 = 4 << 20;
/// V8 has some hundreds, whose names are far shorter.
const MAX_CONSTANTS: usize = 4096;
const MAX_NAME_BYTES: usize = 256;
const PREFIX: &str = "v8dbg_";
pub const MAJOR_VERSION: &str = "_ZN2v88internal7Version6major_E";
pub const MINOR_VERSION: &str = "_ZN2v88internal7Version6minor_E";

/// Each is known by its symbol, without the prefix.
#[derive(Clone, Default)]
pub struct Constants {
    pub by_name: BTreeMap<String, i32>,
}

impl Constants {
    /// `None` if the file holds no V8 that exports them. Stripping leaves them.
    pub fn of(elf: &Elf) -> Option<Self> {
        if elf.section(".text")?.size < MIN_CODE_BYTES {
            return None;
        }
        let names = elf.contents(".dynstr").ok()?;
        memchr::memmem::find(&names, PREFIX.as_bytes())?;
        let table = elf.contents(".dynsym").ok()?;
        let symbols = object::pod::slice_from_all_bytes::<Sym64<LittleEndian>>(&table).ok()?;

        let mut by_name = BTreeMap::new();
        for symbol in symbols {
            if by_name.len() >= MAX_CONSTANTS {
                break;
            }
            let rest = names.get(symbol.st_name.get(LittleEndian) as usize..).unwrap_or_default();
            let name = c_string(&rest[..rest.len().min(MAX_NAME_BYTES)], 0);
            let address = LinkAddress::new(symbol.st_value.get(LittleEndian));
            if let Some(name) = name.and_then(name_of_constant) {
                // A constant that is zero takes no room in the file.
                let value = elf.word(address).unwrap_or(0);
                by_name.insert(name.to_owned(), value as i32);
            }
        }
        Some(Self { by_name })
    }

    /// The first of these names that the build has. V8 renames them from time to time.
    pub fn any_of(&self, names: &[&str]) -> Option<u64> {
        let value = names.iter().find_map(|name| self.by_name.get(*name))?;
        u16::try_from(*value).ok().map(u64::from)
    }

    pub fn get(&self, name: &str) -> Option<u64> {
        self.any_of(&[name])
    }

    /// The offset of a field. Its symbol ends in the field's type, which changes between versions.
    pub fn field(&self, class: &str, field: &str) -> Option<u64> {
        let prefix = format!("class_{class}__{field}__");
        let (name, _) = self.by_name.range(prefix.clone()..).next()?;
        self.get(name).filter(|_| name.starts_with(&prefix))
    }
}

fn name_of_constant(symbol: &[u8]) -> Option<&str> {
    let symbol = str::from_utf8(symbol).ok()?;
    let is_version = symbol == MAJOR_VERSION || symbol == MINOR_VERSION;
    if is_version { Some(symbol) } else { symbol.strip_prefix(PREFIX) }
}
