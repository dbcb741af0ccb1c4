//! What the BPF programs share with user space, and what the running kernel offers them.

pub mod abi;
pub mod kernel;
pub mod shared;
