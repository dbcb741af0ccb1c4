/* The wake events, which start a delay, and migrations. */
#pragma once

#include "interrupts.h"
#include "polls.h"
#include "slots.h"

/* Events that interrupted another hook, and so could not be written. */
u64 lost_nested_events;

/* Streams an event that the current task, or an interrupt of it, causes to `task`. */
INLINE void emit_about(const struct moment *moment, struct running current,
                       struct task_struct *task, struct slot *slot, struct event event) {
    u32 index;
    struct slot *cause = slot_of(current, &index);
    if (UNLIKELY(!is_traced(slot))) {
        bool by_task = event.detail == CONTEXT_TASK || event.detail == CONTEXT_KILL;
        if (event.kind != EVENT_WAKING || !by_task || !is_traced(cause))
            return;
    }
    if (UNLIKELY(moment->is_nested)) {
        __sync_fetch_and_add(&lost_nested_events, 1);
        return;
    }
    event.other = introduce(moment, cause, current.tid);
    event.tid = introduce(moment, slot, task->pid);
    event.priority = task->prio;
    event.cpu = cpu_of(task);
    emit(moment, event, 0);
}

/* An interrupt may wake the very task that it interrupts, which no switch has yet shown to run. */
INLINE bool runs_since_start(const struct slot *slot) {
    if (LIKELY(slot->clock.phase != PHASE_UNSEEN))
        return false;
    return slot->task == running().task;
}

INLINE void wake(struct task_struct *task, enum event_kind kind, bool is_ready, bool is_streamed) {
    /* Reading the clock waits for all earlier loads. After it, their cache misses overlap. */
    MOMENT(moment);
    if (is_streamed && !begin(&moment))
        return;
    u32 index;
    struct slot *slot = find_slot(task, &index);
    if (!is_streamed) {
        if (!slot)
            return;
        moment.now = bpf_ktime_get_ns();
    }
    if (!in_window(moment.now))
        return;

    bool throttled = is_throttled(task);
    if (slot && runs_clocks && is_ready && !runs_since_start(slot))
        clock_wake(&slot->clock, moment.now, throttled);
    if (!is_streamed || is_paused())
        return;
    if (slot && filter_can_change() && UNLIKELY(identity_changed(&slot->identity, task)))
        identify(slot, task);
    struct running current = running();
    /* sched_wakeup may run in an interrupt on the woken task's CPU, far from the waker. */
    u8 context = kind == EVENT_WAKING ? wake_context(&moment, current) : CONTEXT_UNKNOWN;
    if (streams_calls && context == CONTEXT_TASK && UNLIKELY(is_killed(task)))
        context = CONTEXT_KILL;
    else if (streams_calls && context == CONTEXT_TASK && UNLIKELY(is_in_old_freezer(task)))
        context = CONTEXT_THAW;
    if (streams_calls && kind == EVENT_WAKING && slot && slot->clock.awaits_file) {
        if (!moment.is_nested)
            emit_readiness(slot->task, index, slot->clock.awaits_file, slot->tid, moment.now);
        slot->clock.awaits_file = AWAITS_NO_FILE;
    }
    emit_about(&moment, current, task, slot,
               (struct event){.kind = kind, .detail = context, .flag = throttled});
}

SEC("tp_btf/sched_waking")
int on_waking(u64 *arguments) {
    wake((void *)arguments[0], EVENT_WAKING, ready_at_waking, streams_wakings);
    return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(u64 *arguments) {
    wake((void *)arguments[0], EVENT_WAKEUP, !ready_at_waking, streams_wakeups);
    return 0;
}

SEC("tp_btf/sched_wakeup_new")
int on_wakeup_new(u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    MOMENT(moment);
    if (!own_pid_namespace || !begin(&moment) || moment.now > window_end || !visible_id(task))
        return 0;

    /* A slot that matches is of a task that died unseen, at the same address. */
    u32 index;
    struct slot *slot = find_slot(task, &index);
    if (slot) {
        slot->clock.phase = PHASE_ENDED;
        retire_slot(slot);
    }
    bool listed = inherits_listing(task);
    if (!needs_slot(listed))
        return 0;
    index = create_slot(task, listed);
    slot = bpf_map_lookup_elem(&slots, &index);
    if (!in_window(moment.now))
        return 0;
    if (!slot) {
        __sync_fetch_and_add(&untracked_tasks, 1);
        return 0;
    }

    clock_create(&slot->clock, moment.now);
    if (streams_wakeups || streams_wakings)
        emit_about(&moment, running(), task, slot,
                   (struct event){.kind = EVENT_WAKEUP_NEW, .detail = CONTEXT_TASK});
    return 0;
}

SEC("tp_btf/sched_migrate_task")
int on_migration(u64 *arguments) {
    struct task_struct *task = (void *)arguments[0];
    MOMENT(moment);
    u32 index;
    if (!is_paused() && begin(&moment) && in_window(moment.now))
        emit_about(&moment, running(), task, find_slot(task, &index),
                   (struct event){.kind = EVENT_MIGRATION, .new_cpu = arguments[1]});
    return 0;
}
