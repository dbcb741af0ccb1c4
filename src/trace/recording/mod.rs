//! peeka's own file format, which docs/format.md specifies.

mod chunk;
mod fields;
mod flight;
mod reader;
mod records;
mod target;
#[cfg(test)]
mod tests;
mod writer;

pub use flight::Flight;
pub(super) use reader::Reader;
pub use writer::Writer;

pub const MAGIC: &[u8] = b"\x89PEEKA\r\n";

/// Raised only by a change that an older reader cannot skip.
const VERSION: u32 = 1;
