/* Integers, for BPF and for the host that tests account.h. */
#pragma once

typedef signed char s8, __s8;
typedef unsigned char u8, __u8;
typedef short s16, __s16;
typedef unsigned short u16, __u16, __be16;
typedef int s32, __s32;
typedef unsigned int u32, __u32, __be32, __wsum;
typedef long long s64, __s64;
typedef unsigned long long u64, __u64;
typedef _Bool bool;

#define true 1
#define false 0
#define INLINE static inline __attribute__((always_inline))
#define ONCE(variable) (*(volatile __typeof__(variable) *)&(variable))

/* Multiplying by it spreads nearby numbers over the high bits. */
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) out_of_line(condition)

/* A hook finds the branch predictor cold, and pays for each jump that it takes. Whatever it is told
 * to expect, LLVM's BPF backend falls through to the first arm with any code: so the usual arm of
 * an `if` is written first, or gets this empty statement. */
INLINE bool out_of_line(bool is_rare) {
    if (LIKELY(!is_rare)) {
        __asm__ volatile("");
        return false;
    }
    return true;
}

/* The same for a value. The compiler takes a volatile statement to change memory, and this not. */
INLINE u64 unless(bool is_rare, u64 rare, u64 usual) {
    if (LIKELY(!is_rare)) {
        __asm__("" : "+r"(usual));
        return usual;
    }
    return rare;
}

/* These two are fastest when they return their first argument. */
INLINE u64 earlier(u64 a, u64 b) {
    return unless(b < a, b, a);
}

INLINE u64 later(u64 a, u64 b) {
    return unless(b > a, b, a);
}
