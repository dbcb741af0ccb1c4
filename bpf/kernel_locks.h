/* Which of the kernel's sleeping locks a task blocks on.
 *
 * `contention_begin` names the lock. Its counterpart, `contention_end`, also fires in every
 * contended spinlock of the machine, while that is held, so a hook there would slow all who wait
 * for it. Instead, when the task next blocks, the lock itself shows whether the task is still one
 * of its waiters. */
#pragma once

#include "kernel_lock_types.h"
#include "slots.h"

/* The kernel's LCB_F_ flags. A counting semaphore has none. */
#define CONTENTION_SPIN 1
#define CONTENTION_READ 2
#define CONTENTION_WRITE 4
#define CONTENTION_RT 8
#define CONTENTION_PERCPU 16
#define CONTENTION_MUTEX 32

/* How far a queue is searched from its end. */
#define MAX_LATER_WAITERS 32
/* The count of readers in a PREEMPT_RT reader-writer lock that a writer has taken. */
#define RT_WRITER_BIAS (1 << 30)
#define RT_MUTEX_HAS_WAITERS 1ULL

const volatile bool follows_contention;
/* This kernel's locks have a layout that is not known here, so `contention_end` is hooked too. */
const volatile bool hooks_contention_end;

/* By slot: the last sleeping lock that the task has had to wait for. */
struct contention {
    u64 lock;
    u32 flags;
    u32 is_confirmed; /* when the task last blocked, it was for this lock */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct contention);
} contentions SEC(".maps");

INLINE struct contention *current_contention(void) {
    u32 index;
    return current_slot(&index) ? bpf_map_lookup_elem(&contentions, &index) : 0;
}

/* These two run inside the kernel's locking, so they must take no lock themselves. */
SEC("tp_btf/contention_begin")
int on_contention(u64 *arguments) {
    u32 flags = arguments[1];
    if (flags & CONTENTION_SPIN)
        return 0;
    struct contention *contention = current_contention();
    if (contention)
        *contention = (struct contention){.lock = arguments[0], .flags = flags};
    return 0;
}

SEC("tp_btf/contention_end")
int on_contention_end(u64 *arguments) {
    struct contention *contention = current_contention();
    if (contention && contention->lock == arguments[0])
        contention->lock = 0;
    return 0;
}

/* 0 if it cannot be read. The lock may have been freed, and its waiters come and go. */
INLINE u64 kernel_word(u64 address) {
    u64 word;
    bpf_probe_read_kernel(&word, sizeof word, (void *)address);
    return word;
}

/* Whether a circular list of waiters holds the task. A waiter that blocks for the first time is
 * near the end, and one that was woken in vain is the first. So this starts at the first node, and
 * goes backwards. `head` is the node that is no waiter, if there is one. Each waiter's task lies
 * `task_offset` from its node. */
__noinline u32 list_holds_task(u64 first, u64 head, s64 task_offset, u64 task) {
    u64 node = first;
    for (u32 step = 0; step < MAX_LATER_WAITERS && node; step++) {
        if (node != head && kernel_word(node + task_offset) == task)
            return true;
        node = kernel_word(node + bpf_core_field_offset(struct list_head, prev));
        if (node == first)
            break;
    }
    return false;
}

INLINE bool headed_list_holds_task(u64 head, s64 task_offset, u64 task) {
    u64 first = kernel_word(head + bpf_core_field_offset(struct list_head, next));
    return list_holds_task(first, head, task_offset, task);
}

/* Defines the test for one type of lock. Older kernels keep the head of the list in the lock, and
 * newer ones a pointer to its first waiter. */
#define DEFINE_WAITS_FOR(lock_type, waiter_type)                                                   \
    INLINE bool waits_for_##lock_type(u64 task, u64 lock) {                                        \
        if (!bpf_core_field_exists(struct waiter_type, task))                                      \
            return false;                                                                          \
        s64 node_offset = bpf_core_field_offset(struct waiter_type, list);                         \
        s64 task_offset = bpf_core_field_offset(struct waiter_type, task) - node_offset;           \
        if (bpf_core_field_exists(struct lock_type, wait_list)) {                                  \
            u64 head = lock + bpf_core_field_offset(struct lock_type, wait_list);                  \
            return headed_list_holds_task(head, task_offset, task);                                \
        }                                                                                          \
        if (!bpf_core_field_exists(struct lock_type, first_waiter))                                \
            return false;                                                                          \
        u64 waiter = kernel_word(lock + bpf_core_field_offset(struct lock_type, first_waiter));    \
        return waiter && list_holds_task(waiter + node_offset, 0, task_offset, task);              \
    }

