/* held KIND: a holder keeps a lock of that kind for 100 ms, ten times, while a waiter wants it.
 * It begins at a line of input, and prints the nanoseconds that the waiter waited. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME static __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("")

struct shared {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    sem_t is_held, was_taken;
};

static const char *kind;
static struct shared *shared;
static int memory;

static int is(const char *name) {
    return !strcmp(kind, name);
}

static long long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* flock belongs to an open file, so each side opens its own. */
static int reopen(void) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    return open(path, O_RDWR);
}

static void release(int file) {
    if (is("flock"))
        flock(file, LOCK_UN);
    else if (is("reader") || is("writer"))
        pthread_rwlock_unlock(&shared->rwlock);
    else
        pthread_mutex_unlock(&shared->mutex);
}

static sem_t rivals_turn;

static void *rival(void *unused) {
    prctl(PR_SET_NAME, "rival");
    while (!sem_wait(&rivals_turn)) {
    }
    return unused;
}

/* On the caller's CPU, where both then stay. */
static void start_rival(void) {
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    sem_init(&rivals_turn, 0, 0);
    pthread_t thread;
    pthread_create(&thread, 0, rival, 0);
}

static void give_way(void) {
    sem_post(&rivals_turn);
    sched_yield();
}

FRAME void take(int file, int is_waiter) {
    if (is("flock")) {
        flock(file, LOCK_EX);
    } else if (is(is_waiter ? "reader" : "writer")) {
        pthread_rwlock_rdlock(&shared->rwlock);
    } else if (is("reader") || is("writer")) {
        pthread_rwlock_wrlock(&shared->rwlock);
    } else if (is("timed")) {
        struct timespec until;
        do {
            if (is_waiter)
                give_way();
            long long soon = now(CLOCK_REALTIME) + 7000000;
            until = (struct timespec){soon / 1000000000, soon % 1000000000};
        } while (pthread_mutex_timedlock(&shared->mutex, &until));
    } else {
        pthread_mutex_lock(&shared->mutex);
    }
    NO_TAIL_CALL();
}

FRAME void hold_too_long(void) {
    usleep(100000);
    NO_TAIL_CALL();
}

FRAME void *waiter(void *unused) {
    prctl(PR_SET_NAME, "waiter");
    if (is("timed"))
        start_rival();
    long long waited = 0;
    for (int round = 0, file = reopen(); round < 10; round++) {
        sem_wait(&shared->is_held);
        long long start = now(CLOCK_MONOTONIC);
        take(file, 1);
        waited += now(CLOCK_MONOTONIC) - start;
        release(file);
        sem_post(&shared->was_taken);
    }
    printf("%lld\n", waited);
    return unused;
}

static struct shared *map(void) {
    return mmap(0, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
}

int main(int argc, char **argv) {
    kind = argc > 1 ? argv[1] : "mutex";
    alarm(60);
    memory = memfd_create("held", 0);
    if (ftruncate(memory, sizeof *shared))
        return 1;
    shared = map();
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, is("pi") ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
    pthread_mutexattr_setpshared(&attributes, is("shared"));
    pthread_mutex_init(&shared->mutex, &attributes);
    pthread_rwlock_init(&shared->rwlock, 0);
    sem_init(&shared->is_held, 1, 0);
    sem_init(&shared->was_taken, 1, 0);
    prctl(PR_SET_NAME, "holder");
    fputs("ready\n", stderr);
    getchar();

    pthread_t thread = 0;
    if (!is("shared")) {
        pthread_create(&thread, 0, waiter, 0);
    } else if (!fork()) {
        alarm(60);
        shared = map(); /* at another address */
        waiter(0);
        return 0;
    }
    for (int round = 0, file = reopen(); round < 10; round++) {
        take(file, 0);
        sem_post(&shared->is_held);
        hold_too_long();
        release(file);
        sem_wait(&shared->was_taken);
        usleep(2000); /* a wait that follows a timeout at once would pass for its retry */
    }
    return thread ? pthread_join(thread, 0) : wait(0) < 0;
}
