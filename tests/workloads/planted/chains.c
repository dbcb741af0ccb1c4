/* Scenarios in which the holder of a lock is itself kept waiting. */
#include "planted.h"

#include <semaphore.h>

/* chain: A -pipe-> B -mutex-> C -> sleep */
pthread_mutex_t g_cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int reply_pipe[2];
static sem_t cache_is_locked, reply_sent;

FRAME static void a_wait_for_reply(Thread *t) {
    char c;
    for (ssize_t n = 1; n > 0;)
        TIMED(&t->wait, n = read(reply_pipe[0], &c, 1));
}

FRAME static void b_lookup_cache(Thread *t) {
    TIMED(&t->wait, pthread_mutex_lock(&g_cache_lock));
    pthread_mutex_unlock(&g_cache_lock);
    NO_TAIL_CALL();
}

static atomic_int c_done;

FRAME static void b_serve(Thread *t) {
    while (sem_wait(&cache_is_locked), !c_done) {
        b_lookup_cache(t);
        if (write(reply_pipe[1], "x", 1) != 1)
            die(1, "write");
        sem_post(&reply_sent);
    }
    close(reply_pipe[1]);
}

FRAME static void c_slow_refresh(Thread *t) {
    TIMED(&t->sleep, nap(30 * MS));
}

FRAME static void c_refresh_loop(Thread *t) {
    while (!stop) {
        pthread_mutex_lock(&g_cache_lock);
        sem_post(&cache_is_locked);
        TIMED(&t->hold, c_slow_refresh(t));
        pthread_mutex_unlock(&g_cache_lock);
        TIMED(&t->wait, sem_wait(&reply_sent)); /* or C would barge straight back in */
    }
    c_done = 1;
    sem_post(&cache_is_locked);
}

void chain(void) {
    if (pipe(reply_pipe))
        die(1, "pipe");
    sem_init(&cache_is_locked, 0, 0);
    sem_init(&reply_sent, 0, 0);
    spawn("pl-A-client", "victim", a_wait_for_reply);
    spawn("pl-B-server", "middle", b_serve);
    spawn("pl-C-refresh", "culprit", c_refresh_loop);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"wait_chain\",\"chain\":[\"pl-A-client\",\"pipe\",\"pl-B-server\",\"g_cache_"
         "lock\",\"pl-C-refresh\"],"
         "\"lock_addr\":\"%p\",\"culprit\":\"pl-C-refresh\",\"culprit_fn\":\"c_slow_refresh\"",
         (void *)&g_cache_lock);
}

/* deadlock: stuck before "ready", so a tracer never sees an event from them */
pthread_mutex_t g_lock_left = PTHREAD_MUTEX_INITIALIZER, g_lock_right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
#define TAKE_BOTH(fn, first, second)                                                               \
    FRAME static void fn(Thread *t) {                                                              \
        pthread_mutex_lock(&first);                                                                \
        pthread_barrier_wait(&both_hold_one);                                                      \
        pthread_mutex_lock(&second);                                                               \
        NO_TAIL_CALL();                                                                            \
    }
TAKE_BOTH(transfer_left_to_right, g_lock_left, g_lock_right)
TAKE_BOTH(transfer_right_to_left, g_lock_right, g_lock_left)

FRAME static void bystander_needs_left(Thread *t) {
    pthread_mutex_lock(&g_lock_left);
    NO_TAIL_CALL();
}

static void await_contended(pthread_mutex_t *m) {
    while (*(volatile int *)m != 2 && !stop)
        nap(MS);
} /* glibc */

void deadlock(void) {
    pthread_barrier_init(&both_hold_one, NULL, 2);
    spawn("pl-dead-LR", "culprit", transfer_left_to_right)->stuck = 1;
    spawn("pl-dead-RL", "culprit", transfer_right_to_left)->stuck = 1;
    await_contended(&g_lock_left);
    await_contended(&g_lock_right);
    int64_t since = now();
    spawn("pl-bystander", "victim", bystander_needs_left)->stuck = 1;
    nap(50 * MS);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"deadlock\",\"cycle\":[\"pl-dead-LR\",\"g_lock_right\",\"pl-dead-RL\",\"g_"
         "lock_left\"],"
         "\"g_lock_left\":\"%p\",\"g_lock_right\":\"%p\",\"stuck_since_ns\":%lld",
         (void *)&g_lock_left, (void *)&g_lock_right, (long long)since);
}

/* inversion: nice -10 waits for a lock whose nice 19 holder is starved by a nice 0 hog */
pthread_mutex_t g_config_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t config_is_locked, config_was_read;
static atomic_int low_done;

FRAME static void low_rebuild_config(void) {
    burn_cpu(5 * MS);
    NO_TAIL_CALL();
}

FRAME static void low_loop(Thread *t) {
    while (!stop) {
        pthread_mutex_lock(&g_config_lock);
        TIMED(&t->hold, (sem_post(&config_is_locked), low_rebuild_config()));
        pthread_mutex_unlock(&g_config_lock);
        TIMED(&t->wait, sem_wait(&config_was_read));
    }
    low_done = 1;
    sem_post(&config_is_locked);
}

FRAME static void high_read_config(Thread *t) {
    while (sem_wait(&config_is_locked), !low_done) {
        TIMED(&t->wait, pthread_mutex_lock(&g_config_lock));
        pthread_mutex_unlock(&g_config_lock);
        sem_post(&config_was_read);
    }
}

void inversion(void) {
    sem_init(&config_is_locked, 0, 0);
    sem_init(&config_was_read, 0, 0);
    spawn_on("pl-high", "victim", high_read_config, pin_cpu, -10);
    spawn_on("pl-low", "holder", low_loop, pin_cpu, 19);
    spawn_on("pl-medium", "culprit", hog_spin, pin_cpu, 0);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"priority_inversion\",\"lock\":\"g_config_lock\",\"lock_addr\":\"%p\","
         "\"holder\":\"pl-low\","
         "\"culprit\":\"pl-medium\",\"cpu\":%d,\"cpu_ns_per_hold\":5000000",
         (void *)&g_config_lock, pin_cpu);
}
