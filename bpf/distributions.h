/* The distribution of one metric, in a row for each slot or for each CPU. Counters are 16 bits
 * wide to keep 32,768 rows in 23 MiB; what does not fit is queued for user space as a carry. */
#pragma once

#include "rings.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct distribution);
} distributions SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 65536);
    __type(value, struct carry);
} carries SEC(".maps");

u64 lost_carries;

static __noinline void carry(u32 row, u32 bucket, u32 count) {
    struct carry carry = {row, bucket, count};
    if (bpf_map_push_elem(&carries, &carry, BPF_ANY))
        __sync_fetch_and_add(&lost_carries, count);
}

/* Records a time that ends now. */
INLINE void distribute(const struct moment *moment, struct slot *slot, u32 index, u64 time) {
    u32 row = distribution_per_cpu ? moment->cpu : index;
    u8 *longest_taken = distribution_per_cpu ? &moment->state->longest_taken : &slot->longest_taken;
    if (time == UNKNOWN_TIME)
        return;
    struct distribution *distribution = bpf_map_lookup_elem(&distributions, &row);
    if (!distribution)
        return;

    if (UNLIKELY(time > distribution->longest || *longest_taken || !distribution->count)) {
        distribution->longest = time;
        distribution->longest_end = moment->now;
        *longest_taken = false;
    }
    distribution->count++;
    distribution->total += time;

    u64 bucket = bucket_of(time);
    barrier_var(bucket);
    if (UNLIKELY(bucket >= BUCKETS))
        carry(row, bucket, 1);
    else if (UNLIKELY(!++distribution->buckets[bucket]))
        carry(row, bucket, 1 << 16);
}
