/* Tells a waker that is a task from one that is an interrupt. */
#pragma once

#include "rings.h"

/* A packet to this machine is delivered this soon after it is sent, or not by its sender. */
#define LOCAL_DELIVERY_NS 200000

/* On PREEMPT_RT a soft interrupt can be preempted, so it is counted in its task and not in the
 * preempt count. */
INLINE bool counts_soft_interrupts_by_task(void) {
    return bpf_core_field_exists(struct task_struct, softirq_disable_cnt);
}

INLINE bool task_serves_soft_interrupt(struct task_struct *task) {
    return BPF_CORE_READ(task, softirq_disable_cnt) & SOFTIRQ_OFFSET;
}

INLINE bool read_preempt_count(struct cpu_state *state, struct task_struct *current, u32 *count) {
    if (traces_interrupts) {
        *count =
            (state->in_hard_irq ? hard_interrupt_mask : 0) | state->in_soft_irq * SOFTIRQ_OFFSET;
        return true;
    }
    if (bpf_core_field_exists(current->thread_info.preempt_count))
        return !bpf_core_read(count, sizeof *count, &current->thread_info.preempt_count);
    if (!preempt_count_from_rq || !bpf_core_field_exists(current->se.cfs_rq->rq))
        return false;
    u64 address = state->preempt_count_address;
    /* On x86 it is a per-CPU variable, which kallsyms may not list. So is the run queue. */
    if (UNLIKELY(!address))
        address = (u64)BPF_CORE_READ(current, se.cfs_rq, rq) + preempt_count_from_rq;
    if (bpf_probe_read_kernel(count, sizeof *count, (void *)address))
        return false;
    state->preempt_count_address = address;
    return true;
}

/* What the CPU is running: the current task, or an interrupt of it. */
INLINE u8 current_context(struct cpu_state *state, struct running current) {
    struct task_struct *task = (void *)current.task;
    u32 count;
    if (UNLIKELY(!read_preempt_count(state, task, &count)))
        return CONTEXT_UNKNOWN;
    if (UNLIKELY(count & hard_interrupt_mask))
        return CONTEXT_HARD_IRQ;
    if (counts_soft_interrupts_by_task())
        return task_serves_soft_interrupt(task) ? CONTEXT_SOFT_IRQ : CONTEXT_TASK;
    return count & SOFTIRQ_OFFSET ? CONTEXT_SOFT_IRQ : CONTEXT_TASK;
}

INLINE u8 wake_context(const struct moment *moment, struct running current) {
    u8 context = current_context(moment->state, current);
    if (context != CONTEXT_SOFT_IRQ)
        return context;
    struct cpu_state *state = moment->state;
    bool own_packet = state->packet_sender == current.tid &&
                      moment->now - state->packet_sent_at < LOCAL_DELIVERY_NS;
    return own_packet ? CONTEXT_TASK : CONTEXT_SOFT_IRQ;
}

/* Loopback and veth hand a packet to a soft interrupt that runs at once, in the sender's task.
 * Whoever that wakes was woken by the sender. */
SEC("tp_btf/netif_rx")
int on_local_packet(u64 *arguments) {
    struct moment moment;
    struct running current = running();
    if (locate(&moment) && current_context(moment.state, current) == CONTEXT_TASK) {
        moment.state->packet_sender = current.tid;
        moment.state->packet_sent_at = bpf_ktime_get_ns();
    }
    return 0;
}

/* On PREEMPT_RT most timers expire in a soft interrupt. The task that such a timer wakes may
 * preempt it, and would then run under the CPU's mark. */
INLINE bool timer_expires_in_hard_interrupt(void) {
    return !counts_soft_interrupts_by_task() ||
           !task_serves_soft_interrupt((void *)bpf_get_current_task());
}

/* Where BTF has no per-CPU variables, as in Debian's 5.10, each kind of interrupt marks its own
 * CPU. The exits are attached first, so that no mark stays behind. */
#define MARK(tracepoint, mark, value)                                                              \
    SEC("?tp_btf/" #tracepoint)                                                                    \
    int on_##tracepoint(u64 *arguments) {                                                          \
        struct moment moment;                                                                      \
        if (locate(&moment))                                                                       \
            moment.state->mark = value;                                                            \
        return 0;                                                                                  \
    }

MARK(call_function_exit, in_hard_irq, false)
MARK(call_function_single_exit, in_hard_irq, false)
MARK(irq_work_exit, in_hard_irq, false)
MARK(hrtimer_expire_exit, in_hard_irq, false)
MARK(irq_handler_exit, in_hard_irq, false)
MARK(softirq_exit, in_soft_irq, false)
MARK(call_function_entry, in_hard_irq, true)
MARK(call_function_single_entry, in_hard_irq, true)
MARK(irq_work_entry, in_hard_irq, true)
MARK(hrtimer_expire_entry, in_hard_irq, timer_expires_in_hard_interrupt())
MARK(irq_handler_entry, in_hard_irq, true)
MARK(softirq_entry, in_soft_irq, true)
