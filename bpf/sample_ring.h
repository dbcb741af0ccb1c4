/* Carries the records of stack_abi.h to user space.
 *
 * They usually go through a BPF ring buffer. But on older PREEMPT_RT kernels, reserving space there
 * takes a lock that may sleep, which neither the scheduler nor an interrupt may do. On those, each
 * record is built in a buffer of its CPU and then copied into a BPF queue, whose lock only spins.
 */
#pragma once

#include "kernel.h"
#include "stack_abi.h"

/* Left free of parts, so that a sample whose stack does not fit is still reported. */
#define RING_RESERVE (2 << 20)

const volatile bool queues_samples;

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} samples SEC(".maps");

/* Each element has the size of a sample, which is the largest record. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, struct sample);
} sample_queue SEC(".maps");

/* For each kind of sample, one buffer for the sample and one for its latest part. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 2 * SAMPLE_KINDS);
    __type(key, u32);
    __type(value, struct sample);
} record_buffers SEC(".maps");

_Static_assert(sizeof(struct stack_piece) <= sizeof(struct sample), "a piece fits the queue");
_Static_assert(sizeof(struct frame_chain) <= sizeof(struct sample), "a chain fits the queue");
_Static_assert(sizeof(struct runtime_frame) <= sizeof(struct sample), "a frame fits the queue");

u64 lost_samples;

INLINE void *reserve_record(u32 buffer, u64 size) {
    if (queues_samples)
        return bpf_map_lookup_elem(&record_buffers, &buffer);
    return bpf_ringbuf_reserve(&samples, size, 0);
}

/* These two return 0 if there is no room. Anything else must be submitted or discarded. */
INLINE struct sample *reserve_sample(enum sample_kind kind) {
    return reserve_record(kind, sizeof(struct sample));
}

INLINE void *reserve_part(enum sample_kind kind, u64 size) {
    return reserve_record(SAMPLE_KINDS + kind, size);
}

/* Returns false if the record is lost, as the queue is full. */
INLINE bool submit_record(void *record) {
    if (queues_samples)
        return !bpf_map_push_elem(&sample_queue, record, BPF_ANY);
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return true;
}

INLINE void discard_record(void *record) {
    if (!queues_samples)
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
}

/* A queue does not tell how full it is. */
INLINE bool has_room_for_parts(void) {
    if (queues_samples)
        return true;
    u64 used = bpf_ringbuf_query(&samples, BPF_RB_AVAIL_DATA);
    return used + RING_RESERVE < bpf_ringbuf_query(&samples, BPF_RB_RING_SIZE);
}

INLINE void count_lost_sample(void) {
    __sync_fetch_and_add(&lost_samples, 1);
}
