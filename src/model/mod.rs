//! What a capture consists of, whatever its source. No I/O.

mod activity;
mod blocking;
mod capture;
mod container;
mod distribution;
mod event;
mod feed;
mod file;
#[cfg(test)]
pub mod fixtures;
mod frame_filter;
mod lock_readings;
pub mod names;
mod observation;
mod pause;
mod perf_event;
mod stack;
mod target;
mod task;
pub mod text;
mod thread;
mod time;
mod totals;

pub use activity::*;
pub use blocking::*;
pub use capture::*;
pub use container::*;
pub use distribution::*;
pub use event::*;
pub use feed::*;
pub use file::*;
pub use frame_filter::*;
pub use lock_readings::*;
pub use observation::*;
pub use pause::*;
pub use perf_event::*;
pub use stack::*;
pub use target::*;
pub use task::*;
pub use thread::*;
pub use time::*;
pub use totals::*;
