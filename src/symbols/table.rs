//! A binary's symbols, by their exact extents.

use anyhow::{Context, Result};
use cpp_demangle::DemangleOptions;
use object::LittleEndian;
use object::elf::{self, Sym64};

use super::elf::Elf;
use super::{LinkAddress, c_string, c_string_within};

/// A longer name is not plain, and is not one that is looked up.
const MAX_PLAIN_BYTES: usize = 256;

#[derive(Default)]
pub struct SymbolTable {
    /// By address, with one name for each.
    symbols: Vec<Symbol>,
    names: Vec<u8>,
}

struct Symbol {
    start: u64,
    size: u64,
    name: usize,
}

impl SymbolTable {
    /// Adds the functions and variables of a binary, or of its debug file.
    pub fn add(&mut self, file: &Elf) -> Result<()> {
        for (table, strings) in [(".dynsym", ".dynstr"), (".symtab", ".strtab")] {
            let entries = file.contents(table)?;
            let entries = object::pod::slice_from_all_bytes::<Sym64<LittleEndian>>(&entries)
                .ok()
                .with_context(|| format!("its {table} is damaged"))?;
            let first_name = self.names.len();
            self.names.append(&mut file.contents(strings)?);
            let kinds = [elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_OBJECT, elf::STT_NOTYPE];
            let symbols = entries
                .iter()
                .filter(|entry| kinds.contains(&entry.st_type()))
                .filter(|entry| entry.st_shndx.get(LittleEndian) != elf::SHN_UNDEF)
                .map(|entry| Symbol {
                    start: entry.st_value.get(LittleEndian),
                    size: entry.st_size.get(LittleEndian),
                    name: first_name + entry.st_name.get(LittleEndian) as usize,
                })
                .filter(|symbol| symbol.size > 0 && symbol.name < self.names.len());
            self.symbols.extend(symbols);
            self.keep_plainest_aliases();
        }
        Ok(())
    }

    /// Of `__GI___libc_read`, `__read` and `read`, programs call the last.
    fn keep_plainest_aliases(&mut self) {
        let mut symbols = std::mem::take(&mut self.symbols);
        let oddness = |symbol: &Symbol| {
            let Some(name) = self.plain_name(symbol) else { return (usize::MAX, 0, &[][..]) };
            let name = name.split(|&byte| byte == b'@').next().unwrap_or_default();
            (name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name)
        };
        symbols.sort_by(|a, b| a.start.cmp(&b.start).then_with(|| oddness(a).cmp(&oddness(b))));
        symbols.dedup_by_key(|symbol| symbol.start);
        self.symbols = symbols;
    }

    fn plain_name(&self, symbol: &Symbol) -> Option<&[u8]> {
        c_string_within(&self.names, symbol.name, MAX_PLAIN_BYTES)
    }

    /// The symbol of this name. A function's cold part, or a copy with other arguments, is not it.
    pub fn address_of(&self, wanted: &str) -> Option<LinkAddress> {
        let is_it = |symbol: &&Symbol| {
            let name = self.plain_name(symbol).unwrap_or_default();
            name.strip_prefix(wanted.as_bytes()).is_some_and(|suffix| {
                let numbered = [&b".lto_priv."[..], b".llvm."].map(|p| suffix.strip_prefix(p));
                let is_number = |digits: &[u8]| digits.iter().all(u8::is_ascii_digit);
                suffix.is_empty() || numbered.into_iter().flatten().any(is_number)
            })
        };
        self.symbols.iter().find(is_it).map(|symbol| LinkAddress::new(symbol.start))
    }

    /// The symbol that covers the address, and the offset into it.
    pub fn find(&self, address: LinkAddress) -> Option<(String, u64)> {
        let address = address.get();
        let after = self.symbols.partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..after].last().filter(|s| address - s.start < s.size)?;
        let name = c_string(&self.names, symbol.name).filter(|name| !name.is_empty())?;
        Some((source_name(&String::from_utf8_lossy(name)), address - symbol.start))
    }
}

/// The name that the programmer wrote: demangled, and without a version or a compiler's suffix.
pub fn source_name(symbol: &str) -> String {
    const SUFFIXES: [&str; 7] =
        ["@", ".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part."];
    let end = SUFFIXES.iter().filter_map(|suffix| symbol.find(suffix)).min();
    let symbol = &symbol[..end.filter(|&end| end > 0).unwrap_or(symbol.len())];
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return symbol.into();
    }
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = cpp_demangle::Symbol::new(symbol).ok();
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("flush.constprop.0.isra.0", "flush"),
            ("pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"),
            ("_ZN4bank7Account8withdrawEi.cold", "bank::Account::withdraw"),
            ("_ZN3std6thread5sleep17h0123456789abcdefE", "std::thread::sleep"),
            ("_RNvCs1234_4demo4wait", "demo::wait"),
            ("f", "f"),
            ("_Z20cut_short", "_Z20cut_short"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }

    #[test]
    fn an_address_between_symbols_has_no_name() {
        let symbols = vec![
            Symbol { start: 0x100, size: 0x10, name: 0 },
            Symbol { start: 0x100, size: 0x10, name: 7 },
        ];
        let mut table = SymbolTable { symbols, names: b"__read\0read\0".to_vec() };
        table.keep_plainest_aliases();
        assert_eq!(table.find(LinkAddress::new(0x10f)), Some(("read".into(), 0xf)));
        assert_eq!(table.find(LinkAddress::new(0x110)), None);
        assert_eq!(table.find(LinkAddress::new(0xff)), None);
    }

    #[test]
    fn an_endless_name_is_no_name_and_hides_no_alias() {
        let symbols = [(0x100, 7), (0x100, 0), (0x200, 7)];
        let symbols = symbols.map(|(start, name)| Symbol { start, size: 1, name }).into();
        let names = [&b"__read\0"[..], &[b'x'; 100_000], b"\0"].concat();
        let mut table = SymbolTable { symbols, names };
        table.keep_plainest_aliases();
        assert_eq!(table.find(LinkAddress::new(0x100)), Some(("__read".into(), 0)));
        assert_eq!(table.find(LinkAddress::new(0x200)), None);
    }
}