DEFINE_WAITS_FOR(mutex, mutex_waiter)
DEFINE_WAITS_FOR(rw_semaphore, rwsem_waiter)
DEFINE_WAITS_FOR(semaphore, semaphore_waiter)

/* A writer that has got in first waits for the readers to leave. All others are in a queue. */
INLINE bool waits_for_percpu_rw_semaphore(u64 task, u64 lock) {
    if (kernel_word(lock + bpf_core_field_offset(struct percpu_rw_semaphore, writer.task)) == task)
        return true;
    u64 head = lock + bpf_core_field_offset(struct percpu_rw_semaphore, waiters.head);
    s64 node_offset = bpf_core_field_offset(struct wait_queue_entry, entry);
    s64 task_offset = bpf_core_field_offset(struct wait_queue_entry, private) - node_offset;
    return headed_list_holds_task(head, task_offset, task);
}

INLINE bool waits_for_rt_mutex(u64 task, u64 lock) {
    struct task_struct *waiter = (void *)task;
    if (!bpf_core_field_exists(waiter->pi_blocked_on))
        return false;
    return (u64)BPF_CORE_READ(waiter, pi_blocked_on, lock) == lock;
}

/* On PREEMPT_RT a writer takes the lock's rt_mutex, and then waits for the readers to leave. */
INLINE bool waits_for_rt_readers(u64 task, u64 lock) {
    struct rwbase_rt *base = (void *)lock;
    if (!bpf_core_field_exists(base->rtmutex.owner))
        return false;
    u64 owner = (u64)BPF_CORE_READ(base, rtmutex.owner) & ~RT_MUTEX_HAS_WAITERS;
    return owner == task && BPF_CORE_READ(base, readers.counter) != RT_WRITER_BIAS;
}

/* It is not static, so that its many paths are verified once. */
__noinline u32 waits_for_lock(u64 task, u64 lock, u32 flags) {
    if (hooks_contention_end)
        return true;
    if (flags == (CONTENTION_RT | CONTENTION_WRITE))
        return waits_for_rt_readers(task, lock);
    if (flags & CONTENTION_RT)
        return waits_for_rt_mutex(task, lock);
    if (flags & CONTENTION_PERCPU)
        return waits_for_percpu_rw_semaphore(task, lock);
    if (flags & CONTENTION_MUTEX)
        return waits_for_mutex(task, lock);
    if (flags & (CONTENTION_READ | CONTENTION_WRITE))
        return waits_for_rw_semaphore(task, lock);
    return waits_for_semaphore(task, lock);
}

INLINE struct contention *last_contention(u32 index) {
    struct contention *contention =
        follows_contention ? bpf_map_lookup_elem(&contentions, &index) : 0;
    return contention && contention->lock ? contention : 0;
}

/* The current task is about to block. Finds out whether that is for its last lock. */
INLINE void confirm_contention(const struct slot *slot, u32 index) {
    struct contention *contention = last_contention(index);
    if (LIKELY(!contention))
        return;
    contention->is_confirmed = waits_for_lock(slot->task, contention->lock, contention->flags);
    /* On some kernels, this kind of writer sleeps for an RCU grace period before it waits. */
    bool may_wait_later = contention->flags == (CONTENTION_PERCPU | CONTENTION_WRITE);
    if (!contention->is_confirmed && !may_wait_later)
        contention->lock = 0;
}

/* The lock for which a blocked task waits, or 0. It may have blocked before the capture began. */
INLINE const struct contention *awaited_kernel_lock(const struct slot *slot, u32 index) {
    const struct contention *contention = last_contention(index);
    if (LIKELY(!contention))
        return 0;
    if (contention->is_confirmed || waits_for_lock(slot->task, contention->lock, contention->flags))
        return contention;
    return 0;
}
