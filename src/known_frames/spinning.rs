//! Functions that keep a CPU busy while they wait, and those that wake many threads at once.

use super::layers::split_layers;
use super::words::Words;
use crate::model::Stack;

/// A spin shows within this many frames of the leaf.
const SPIN_DEPTH: usize = 3;
/// Whole names that have no telling words.
const SPINS: [&str; 6] = ["s_lock", "do_spin", "_mm_pause", "cpu_relax", "ut_delay", "spin_loop"];

/// Whether a thread is spinning for a lock or a flag, in its own code.
pub fn spins(stack: &Stack) -> bool {
    let (kernel, user) = split_layers(&stack.frames);
    let says_so = |function: &str| {
        let words = Words::of(function);
        let spins_for = words.has(&["spin"])
            && words.has(&["lock", "wait", "acquire", "pause", "delay", "until"]);
        let is_known = function.rsplit("::").next().is_some_and(|own| SPINS.contains(&own));
        (spins_for || is_known || words.has(&["spinlock", "spinwait"])) && !words.has(&["unlock"])
    };
    // Anything in the kernel above a spin is an interrupt, which does not last.
    kernel.is_empty() && user.iter().take(SPIN_DEPTH).any(|frame| says_so(&frame.name))
}

pub fn yields(stack: &Stack) -> bool {
    stack.frames.iter().any(|frame| frame.name.ends_with("sched_yield"))
}

/// Whether a thread is in the call with which it wakes the waiters of a futex.
pub fn wakes_waiters(stack: &Stack) -> bool {
    let says_so = |name: &str| {
        ["cond_broadcast", "notify_all", "futex_wake"].iter().any(|part| name.contains(part))
    };
    stack.frames.iter().any(|frame| says_so(&frame.name))
}
