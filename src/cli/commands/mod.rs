//! The commands, one to a file: arguments, then source, analysis and renderer.

pub mod attach;
pub mod completions;
pub mod demo;
pub mod diff;
pub mod doctor;
pub mod events;
pub mod export;
pub mod hist;
pub mod lat;
pub mod locks;
pub mod manual;
pub mod map;
pub mod offcpu;
pub mod record;
pub mod script;
pub mod serve;
pub mod stat;
pub mod timehist;
pub mod top;
pub mod ui;
pub mod watch;
pub mod why;
