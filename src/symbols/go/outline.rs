//! A Go function, as a reader of goroutines needs it.

use std::ops::Range;

#[derive(Clone, Debug, Default)]
#[cfg_attr(any(test, fuzzing), derive(serde::Serialize, serde::Deserialize))]
pub struct GoFunction {
    pub name: String,
    /// These are link addresses.
    pub code: Range<u64>,
    /// A goroutine or a thread begins in it.
    pub is_top_frame: bool,
    /// The compiler has generated it.
    pub is_wrapper: bool,
    /// For a wrapper, the first function that was inlined into it.
    pub first_inlined: Option<String>,
    /// The room that its caller keeps for its arguments.
    pub argument_bytes: u32,
    /// In the order of the code.
    pub frame_sizes: Vec<FrameSize>,
}

/// The size of a function's frame, without the return address, in one stretch of its code.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(any(test, fuzzing), derive(serde::Serialize, serde::Deserialize))]
pub struct FrameSize {
    /// The stretch ends before this link address.
    pub end: u64,
    pub bytes: u32,
}

/// A stretch of a function's code that comes from an inlined call.
#[derive(Clone, Debug)]
#[cfg_attr(any(test, fuzzing), derive(serde::Serialize, serde::Deserialize))]
pub struct InlinedCode {
    /// These are link addresses.
    pub code: Range<u64>,
    /// The innermost of the inlined functions.
    pub name: String,
}

impl GoFunction {
    pub fn is_in_runtime(&self) -> bool {
        self.name.starts_with("runtime.")
    }

    pub fn frame_size_at(&self, address: u64) -> Option<u32> {
        let index = self.frame_sizes.partition_point(|size| size.end <= address);
        self.frame_sizes.get(index).map(|size| size.bytes)
    }
}
