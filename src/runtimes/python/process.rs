//! The interpreter of a running process.

use std::sync::Arc;

use super::layout::PythonLayout;
use crate::symbols::{Binary, Memory};

const MAX_INTERPRETERS: usize = 16;

/// The interpreter of one process, and of those that it forks.
pub struct PythonProcess {
    pub(super) binary: Arc<Binary>,
    /// What the loader added to the binary's addresses.
    pub(super) bias: u64,
    pub(super) address: u64,
    pub layout: PythonLayout,
}

impl PythonProcess {
    /// The address of a member of `_PyRuntime`.
    pub fn address_of(&self, offset: u16) -> u64 {
        self.address.wrapping_add(offset.into())
    }

    pub(super) fn interpreters(&self, memory: &dyn Memory) -> impl Iterator<Item = u64> {
        let first = field(memory, self.address, self.layout.first_interpreter);
        list(memory, first, self.layout.next_interpreter).take(MAX_INTERPRETERS)
    }
}

pub(super) fn field(memory: &dyn Memory, object: u64, offset: u16) -> Option<u64> {
    memory.word(object.wrapping_add(offset.into()))
}

/// The nodes of a linked list, which may be a ring if it is read as it changes.
pub(super) fn list(
    memory: &dyn Memory,
    first: Option<u64>,
    next: u16,
) -> impl Iterator<Item = u64> {
    std::iter::successors(first, move |&node| field(memory, node, next))
        .take_while(|&node| node != 0)
}
