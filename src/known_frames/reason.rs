//! Why a thread waits, as far as one stack tells by itself.
//!
//! `why` knows more, such as whether a wait is for work, since it follows each thread over time.
//! Where both can tell, they use the same word.

use super::kernel::KernelCause;
use super::layers::split_layers;
use super::lock_kind::LockKind;
use super::lock_stacks::StackReading;
use crate::model::{Activity, Stack};

/// The beginnings of the names of the kernel's functions. The innermost that fits counts.
const KERNEL_FUNCTIONS: [(&str, &[&str]); 7] = [
    (
        "lock",
        &[
            "rwsem_down_",
            "__mutex_lock",
            "futex_lock_pi",
            "locks_lock_inode_wait",
            "flock_lock_inode_wait",
            "do_lock_file_wait",
            "fcntl_setlk",
        ],
    ),
    ("sleep", &["do_nanosleep", "hrtimer_nanosleep"]),
    ("disk", &["vfs_fsync", "do_fsync", "jbd2_log_wait_commit", "xfs_log_force"]),
    (
        "poll",
        &[
            "ep_poll",
            "do_epoll_wait",
            "do_sys_poll",
            "do_select",
            "core_sys_select",
            "io_cqring_wait",
        ],
    ),
    ("socket", &["sock_", "tcp_", "inet_", "unix_", "sk_wait", "sk_stream_wait", "__skb_wait"]),
    ("pipe", &["pipe_", "anon_pipe_", "fifo_"]),
    ("child", &["wait_for_vfork_done", "kernel_wait", "kernel_clone"]),
];

/// The word for the time that a thread spends in an activity, with this stack.
pub fn reason_of(activity: Activity, stack: Option<&Stack>) -> &'static str {
    match (activity, stack) {
        (Activity::Running, _) => "running",
        (Activity::Runnable, _) => "cpu",
        (Activity::Throttled, _) => "quota",
        (Activity::Io, None) => "disk",
        (Activity::Unknown, _) | (_, None) => "unknown",
        (_, Some(stack)) => reason_of_block(activity, stack),
    }
}

fn reason_of_block(activity: Activity, stack: &Stack) -> &'static str {
    let (kernel, _) = split_layers(&stack.frames);
    let by_function = kernel.iter().find_map(|frame| {
        let fits = |starts: &[&str]| starts.iter().any(|start| frame.name.starts_with(start));
        KERNEL_FUNCTIONS.iter().find(|(_, starts)| fits(starts)).map(|&(reason, _)| reason)
    });
    match (KernelCause::of(stack), by_function) {
        (Some(cause), _) if cause.is_stop() => "stopped",
        (_, Some("lock")) => "lock",
        (Some(KernelCause::DirtyPages), _) => "disk",
        (Some(_), _) => "memory",
        _ if activity == Activity::Io => "disk",
        (_, Some(reason)) => reason,
        _ if activity == Activity::Uninterruptible => "kernel",
        _ => match StackReading::of(stack) {
            StackReading { custom: Some(_), .. } => "lock",
            StackReading { kind: Some(kind), .. } => reason_of_futex(kind),
            _ if kernel.iter().any(|frame| frame.name.contains("futex")) => "futex",
            _ if kernel.is_empty() => "unknown",
            _ => "other",
        },
    }
}

fn reason_of_futex(kind: LockKind) -> &'static str {
    match kind {
        // Either may be a lock or a signal.
        LockKind::Semaphore | LockKind::Futex => "futex",
        _ if kind.is_signal() => "thread",
        _ => "lock",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixtures::stack;

    #[test]
    fn the_state_and_the_innermost_telling_frame_decide() {
        use Activity::{Io, Runnable, Sleep, Uninterruptible};
        for (activity, frames, reason) in [
            (Sleep, "k:futex_wait < c:pthread_mutex_lock < pay", "lock"),
            (Runnable, "k:futex_wait < c:pthread_mutex_lock < pay", "cpu"),
            (Sleep, "k:futex_wait < c:pthread_cond_wait < take", "thread"),
            (Sleep, "k:futex_wait < c:syscall < take", "futex"),
            (Sleep, "k:sk_wait_data < k:tcp_recvmsg < c:recv < ask", "socket"),
            (Uninterruptible, "k:__mutex_lock < k:pipe_write < c:write < log", "lock"),
            (Io, "k:filemap_fault < k:handle_mm_fault < lookup", "memory"),
            (Io, "k:folio_wait_bit < k:vfs_read < c:read < load", "disk"),
            (Uninterruptible, "k:synchronize_rcu < c:close < main", "kernel"),
            (Sleep, "c:read < main", "unknown"),
        ] {
            assert_eq!(reason_of(activity, Some(&stack(frames))), reason, "{frames}");
        }
    }
}
