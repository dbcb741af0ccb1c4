//! The reports of `why` and `locks`. These lay out what the analysis has already put in words.

pub mod account;
pub mod html;
pub mod json;
mod layout;
pub mod lock_rows;
pub mod locks;
mod single_wait;
pub mod text;

pub use self::layout::{Layout, stack_within};
