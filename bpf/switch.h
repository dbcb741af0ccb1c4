/* sched_switch: ends one task's run and another's wait. */
#pragma once

#include "calls.h"
#include "cpus.h"
#include "distributions.h"
#include "slots.h"
#include "stolen.h"

INLINE bool counts(const struct moment *moment, const struct slot *slot) {
    return slot->role == ROLE_TARGET && moment->state->is_target;
}

INLINE bool reaches(u64 time, u64 threshold) {
    return !threshold || (time != UNKNOWN_TIME && time >= threshold);
}

/* The verifier does not follow values through a map. In a register, each state would have it walk
 * the rest of the switch again, which takes old kernels many times as long. */
INLINE u8 prev_state(const struct moment *moment) {
    return ONCE(moment->state->prev_state);
}

INLINE bool is_final(const struct moment *moment) {
    return UNLIKELY(prev_state(moment) >= STATE_DEAD);
}

/* Returns whether the slice is to be streamed, and then leaves its times with the CPU. */
INLINE bool account_run(const struct moment *moment, struct slot *slot, u32 index) {
    u8 state = prev_state(moment);
    struct words *times = &moment->state->slice;
    struct rules rules = capture_rules();
    u64 expected = moment->state->on_cpu, since = slot->clock.since;
    enum on_cpu on_cpu = expected == slot->task ? ON_CPU_AS_EXPECTED
                         : expected             ? ON_CPU_SOMEONE_ELSE
                                                : ON_CPU_FIRST_SWITCH;
    bool wait_damaged = slot->clock.damaged_wait;
    struct interval run = clock_switch_out(&slot->clock, moment->now, state, on_cpu, &rules);
    if (!counts(moment, slot))
        return false;

    u64 run_time = run_of(&run, moment->now);
    if (UNLIKELY(run.damaged || wait_damaged))
        moment->state->unknown_slices++;
    if (keeps_totals)
        add_run(&slot->totals, &run, moment->now, state);
    if (kept_metric == METRIC_RUN)
        distribute(moment, slot, index, run_time);
    if (!streams_slices)
        return false;

    bool known = run_time != UNKNOWN_TIME;
    times->word[0] = known ? wait_of(&slot->last_wait, since) : UNKNOWN_TIME;
    times->word[1] = known ? delay_of(&slot->last_wait, since) : UNKNOWN_TIME;
    times->word[2] = run_time;
    return reaches(times->word[0], slice_min_wait) && reaches(times->word[1], slice_min_delay);
}

INLINE void account_wait(const struct moment *moment, struct slot *slot, u32 index) {
    struct rules rules = capture_rules();
    struct interval wait = clock_switch_in(&slot->clock, moment->now, &rules);
    if (keeps_last_wait)
        slot->last_wait = wait;
    if (!counts(moment, slot))
        return;
    if (keeps_totals)
        add_wait(&slot->totals, &wait, moment->now, &rules);
    if (kept_metric == METRIC_DELAY)
        distribute(moment, slot, index, delay_of(&wait, moment->now));
    if (kept_metric == METRIC_WAIT)
        distribute(moment, slot, index, wait_of(&wait, moment->now));
}

/* Most switches end an ordinary run and an ordinary sleep. Inlined behind a test for that,
 * the same accounting folds to a few instructions. These two serve the rest; they are not static,
 * so their many paths are verified once. */
__noinline u32 account_any_run(u32 index, u64 now) {
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    struct moment moment = {now};
    return slot && locate(&moment) && account_run(&moment, slot, index);
}

__noinline u32 account_any_wait(u32 index, u64 now) {
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);
    struct moment moment = {now};
    if (slot && locate(&moment))
        account_wait(&moment, slot, index);
    return 0;
}

INLINE bool end_run(const struct moment *moment, struct slot *slot, u32 index) {
    const struct clock *clock = &slot->clock;
    if (LIKELY(clock->phase == PHASE_ON && !clock->damaged_wait &&
               moment->state->on_cpu == slot->task))
        return account_run(moment, slot, index);
    return account_any_run(index, moment->now);
}

