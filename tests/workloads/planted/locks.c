/* Scenarios about one mutex. */
#include "planted.h"

/* convoy: a sleeping lock holder, with an uncontended lock and an idle pool as decoys */
pthread_mutex_t g_account_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t g_decoy_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t g_pool_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t g_pool_cond = PTHREAD_COND_INITIALIZER;
/* The holder's total hold time: the value itself when >= 0, now() + value while holding. */
static _Atomic int64_t hold_clock;

INLINE int64_t held_so_far(void) {
    int64_t v = hold_clock;
    return v < 0 ? now() + v : v;
}

FRAME static void slow_flush_under_lock(Thread *t) {
    TIMED(&t->sleep, nap(20 * MS));
}

FRAME static void commit_batch(Thread *t) {
    TIMED(&t->wait, pthread_mutex_lock(&g_account_lock));
    hold_clock = hold_clock - now();
    TIMED(&t->hold, slow_flush_under_lock(t));
    hold_clock = held_so_far();
    pthread_mutex_unlock(&g_account_lock);
    NO_TAIL_CALL();
}

FRAME static void holder_loop(Thread *t) {
    while (!stop) {
        commit_batch(t);
        TIMED(&t->sleep, nap(2 * MS));
    }
}

FRAME static void read_balance(Thread *t) {
    int64_t before = held_so_far();
    TIMED(&t->wait, pthread_mutex_lock(&g_account_lock));
    t->behind_holder_ns += held_so_far() - before;
    pthread_mutex_unlock(&g_account_lock);
    NO_TAIL_CALL();
}

FRAME static void handle_request(Thread *t) {
    read_balance(t);
    NO_TAIL_CALL();
}

FRAME static void victim_loop(Thread *t) {
    while (!stop) {
        handle_request(t);
        TIMED(&t->sleep, nap(MS));
    }
}

FRAME static void decoy_loop(Thread *t) {
    while (!stop) {
        for (int i = 0; i < 1000; i++) {
            pthread_mutex_lock(&g_decoy_lock);
            pthread_mutex_unlock(&g_decoy_lock);
        }
        t->hold.n += 1000;
        TIMED(&t->sleep, nap(2 * MS));
    }
}

FRAME static void pool_wait_for_job(Thread *t) {
    /* A timeout as real pools have. Threads whose timeouts coincide do contend for the mutex. */
    static _Atomic int started;
    int64_t keep_alive = (500 - 23 * started++) * MS;
    pthread_mutex_lock(&g_pool_lock);
    while (!stop) {
        struct timespec until = to_timespec(clock_ns(CLOCK_REALTIME) + keep_alive);
        TIMED(&t->wait, pthread_cond_timedwait(&g_pool_cond, &g_pool_lock, &until));
    }
    pthread_mutex_unlock(&g_pool_lock);
}

FRAME static void pool_park_forever(Thread *t) {
    pthread_mutex_lock(&g_pool_lock);
    while (!stop)
        TIMED(&t->wait, pthread_cond_wait(&g_pool_cond, &g_pool_lock));
    pthread_mutex_unlock(&g_pool_lock);
}

void convoy(void) {
    static const char *victims[] = {"pl-victim-0", "pl-victim-1", "pl-victim-2"};
    static const char *pool[] = {"pl-pool-0", "pl-pool-1", "pl-pool-2",
                                 "pl-pool-3", "pl-pool-4", "pl-pool-5"};
    spawn("pl-holder", "culprit", holder_loop);
    for (int i = 0; i < 3; i++)
        spawn(victims[i], "victim", victim_loop);
    spawn("pl-decoy", "decoy", decoy_loop);
    for (int i = 0; i < 6; i++)
        spawn(pool[i], "idle", i < 4 ? pool_wait_for_job : pool_park_forever);
    main_waits_for_deadline();
    pthread_mutex_lock(&g_pool_lock);
    pthread_cond_broadcast(&g_pool_cond);
    pthread_mutex_unlock(&g_pool_lock);
    join_all();
    note("\"cause\":\"lock_holder_sleeps\",\"lock\":\"g_account_lock\",\"lock_addr\":\"%p\","
         "\"culprit\":\"pl-holder\","
         "\"culprit_fn\":\"slow_flush_under_lock\",\"victim_fn\":\"read_balance\","
         "\"must_not_blame\":[\"g_decoy_lock\",\"g_pool_cond\"]",
         (void *)&g_account_lock);
}

/* uncontended: must report no contention; the rate doubles as an overhead gauge */
pthread_mutex_t g_solo_lock = PTHREAD_MUTEX_INITIALIZER;

/* A stretch of pieces takes a few milliseconds, for which the CPU's speed mostly stays the same. */
enum { PIECE = 2000, STRETCH = 255 };
/* The time if each piece of work had taken the median of its stretch. */
static int64_t undisturbed_ns;

static int ascending(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

FRAME static void lock_unlock_forever(Thread *t) {
    while (!stop) {
        int64_t took[STRETCH], last = now();
        for (int piece = 0; piece < STRETCH; piece++) {
            for (int i = 0; i < PIECE; i++) {
                pthread_mutex_lock(&g_solo_lock);
                pthread_mutex_unlock(&g_solo_lock);
            }
            took[piece] = now() - last;
            last += took[piece];
            t->hold.total += took[piece];
        }
        t->hold.n += STRETCH * PIECE;
        qsort(took, STRETCH, sizeof *took, ascending);
        undisturbed_ns += STRETCH * took[STRETCH / 2];
    }
}

void uncontended(void) {
    Thread *t = spawn("pl-solo", "subject", lock_unlock_forever);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"none\",\"acquisitions\":%lld,\"contended\":0,\"undisturbed_ns\":%lld",
         (long long)t->hold.n, (long long)undisturbed_ns);
}

/* hotlock: four equals, microsecond holds; there is a hot lock but no single culprit */
pthread_mutex_t g_counter_lock = PTHREAD_MUTEX_INITIALIZER;

FRAME static void bump_counter(Thread *t) {
    while (!stop) {
        TIMED(&t->wait, pthread_mutex_lock(&g_counter_lock));
        SPIN(2000);
        pthread_mutex_unlock(&g_counter_lock);
        SPIN(1000);
    }
}

void hotlock(void) {
    static const char *names[] = {"pl-hot-0", "pl-hot-1", "pl-hot-2", "pl-hot-3"};
    for (int i = 0; i < 4; i++)
        spawn(names[i], "peer", bump_counter);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"hot_lock\",\"lock\":\"g_counter_lock\",\"lock_addr\":\"%p\"",
         (void *)&g_counter_lock);
}
