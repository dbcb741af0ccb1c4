/* The system call in which a task blocks, from the registers that it entered the kernel with.
 * A tracepoint on system calls, or a probe on a lock, would slow those that do not block. */
#pragma once

#include "kernel_locks.h"
#include "python_locks.h"
#include "registers.h"
#include "rings.h"
#include "stacks.h"

#ifdef __TARGET_ARCH_arm64
#define SYS_FUTEX 98
#define SYS_RESTART 128
#else
#define SYS_FUTEX 202
#define SYS_RESTART 219
#define USER_CODE_SEGMENT_64 0x33
#endif

/* Locks that have been waited for, by hash. A collision only costs another stack. */
u64 seen_locks[1 << 12];

/* The number is NO_CALL in a fault, an interrupt or a 32-bit program. */
INLINE void read_system_call(struct task_struct *task, struct call *call) {
    const u64 *registers = user_registers(task);
#ifdef __TARGET_ARCH_arm64
    struct {
        u64 arguments[4];
    } first = {};
    struct {
        u64 first_argument;
        s32 number;
    } saved = {.number = -1};
    bpf_probe_read_kernel(&first, sizeof first, registers);
    bpf_probe_read_kernel(&saved, sizeof saved, registers + USER_REGISTERS);
    u64 number = saved.number, address = saved.first_argument, operation = first.arguments[1],
        value = first.arguments[2], timeout = first.arguments[3];
#else
    struct {
        u64 r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
        u16 cs;
    } copy, *saved = (void *)(registers + 7);
    if (!has_registers_helper()) {
        bpf_probe_read_kernel(&copy, sizeof copy, saved);
        saved = &copy;
    }
    u64 number = unless(saved->cs != USER_CODE_SEGMENT_64, NO_CALL, saved->orig_ax);
    u64 address = saved->di, operation = saved->si, value = saved->dx, timeout = saved->r10;
#endif
    /* After a stop, a timed wait goes on as restart_syscall, with its arguments intact. */
    if (UNLIKELY(number == SYS_RESTART) && (u64)task->restart_block.futex.uaddr == address &&
        task->restart_block.futex.val == (u32)value)
        number = SYS_FUTEX;
    call->number = unless(number >= KERNEL_LOCK, NO_CALL, number);
    call->operation = operation;
    if (number == SYS_FUTEX) {
        call->address = address;
        call->value = value;
        call->timed = timeout != 0;
    }
}

INLINE void read_call(struct task_struct *task, struct slot *slot, u32 index, struct call *call) {
    const struct contention *contention = awaited_kernel_lock(slot, index);
    if (UNLIKELY(contention)) {
        call->number = KERNEL_LOCK;
        call->address = contention->lock;
        call->value = contention->flags;
    } else if (LIKELY(!slot->identity.in_kernel)) {
        read_system_call(task, call);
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

    if (call->address && slot->role == ROLE_TARGET) {
        /* Now or never: by the wakeup, a lock's owner field is 0. */
        if (call->number == SYS_FUTEX) {
            call->has_memory =
                !bpf_probe_read_user(call->memory, sizeof call->memory, (void *)call->address);
            recognise_python_lock(call, slot->identity.pid);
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