INLINE void end_wait(const struct moment *moment, struct slot *slot, u32 index) {
    const struct clock *clock = &slot->clock;
    if (LIKELY(clock->phase == PHASE_OFF && clock->activity == ACTIVITY_SLEEP &&
               clock->woken_off_cpu && !clock->woken_throttled))
        account_wait(moment, slot, index);
    else
        account_any_wait(index, moment->now);
}

INLINE struct event switch_event(const struct moment *moment, struct task_struct *prev,
                                 struct slot *leaving, struct task_struct *next,
                                 struct slot *entering) {
    return (struct event){
        .kind = EVENT_SWITCH,
        .tid = introduce(moment, leaving, prev->pid),
        .other = introduce(moment, entering, next->pid),
        .detail = prev_state(moment),
        .priority = prev->prio,
        .other_priority = next->prio,
    };
}

/* It only frees memory in user space, so without room it must not count as lost. */
INLINE void emit_exit(const struct moment *moment, struct slot *slot, struct task_struct *task) {
    /* The tid of a leader that an exec has displaced lives on. */
    bool is_displaced = slot->tid == slot->identity.pid && task->pid != task->tgid;
    if (!is_displaced && has_room(moment->state))
        emit(moment, (struct event){.kind = EVENT_EXIT, .tid = slot->tid}, 0);
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *arguments) {
    struct task_struct *prev = (void *)arguments[1], *next = (void *)arguments[2];
    bool preempted = was_preempted(prev, (u8)arguments[0]);
    MOMENT(moment);
    if (!begin(&moment))
        return 0;

    u32 prev_index, next_index;
    struct slot *leaving = find_slot(prev, &prev_index), *entering = find_slot(next, &next_index);
    /* Read again from the task, the state races with its waker. */
    u32 raw = switch_has_state ? ONCE(arguments[3]) : raw_state(prev);
    ONCE(moment.state->prev_state) = state_of(prev, raw, preempted);

    if (leaving && (streams || filter_can_change() || is_final(&moment)) &&
        UNLIKELY(identity_changed(&leaving->identity, prev)))
        identify(leaving, prev);
    if (entering && filter_can_change() && UNLIKELY(identity_changed(&entering->identity, next)))
        identify(entering, next);
    if (takes_stacks && entering)
        note_arrival(&moment, entering);

    if (LIKELY(in_window(moment.now))) {
        bool has_slice = runs_clocks && leaving && end_run(&moment, leaving, prev_index);
        if (runs_clocks && entering)
            end_wait(&moment, entering, next_index);
        if (streams_calls)
            count_stolen_time(&moment, prev, leaving && leaving->role == ROLE_TARGET ? leaving : 0);
        moment.state->on_cpu = (u64)next;
        /* Samples are taken where the event ring cannot be written. */
        if (takes_stacks && is_traced(leaving))
            introduce(&moment, leaving, 0);
        if (takes_stacks && is_traced(entering))
            introduce(&moment, entering, 0);

        bool blocks = streams_calls && is_traced(leaving) &&
                      prev_state(&moment) >= STATE_SLEEPING && !is_final(&moment);
        bool is_streamed = streams_switches && (!is_paused() || is_final(&moment));
        if (is_streamed && (is_traced(leaving) || is_traced(entering))) {
            struct event event = switch_event(&moment, prev, leaving, next, entering);
            if (!blocks || !emit_blocking(&moment, event, prev, leaving, prev_index))
                emit(&moment, event, 0);
        }
        if (has_slice) {
            struct event event = switch_event(&moment, prev, leaving, next, entering);
            event.kind = EVENT_SLICE;
            emit(&moment, event, &moment.state->slice);
        }
        if (streams && is_final(&moment) && leaving)
            emit_exit(&moment, leaving, prev);
    }

    if (is_final(&moment) && leaving)
        retire_slot(leaving);
    return 0;
}
