//! Reads the totals and distributions that the kernel keeps for each task and CPU.

mod distributions;
pub mod table;
#[cfg(test)]
mod twin;
