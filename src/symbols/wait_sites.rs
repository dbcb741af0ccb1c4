//! Gives a wait that is still under way the same kernel frames as the waits that have ended there.
//!
//! A wait that ends is sampled by its own thread, and has every frame. One that goes on is read
//! from outside, and then the kernel leaves out the functions that it marks `__sched`, such as
//! `do_nanosleep` and `mutex_lock`. One place would thus show as two. The return addresses that
//! both kinds have identify the call, so the frames of the first kind complete the second.

use rustc_hash::FxHashMap;

/// A kernel has some hundreds of ways to a wait. Past this many, new ones are not learnt.
const MAX_SITES: usize = 16_384;

#[derive(Default)]
pub struct WaitSites {
    /// From the addresses that are seen from outside to all of them, both leaf first.
    whole_stacks: FxHashMap<Vec<u64>, Vec<u64>>,
}

impl WaitSites {
    /// Learns from a stack that has hidden functions, and completes one that has none.
    pub fn complete<'a>(
        &'a mut self,
        stack: &'a [u64],
        is_hidden: impl Fn(u64) -> bool,
    ) -> &'a [u64] {
        if !stack.iter().any(|&address| is_hidden(address)) {
            return self.whole_stacks.get(stack).map_or(stack, Vec::as_slice);
        }
        let visible: Vec<u64> =
            stack.iter().copied().filter(|&address| !is_hidden(address)).collect();
        if let Some(known) = self.whole_stacks.get_mut(&visible) {
            // Where one call has led to different waits, only what they share is certain.
            let pairs = known.iter().rev().zip(stack.iter().rev());
            let shared = pairs.take_while(|(known, seen)| known == seen).count();
            known.drain(..known.len() - shared);
            if known.len() < visible.len() {
                *known = visible;
            }
        } else if !visible.is_empty() && self.whole_stacks.len() < MAX_SITES {
            self.whole_stacks.insert(visible, stack.to_vec());
        }
        stack
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_hidden(address: u64) -> bool {
        address >= 100
    }

    #[test]
    fn an_open_wait_gets_the_frames_of_an_ended_one_at_the_same_call() {
        let mut sites = WaitSites::default();
        assert_eq!(sites.complete(&[2, 1], is_hidden), [2, 1]);
        assert_eq!(sites.complete(&[101, 100, 2, 1], is_hidden), [101, 100, 2, 1]);
        assert_eq!(sites.complete(&[2, 1], is_hidden), [101, 100, 2, 1]);
        assert_eq!(sites.complete(&[3, 1], is_hidden), [3, 1]);
    }

    #[test]
    fn frames_that_differ_between_ended_waits_are_not_guessed() {
        let mut sites = WaitSites::default();
        sites.complete(&[101, 100, 2, 1], is_hidden);
        assert_eq!(sites.complete(&[102, 100, 2, 1], is_hidden), [102, 100, 2, 1]);
        assert_eq!(sites.complete(&[2, 1], is_hidden), [100, 2, 1]);
    }
}
