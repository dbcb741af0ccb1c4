/* Copies a thread's registers and stacks to user space, which unwinds them. Copying is cheaper
 * than walking, and needs no frame pointers. */
#pragma once

#include "abi.h"
#include "runtimes/all.h"

#define RED_ZONE 128
#define MAX_STACK_SPAN (512 << 10)
/* For a stack whose end is unknown or too far: a goroutine's, a coroutine's, a deep recursion. */
#define OPEN_ENDED_SPAN (32 << 10)
#define MAX_CHAIN_PARTS 4

/* Fills in all but the kernel stack and what the kind of sample adds. */
INLINE void describe(struct sample *sample, struct task_struct *task, const struct slot *slot) {
    sample->tid = slot->tid;
    sample->pid = slot->identity.pid;
    sample->switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
    sample->user_stack = USER_STACK_ABSENT;
    struct mm_struct *memory = BPF_CORE_READ(task, mm);
    if (!memory || BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING))
        return;
    sample->thread_pointer = thread_pointer(task);
    sample->runtime_thread = 0;
    sample->first_sp = BPF_CORE_READ(memory, start_stack);
    bpf_probe_read_kernel(sample->registers, USER_REGISTERS * sizeof(u64), user_registers(task));
    /* io_uring's workers belong to a process, and never leave the kernel. */
    if (sample->registers[REGISTER_PC])
        sample->user_stack = BPF_CORE_READ_BITFIELD_PROBED(task, in_execve) ? USER_STACK_IN_EXEC
                                                                            : USER_STACK_PRESENT;
}

INLINE u32 frames_in(long bytes) {
    return bytes > 0 ? (u64)bytes / sizeof(u64) : 0;
}

/* Submits one part, and returns the address of the next link; 0 at the end of the chain. */
__noinline u64 copy_links(u32 cpu, u32 sample_kind, u64 address) {
    struct frame_chain *chain = reserve_part(sample_kind, sizeof *chain);
    if (!chain)
        return NOT_COPIED;
    chain->head = (struct record_head){cpu, RECORD_FRAME_CHAIN, sample_kind};
    chain->address = address;
    for (u32 i = 0; i < CHAIN_LINKS && address; i++) {
        if (bpf_probe_read_user(chain->links[i], sizeof chain->links[i], (void *)address)) {
            address = 0;
            break;
        }
        chain->head.count++;
        address = chain->links[i][0];
    }
    if (!submit_record(chain))
        return NOT_COPIED;
    /* The target's memory may hold that very value. */
    return address == NOT_COPIED ? 0 : address;
}

/* Reaches what the copy cannot: the rest of a deep stack, or the stack that Go has left.
 * Returns the number of parts. */
__noinline u32 copy_frame_chain(u32 cpu, u32 sample_kind, u64 address) {
    u32 parts = 0;
    for (; parts < MAX_CHAIN_PARTS && address; parts++) {
        address = copy_links(cpu, sample_kind, address);
        if (address == NOT_COPIED)
            break;
    }
    return parts;
}

/* 0 if the thread has none of the usual kind, which on x86 begins with its own address. */
INLINE u64 control_block(const struct sample *sample) {
#ifdef __TARGET_ARCH_x86
    if (user_word(sample->thread_pointer) != sample->thread_pointer)
        return 0;
#endif
    return sample->thread_pointer;
}

/* The main thread's stack ends at its arguments, and another's at its control block. */
INLINE u64 stack_end(const struct sample *sample) {
    u64 sp = sample->registers[REGISTER_SP];
    u64 end = sample->first_sp - sp <= MAX_STACK_SPAN ? sample->first_sp : control_block(sample);
    return end - sp <= MAX_STACK_SPAN ? end : 0;
}

INLINE void copy_user_stack(struct sample *sample) {
    u64 sp = sample->registers[REGISTER_SP], known_end = stack_end(sample);
    u64 end = known_end ? known_end : sp + OPEN_ENDED_SPAN, fp = sample->registers[REGISTER_FP];
    if (!copy_range(sample, sp - RED_ZONE, end) || !known_end ||
        runtime_switches_stacks(sample->pid))
        sample->head.count += copy_frame_chain(sample->head.cpu, sample->head.sample_kind, fp);
}

INLINE struct sample *begin_sample(enum sample_kind kind, u64 time) {
    struct sample *sample = reserve_sample(kind);
    if (!sample) {
        count_lost_sample();
        return 0;
    }
    sample->head = (struct record_head){bpf_get_smp_processor_id(), RECORD_SAMPLE, kind};
    sample->time = time;
    return sample;
}

/* Adds the stacks of the current thread, and submits the sample. Returns the number of parts. */
INLINE u32 finish_sample(void *context, struct sample *sample, const struct slot *slot) {
    struct task_struct *task = current_task();
    describe(sample, task, slot);
    sample->kernel_frames =
        frames_in(bpf_get_stack(context, sample->kernel, sizeof sample->kernel, 0));
    if (sample->user_stack != USER_STACK_ABSENT) {
        if (has_room_for_parts()) {
            copy_runtime_stack(sample, slot->identity.parent);
            copy_user_stack(sample);
        } else {
            sample->user_stack = USER_STACK_NO_ROOM;
        }
    }
    u32 parts = sample->head.count;
    if (!submit_record(sample))
        count_lost_sample();
    return parts;
}
