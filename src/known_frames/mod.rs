//! What the names of well-known functions mean. These are tables, and know nothing of a capture.

mod brief;
mod custom_locks;
mod idle;
mod libc;
mod lock_kind;
mod lock_stacks;
mod python;

pub use self::brief::{Brief, from_application, is_runtime, split_layers};
pub use self::idle::is_runtime_at_rest;
pub use self::libc::FutexCaller;
pub use self::lock_kind::LockKind;
pub use self::lock_stacks::{StackReading, file_lock_name, function_that_locks};
