/* What user space asks for. The verifier knows the constants, and drops the code they turn off. */
#pragma once

#include "account.h"

/* The target. */
const volatile bool lists_ids;
const volatile bool follows_children;
const volatile bool follows_command; /* a child of peeka is listed */
const volatile bool filters_comm;
const volatile u64 target_comm[2];
const volatile u64 target_cgroup;    /* 0: any */
const volatile int target_hierarchy; /* 0: the unified one */
const volatile u8 outsider_role = ROLE_BYSTANDER;

/* The output. */
const volatile bool runs_clocks;
const volatile bool keeps_totals;
const volatile bool keeps_last_wait;
const volatile u8 kept_metric = METRIC_NONE;
const volatile bool distribution_per_cpu;
const volatile bool ready_at_waking;
const volatile u64 counted_wait_min;
const volatile u64 counted_wait_max;
const volatile bool streams; /* any event, and so the threads' identities */
const volatile bool streams_calls;
const volatile bool streams_slices;
const volatile bool streams_switches;
const volatile bool streams_wakeups;
const volatile bool streams_wakings;
const volatile bool takes_stacks;
const volatile bool can_pause;
const volatile u64 slice_min_wait;
const volatile u64 slice_min_delay;

/* The `call_shape` of each system call, by its number. */
const volatile u8 call_shapes[512];

/* A power of two. */
const volatile u32 slot_count = 1;

/* The machine. */
const volatile bool in_root_pid_namespace;
const volatile bool switch_has_state;
const volatile u32 hard_interrupt_mask;      /* of the preempt count */
const volatile s64 preempt_count_from_rq;    /* x86: the distance of two per-CPU variables, or 0 */
const volatile bool watches_polls_on_demand; /* as there are no kprobes */
const volatile bool traces_interrupts;       /* as the preempt count cannot be found */

/* Events outside the window change no clock and reach no ring. */
u64 window_start = ~0ULL;
u64 window_end = ~0ULL;
/* In a pause the clocks go on, but only the births, names and exits of threads reach a ring. */
bool is_running = true;

/* Makes the skeleton define the enums, which no struct uses by name. */
const volatile struct {
    enum activity activity;
    enum state state;
    enum role role;
    enum metric metric;
    enum wake_context wake_context;
    enum phase phase;
    enum tenancy tenancy;
    enum event_kind event_kind;
    enum call_memory call_memory;
    enum call_number call_number;
    enum call_shape call_shape;
    enum file_kind file_kind;
    enum file_flag file_flag;
    struct call_event call_event;
    struct words words;
    struct listing listing;
} exported_types;

INLINE bool in_window(u64 now) {
    return now >= window_start && now <= window_end;
}

INLINE bool is_paused(void) {
    return can_pause && !is_running;
}

INLINE bool filter_can_change(void) {
    return filters_comm || target_cgroup;
}

INLINE struct rules capture_rules(void) {
    return (struct rules){window_start, counted_wait_min, counted_wait_max, ready_at_waking};
}
