/* Which waits get a stack.
 *
 * A wait at least a quantum long is always sampled, and stands for itself. A shorter one is drawn
 * by lot, with a chance in proportion to its length, and stands for a quantum. So time is sampled
 * without bias, and without state for each thread.
 *
 * Each sample runs up a debt, which passing time pays off. The quantum doubles with each step of
 * debt, and so settles wherever it yields the rate that is paid for. It pauses at 1 ms for a burst,
 * so that a crowd of long waits is caught whole and a storm of short ones cannot spend that fast.
 */
#pragma once

#include "types.h"

#define MILLISECONDS 1000000ULL
#define SAMPLE_COST (1 * MILLISECONDS)
#define PART_COST (SAMPLE_COST / 32)
#define BURST (2000 * MILLISECONDS)
#define FINE_STEP_SHIFT 24   /* 17 ms */
#define DEBT_STEP_SHIFT 26   /* 67 ms */
#define MIN_QUANTUM_SHIFT 18 /* 262 us */
#define BURST_QUANTUM_SHIFT 20
#define MAX_QUANTUM_SHIFT 40

/* CPUs may overwrite each other's charges, which costs a few samples too many. */
struct budget {
    u64 paid_off_at; /* by its own clock */
    u64 thrift;      /* each step halves that clock's speed, and so the rate, but not the burst */
};

INLINE u64 debt_of(const struct budget *budget, u64 now) {
    u64 paid = now >> budget->thrift;
    return later(budget->paid_off_at, paid) - paid;
}

INLINE u64 debt_beyond_burst(const struct budget *budget, u64 now) {
    return later(debt_of(budget, now), BURST) - BURST;
}

INLINE void charge(struct budget *budget, u64 now, u64 parts) {
    u64 paid = now >> budget->thrift;
    budget->paid_off_at = later(budget->paid_off_at, paid) + SAMPLE_COST + parts * PART_COST;
}

/* A number whose high bits show no pattern from one value to the next. */
INLINE u64 scatter(u64 value) {
    u64 mixed = value * GOLDEN_RATIO;
    return (mixed ^ mixed >> 32) * GOLDEN_RATIO;
}

/* The time that a wait's sample stands for; 0 if it is passed over. */
INLINE u64 weight_of(const struct budget *budget, u32 tid, u64 start, u64 end) {
    u64 debt = debt_of(budget, end);
    u64 shift = earlier(BURST_QUANTUM_SHIFT, MIN_QUANTUM_SHIFT + (debt >> FINE_STEP_SHIFT));
    shift = earlier(shift + (debt_beyond_burst(budget, end) >> DEBT_STEP_SHIFT), MAX_QUANTUM_SHIFT);
    /* Not by a steady tick, which would find a periodic thread in the same wait each time. */
    bool is_due = scatter(start ^ (u64)tid << 32) >> (64 - shift) < end - start;
    return is_due ? later(end - start, 1ULL << shift) : 0;
}
