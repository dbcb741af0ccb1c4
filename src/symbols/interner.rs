//! Makes each distinct frame and stack once, for as long as anything refers to it.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Frame, Stack, StackId};

/// Up to this many, stacks are kept even if nothing refers to them.
const FEW_STACKS: usize = 1 << 14;

#[derive(Default)]
pub struct Interner {
    frames: FxHashSet<Arc<Frame>>,
    /// By the addresses of their frames, and whether they are whole.
    stacks: FxHashMap<(Vec<usize>, bool), Arc<Stack>>,
    /// The counter may wrap while an early stack is still in use.
    ids_in_use: FxHashSet<StackId>,
    next_id: u32,
    stacks_after_eviction: usize,
}

impl Interner {
    pub fn frame(&mut self, frame: Frame) -> Arc<Frame> {
        self.frames.get(&frame).cloned().unwrap_or_else(|| {
            let frame = Arc::new(frame);
            self.frames.insert(Arc::clone(&frame));
            frame
        })
    }

    /// The frames must be this interner's.
    pub fn stack(&mut self, frames: Vec<Arc<Frame>>, whole: bool) -> Arc<Stack> {
        let key = (frames.iter().map(|frame| Arc::as_ptr(frame).addr()).collect(), whole);
        if let Some(known) = self.stacks.get(&key) {
            return Arc::clone(known);
        }
        if self.stacks.len() >= FEW_STACKS.max(2 * self.stacks_after_eviction) {
            self.evict_unused();
        }
        let stack = Arc::new(Stack { id: self.new_id(), frames, whole });
        self.stacks.insert(key, Arc::clone(&stack));
        stack
    }

    fn new_id(&mut self) -> StackId {
        loop {
            let id = StackId(self.next_id);
            self.next_id = self.next_id.wrapping_add(1);
            if self.ids_in_use.insert(id) {
                return id;
            }
        }
    }

    fn evict_unused(&mut self) {
        for (_, stack) in self.stacks.extract_if(|_, stack| Arc::strong_count(stack) == 1) {
            self.ids_in_use.remove(&stack.id);
        }
        self.frames.retain(|frame| Arc::strong_count(frame) > 1);
        self.stacks_after_eviction = self.stacks.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Layer;

    fn stack_in(interner: &mut Interner, function: usize) -> Arc<Stack> {
        let frame = interner.frame(Frame {
            name: function.to_string(),
            named: true,
            layer: Layer::Native,
            module: String::new(),
            file: None,
            line: None,
            definition_line: None,
            inlined: false,
            build_id: None,
        });
        interner.stack(vec![frame], true)
    }

    #[test]
    fn only_what_is_held_outlasts_a_flood_and_no_id_is_reused() {
        let mut interner = Interner::default();
        let held = stack_in(&mut interner, 0);
        for function in 1..3 * FEW_STACKS {
            assert_eq!(stack_in(&mut interner, function).id, StackId(function as u32));
        }
        assert!(interner.stacks.len().max(interner.frames.len()) <= FEW_STACKS);
        assert!(Arc::ptr_eq(&stack_in(&mut interner, 0), &held));

        interner.next_id = held.id.0;
        assert_ne!(stack_in(&mut interner, usize::MAX).id, held.id);
    }
}
