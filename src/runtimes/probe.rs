//! Describes uprobes on a runtime's garbage collector and on its locks.

use std::path::PathBuf;

use crate::symbols::LinkAddress;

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

pub const SECOND_ARGUMENT: &str = if cfg!(target_arch = "x86_64") { "%rsi" } else { "x1" };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    /// A collection starts, and this is where its generation is.
    Start(Option<Argument>),
    Done,
    /// The collection is done when the function at this address returns.
    DoneOnReturn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument {
    /// The register's place in the kernel's `pt_regs`.
    pub register_index: u16,
    /// It is in memory, this far from where the register points.
    pub offset: Option<i32>,
}

pub struct Probe {
    pub kind: ProbeKind,
    /// A path by which peeka can open the binary.
    pub file: PathBuf,
    /// The path as the process sees it, for messages.
    pub shown_path: String,
    pub offset: u64,
    /// The probe's address in the process.
    pub address: u64,
    /// The offset of the counter that enables it, or 0.
    pub semaphore: u64,
}

/// The functions of a runtime whose first argument is one of its lock objects.
#[derive(Debug, Default)]
pub struct LockFunctions {
    pub releasing: Vec<LinkAddress>,
    pub freeing: Vec<LinkAddress>,
}

impl Argument {
    /// Reads an assembler's operand: `%ebx` or `112(%rsp)`; `x19` or `[sp, 112]`.
    pub fn parse(operand: &str) -> Option<Self> {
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
