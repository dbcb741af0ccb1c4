// What the incidents of `native` share. Each is a function, `stage_NAME`, that runs in the
// supervising process. It starts a service that suffers, and any neighbour that is to blame.
#pragma once
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// A function with this attribute keeps its name and its frame in a stack.
#define FRAME __attribute__((noinline, noclone, optimize("no-optimize-sibling-calls")))
#define MIB (1024L * 1024)

// The service tells the supervisor how it fares through this shared memory.
struct board {
    atomic_long requests;
    atomic_long total_ns;
    atomic_long worst_ns;
    // This is the time in requests that took over 5 ms.
    atomic_long slow_ns;
    atomic_int ready;
};
extern struct board *board;

// Results are stored here so that the compiler keeps the work that gave them.
extern volatile long sink;

static inline long clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static inline long now(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

// Uses this much CPU time in the caller's own frame.
static inline __attribute__((always_inline)) void burn_us(long microseconds) {
    long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + microseconds * 1000;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 2000; i++)
            sink += i;
}

// threads.c has the threads of a service. Each repeats its step, with a pause after it.

enum timing { UNTIMED, TIMED_AS_REQUEST };
void start_threads(const char *name, int count, void (*step)(void), long pause_us,
                   enum timing timing);
void start_workers(int count, void (*request)(void), long pause_us);
void start_background(const char *name, void (*step)(void), long pause_us);
void handle_request(void);

// processes.c has the supervisor's children.

extern pid_t service_pid;
extern volatile sig_atomic_t stopping;
// Starts the service, and returns once it has set `board->ready`.
void serve(void (*body)(void));
// Starts a process outside the service, and prints `truth NAME PID`.
void start_neighbour(const char *name, void (*body)(void));
void end_children(void);
_Noreturn void die(const char *what);

// files.c has the incident's own cgroup, and scratch files.

void make_cgroup(const char *parent);
bool has_cgroup(void);
void write_cgroup_file(const char *name, const char *text);
void remove_cgroup(void);
// Opens a file in $TMPDIR that has no name, and so needs no removing.
int open_scratch_file(void);

// The incidents are in a file for each topic.

void stage_convoy(void);
void stage_leader(void);
void stage_forklock(void);
void stage_flock(void);

void stage_herd(void);
void stage_yield(void);
void stage_spinlock(void);

void stage_smaps(void);
void stage_thrash(void);

void stage_logpipe(void);
void stage_logstuck(void);
void stage_nagle(void);

void stage_pool(void);
void stage_backoff(void);

void stage_freeze2(void);
void stage_sigstop(void);
void stage_vfork(void);

void stage_healthy(void);
