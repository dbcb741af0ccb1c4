/* The system call in which a task blocks, from the registers that it entered the kernel with.
 * A tracepoint on system calls, or a probe on a lock, would slow those that do not block. */
#pragma once

#include "kernel_locks.h"
#include "polls.h"
#include "runtimes/all.h"
#include "registers.h"
#include "rings.h"
#include "stacks.h"

#ifdef __TARGET_ARCH_arm64
#define SYS_FUTEX 98
#define SYS_NANOSLEEP 101
#define SYS_RESTART 128
#define STATE_32_BITS 0x10
#else
#define SYS_NANOSLEEP 35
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

#define SEEN_SITE_BITS 14
/* The places at which threads have blocked are forgotten after 69 s. */
#define SITE_EPOCH_SHIFT 36

/* For each hash of a thread and a place, the epoch in which its stack was last demanded. */
u8 site_epochs[1 << SEEN_SITE_BITS];

struct system_call {
    u64 number;
    u64 arguments[5];
    u64 stack_pointer;
    u64 instruction;
};

/* The number is -1 in a fault or an interrupt, and NO_CALL in a 32-bit program. */
INLINE struct system_call saved_system_call(struct task_struct *task) {
    const u64 *registers = user_registers(task);
#ifdef __TARGET_ARCH_arm64
    struct system_call call = {};
    /* The first argument is saved again here, as the result overwrites it among the others. */
    struct {
        u64 stack_pointer;
        u64 instruction;
        u64 processor_state;
        u64 first_argument;
        s32 number;
    } saved = {.number = -1};
    bpf_probe_read_kernel(call.arguments, sizeof call.arguments, registers);
    bpf_probe_read_kernel(&saved, sizeof saved, registers + REGISTER_SP);
    call.number = saved.processor_state & STATE_32_BITS ? NO_CALL : saved.number;
    call.arguments[0] = saved.first_argument;
    call.stack_pointer = saved.stack_pointer;
    call.instruction = saved.instruction;
    return call;
#else
    struct {
        u64 r10, r9, r8, ax, cx, dx, si, di, orig_ax, ip;
        u16 cs;
        u64 flags, sp;
    } copy, *saved = (void *)(registers + 7);
    if (!has_registers_helper()) {
        bpf_probe_read_kernel(&copy, sizeof copy, saved);
        saved = &copy;
    }
    /* A worker of io_uring or vhost has a copy of its creator's registers, with `ip` cleared. */
    bool is_no_call = (saved->cs != USER_CODE_SEGMENT_64) | !saved->ip;
    return (struct system_call){unless(is_no_call, NO_CALL, saved->orig_ax),
                                {saved->di, saved->si, saved->dx, saved->r10, saved->r8},
                                saved->sp,
                                saved->ip};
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

/* A poll or select of nothing is how many programs sleep. */
INLINE void read_file_arguments(const u64 *arguments, struct call *call) {
    call->value = arguments[0];
    if (call->shape == SHAPE_POLL_ARRAY) {
        call->address = arguments[0];
        call->value = arguments[1];
    } else if (call->shape == SHAPE_SELECT_SET) {
        if (!arguments[1])
            call->shape = SHAPE_SELECT_WRITE_SET;
        call->address = (arguments[1] ?: arguments[2]) + (call->value - 1) / 64 * sizeof(u64);
    }
    if (call->shape >= SHAPE_POLL_ARRAY && !call->value) {
        call->number = SYS_NANOSLEEP;
        call->shape = SHAPE_NONE;
        call->address = 0;
    }
}

/* For futex_waitv, the address is still that of its vector. */
INLINE void read_system_call(struct task_struct *task, struct call *call) {
    struct system_call saved = saved_system_call(task);
    const u64 *arguments = saved.arguments;
    u64 number =
        UNLIKELY(saved.number == SYS_RESTART) ? restarted_call(task, arguments) : saved.number;
    call->number = unless(number >= IN_FAULT, number == -1ULL ? IN_FAULT : NO_CALL, number);
    call->site = (saved.stack_pointer >> 4) ^ (saved.instruction * GOLDEN_RATIO >> 48);
    /* Above its low byte a futex's operation has only one flag, for the clock. */
    call->operation = unless((u32)arguments[1] >= 512, 0xff, arguments[1]);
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
    } else {
        barrier_var(number);
        call->shape = number < sizeof call_shapes ? call_shapes[number] : SHAPE_NONE;
        if (call->shape)
            read_file_arguments(arguments, call);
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

/* Says which lock it is, where the address tells. */
INLINE void identify_kernel_lock(u32 occasion, struct task_struct *task, struct call *call) {
    u64 mmap_lock =
        (u64)BPF_CORE_READ(task, mm) + bpf_core_field_offset(struct mm_struct, mmap_lock);
    struct examined *examined = examined_at(occasion);
    if (call->address == mmap_lock) {
        call->has_memory = MEMORY_OF_MMAP_LOCK;
    } else if (examined && examine_locked_inode(occasion, call->address)) {
        call->has_memory = MEMORY_OF_INODE_LOCK;
        call->memory[0] = examined->use.inode;
        call->memory[1] = examined->use.inode >> 32;
        call->memory[2] = examined->use.device;
    }
}

/* Returns whether the call is about a file, which `examined_at(occasion)` then describes. */
INLINE bool read_call(u32 occasion, struct task_struct *task, struct slot *slot, u32 index,
                      struct call *call) {
    const struct contention *contention = awaited_kernel_lock(slot, index);
    if (UNLIKELY(contention)) {
        call->number = KERNEL_LOCK;
        call->address = contention->lock;
        call->value = contention->flags;
        if (slot->role == ROLE_TARGET)
            identify_kernel_lock(occasion, task, call);
        return call->has_memory == MEMORY_OF_INODE_LOCK;
    }
    if (UNLIKELY(slot->identity.in_kernel))
        return false;
    if (UNLIKELY(is_frozen(task))) {
        call->number = FROZEN;
        return false;
    }
    read_system_call(task, call);
    /* Nothing of another process's memory or files is kept, not even an address. */
    if (slot->role != ROLE_TARGET) {
        call->address = 0;
        call->site = 0;
        call->shape = SHAPE_NONE;
    }
    return call->shape && examine_call(occasion, slot->task, call);
}

/* It takes a stack to tell what a place in the code is. After that, the site is enough. */
INLINE void demand_stack_of_new_site(const struct moment *moment, struct slot *slot,
                                     const struct call *call, u8 state) {
    u64 key = (u64)slot->tid << 40 | (u64)state << 32 | (u64)call->number << 16 | call->site;
    u8 *seen_in = &site_epochs[key * GOLDEN_RATIO >> (64 - SEEN_SITE_BITS)];
    u8 epoch = 1 | (moment->now - window_start) >> (SITE_EPOCH_SHIFT - 1);
    if (UNLIKELY(*seen_in != epoch)) {
        *seen_in = epoch;
        demand_stack(slot, DEMANDED_FOR_SITE);
    }
}

INLINE void observe_lock(struct slot *slot, struct call *call) {
    /* Now or never: by the wakeup, a lock's owner field is 0. */
    if (call->number == SYS_FUTEX) {
        call->has_memory =
            !bpf_probe_read_user(call->memory, sizeof call->memory, (void *)call->address);
        recognise_runtime_lock(call, slot->identity.pid);
    }
    /* It takes a stack to tell what kind of thing a futex is. */
    u64 key = call->address ^ (u64)slot->identity.pid << 40;
    /* A runtime's thread waits for many things on one futex. */
    if (call->has_memory == MEMORY_OF_RUNTIME_NOTE)
        key ^= (u64)call->site << 24;
    u64 *seen = &seen_locks[key * GOLDEN_RATIO >> 52];
    if (UNLIKELY(*seen != key)) {
        *seen = key;
        demand_stack(slot, DEMANDED_FOR_LOCK);
    }
}

/* The call shares the cell of its switch, which is `event`. */
INLINE void emit_call(const struct moment *moment, struct event event, const struct slot *slot,
                      const struct call *call, u8 kind, const struct words *words) {
    union {
        struct event as_event;
        struct call_event as_call;
    } cell = {event};
    cell.as_call.kind = kind;
    cell.as_call.pid = slot->identity.pid;
    cell.as_call.number = call->number;
    cell.as_call.site = call->site;
    cell.as_call.operation = call->operation;
    cell.as_call.memory_and_timeout = call->has_memory | call->timed * CALL_IS_TIMED;
    if (!emit(moment, cell.as_event, words))
        moment->state->lost_events++; /* the cell stood for two events */
}

/* The current task is about to block. If that is in a call, this writes it together with the
 * switch, which is `event`, and returns true. */
INLINE bool emit_blocking(const struct moment *moment, struct event event, struct task_struct *task,
                          struct slot *slot, u32 index) {
    struct call call = {.number = NO_CALL};
    slot->clock.awaits_file = AWAITS_NO_FILE;
    confirm_contention(slot, index);
    bool has_file = read_call(AT_BLOCK, task, slot, index, &call);
    if (call.number == NO_CALL)
        return false;
    if (UNLIKELY(call.number == SYS_FUTEX_WAITV) && call.address)
        read_first_of_vector(&call);
    if (slot->role == ROLE_TARGET) {
        demand_stack_of_new_site(moment, slot, &call, event.detail);
        if (watches_polls_on_demand && call.shape != SHAPE_EPOLL)
            check_absence_from_loop(slot, index, moment->now, call.number == SYS_FUTEX);
    }

    struct examined *examined = has_file ? examined_at(AT_BLOCK) : 0;
    if (examined && UNLIKELY(examined->has_name))
        emit_file_name(AT_BLOCK, slot->tid, moment->now);
    if (examined && call.shape) {
        await_file(slot, index, &examined->use);
        emit_call(moment, event, slot, &call, EVENT_FILE_CALL, (void *)&examined->use);
    } else if (call.address && !call.shape) {
        if (slot->role == ROLE_TARGET)
            observe_lock(slot, &call);
        emit_call(moment, event, slot, &call, EVENT_LOCK_CALL, (void *)&call);
    } else {
        emit_call(moment, event, slot, &call, EVENT_CALL, 0);
    }
    return true;
}
