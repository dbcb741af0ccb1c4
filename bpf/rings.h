/* One ring of events for each CPU, in an array that user space maps. A hook runs with interrupts
 * off, so writing is a few plain stores: no lock, no helper, no wakeup, and nothing to flush.
 *
 * The exception is a wake of the running task itself, which an interrupt may break into. A hook in
 * that interrupt is nested: it leaves the ring to the outer one, and counts its event as lost. */
#pragma once

#include "task.h"

#define CELLS_A_CACHE_LINE 2
#define CELLS_FETCHED_AT_ONCE 64

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct cpu_state);
} cpu_states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct event);
} cells SEC(".maps");

/* When and where a hook runs. */
struct moment {
    u64 now;
    u32 cpu;
    struct cpu_state *state;
    u8 is_nested;
};

INLINE bool locate(struct moment *moment) {
    u32 cpu = bpf_get_smp_processor_id();
    moment->cpu = cpu;
    moment->state = bpf_map_lookup_elem(&cpu_states, &cpu);
    return moment->state;
}

/* A host may stall this CPU for any time after it has read the clock. Until the moment ends, user
 * space therefore holds back the later events of the others. */
INLINE bool begin(struct moment *moment) {
    if (!locate(moment))
        return false;
    if (streams) {
        moment->is_nested = ONCE(moment->state->in_hook);
        ONCE(moment->state->in_hook) = true;
    }
    moment->now = bpf_ktime_get_ns();
    return true;
}

INLINE void end_moment(const struct moment *moment) {
    barrier();
    if (streams && moment->state)
        ONCE(moment->state->in_hook) = moment->is_nested;
}

/* Declares a moment to `begin`. It ends with its scope. */
#define MOMENT(name) struct moment name __attribute__((cleanup(end_moment))) = {}

INLINE void *cell_at(const struct moment *moment, u64 position) {
    u32 index = moment->state->first_cell + (position & (moment->state->ring_cells - 1));
    return bpf_map_lookup_elem(&cells, &index);
}

/* For an event with its words. Once one is refused so is any other, until user space makes room. */
INLINE bool has_room(struct cpu_state *state) {
    return state->head + 2 - ONCE(state->tail) <= state->ring_cells;
}

/* A ring is larger than the cache, and a busy program makes the CPU forget to read ahead in it.
 * Each new line would then stall the scheduler's next lock. These misses overlap instead. */
__noinline u32 fetch_cells(u64 first) {
    struct moment moment;
    if (!locate(&moment))
        return 0;
#pragma nounroll
    for (u32 offset = 0; offset < CELLS_FETCHED_AT_ONCE; offset += CELLS_A_CACHE_LINE) {
        struct event *cell = cell_at(&moment, first + offset);
        if (cell)
            (void)ONCE(cell->time);
    }
    return 0;
}

INLINE bool append(const struct moment *moment, struct event event, const struct words *words) {
    u64 head = moment->state->head;
    struct event *cell = cell_at(moment, head);
    if (!cell)
        return false;
    event.time = moment->now;
    *cell = event;
    if (words) {
        struct words *more = cell_at(moment, head + 1);
        if (!more)
            return false;
        *more = *words;
    }
    barrier();
    u32 length = words ? 2 : 1;
    head += length;
    moment->state->head = head;
    if (UNLIKELY(head % CELLS_FETCHED_AT_ONCE < length))
        fetch_cells(head);
    return true;
}

/* Writes an event, followed by `words` if there are any. */
INLINE bool emit(const struct moment *moment, struct event event, const struct words *words) {
    if (LIKELY(has_room(moment->state)))
        return append(moment, event, words);
    moment->state->lost_until = moment->now;
    moment->state->lost_events++;
    return false;
}

static __noinline void announce(struct slot *slot, struct cpu_state *state, u64 now) {
    struct moment moment = {now, bpf_get_smp_processor_id(), state};
    struct event event = {
        .kind = EVENT_THREAD,
        .tid = slot->tid,
        .detail = slot->role,
        .flag = slot->identity.in_kernel,
        .cpu = slot->identity.allowed_cpus,
    };
    /* Without room it is only put off, so it must not count as lost. */
    slot->announced = has_room(state) && append(&moment, event, (struct words *)&slot->identity);
    barrier();
    state->announcements++;
}

/* The id under which events name a task, which is introduced first if need be. */
INLINE s32 introduce(const struct moment *moment, struct slot *slot, u32 kernel_tid) {
    if (LIKELY(slot)) {
        if (UNLIKELY(!slot->announced))
            announce(slot, moment->state, moment->now);
        return slot->tid;
    }
    return kernel_tid ? UNKNOWN_TID : 0;
}

INLINE bool is_traced(const struct slot *slot) {
    return slot && slot->role != ROLE_BYSTANDER;
}
