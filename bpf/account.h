/* Wait, delay and run for one task, by docs/definitions.md: the twin of src/account/clock.rs.
 * It touches no kernel type, so a test compiles it for the host and holds the two equal. */
#pragma once

#include "abi.h"

/* The bounds of a capture, and how its waits count. */
struct rules {
    u64 start;
    u64 min_wait;
    u64 max_wait;
    bool ready_at_waking;
};

enum on_cpu { ON_CPU_FIRST_SWITCH, ON_CPU_AS_EXPECTED, ON_CPU_SOMEONE_ELSE };

INLINE bool is_blocked(u8 activity) {
    return activity >= ACTIVITY_SLEEP;
}

INLINE bool is_queued(u8 activity) {
    return activity == ACTIVITY_RUNNABLE || activity == ACTIVITY_THROTTLED;
}

INLINE u8 activity_after(u8 state) {
    if (state <= STATE_PREEMPTED)
        return ACTIVITY_RUNNABLE;
    if (state == STATE_THROTTLED)
        return ACTIVITY_THROTTLED;
    if (state == STATE_UNINTERRUPTIBLE)
        return ACTIVITY_UNINTERRUPTIBLE;
    return state == STATE_IO_WAIT ? ACTIVITY_IO : ACTIVITY_SLEEP;
}

INLINE void clock_create(struct clock *clock, u64 now) {
    *clock = (struct clock){.since = now, .phase = PHASE_NEW, .activity = ACTIVITY_RUNNABLE};
}

INLINE void clock_list(struct clock *clock, u8 activity) {
    if (clock->phase == PHASE_UNSEEN && !clock->woken_off_cpu)
        clock->listed = activity;
}

INLINE void clock_wake(struct clock *clock, u64 now, bool throttled) {
    if (clock->woken_off_cpu)
        return;
    clock->woken = now;
    clock->woken_off_cpu = clock->phase != PHASE_ON;
    clock->woken_throttled = throttled;
}

INLINE struct interval clock_switch_in(struct clock *clock, u64 now, const struct rules *rules) {
    u8 phase = clock->phase;
    bool unseen = phase == PHASE_UNSEEN, woken = clock->woken_off_cpu;
    u64 since = earlier(unseen ? rules->start : clock->since, now);
    u8 activity = unseen ? clock->listed : clock->activity;
    struct interval wait = {
        .start = since,
        .split = now,
        .first = activity,
        .second = clock->woken_throttled ? ACTIVITY_THROTTLED : ACTIVITY_RUNNABLE,
        .is_wait = phase != PHASE_NEW,
        .whole = !unseen,
    };

    if (UNLIKELY(phase == PHASE_ON)) {
        wait = (struct interval){.start = since, .split = now, .damaged = true};
    } else if (woken && (unseen || is_blocked(activity))) {
        /* Whatever a listing said, a task that is woken was blocked. */
        wait.first = is_blocked(activity) ? activity : ACTIVITY_SLEEP;
        wait.split = earlier(later(clock->woken, since), now);
        wait.has_delay = true;
    } else if (is_queued(activity)) {
        wait.split = since;
        wait.second = activity;
        wait.has_delay = !unseen;
    } else if (unseen) {
        wait.first = ACTIVITY_UNKNOWN;
    } else if (rules->ready_at_waking && clock->woken) {
        /* The waking overtook the switch-out. */
        wait.split = since;
        wait.has_delay = true;
    } else {
        wait.damaged = true;
    }

    clock->since = now;
    clock->phase = PHASE_ON;
    clock->activity = ACTIVITY_RUNNING;
    clock->woken = 0;
    clock->woken_off_cpu = false;
    clock->woken_throttled = false;
    clock->damaged_wait = wait.damaged;
    return wait;
}

INLINE struct interval clock_switch_out(struct clock *clock, u64 now, u8 state, enum on_cpu on_cpu,
                                        const struct rules *rules) {
    struct interval run = {.start = earlier(clock->since, now), .split = now};

    if (LIKELY(clock->phase == PHASE_ON)) {
        run.damaged = on_cpu == ON_CPU_SOMEONE_ELSE;
        run.whole = !run.damaged;
        run.first = run.damaged ? ACTIVITY_UNKNOWN : ACTIVITY_RUNNING;
    } else {
        bool unseen = clock->phase == PHASE_UNSEEN, woken = clock->woken_off_cpu;
        u8 activity = unseen ? clock->listed : clock->activity;
        if (unseen)
            run.start = rules->start;
        run.damaged = !unseen || on_cpu != ON_CPU_FIRST_SWITCH || woken || is_blocked(activity);
        if (!run.damaged) {
            run.first = ACTIVITY_RUNNING;
        } else if (woken && is_blocked(activity)) {
            /* The switch-in is missing, but the sleep before it is certain. */
            run.first = activity;
            run.split = earlier(later(clock->woken, run.start), now);
        }
        if (!woken)
            clock->woken = 0;
        clock->woken_off_cpu = false;
    }

    clock->since = now;
    clock->activity = activity_after(state);
    clock->phase = state >= STATE_DEAD ? PHASE_ENDED : PHASE_OFF;
    return run;
}

INLINE u64 wait_of(const struct interval *wait, u64 end) {
    return wait->is_wait && wait->whole ? end - wait->start : UNKNOWN_TIME;
}

INLINE u64 delay_of(const struct interval *wait, u64 end) {
    return wait->has_delay ? end - wait->split : UNKNOWN_TIME;
}

INLINE u64 run_of(const struct interval *run, u64 end) {
    return run->first == ACTIVITY_RUNNING && run->whole ? end - run->start : UNKNOWN_TIME;
}

INLINE void add_time(struct totals *totals, u64 activity, u64 time) {
    /* Keeps the bound on the register that indexes, where the verifier needs it. */
    __asm__ volatile("" : "+r"(activity));
    if (activity < ACTIVITIES)
        totals->time[activity] += time;
}

INLINE void add_wait(struct totals *totals, const struct interval *wait, u64 end,
                     const struct rules *rules) {
    u64 length = end - wait->start;
    if (UNLIKELY(!wait->has_delay) && wait->split < end)
        totals->clipped_delay_end = end;
    if (wait->is_wait) {
        if (length < rules->min_wait || length > rules->max_wait)
            return;
        totals->wait += length;
    }
    add_time(totals, wait->first, wait->split - wait->start);
    add_time(totals, wait->second, end - wait->split);
}

INLINE void add_run(struct totals *totals, const struct interval *run, u64 end, u8 state) {
    if (LIKELY(run->first == ACTIVITY_RUNNING)) {
        totals->time[ACTIVITY_RUNNING] += end - run->start;
    } else {
        add_time(totals, run->first, run->split - run->start);
        totals->time[ACTIVITY_UNKNOWN] += end - run->split;
    }
    if (state <= STATE_THROTTLED)
        totals->involuntary++;
    else
        totals->voluntary++;
}

/* A step of a binary search, without a branch: taken if it leaves at least 16 units. */
INLINE u64 shift_further(u64 units, u64 shift, u64 step) {
    return shift + (((16ULL << step) - 1 - (units >> shift)) >> 63) * step;
}

/* 16 buckets to each power of two, in units of 64 ns. BPF has no instruction for a logarithm. */
INLINE u64 bucket_of(u64 time) {
    u64 units = time >> 6, shift = 0;
    if (UNLIKELY(units >> 12))
        shift = shift_further(units, shift_further(units, shift_further(units, 0, 32), 16), 8);
    shift = shift_further(units, shift_further(units, shift_further(units, shift, 4), 2), 1);
    return (shift << 4) + (units >> shift);
}
