// acquisitions MODE takes locks at known rates.
//
// twice  It takes a mutex twice and an rwlock three times, at once, and ends a moment later.
// share  After a line on stdin, two threads keep a mutex held for about 60% of a second, and a
// third
//        an rwlock for about 30%. It prints their shares, and the mutex's acquisitions.
// hot    After a line on stdin, it takes a mutex as fast as it can for a second.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

pthread_mutex_t g_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t g_rwlock = PTHREAD_RWLOCK_INITIALIZER;

static double deadline;
static double mutex_held;
static double rwlock_held;
static long mutex_acquisitions;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static FRAME void take_heap_mutex(void) {
    pthread_mutex_t *mutex = malloc(sizeof *mutex);
    pthread_mutex_init(mutex, NULL);
    pthread_mutex_lock(mutex);
    pthread_mutex_unlock(mutex);
}

static void twice(void) {
    pthread_mutex_lock(&g_mutex);
    // This attempt fails, so it is no acquisition.
    if (pthread_mutex_trylock(&g_mutex) == 0)
        abort();
    pthread_mutex_unlock(&g_mutex);
    if (pthread_mutex_trylock(&g_mutex) == 0)
        pthread_mutex_unlock(&g_mutex);
    for (int i = 0; i < 3; i++) {
        if (i == 0)
            pthread_rwlock_wrlock(&g_rwlock);
        else
            pthread_rwlock_rdlock(&g_rwlock);
        pthread_rwlock_unlock(&g_rwlock);
    }
    take_heap_mutex();
    usleep(150000);
}

static void *hold_mutex(void *unused) {
    unsigned seed = gettid();
    while (now() < deadline) {
        pthread_mutex_lock(&g_mutex);
        double began = now();
        usleep(3000);
        mutex_held += now() - began;
        mutex_acquisitions++;
        pthread_mutex_unlock(&g_mutex);
        usleep(rand_r(&seed) % 13000);
    }
    return NULL;
}

static void share(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, hold_mutex, NULL);
    while (now() < deadline) {
        pthread_rwlock_rdlock(&g_rwlock);
        double began = now();
        usleep(3000);
        rwlock_held += now() - began;
        pthread_rwlock_unlock(&g_rwlock);
        usleep(7000);
    }
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void hot(void) {
    while (now() < deadline) {
        for (int i = 0; i < 100; i++) {
            pthread_mutex_lock(&g_mutex);
            mutex_acquisitions++;
            pthread_mutex_unlock(&g_mutex);
        }
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    if (strcmp(argv[1], "twice") == 0) {
        twice();
        return 0;
    }
    fputs("ready\n", stderr);
    getchar();
    double began = now();
    deadline = began + 1;
    if (strcmp(argv[1], "share") == 0)
        share();
    else
        hot();
    double took = now() - began;
    printf("{\"mutex\": %f, \"rwlock\": %f, \"acquisitions\": %ld}\n", mutex_held / took,
           rwlock_held / took, mutex_acquisitions);
    return 0;
}
