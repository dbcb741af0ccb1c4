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
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ONCE(variable) (*(volatile __typeof__(variable) *)&(variable))

INLINE u64 earlier(u64 a, u64 b) {
    return a < b ? a : b;
}

INLINE u64 later(u64 a, u64 b) {
    return a > b ? a : b;
}
