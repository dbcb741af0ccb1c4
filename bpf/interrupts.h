/* Tells a waker that is a task from one that is an interrupt. */
#pragma once

#include "rings.h"

/* A packet to this machine is delivered this soon after it is sent, or not by its sender. */
#define LOCAL_DELIVERY_NS 200000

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

INLINE u8 wake_context(const struct moment *moment, struct running current) {
    u32 count;
    if (UNLIKELY(!read_preempt_count(moment->state, (void *)current.task, &count)))
        return CONTEXT_UNKNOWN;
    if (UNLIKELY(count & hard_interrupt_mask))
        return CONTEXT_HARD_IRQ;
    if (!(count & SOFTIRQ_OFFSET))
        return CONTEXT_TASK;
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
    u32 count;
    if (locate(&moment) && read_preempt_count(moment.state, (void *)current.task, &count) &&
        !(count & (hard_interrupt_mask | SOFTIRQ_OFFSET))) {
        moment.state->packet_sender = current.tid;
        moment.state->packet_sent_at = bpf_ktime_get_ns();
    }
    return 0;
}

/* Where BTF has no per-CPU variables, as in Debian's 5.10, timers and handlers mark their own CPU.
 * The exits are attached first, so that no mark stays behind. */
#define MARK(tracepoint, mark, value)                                                              \
    SEC("tp_btf/" #tracepoint)                                                                     \
    int on_##tracepoint(u64 *arguments) {                                                          \
        struct moment moment;                                                                      \
        if (locate(&moment))                                                                       \
            moment.state->mark = value;                                                            \
        return 0;                                                                                  \
    }

MARK(hrtimer_expire_exit, in_hard_irq, false)
MARK(irq_handler_exit, in_hard_irq, false)
MARK(softirq_exit, in_soft_irq, false)
MARK(hrtimer_expire_entry, in_hard_irq, true)
MARK(irq_handler_entry, in_hard_irq, true)
MARK(softirq_entry, in_soft_irq, true)
