// Incidents in which requests wait for their turn at a database.
#include "native.h"

// pool: requests wait on a condition variable, in borrow_connection, for the one connection. The
// thread "reporter" keeps it for 80 ms at a time, in run_slow_report.

static pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t pool_cond = PTHREAD_COND_INITIALIZER;
static int free_connections = 1;

static FRAME void borrow_connection(void) {
    pthread_mutex_lock(&pool_lock);
    while (!free_connections)
        pthread_cond_wait(&pool_cond, &pool_lock);
    free_connections--;
    pthread_mutex_unlock(&pool_lock);
}

static FRAME void return_connection(void) {
    pthread_mutex_lock(&pool_lock);
    free_connections++;
    pthread_mutex_unlock(&pool_lock);
    pthread_cond_signal(&pool_cond);
}

static FRAME void run_query(void) {
    borrow_connection();
    burn_us(100);
    return_connection();
}

static FRAME void run_slow_report(void) {
    borrow_connection();
    usleep(80000);
    return_connection();
}

static void pool_service(void) {
    start_workers(4, run_query, 1000);
    start_background("reporter", run_slow_report, 10000);
    board->ready = 1;
}

void stage_pool(void) {
    serve(pool_service);
}

// backoff: a writer that finds the database busy sleeps 250 ms in busy_handler before it tries
// again, though the database is held for only 3 ms at a time.

static atomic_flag database_busy = ATOMIC_FLAG_INIT;

static FRAME void busy_handler(void) {
    usleep(250000);
}

static FRAME void begin_transaction(void) {
    while (atomic_flag_test_and_set(&database_busy))
        busy_handler();
}

static FRAME void update_row(void) {
    begin_transaction();
    usleep(3000);
    atomic_flag_clear(&database_busy);
}

static void backoff_service(void) {
    start_workers(4, update_row, 1000);
    board->ready = 1;
}

void stage_backoff(void) {
    serve(backoff_service);
}
