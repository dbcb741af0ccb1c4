/* The start and end of each run of a garbage collector, from probes in its runtime. */
#pragma once

#include "parts.h"
#include "registers.h"
#include "slots.h"

/* A queue is safe on every kernel, which the ring of samples is not: see sample_ring.h. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, struct collection);
} collections SEC(".maps");

/* Where the generation is at each probe. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1024);
    __type(key, struct process_address);
    __type(value, struct probe_argument);
} probe_arguments SEC(".maps");

INLINE u64 user_register(u32 index) {
    u64 value;
    bpf_probe_read_kernel(&value, sizeof value, user_registers(current_task()) + index);
    return value;
}

INLINE s32 generation_at_probe(s32 pid) {
    struct process_address site = {user_register(REGISTER_PC), pid};
    const struct probe_argument *argument = bpf_map_lookup_elem(&probe_arguments, &site);
    if (!argument)
        return UNKNOWN_GENERATION;
    u64 value = user_register(argument->register_index);
    return argument->in_memory ? user_word(value + argument->offset) : value;
}

/* A probe may be interrupted by a switch, so it cannot write the event ring. */
INLINE int report_collection(bool starts) {
    u32 index;
    struct slot *slot = current_slot(&index);
    u64 now = bpf_ktime_get_ns();
    if (!slot || slot->role != ROLE_TARGET || !in_window(now))
        return 0;
    struct collection collection = {
        .head = {bpf_get_smp_processor_id(), RECORD_COLLECTION, .count = starts},
        .time = now,
        .tid = slot->tid,
        .pid = slot->identity.pid,
        .generation = starts ? generation_at_probe(slot->identity.pid) : UNKNOWN_GENERATION,
    };
    if (bpf_map_push_elem(&collections, &collection, BPF_ANY))
        count_lost_sample();
    return 0;
}

SEC("uprobe")
int on_collection_start(void *registers) {
    return report_collection(true);
}

SEC("uprobe")
int on_collection_done(void *registers) {
    return report_collection(false);
}
