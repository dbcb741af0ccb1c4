//! How much of the CPUs peeka takes: it gives way while it can, and raises its priority when it must.

pub mod courtesy;
pub mod pressure;
pub mod priority;
