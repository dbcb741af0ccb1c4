/* The time that the hypervisor and interrupts take from a running task. The scheduler counts it on
 * kernels with CONFIG_PARAVIRT_TIME_ACCOUNTING and CONFIG_IRQ_TIME_ACCOUNTING. */
#pragma once

#include "rings.h"

/* A run that loses less is not worth an event. */
#define LEAST_STOLEN_NS 100000

/* `task` is either side of a switch. `leaving` is the slot of a target whose run ends, or 0. */
INLINE void count_stolen_time(const struct moment *moment, struct task_struct *task,
                              const struct slot *leaving) {
    if (!bpf_core_field_exists(task->se.cfs_rq->rq))
        return;
    struct rq *rq = task->se.cfs_rq->rq;
    u64 hypervisor = bpf_core_field_exists(rq->prev_steal_time_rq) ? rq->prev_steal_time_rq : 0;
    u64 interrupts = bpf_core_field_exists(rq->prev_irq_time) ? rq->prev_irq_time : 0;
    struct cpu_state *state = moment->state;
    struct words stolen = {
        {hypervisor - state->hypervisor_time, interrupts - state->interrupt_time}};
    bool has_start = state->on_cpu;
    state->hypervisor_time = hypervisor;
    state->interrupt_time = interrupts;
    if (UNLIKELY(stolen.word[0] + stolen.word[1] >= LEAST_STOLEN_NS) && leaving && has_start &&
        !is_paused())
        emit(moment, (struct event){.kind = EVENT_STOLEN, .tid = leaving->tid}, &stolen);
}
