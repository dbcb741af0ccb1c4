/* One thread stuck on each kind of primitive. The main thread owns whatever can be owned. */
#include "planted.h"

#include <semaphore.h>

pthread_mutex_t z_mutex = PTHREAD_MUTEX_INITIALIZER, z_timed = PTHREAD_MUTEX_INITIALIZER, z_pi,
                z_robust, z_shared, z_recursive, z_cond_lock = PTHREAD_MUTEX_INITIALIZER, *z_heap;

struct {
    long hits[5];
    pthread_mutex_t lock;
} z_table = {{1}, PTHREAD_MUTEX_INITIALIZER};

pthread_cond_t z_cond = PTHREAD_COND_INITIALIZER;
pthread_rwlock_t z_rw_write_held = PTHREAD_RWLOCK_INITIALIZER,
                 z_rw_read_held = PTHREAD_RWLOCK_INITIALIZER;
pthread_barrier_t z_barrier;
sem_t z_sem;
static FILE *z_file;
static struct timespec z_far;
/* clang-format off */
#define ZOO(X) \
    X(mutex, pthread_mutex_lock(&z_mutex)) \
    X(timed, pthread_mutex_timedlock(&z_timed, &z_far)) \
    X(recursive, pthread_mutex_lock(&z_recursive)) \
    X(pi, pthread_mutex_lock(&z_pi)) \
    X(robust, pthread_mutex_lock(&z_robust)) \
    X(shared, pthread_mutex_lock(&z_shared)) \
    X(heap, pthread_mutex_lock(z_heap)) \
    X(member, pthread_mutex_lock(&z_table.lock)) \
    X(cond, (pthread_mutex_lock(&z_cond_lock), pthread_cond_wait(&z_cond, &z_cond_lock))) \
    X(sem, sem_wait(&z_sem)) \
    X(join, pthread_join(threads[0].handle, NULL)) \
    X(rdlock, pthread_rwlock_rdlock(&z_rw_write_held)) \
    X(wrlock, pthread_rwlock_wrlock(&z_rw_read_held)) \
    X(barrier, pthread_barrier_wait(&z_barrier)) \
    X(stdio, fputs("stuck", z_file))
/* clang-format on */
#define X(kind, call)                                                                              \
    FRAME static void zoo_##kind(Thread *t) {                                                      \
        call;                                                                                      \
        NO_TAIL_CALL();                                                                            \
    }
ZOO(X)
#undef X

static void init_mutex(pthread_mutex_t *m, int (*set)(pthread_mutexattr_t *, int), int value) {
    pthread_mutexattr_t a;
    pthread_mutexattr_init(&a);
    set(&a, value);
    pthread_mutex_init(m, &a);
}

void zoo(void) {
    init_mutex(&z_pi, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
    init_mutex(&z_recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
    init_mutex(&z_robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
    init_mutex(&z_shared, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
    z_heap = calloc(1, sizeof *z_heap);
    z_file = fopen("/dev/null", "w");
    z_far = to_timespec(clock_ns(CLOCK_REALTIME) + 3600000 * MS);
    pthread_mutex_t *all[] = {&z_mutex,  &z_timed,  &z_recursive, &z_pi,
                              &z_robust, &z_shared, z_heap,       &z_table.lock};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        pthread_mutex_lock(all[i]);
    pthread_rwlock_wrlock(&z_rw_write_held);
    pthread_rwlock_rdlock(&z_rw_read_held);
    pthread_barrier_init(&z_barrier, NULL, 2);
    sem_init(&z_sem, 0, 0);
    flockfile(z_file);
#define X(kind, call) spawn("pl-" #kind, #kind, zoo_##kind)->stuck = 1;
    ZOO(X)
#undef X
    nap(100 * MS);
    main_waits_for_deadline();
    join_all();
    note("\"cause\":\"zoo\",\"owner_tid\":%d,\"joined_tid\":%d,\"heap_lock\":\"%p\"", getpid(),
         threads[0].tid, (void *)z_heap);
}
