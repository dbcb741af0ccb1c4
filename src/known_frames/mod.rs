//! What the names of well-known functions mean. These are tables, and know nothing of a capture.

mod application;
mod brief;
mod custom_locks;
mod go;
mod idle;
mod intent;
mod intent_kind;
mod java;
mod kernel;
mod layers;
mod libc;
mod lock_kind;
mod lock_stacks;
mod python;
mod reason;
mod spinning;
mod words;

pub use self::application::{application_depth, entry_function, own_function};
pub use self::brief::{Brief, from_application, is_runtime, place_of};
pub use self::go::{is_assisting_collector, is_serving_request, is_tending_connection};
pub use self::idle::{
    is_called_by_event_loop, is_in_event_loop, is_long_poll, is_runtime_at_rest, unseen_in,
};
pub use self::intent::{intent_of, is_plain_sleep};
pub use self::intent_kind::Intent;
pub use self::java::may_await_shutdown;
pub use self::kernel::{KernelCause, telling_kernel_frames};
pub use self::layers::split_layers;
pub use self::libc::{FutexCaller, is_in_libc};
pub use self::lock_kind::LockKind;
pub use self::lock_stacks::{StackReading, file_lock_name, function_that_locks, wants_to_write};
pub use self::reason::reason_of;
pub use self::spinning::{spins, wakes_waiters, yields};
