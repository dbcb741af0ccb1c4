/* The registers with which a task entered the kernel. */
#pragma once

#include "kernel.h"

/* Indexes into pt_regs, whose first words are part of the kernel's ABI. */
#ifdef __TARGET_ARCH_arm64
#define USER_REGISTERS 34
#define REGISTER_FIRST_ARGUMENT 0
#define REGISTER_FP 29
#define REGISTER_SP 31
#define REGISTER_PC 32
#else
#define USER_REGISTERS 21
#define REGISTER_FP 4
#define REGISTER_FIRST_ARGUMENT 14
#define REGISTER_SP 19
#define REGISTER_PC 16
#endif

/* Without KASAN and 64 KiB pages. Only kernels that lack the helper need it. */
#define KERNEL_STACK_BYTES (16 << 10)

INLINE bool has_registers_helper(void) {
    return bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs);
}

/* The current task, in the form that `user_registers` needs on this kernel. */
INLINE struct task_struct *current_task(void) {
    return has_registers_helper() ? bpf_get_current_task_btf() : (void *)bpf_get_current_task();
}

/* Without the helper, they must be read with bpf_probe_read_kernel. */
INLINE const u64 *user_registers(struct task_struct *task) {
    if (has_registers_helper())
        return (const u64 *)bpf_task_pt_regs(task);
    return BPF_CORE_READ(task, stack) + KERNEL_STACK_BYTES - bpf_core_type_size(struct pt_regs);
}

INLINE u64 thread_pointer(struct task_struct *task) {
#ifdef __TARGET_ARCH_arm64
    return BPF_CORE_READ(task, thread.uw.tp_value);
#else
    return BPF_CORE_READ(task, thread.fsbase);
#endif
}
