/* The system call in which a task blocks, from the registers that it entered the kernel with.
 * A tracepoint on system calls, or a probe on a lock, would slow those that do not block. */
#pragma once

#include "kernel_locks.h"
#include "runtimes/all.h"
#include "registers.h"
#include "rings.h"
#include "stacks.h"

#ifdef __TARGET_ARCH_arm64
#define SYS_FUTEX 98
#define SYS_RESTART 128
#define STATE_32_BITS 0x10
#else
#define SYS_FUTEX 202
#define SYS_RESTART 219
#define USER_CODE_SEGMENT_64 0x33
#endif
/* The newer futex calls have the same numbers everywhere. */
#define SYS_FUTEX_WAITV 449
#define SYS_FUTEX_WAIT 455
/* They wait as this operation of the old call does, and share its flag for a private futex. */
#define FUTEX_WAIT_BITSET 9
#define FUTEX_PRIVATE 128

/* Locks that have been waited for, by hash. A collision only costs another stack. */
u64 seen_locks[1 << 12];

struct system_call {
    u64 number;
    u64 arguments[5];
};

/* The number is out of range in a fault, an interrupt or a 32-bit program. */
INLINE struct system_call saved_system_call(struct task_struct *task) {
    const u64 *registers = user_registers(task);
#ifdef __TARGET_ARCH_arm64
    struct system_call call = {};
    /* The first argument is saved again here, as the result overwrites it among the others. */
    struct {
        u64 processor_state;
        u64 first_argument;
        s32 number;
    } saved = {.number = -1};
    bpf_probe_read_kernel(call.arguments, sizeof call.arguments, registers);
    bpf_probe_read_kernel(&saved, sizeof saved, registers + USER_REGISTERS - 1);
    call.number = saved.processor_state & STATE_32_BITS ? NO_CALL : saved.number;
    call.arguments[0] = saved.first_argument;
    return call;
#else
    struct {
        u64 r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
        u16 cs;
    } copy, *saved = (void *)(registers + 7);
    if (!has_registers_helper()) {
        bpf_probe_read_kernel(&copy, sizeof copy, saved);
        saved = &copy;
    }
    /* A worker of io_uring or vhost has a copy of its creator's registers, with `ip` cleared. */
    bool is_no_call = (saved->cs != USER_CODE_SEGMENT_64) | !saved->ip;
    return (struct system_call){unless(is_no_call, NO_CALL, saved->orig_ax),
                                {saved->di, saved->si, saved->dx, saved->r10, saved->r8}};
#endif
}

/* After a stop, a timed wait on a futex goes on as restart_syscall, with its arguments intact. */
INLINE u64 restarted_call(struct task_struct *task, const u64 *arguments) {
    if ((u64)task->restart_block.futex.uaddr != arguments[0])
        return SYS_RESTART;
    u32 value = task->restart_block.futex.val;
    if (value == (u32)arguments[2])
        return SYS_FUTEX;
    return value == arguments[1] ? SYS_FUTEX_WAIT : SYS_RESTART;
}

/* For futex_waitv, the address is still that of its vector. */
INLINE void read_system_call(struct task_struct *task, struct call *call) {
    struct system_call saved = saved_system_call(task);
    const u64 *arguments = saved.arguments;
    u64 number =
        UNLIKELY(saved.number == SYS_RESTART) ? restarted_call(task, arguments) : saved.number;
    call->number = unless(number >= KERNEL_LOCK, NO_CALL, number);
    call->operation = arguments[1];
    if (number == SYS_FUTEX) {
        call->address = arguments[0];
        call->value = arguments[2];
        call->timed = arguments[3] != 0;
    } else if (UNLIKELY(number == SYS_FUTEX_WAIT)) {
        call->number = SYS_FUTEX;
        call->address = arguments[0];
        call->value = arguments[1];
        call->operation = FUTEX_WAIT_BITSET | (arguments[3] & FUTEX_PRIVATE);
        call->timed = arguments[4] != 0;
    } else if (UNLIKELY(number == SYS_FUTEX_WAITV)) {
        call->address = arguments[0];
        call->timed = arguments[3] != 0;
    }
}

/* Turns the current task's futex_waitv into a wait on the first futex of its vector. */
INLINE void read_first_of_vector(struct call *call) {
    struct {
        u64 value, address;
        u32 flags;
    } first = {};
    bpf_probe_read_user(&first, sizeof first, (void *)call->address);
    call->number = SYS_FUTEX;
    call->address = first.address;
    call->value = first.value;
    call->operation = FUTEX_WAIT_BITSET | (first.flags & FUTEX_PRIVATE);
}

INLINE void read_call(struct task_struct *task, struct slot *slot, u32 index, struct call *call) {
    const struct contention *contention = awaited_kernel_lock(slot, index);
    if (UNLIKELY(contention)) {
        call->number = KERNEL_LOCK;
        call->address = contention->lock;
        call->value = contention->flags;
    } else if (LIKELY(!slot->identity.in_kernel)) {
        read_system_call(task, call);
        /* Nothing of another process's memory is kept, not even an address. */
        if (slot->role != ROLE_TARGET)
            call->address = 0;
    }
}

/* The current task is about to block. Returns whether it does so in a call. */
INLINE bool observe_call(struct task_struct *task, struct slot *slot, u32 index,
                         struct call *call) {
    *call = (struct call){.number = NO_CALL};
    confirm_contention(slot, index);
    read_call(task, slot, index, call);
    if (call->number == NO_CALL)
        return false;
    if (UNLIKELY(call->number == SYS_FUTEX_WAITV) && call->address)
        read_first_of_vector(call);

    if (call->address && slot->role == ROLE_TARGET) {
        /* Now or never: by the wakeup, a lock's owner field is 0. */
        if (call->number == SYS_FUTEX) {
            call->has_memory =
                !bpf_probe_read_user(call->memory, sizeof call->memory, (void *)call->address);
            recognise_runtime_lock(call, slot->identity.pid);
        }
        /* It takes a stack to tell what kind of thing a futex is. */
        u64 key = call->address ^ (u64)slot->identity.pid << 40;
        u64 *seen = &seen_locks[key * GOLDEN_RATIO >> 52];
        if (UNLIKELY(*seen != key)) {
            *seen = key;
            demand_stack(slot);
        }
    }
    return true;
}

/* The call shares the cell of its switch, which is `event`. */
INLINE void emit_call(const struct moment *moment, struct event event, const struct slot *slot,
                      const struct call *call) {
    event.kind = call->address ? EVENT_LOCK_CALL : EVENT_CALL;
    event.pid = slot->identity.pid;
    event.cpu = call->number;
    event.new_cpu = call->operation;
    event.timed = call->timed;
    event.flag = call->has_memory;
    if (!emit(moment, event, call->address ? (struct words *)call : 0))
        moment->state->lost_events++; /* the cell stood for two events */
}
