//! `diff` in each of its formats.

pub mod flame;
pub mod html;
pub mod json;
pub mod text;
mod words;

pub use self::words::Comparison;
