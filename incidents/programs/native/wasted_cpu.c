// Incidents in which a service's own threads use the CPUs for nothing.
#include "native.h"
#include <sched.h>

// herd: for each job the thread "dispatcher" wakes all 64 workers, in submit_job, and one gets it.
// The waits for the queue's mutex and for a CPU are only symptoms.

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_cond = PTHREAD_COND_INITIALIZER;
static long queued;

static FRAME void submit_job(void) {
    pthread_mutex_lock(&queue_lock);
    queued++;
    pthread_cond_broadcast(&queue_cond);
    pthread_mutex_unlock(&queue_lock);
}

static FRAME void take_job(void) {
    pthread_mutex_lock(&queue_lock);
    while (!queued)
        pthread_cond_wait(&queue_cond, &queue_lock);
    queued--;
    pthread_mutex_unlock(&queue_lock);
    burn_us(10);
}

static void herd_service(void) {
    start_threads("worker", 64, take_job, 0, UNTIMED);
    start_threads("dispatcher", 1, submit_job, 100, TIMED_AS_REQUEST);
    board->ready = 1;
}

void stage_herd(void) {
    serve(herd_service);
}

// yield: a maths library's idle threads, "blas-*", outnumber the CPUs and call sched_yield in
// poll_for_work. They are no victims, however long they are runnable. The one worker is, in
// multiply. What it loses depends on the kernel's scheduler.

static FRAME void poll_for_work(void) {
    for (;;) {
        burn_us(20);
        sched_yield();
    }
}

static FRAME void multiply(void) {
    burn_us(2000);
}

static void yield_service(void) {
    start_threads("blas", 3 * sysconf(_SC_NPROCESSORS_ONLN), poll_for_work, 0, UNTIMED);
    start_workers(1, multiply, 0);
    board->ready = 1;
}

void stage_yield(void) {
    serve(yield_service);
}

// spinlock: the thread "refresher" sleeps in refresh_cache while it holds a spinlock. The workers
// burn every CPU in read_cache, and more CPUs would not help.

static pthread_spinlock_t cache_lock;

static FRAME void refresh_cache(void) {
    pthread_spin_lock(&cache_lock);
    usleep(50000);
    pthread_spin_unlock(&cache_lock);
}

static FRAME void read_cache(void) {
    pthread_spin_lock(&cache_lock);
    pthread_spin_unlock(&cache_lock);
}

static void spinlock_service(void) {
    pthread_spin_init(&cache_lock, PTHREAD_PROCESS_PRIVATE);
    start_workers(2 * sysconf(_SC_NPROCESSORS_ONLN), read_cache, 1000);
    start_background("refresher", refresh_cache, 10000);
    board->ready = 1;
}

void stage_spinlock(void) {
    serve(spinlock_service);
}
