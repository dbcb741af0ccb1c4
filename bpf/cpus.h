/* Tells user space when it has to open a CPU's perf events: see src/live/stacks/cpus.rs. */
#pragma once

#include "rings.h"

/* The kernel ends a CPU's perf events as the CPU goes offline, and does not bring them back. This
 * runs after each step of a CPU's way up or down, and not always on that CPU. */
SEC("tp_btf/cpuhp_exit")
int on_hotplug_step(u64 *arguments) {
    u32 cpu = arguments[0];
    u32 step = arguments[2];
    if (step != bpf_core_enum_value(enum cpuhp_state, CPUHP_AP_PERF_ONLINE))
        return 0;
    struct cpu_state *state = bpf_map_lookup_elem(&cpu_states, &cpu);
    if (state)
        state->hotplugged_at = bpf_ktime_get_ns();
    return 0;
}

/* The task of this slot is about to run on this CPU. */
INLINE void note_arrival(const struct moment *moment, const struct slot *slot) {
    if (UNLIKELY(!moment->state->target_arrived_at) && slot->role == ROLE_TARGET)
        moment->state->target_arrived_at = moment->now;
}
