/* What the scenarios share. main.c describes the program. */
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A function that must appear in stacks under its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
#define INLINE static inline __attribute__((always_inline))

#define MS 1000000LL
#define EXIT_UNAVAILABLE 77

/* A chain of multiplications costs the same wherever the loop happens to be aligned. */
#ifdef __x86_64__
#define SPIN_STEP "imul %0,%0"
#else
#define SPIN_STEP ""
#endif
#define SPIN(n)                                                                                    \
    for (long left_ = (n), value_ = 3; left_ > 0; left_--)                                         \
    __asm__ volatile(SPIN_STEP : "+r"(value_))

#define TIMED(stat, call)                                                                          \
    do {                                                                                           \
        int64_t start_ = now();                                                                    \
        call;                                                                                      \
        record(stat, now() - start_);                                                              \
    } while (0)

typedef struct {
    int64_t n, total, max;
} Stat;

typedef struct Thread {
    const char *name, *role;
    void (*body)(struct Thread *);
    int cpu, nice;
    int stuck; /* never ends, so it is not joined */
    pthread_t handle;
    _Atomic int tid;
    Stat wait;  /* around the call under study, so with the run-queue delay after it */
    Stat sleep; /* around deliberate sleeps */
    Stat hold;
    int64_t behind_holder_ns, born, wall_ns;
    long long run_ns, runq_ns, slices, voluntary, involuntary; /* from /proc */
} Thread;

extern Thread threads[];
extern int thread_count, pin_cpu;
extern double seconds;
extern atomic_int stop;

INLINE int64_t clock_ns(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

INLINE int64_t now(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

INLINE int64_t cpu_now(void) {
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

INLINE struct timespec to_timespec(int64_t ns) {
    return (struct timespec){ns / 1000000000, ns % 1000000000};
}

INLINE void nap(int64_t ns) {
    struct timespec t = to_timespec(ns);
    nanosleep(&t, NULL);
}

INLINE void record(Stat *stat, int64_t ns) {
    stat->n++;
    stat->total += ns;
    if (ns > stat->max)
        stat->max = ns;
}

INLINE void burn_cpu(int64_t ns) {
    for (int64_t end = cpu_now() + ns; cpu_now() < end;)
        SPIN(20000);
}

/* threads.c */
_Noreturn void die(int code, const char *what);
Thread *spawn(const char *name, const char *role, void (*body)(Thread *));
Thread *spawn_on(const char *name, const char *role, void (*body)(Thread *), int cpu, int nice);
void ready(void);
void main_waits_for_deadline(void);
void join_all(void);

/* truth.c */
__attribute__((format(printf, 1, 2))) void note(const char *fmt, ...);
long long field_in_file(const char *path, const char *key);
void read_kernel_truth(Thread *t);
void print_truth(const char *scenario, int64_t start);

void hog_spin(Thread *t);

/* The scenarios. */
void chain(void), convoy(void), deadlock(void), disk(void), hotlock(void), inversion(void),
    noisy(void), sleeper(void), throttle(void), uncontended(void), zoo(void);
