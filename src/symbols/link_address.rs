//! Addresses that do not depend on where a file is loaded.

/// An address as a binary's own tables give it, before the loader moved it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkAddress(u64);

impl LinkAddress {
    pub fn new(address: u64) -> Self {
        Self(address)
    }

    pub fn get(self) -> u64 {
        self.0
    }

    /// A damaged file can hold any number, so the sum wraps.
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}
