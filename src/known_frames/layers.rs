//! The two halves of a stack.

use std::sync::Arc;

use crate::model::{Frame, Layer};

/// The kernel's frames, and then the user's.
pub fn split_layers(frames: &[Arc<Frame>]) -> (&[Arc<Frame>], &[Arc<Frame>]) {
    frames.split_at(frames.iter().take_while(|frame| frame.layer == Layer::Kernel).count())
}
