//! Leaves a language runtime's own frames out of stacks that have the language's frames instead.
//!
//! A capture keeps both, so that each view can choose.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::stack::{Frame, Layer, Stack};

#[derive(Clone, Debug, Default)]
pub struct RuntimeFrameFilter {
    /// Every stack is left as it is.
    is_off: bool,
    by_original: FxHashMap<Arc<Stack>, Arc<Stack>>,
    /// Stacks that differ only in the runtime's frames become one, under the id of the first.
    by_frames: FxHashMap<(Vec<Arc<Frame>>, bool), Arc<Stack>>,
}

impl RuntimeFrameFilter {
    pub fn unless(keeps_native_frames: bool) -> Self {
        Self { is_off: keeps_native_frames, ..Self::default() }
    }

    /// A stack without the language's frames keeps the runtime's, as that is starting or ending.
    pub fn apply(&mut self, stack: &Arc<Stack>) -> Arc<Stack> {
        if self.is_off || stack.frames.iter().all(|frame| frame.layer != Layer::Managed) {
            return Arc::clone(stack);
        }
        let filtered = self.by_original.entry(Arc::clone(stack)).or_insert_with(|| {
            let mut frames = stack.frames.clone();
            frames.retain(|frame| frame.layer != Layer::Runtime);
            let known = self.by_frames.entry((frames.clone(), stack.whole));
            Arc::clone(known.or_insert_with(|| Arc::new(Stack { frames, ..**stack })))
        });
        Arc::clone(filtered)
    }

    /// Forgets the stacks that nothing else holds.
    pub fn forget_unused(&mut self) {
        self.by_original.clear();
        self.by_frames.retain(|_, filtered| Arc::strong_count(filtered) > 1);
    }
}
