/* lookalikes SCENARIO: waits that are easily taken for something else. Each ends within a second.
 *   join            the main thread joins a worker
 *   io_uring        workers of a ring are created while their creator waits briefly for a mutex
 *   readers         three writers queue behind one slow reader
 *   shared_readers  the same, on a lock that other processes may use
 *   futex_wait      a program's own mutex, on that system call
 *   futex_waitv     the same
 *   inherited       a child wants a mutex that a thread of its parent held at the fork */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#if __has_include(<linux/io_uring.h>)
#include <linux/io_uring.h>
#endif

#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

/* Older headers lack these. */
#define CALL_FUTEX_WAITV 449
#define CALL_FUTEX_WAIT 455
#define PRIVATE_32_BITS 130
#define WAKE_PRIVATE 129

static const char *scenario;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table_lock;
static atomic_uint own_lock;

static int is(const char *name) {
    return !strcmp(scenario, name);
}

static pthread_t start(void *(*body)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, 0, body, (void *)name);
    return thread;
}

FRAME void take_long(int milliseconds) {
    usleep(1000 * milliseconds);
    NO_TAIL_CALL();
}

static void *tick(void *name) {
    prctl(PR_SET_NAME, name);
    for (int round = 0; round < 30; round++)
        take_long(10);
    return 0;
}

/* Holds the mutex once, and then lives on. */
static void *flush_log(void *name) {
    prctl(PR_SET_NAME, name);
    pthread_mutex_lock(&log_lock);
    take_long(is("inherited") ? 100 : 6);
    pthread_mutex_unlock(&log_lock);
    pause();
    return 0;
}

FRAME void write_log(void) {
    pthread_mutex_lock(&log_lock);
    pthread_mutex_unlock(&log_lock);
    NO_TAIL_CALL();
}

static void await_holder(void) {
    while (!pthread_mutex_trylock(&log_lock)) {
        pthread_mutex_unlock(&log_lock);
        usleep(100);
    }
}

#ifdef IORING_OFF_SQES
/* Each request blocks a worker in opening a FIFO. The workers start once their creator sleeps. */
static void open_through_a_ring(void) {
    enum { REQUESTS = 4 };
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    mkfifo("fifo", 0600);

    struct io_uring_params ring = {0};
    int file = syscall(SYS_io_uring_setup, REQUESTS, &ring);
    if (file < 0)
        exit(1);
    int access = PROT_READ | PROT_WRITE;
    char *queue = mmap(0, 4096, access, MAP_SHARED, file, IORING_OFF_SQ_RING);
    struct io_uring_sqe *requests = mmap(0, 4096, access, MAP_SHARED, file, IORING_OFF_SQES);
    for (unsigned i = 0; i < REQUESTS; i++) {
        requests[i] = (struct io_uring_sqe){
            .opcode = IORING_OP_OPENAT, .flags = IOSQE_ASYNC, .fd = AT_FDCWD, .addr = (long)"fifo"};
        ((unsigned *)(queue + ring.sq_off.array))[i] = i;
    }
    start(flush_log, "holder");
    await_holder();
    atomic_store((atomic_uint *)(queue + ring.sq_off.tail), REQUESTS);
    syscall(SYS_io_uring_enter, file, REQUESTS, 0, 0, 0, 0);
    write_log();
    take_long(800);
}
#endif

static void *write_table(void *name) {
    prctl(PR_SET_NAME, name);
    for (;;) {
        pthread_rwlock_wrlock(&table_lock);
        pthread_rwlock_unlock(&table_lock);
        usleep(2000);
    }
    return 0;
}

static void read_slowly(void) {
    pthread_rwlockattr_t attributes;
    pthread_rwlockattr_init(&attributes);
    pthread_rwlockattr_setpshared(&attributes, is("shared_readers"));
    pthread_rwlock_init(&table_lock, &attributes);
    for (int count = 0; count < 3; count++)
        start(write_table, "writer");
    prctl(PR_SET_NAME, "reader");
    for (int round = 0; round < 6; round++) {
        pthread_rwlock_rdlock(&table_lock);
        take_long(50);
        pthread_rwlock_unlock(&table_lock);
        usleep(5000);
    }
}

FRAME void enter(void) {
    struct {
        uint64_t value, address, flags;
    } wait = {2, (uintptr_t)&own_lock, PRIVATE_32_BITS};
    unsigned vacant = 0;
    if (atomic_compare_exchange_strong(&own_lock, &vacant, 1))
        return;
    while (atomic_exchange(&own_lock, 2)) {
        if (is("futex_wait"))
            syscall(CALL_FUTEX_WAIT, &own_lock, 2L, 0xffffffffL, PRIVATE_32_BITS, 0L, 0);
        else
            syscall(CALL_FUTEX_WAITV, &wait, 1, 0, 0L, 0);
    }
}

static void leave(void) {
    if (atomic_exchange(&own_lock, 0) == 2)
        syscall(SYS_futex, &own_lock, WAKE_PRIVATE, 1);
}

static void *pass_through(void *name) {
    prctl(PR_SET_NAME, name);
    for (;;) {
        enter();
        leave();
        usleep(2000);
    }
    return 0;
}

static void hold_own_lock(void) {
    start(pass_through, "waiter");
    start(pass_through, "waiter");
    prctl(PR_SET_NAME, "holder");
    for (int round = 0; round < 12; round++) {
        enter();
        take_long(20);
        leave();
        usleep(5000);
    }
}

static void fork_under_lock(void) {
    start(flush_log, "flusher");
    await_holder();
    if (fork()) {
        wait(0);
        return;
    }
    prctl(PR_SET_NAME, "child");
    ualarm(600000, 0);
    write_log();
}

int main(int argc, char **argv) {
    scenario = argc > 1 ? argv[1] : "";
    alarm(20);
    if (is("join"))
        pthread_join(start(tick, "worker"), 0);
#ifdef IORING_OFF_SQES
    else if (is("io_uring"))
        open_through_a_ring();
#endif
    else if (is("readers") || is("shared_readers"))
        read_slowly();
    else if (is("futex_wait") || is("futex_waitv"))
        hold_own_lock();
    else if (is("inherited"))
        fork_under_lock();
    else
        return 2;
    return 0;
}
