//! Reads the rings that the hooks write, and turns their cells into the model's events.

pub mod calls;
mod cells;
pub mod files;
pub mod futexes;
pub mod identity;
pub mod polls;
pub mod ring_sizes;
pub mod rings;
