//! What the names of well-known functions mean. These are tables, and know nothing of a capture.

mod idle;
mod libc;

pub use self::idle::is_runtime_at_rest;
pub use self::libc::{FutexCaller, is_in_libc};
