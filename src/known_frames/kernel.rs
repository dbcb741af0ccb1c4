//! What the kernel's frames say about a wait.

use std::sync::Arc;

use serde::Serialize;

use super::layers::split_layers;
use crate::model::{Frame, Stack};

/// Why the kernel holds a thread back, whatever call that has made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelCause {
    /// By SIGSTOP or one of its kin.
    Signal,
    Tracer,
    Freezer,
    /// It has dirtied pages faster than they are written.
    DirtyPages,
    /// Its cgroup is above `memory.high`.
    MemoryHigh,
    Reclaim,
    Swap,
    PageFault,
}

/// Parts of function names. One cause may lie beneath another, so the first that fits counts.
const CAUSES: [(KernelCause, &[&str]); 8] = [
    (KernelCause::Tracer, &["ptrace_stop"]),
    (KernelCause::Signal, &["do_signal_stop"]),
    (KernelCause::Freezer, &["do_freezer_trap", "__refrigerator"]),
    (KernelCause::DirtyPages, &["balance_dirty_pages"]),
    (KernelCause::MemoryHigh, &["handle_over_high"]),
    (
        KernelCause::Reclaim,
        &[
            "try_to_free_mem_cgroup",
            "try_to_free_pages",
            "try_to_compact_pages",
            "reclaim_throttle",
        ],
    ),
    (KernelCause::Swap, &["do_swap_page", "shmem_swapin"]),
    (KernelCause::PageFault, &["handle_mm_fault", "do_user_addr_fault", "do_page_fault"]),
];

/// Parts of the names of functions that only wait, and do not say for what.
const WAITING: [&str; 11] = [
    "schedule",
    "wait_for_common",
    "wait_for_completion",
    "wait_on_bit",
    "bit_wait",
    "wait_bit",
    "wait_woken",
    "__wait_",
    "msleep",
    "usleep_range",
    "__switch_to",
];

impl KernelCause {
    pub fn of(stack: &Stack) -> Option<Self> {
        let (kernel, _) = split_layers(&stack.frames);
        let has = |part: &&str| kernel.iter().any(|frame| frame.name.contains(part));
        CAUSES.iter().find(|(_, parts)| parts.iter().any(has)).map(|&(cause, _)| cause)
    }

    /// Whether someone has stopped the thread on purpose.
    pub fn is_stop(self) -> bool {
        matches!(self, Self::Signal | Self::Tracer | Self::Freezer)
    }

    /// What the thread is, or is doing.
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Signal => "stopped by a signal",
            Self::Tracer => "stopped by a tracer",
            Self::Freezer => "frozen",
            Self::DirtyPages => "throttled for dirty pages",
            Self::MemoryHigh => "throttled above memory.high",
            Self::Reclaim => "reclaiming memory",
            Self::Swap => "swapping in",
            Self::PageFault => "in a page fault",
        }
    }
}

/// The kernel's frames, from the first that says what the thread waits for.
pub fn telling_kernel_frames(stack: &Stack) -> &[Arc<Frame>] {
    let (kernel, _) = split_layers(&stack.frames);
    let only_waits = |frame: &Arc<Frame>| WAITING.iter().any(|part| frame.name.contains(part));
    &kernel[kernel.iter().position(|frame| !only_waits(frame)).unwrap_or(kernel.len())..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::stack;

    #[test]
    fn the_inner_cause_counts() {
        let fault = "k:handle_mm_fault < k:asm_exc_page_fault < lookup";
        let cause = |inner| KernelCause::of(&stack(&format!("k:{inner} < {fault}")));
        assert_eq!(cause("filemap_fault"), Some(KernelCause::PageFault));
        assert_eq!(cause("do_swap_page"), Some(KernelCause::Swap));
        assert_eq!(cause("balance_dirty_pages"), Some(KernelCause::DirtyPages));
        assert_eq!(KernelCause::of(&stack("k:vfs_read < do_swap_page")), None);
    }

    #[test]
    fn functions_that_only_wait_are_passed_over() {
        let rcu = stack(
            "k:schedule_timeout < k:wait_for_common < k:__wait_rcu_gp < k:synchronize_rcu < f",
        );
        assert_eq!(telling_kernel_frames(&rcu)[0].name, "synchronize_rcu");
    }
}
