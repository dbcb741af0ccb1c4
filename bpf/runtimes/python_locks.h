/* Tells which of Python's locks a futex belongs to. The GIL is waited for on four futexes, and
 * from 3.13 each waiter for a `threading.Lock` has its own. */
#pragma once

#include "../abi.h"
#include "python.h"

/* struct _gil_runtime_state: four words, then two pairs of a condition variable and a mutex. */
#define GIL_LAST_HOLDER 8
#define GIL_LOCKED 16
#ifdef __TARGET_ARCH_arm64
#define GIL_BYTES 224
#else
#define GIL_BYTES 208
#endif

/* In musl a condition variable has a list of its waiters, and each waits on a word of its own node,
 * which is on its stack. These are where the GIL's two lists begin. */
#define MUSL_NEWEST_WAITER (32 + 8)
#define MUSL_NEWEST_SWITCH_WAITER (32 + 48 + 40 + 8)
/* These are in a node. */
#define MUSL_NEWER_WAITER 0
#define MUSL_WAITER_FUTEX 20
/* The value of that futex while its thread waits. */
#define MUSL_WAITING 2
/* Only threads that began to wait since the current one did lie before it in the list. */
#define MAX_NEWER_WAITERS 64

/* struct wait_entry of the parking lot, from its semaphore: what it waits for, and a list's node.
 */
#define PARKED_ON (-8)
#define PARKED_NODE 32
/* A PyMutex that is held and has waiters. Events and queues park on other values. */
#define MUTEX_HELD_AND_AWAITED 3

/* The head of the list that a futex is in, if it is that of a waiter's node in musl. */
__noinline u64 newest_musl_waiter(u64 futex) {
    u64 node = futex - MUSL_WAITER_FUTEX;
    if (node % sizeof(u64))
        return 0;
    for (u32 i = 0; i < MAX_NEWER_WAITERS; i++) {
        u64 newer = user_word(node + MUSL_NEWER_WAITER);
        if (!newer)
            return node;
        node = newer;
    }
    return 0;
}

__noinline bool is_futex_of_gil(u64 gil, u64 futex, u64 newest_waiter) {
    if (futex - gil < GIL_BYTES)
        return true;
    return newest_waiter && (user_word(gil + MUSL_NEWEST_WAITER) == newest_waiter ||
                             user_word(gil + MUSL_NEWEST_SWITCH_WAITER) == newest_waiter);
}

/* The address of the GIL that a futex belongs to, or 0. */
__noinline u64 gil_of_futex(s32 pid, u64 futex, u64 newest_waiter) {
    const struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    if (!runtime)
        return 0;
    if (runtime->only_gil)
        return is_futex_of_gil(runtime->only_gil, futex, newest_waiter) ? runtime->only_gil : 0;
    u64 interpreter = user_word(runtime->first_interpreter);
    for (u32 i = 0; i < MAX_INTERPRETERS && interpreter; i++) {
        u64 gil = user_word(interpreter + runtime->gil);
        if (is_futex_of_gil(gil, futex, newest_waiter))
            return gil;
        interpreter = user_word(interpreter + runtime->next_interpreter);
    }
    return 0;
}

/* 0 if nobody holds it, or a thread that has not been sampled yet. */
INLINE s32 gil_holder(s32 pid, u64 gil) {
    struct process_address state = {user_word(gil + GIL_LAST_HOLDER), pid};
    const s32 *tid = bpf_map_lookup_elem(&python_thread_ids, &state);
    return tid && (u32)user_word(gil + GIL_LOCKED) == 1 ? *tid : 0;
}

/* The address of the PyMutex for which a thread is parked on this semaphore, or 0. */
INLINE u64 mutex_behind(u64 semaphore) {
    u64 node = semaphore + PARKED_NODE, next = user_word(node);
    if (!next || user_word(next + sizeof next) != node)
        return 0;
    u64 mutex = user_word(semaphore + PARKED_ON);
    u8 state;
    bpf_probe_read_user(&state, sizeof state, (void *)mutex);
    return state == MUTEX_HELD_AND_AWAITED ? mutex : 0;
}

/* Turns the current thread's wait on such a futex into one for the lock. */
INLINE void recognise_python_lock(struct call *call, s32 pid) {
    const struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &pid);
    if (!runtime)
        return;
    u64 newest_waiter = call->value == MUSL_WAITING ? newest_musl_waiter(call->address) : 0;
    u64 lock = gil_of_futex(pid, call->address, newest_waiter);
    /* An empty semaphore holds zero in glibc, and a negative number in musl. */
    bool may_be_semaphore = (s32)call->value <= 0;
    if (lock) {
        call->address = lock;
        call->has_memory = MEMORY_OF_GIL;
        call->memory[0] = gil_holder(pid, lock);
    } else if (runtime->parks && may_be_semaphore && (lock = mutex_behind(call->address))) {
        call->address = lock;
        call->has_memory = MEMORY_OF_RUNTIME_LOCK;
    }
}
