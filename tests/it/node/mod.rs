//! Node, in each version that is installed.

mod frames;
mod pauses;
mod stalls;
