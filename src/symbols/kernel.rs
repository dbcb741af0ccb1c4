//! Names of the kernel's functions, from /proc/kallsyms.

use std::ops::Range;

use super::table::source_name;

/// The file gives no sizes. No function is this long, but gaps between modules are.
const MAX_FUNCTION_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct KernelSymbols {
    text: String,
    /// Each address, with the rest of its line: the type, the name and perhaps a `[module]`.
    lines: Vec<(u64, Range<usize>)>,
    /// The code of the functions that the kernel marks `__sched`.
    scheduler_text: Range<u64>,
}

impl KernelSymbols {
    pub fn parse(text: String) -> Self {
        let (mut lines, mut start) = (Vec::new(), 0);
        for line in text.split_terminator('\n') {
            if let Some((digits, _)) = line.split_once(' ')
                && let Ok(address @ 1..) = u64::from_str_radix(digits, 16)
            {
                lines.push((address, start + digits.len() + 1..start + line.len()));
            }
            start += line.len() + 1;
        }
        // Of aliases the last is used, so that is the shortest.
        lines.sort_by_key(|(address, line)| (*address, std::cmp::Reverse(line.len())));
        let address_of = |name: &str| {
            let found = lines.iter().find(|(_, line)| text[line.clone()].ends_with(name));
            found.map(|(address, _)| *address)
        };
        let bounds = address_of(" __sched_text_start").zip(address_of(" __sched_text_end"));
        let scheduler_text = bounds.map_or(0..0, |(start, end)| start..end);
        Self { text, lines, scheduler_text }
    }

    /// Whether the kernel leaves this address out of the stack of another thread.
    pub fn is_hidden_in_other_threads(&self, address: u64) -> bool {
        self.scheduler_text.contains(&address)
    }

    /// As under kptr_restrict, which makes every address 0.
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The function at an address, and its module.
    pub fn find(&self, address: u64) -> Option<(String, &str)> {
        let after = self.lines.partition_point(|(start, _)| *start <= address);
        let (start, line) = self.lines[..after].last()?;
        let mut fields = self.text[line.clone()].split_ascii_whitespace();
        let (kind, name) = (fields.next()?, fields.next()?);
        let is_code = matches!(kind, "t" | "T" | "w" | "W") && !name.ends_with("etext");
        (is_code && address - start < MAX_FUNCTION_BYTES)
            .then(|| (source_name(name), fields.next().unwrap_or("[kernel]")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_code_is_named() {
        let text = "1000 T schedule\n1100 t wait.isra.0\n1200 T _etext\n9000 t xfs_log\t[xfs]\n";
        let symbols = KernelSymbols::parse(text.into());
        assert_eq!(symbols.find(0x1104), Some(("wait".into(), "[kernel]")));
        assert_eq!(symbols.find(0x9004), Some(("xfs_log".into(), "[xfs]")));
        assert_eq!([0xfff, 0x1204, 0x90000].map(|at| symbols.find(at)), [None, None, None]);
    }

    #[test]
    fn hidden_addresses_name_nothing() {
        assert!(KernelSymbols::parse("0000000000000000 T schedule\n".into()).is_empty());
    }
}
