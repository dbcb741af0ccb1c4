//! Python frames replace the interpreter's own. A capture keeps both, and each view chooses.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Frame, Layer, Stack};

#[derive(Clone, Debug, Default)]
pub struct Abridger {
    /// Leaves every stack as it is.
    native: bool,
    by_original: FxHashMap<Arc<Stack>, Arc<Stack>>,
    /// Stacks that differ only in the interpreter become one, under the id of the first.
    by_frames: FxHashMap<(Vec<Arc<Frame>>, bool), Arc<Stack>>,
}

impl Abridger {
    pub fn unless(native: bool) -> Self {
        Self { native, ..Self::default() }
    }

    /// A stack without Python frames keeps the interpreter's: it is starting or ending.
    pub fn abridge(&mut self, stack: &Arc<Stack>) -> Arc<Stack> {
        if self.native || stack.frames.iter().all(|frame| frame.layer != Layer::Python) {
            return Arc::clone(stack);
        }
        let abridged = self.by_original.entry(Arc::clone(stack)).or_insert_with(|| {
            let kept = stack.frames.iter().filter(|frame| frame.layer != Layer::Interpreter);
            let key = (kept.cloned().collect(), stack.whole);
            let new = |(frames, whole): &(Vec<_>, bool)| {
                Arc::new(Stack { id: stack.id, frames: frames.clone(), whole: *whole })
            };
            Arc::clone(self.by_frames.entry(key).or_insert_with_key(new))
        });
        Arc::clone(abridged)
    }
}
